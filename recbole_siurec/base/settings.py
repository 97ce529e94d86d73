"""The settings of the models in this folder. They are checked before torch is imported."""

from pydantic import Field

from recbole_siurec.config.fields import Count, Positive, Section, Weight, Whole
from recbole_siurec.config.schema import ScheduleSettings


class ModelSettings(Section):
    """The settings of `PluginRecommender`."""


class NeighbourSettings(ModelSettings):
    """The settings of `NeighbourRecommender`."""

    item_neighbours: Count


class VectorSettings(ScheduleSettings, ModelSettings):
    """The settings of `VectorRecommender`."""

    embedding_size: Count = 64


class GraphSettings(VectorSettings):
    """The settings of `GraphRecommender`."""

    n_layers: Whole = 2
    max_batches: Count | None = 400


class TripleSettings(VectorSettings):
    """The settings of `TripleRecommender`."""

    interaction_layers: Whole = 2
    margin: Weight = 1.0
    alpha: Positive = 1.0
    kg_weight: Weight = 0.1
    reg_weight: Weight = 0.03
    add_linked_items: bool = Field(True, json_schema_extra={"before_it_existed": False})
