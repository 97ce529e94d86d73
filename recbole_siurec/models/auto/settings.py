"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.fields import Count, Whole, as_list


class AutoSettings(ModelSettings):
    """The settings of `Auto`."""

    sources: (
        Annotated[
            list[
                Literal[
                    "item_item", "graph", "softmax", "als", "spectrum",
                    "trends", "repeats", "transitions", "catalog",
                ]
            ],
            BeforeValidator(as_list),
        ]
        | None
    )  # fmt: skip
    n_candidates: Annotated[Count, Field(le=1024)]
    n_periods: Count
    lesson_users: Count
    ranker_units: Count
    ranker_steps: Count
    item_neighbours: Count
    active_items: Count | None
    item_trials: Whole
    graph_epochs: Count | None
    degree_features: bool = True
