"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator
from typing_extensions import override

from recbole_siurec.base.settings import (
    ContrastWeight,
    DegreePower,
    GraphSettings,
    ModelSettings,
    NeighbourSettings,
    Scaled,
    SomeLayers,
    Temperature,
    UniformityRows,
)
from recbole_siurec.config.fields import (
    Count,
    Fraction,
    Positive,
    SeveralRows,
    Share,
    Weight,
    Whole,
)
from recbole_siurec.config.schema import ContrastSettings

_RECBOLE_AUGMENTATIONS = {"ED": "edge", "ND": "node", "RW": "walk"}
_IntentCount = Annotated[
    Count, Field(description="The number of intents of the users, and that of the items (K).")
]
_IntentRegWeight = Annotated[
    Weight, Field(description="The weight of the L2 term on the intents (λ_C).")
]
_ProbabilityFloor = Annotated[
    Fraction,
    Field(
        description="The contrast of users with items takes log(p + this), which damps the pairs "
        "that the model finds very unlikely.",
        json_schema_extra={"before_it_existed": 0.0},
    ),
]
_UniformityWeight = Annotated[
    Scaled[Weight],
    Field(
        description="The weight of the uniformity, against the alignment's 1 (γ). If it is empty, "
        "it is scaled to the data."
    ),
]


class LightGCNSettings(GraphSettings):
    """The settings of `LightGCN`."""

    reg_weight: Scaled[Weight] = Field(
        description="The weight of the L2 term on the batch's rows (λ). If it is empty, it follows "
        "the data's density."
    )


class LightGCNppSettings(LightGCNSettings):
    """The settings of `LightGCNpp`."""

    n_layers: SomeLayers
    own_power: DegreePower = Field(
        description="The sum that a node receives is divided by this power of its degree (α)."
    )
    neighbour_power: DegreePower = Field(
        description="What a neighbour sends is divided by this power of its degree (β)."
    )
    table_share: Share = Field(
        description="The table's share of the output (γ). The propagated layers share the rest."
    )


class SGLSettings(ContrastSettings, LightGCNSettings):
    """The settings of `SGL`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    augmentation: Literal["edge", "node", "walk"] = Field(
        description="How a view's graph is thinned: `edge` drops pairs, `node` drops users and "
        "items, and `walk` drops other pairs in each layer. RecBole's ED, ND and RW work too."
    )
    drop_ratio: Fraction = Field(description="The share of the pairs or nodes that is dropped (ρ).")

    @field_validator("augmentation", mode="before")
    @classmethod
    def _accept_recbole_names(cls, name: object) -> object:
        return _RECBOLE_AUGMENTATIONS.get(str(name), name)


class SimGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `SimGCL`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    reg_weight: Weight = Field(
        description="The weight of the unsquared norms of the batch's output rows (λ)."
    )
    noise: Weight = Field(description="The length of the random vector added to each row (ε).")


class XSimGCLSettings(SimGCLSettings):
    """The settings of `XSimGCL`."""

    contrast_layer: Whole = Field(
        description="The layer that is contrasted with the output (l*). 0 is the table itself."
    )

    @model_validator(mode="after")
    def _check_contrast_layer(self) -> Self:
        if self.contrast_layer > self.n_layers:
            raise ValueError(f"contrast_layer: there are only {self.n_layers} layers")
        return self


class ProtoAUSettings(XSimGCLSettings):
    """The settings of `ProtoAU`."""

    # This takes the inherited key away, since the prototypes replace that loss term.
    cl_weight: ClassVar[float] = 0.0  # type: ignore[misc]
    prototype_weight: Weight = Field(description="The weight of the prototypes' loss terms (λ_p).")
    n_prototypes: Count = Field(
        description="The number of prototypes of the users, and that of the items (K)."
    )


class AUPlusSettings(SimGCLSettings):
    """The settings of `AUPlus`."""

    gamma: _UniformityWeight
    uniformity_rows: UniformityRows


class DirectAUSettings(GraphSettings):
    """The settings of `DirectAU`."""

    gamma: _UniformityWeight
    uniformity_rows: UniformityRows


class GraphAUSettings(DirectAUSettings):
    """The settings of `GraphAU`."""

    hop_weight: Weight = Field(
        description="The alignment across l hops is weighted by the l-th power of this (α)."
    )


class DCCFSettings(ContrastSettings, GraphSettings):
    """The settings of `DCCF`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    n_intents: _IntentCount
    reg_weight: Scaled[Weight] = Field(
        description="The weight of the L2 term on the batch's rows (λ). The term is a sum, so a "
        "larger batch makes it stronger. If it is empty, it is 12 divided by the number of pairs."
    )
    intent_reg_weight: _IntentRegWeight


