"""The settings of the base classes. They are checked before torch is imported."""

from typing import TYPE_CHECKING, Annotated, TypeAlias, TypeVar

from pydantic import Field

from recbole_siurec.config.fields import (
    Count,
    Number,
    Positive,
    Section,
    SeveralRows,
    Weight,
    Whole,
)
from recbole_siurec.config.schema import ScheduleSettings

# An exponent of a user's or an item's number of interactions.
DegreePower = Annotated[float, Number, Field(ge=-2, le=2)]

# `Scaled[Weight]` may be left empty. `GraphRecommender` then fills it in from `scaled_defaults`,
# so a model's code always finds a value.
_Value = TypeVar("_Value")
if TYPE_CHECKING:
    Scaled: TypeAlias = Annotated[_Value, "never empty in a model"]
else:
    Scaled = _Value | None

# Fields that several models declare alike.
ContrastWeight = Annotated[
    Scaled[Weight],
    Field(
        description="The weight of the contrastive term (λ_cl). If it is empty, it follows the "
        "data's density."
    ),
]
SomeLayers = Annotated[
    Count, Field(description="How often the vectors are propagated over the user-item graph (L).")
]
Temperature = Annotated[
    Positive, Field(description="What the cosines in a softmax are divided by (τ).")
]
UniformityRows = Annotated[
    SeveralRows | None,
    Field(
        description="The uniformity looks at this many of a batch's first pairs, since its cost is "
        "quadratic in them. If it is empty, it looks at all."
    ),
]


class ModelSettings(Section):
    """The base of every model's `Settings`, which has a pydantic field for each of its keys.

    Validators check across keys, and `idle()` names the keys that the others leave without effect.
    """


class NeighbourSettings(ModelSettings):
    """The settings of `NeighbourRecommender`."""

    item_neighbours: Count = Field(description="How many neighbours are kept for each item.")


class VectorSettings(ScheduleSettings, ModelSettings):
    """The settings of `VectorRecommender`."""

    embedding_size: Count = Field(64, description="The width of a user's or an item's vector.")


class GraphSettings(VectorSettings):
    """The settings of `GraphRecommender`."""

    n_layers: Whole = Field(
        2, description="How often the vectors are propagated over the user-item graph (L)."
    )
    max_batches: Count | None = Field(
        400,
        description="The batch grows past train_batch_size so that an epoch has at most this many "
        "steps. From 2 to 8 million pairs, that number falls to half. Setting train_batch_size "
        "switches this off, unless you set both.",
    )


class TripleSettings(VectorSettings):
    """The settings of `TripleRecommender`."""

    interaction_layers: Whole = Field(
        2,
        description="User and item vectors are averaged over this many LightGCN layers on the "
        "training pairs. With 0 they are used as they are.",
    )
    margin: Weight = Field(
        1.0, description="How much nearer a triple's true tail should be than a random one."
    )
    alpha: Positive = Field(1.0, description="The weight of the BPR loss on the interactions.")
    kg_weight: Weight = Field(
        0.1, description="The weight of the margin loss on the triples. 0 switches it off."
    )
    reg_weight: Weight = Field(
        0.03,
        description="The weight of the L2 term: the sum of squares of the user, entity and "
        "relation vectors, divided by the number of entities.",
    )
    add_linked_items: bool = Field(
        True,
        description="Whether an item that has a link but no interactions is ranked and served. It "
        "gets the mean vector of the items that share its entities, in which a rare entity counts "
        "for more. RecBole and benchmark leave such items out.",
        json_schema_extra={"before_it_existed": False},
    )
