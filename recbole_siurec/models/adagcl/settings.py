"""The settings of AdaGCL. They are checked before torch is imported."""

from typing import Literal

from pydantic import Field

from recbole_siurec.base.settings import ContrastWeight, GraphSettings, Scaled, SomeLayers
from recbole_siurec.config.fields import Weight
from recbole_siurec.config.schema import ContrastSettings


class AdaGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `AdaGCL`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    reg_weight: Scaled[Weight] = Field(
        description="The weight of the L2 terms on the whole table and on both generators (λ). "
        "If it is empty, it is 2 divided by the number of training pairs."
    )
    ib_weight: Weight = Field(
        description="The weight of the information bottleneck, which contrasts each view with "
        "itself before the last update (λ_ib)."
    )
    sparsity_weight: Weight = Field(
        description="The weight of the denoiser's penalty on the share of open gates (λ₀)."
    )
    gate_low: float = Field(
        lt=0,
        allow_inf_nan=False,
        description="A gate's sigmoid is stretched down to this, and then cut off at 0 (γ).",
    )
    gate_high: float = Field(
        gt=1,
        allow_inf_nan=False,
        description="A gate's sigmoid is stretched up to this, and then cut off at 1 (ζ).",
    )
    denoiser_table: Literal["start", "trained"] = Field(
        "start",
        description="Whether the denoiser trains on the table's start values, as in the authors' "
        "code, or on its present ones.",
    )
