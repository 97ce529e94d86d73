"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from recbole_siurec.base.settings import GraphSettings, ModelSettings, NeighbourSettings
from recbole_siurec.config.fields import (
    Count,
    Fraction,
    Number,
    Positive,
    SeveralRows,
    Share,
    Weight,
    Whole,
)
from recbole_siurec.config.schema import ContrastSettings


class BODSettings(GraphSettings):
    """The settings of `BOD`."""

    bpr_weight: Weight
    alignment_weight: Weight
    uniformity_weight: Weight
    pair_weights: Literal["code", "intended"]
    uniformity_rows: SeveralRows | None


class EGCFSettings(ContrastSettings, GraphSettings):
    """The settings of `EGCF`."""

    n_layers: Count
    reg_weight: Weight
    propagation: Literal["parallel", "alternating"]


class LightGCNSettings(GraphSettings):
    """The settings of `LightGCN`."""

    reg_weight: Weight


class FastNCLSettings(LightGCNSettings):
    """The settings of `FastNCL`."""

    n_layers: Count
    variant: Literal["authors", "selfrec"]
    temperature: Positive
    contrast_rows: SeveralRows | None
    structure_weight: Weight
    item_weight: Weight
    prototype_weight: Weight
    n_prototypes: Count
    warm_up_epochs: Whole


class DCCFSettings(ContrastSettings, GraphSettings):
    """The settings of `DCCF`."""

    n_layers: Count
    n_intents: Count
    reg_weight: Weight
    intent_reg_weight: Weight


class LightGCNppSettings(LightGCNSettings):
    """The settings of `LightGCNpp`."""

    n_layers: Count
    own_power: Annotated[float, Number, Field(ge=-2, le=2)]
    neighbour_power: Annotated[float, Number, Field(ge=-2, le=2)]
    table_share: Share


class WeightedItemKNNSettings(NeighbourSettings):
    """The settings of `WeightedItemKNN`."""

    shrink: Weight


class DirectAUSettings(GraphSettings):
    """The settings of `DirectAU`."""

    gamma: Weight
    uniformity_rows: SeveralRows | None


class GraphAUSettings(DirectAUSettings):
    """The settings of `GraphAU`."""

    hop_weight: Weight


class SimGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `SimGCL`."""

    n_layers: Count
    reg_weight: Weight
    noise: Weight


class XSimGCLSettings(SimGCLSettings):
    """The settings of `XSimGCL`."""

    contrast_layer: Whole

    @model_validator(mode="after")
    def _has_that_layer(self) -> Self:
        if self.contrast_layer > self.n_layers:
            raise ValueError(f"contrast_layer: there are only {self.n_layers} layers")
        return self


class ProtoAUSettings(XSimGCLSettings):
    """The settings of `ProtoAU`."""

    # No setting here, as the prototypes replace that term.
    cl_weight: ClassVar[float] = 0.0  # type: ignore[misc]
    prototype_weight: Weight
    n_prototypes: Count


class SGLSettings(ContrastSettings, LightGCNSettings):
    """The settings of `SGL`."""

    n_layers: Count
    augmentation: Literal["edge", "node", "walk"]
    drop_ratio: Fraction

    @field_validator("augmentation", mode="before")
    @classmethod
    def _from_recboles_type(cls, name: Any) -> Any:
        return {"ED": "edge", "ND": "node", "RW": "walk"}.get(str(name), name)


class RP3betaSettings(NeighbourSettings):
    """The settings of `RP3beta`."""

    walk_power: Weight
    popularity_power: Weight


class LightGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `LightGCL`."""

    n_layers: Count
    svd_rank: Count
    reg_weight: Weight


class BIGCFSettings(ContrastSettings, GraphSettings):
    """The settings of `BIGCF`."""

    n_layers: Count
    n_intents: Count
    pools_table: bool
    noise: Weight
    reg_weight: Weight
    intent_reg_weight: Weight


class iALSSettings(ModelSettings):  # noqa: N801 (its name)
    """The settings of `iALS`."""

    embedding_size: Count
    unobserved_weight: Positive
    reg_weight: Positive | None
    reg_power: Share
    sweeps: Count


class BSLSettings(LightGCNSettings):
    """The settings of `BSL`."""

    temperature: Positive
    negative_weight: Positive
    contrast_rows: SeveralRows | None


class ChebyCFSettings(ModelSettings):
    """The settings of `ChebyCF`."""

    filter_order: Annotated[Count, Field(le=256)]
    flatness: Positive
    svd_rank: Count
    ideal_weight: Weight
    popularity_power: Annotated[float, Number, Field(ge=-2, le=2)]

    def idle(self) -> dict[str, str]:
        return {} if self.ideal_weight else {"ideal_weight is 0": "svd_rank"}


class AUPlusSettings(SimGCLSettings):
    """The settings of `AUPlus`."""

    gamma: Weight
    uniformity_rows: SeveralRows | None


class AdaGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `AdaGCL`."""

    n_layers: Count
    reg_weight: Weight
    ib_weight: Weight
    sparsity_weight: Weight
    gate_low: Annotated[float, Field(lt=0, allow_inf_nan=False)]
    gate_high: Annotated[float, Field(gt=1, allow_inf_nan=False)]
    denoiser_table: Literal["start", "trained"] = "start"
