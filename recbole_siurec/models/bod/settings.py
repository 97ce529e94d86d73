"""The settings of BOD. They are checked before torch is imported."""

from typing import Literal

from pydantic import Field

from recbole_siurec.base.settings import GraphSettings, Scaled, UniformityRows
from recbole_siurec.config.fields import Weight


class BODSettings(GraphSettings):
    """The settings of `BOD`."""

    bpr_weight: Weight = Field(description="The weight of the weighted BPR loss (λ_B).")
    alignment_weight: Weight = Field(description="The weight of the weighted alignment (λ_A).")
    uniformity_weight: Scaled[Weight] = Field(
        description="The weight of the uniformity (λ_U). If it is empty, it is scaled to the data."
    )
    pair_weights: Literal["code", "intended"] = Field(
        description="With `code` every pair meets every weight, as in the authors' code. With "
        "`intended` each pair gets its own weight."
    )
    uniformity_rows: UniformityRows