class BIGCFSettings(ContrastSettings, GraphSettings):
    """The settings of `BIGCF`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    n_intents: _IntentCount
    pools_table: bool = Field(
        description="Whether the sum of layers includes the table, as in the first version."
    )
    noise: Weight = Field(description="The standard deviation of the noise that intents scale.")
    reg_weight: Weight = Field(description="The weight of the L2 term on the batch's rows (λ).")
    intent_reg_weight: _IntentRegWeight
    probability_floor: _ProbabilityFloor


class BSLSettings(LightGCNSettings):
    """The settings of `BSL`."""

    temperature: Temperature
    negative_weight: Positive = Field(
        description="The weight of the negatives' side of the loss (ρ). 1 is the plain softmax."
    )
    contrast_rows: SeveralRows | None = Field(
        description="A larger batch is cut into softmaxes of at most this many pairs. If it is "
        "empty, the whole batch shares one."
    )
    sampled_negatives: Scaled[Whole] = Field(
        description="Each softmax runs over this many uniformly drawn items. With 0 it runs over "
        "the batch's other items. If it is empty, it follows the data's density.",
        json_schema_extra={"before_it_existed": 0},
    )
    cosine_scores: Scaled[bool] = Field(
        description="Whether items are ranked by cosine, and not by inner product. If it is "
        "empty, it follows the data's density.",
        json_schema_extra={"before_it_existed": False},
    )


class EGCFSettings(ContrastSettings, GraphSettings):
    """The settings of `EGCF`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    reg_weight: Weight = Field(description="The weight of the L2 term on the batch's items (λ).")
    propagation: Literal["parallel", "alternating"] = Field(
        description="Whether a layer's items read the users of the layer before (`parallel`), or "
        "those of the same layer (`alternating`)."
    )
    probability_floor: _ProbabilityFloor


class LightGCLSettings(ContrastSettings, GraphSettings):
    """The settings of `LightGCL`."""

    n_layers: SomeLayers
    cl_weight: ContrastWeight
    svd_rank: Count = Field(description="The rank of the graph that gives the second view (q).")
    reg_weight: Weight = Field(description="The weight of the L2 term on the whole table (λ).")


class ChebyCFSettings(ModelSettings):
    """The settings of `ChebyCF`."""

    filter_order: Annotated[Count, Field(le=256)] = Field(
        description="The degree of the polynomial filter (K)."
    )
    flatness: Positive = Field(
        description="How flat the filter is at middle frequencies (φ). 1 is a straight line."
    )
    svd_rank: Count = Field(description="How many singular vectors the ideal filter passes (η).")
    ideal_weight: Weight = Field(
        description="The weight of the ideal filter (α). 0 switches it off."
    )
    popularity_power: DegreePower = Field(
        description="A history's items are divided by this power of their degrees, and the scores "
        "are multiplied by it (β). More favours popular items."
    )

    @override
    def idle(self) -> dict[str, str]:
        return {} if self.ideal_weight else {"ideal_weight is 0": "svd_rank"}


class RP3betaSettings(NeighbourSettings):
    """The settings of `RP3beta`."""

    walk_power: Weight = Field(description="The power of each step's probability (α).")
    popularity_power: Weight = Field(
        description="An item's weights are divided by this power of its degree (β). More favours "
        "rare items."
    )


class WeightedItemKNNSettings(NeighbourSettings):
    """The settings of `WeightedItemKNN`."""

    shrink: Weight = Field(
        description="This is added to each cosine's denominator (h), so that items with few users "
        "are less alike."
    )


class iALSSettings(ModelSettings):  # noqa: N801
    """The settings of `iALS`."""

    embedding_size: Count = Field(description="The width of a user's or an item's vector.")
    unobserved_weight: Positive = Field(
        description="The weight with which every score is pulled toward 0 (α₀)."
    )
    reg_weight: Positive | None = Field(
        description="The weight of the L2 term (λ). If it is empty, a typical row gets a penalty "
        "of 8."
    )
    reg_power: Share = Field(
        description="A row's L2 penalty grows with this power of its degree (ν)."
    )
    sweeps: Count = Field(description="How often all users and then all items are solved for.")
    cg_steps: Count = Field(
        3,
        description="The most steps of conjugate gradients that a user or an item takes in a "
        "sweep. As many steps as the width solve it exactly.",
        json_schema_extra={"before_it_existed": 64},
    )
