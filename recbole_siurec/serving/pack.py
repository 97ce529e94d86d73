"""All that serving needs of a run, as arrays that are ready to use. `packing` makes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.auto.content import Content
from recbole_siurec.cached import cached
from recbole_siurec.serving.ids import Ids
from recbole_siurec.serving.records import Records
from recbole_siurec.serving.shelf import Shelf


@dataclass(frozen=True)
class Pack:
    """Users and items are their places among the ids, and parts are bits."""

    records: Records
    events: Records | None  # with repeats, times and weights, for a model that reads those
    is_trained: NDArray[np.bool_]  # for each user
    described: NDArray[np.bool_]  # for each item: whether the model knows anything of it
    popularity: NDArray[np.float32]
    content: Content | None
    model: dict[str, Any] | None  # a scorer's `kind` and its arrays; else torch has to score
    repeats: bool
    trained_on: int
    tested_without: int

    @property
    def n_items(self) -> int:
        return len(self.described)

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Pack":
        kinds = {"records": Records, "events": Records, "content": Content}
        return cls(**values | {x: values[x] and kind(**values[x]) for x, kind in kinds.items()})


@dataclass(frozen=True)
class Names:
    """What stands between a request, which is in the user's own terms, and the places."""

    users: Ids
    items: Ids
    rejecters: Ids  # the users, known or not, of whom `val_interval` removed rows
    rejected: Records  # and those rows
    catalog: dict[str, Any]
    reader: dict[str, Any]  # the settings under which a history's table is read
    family: str
    latest_time: float  # 0 without times
    calendar: bool | None  # whether the times of a split by date are dates
    source_heads: list[str]

    @cached
    def shelf(self) -> Shelf:
        return Shelf(self.catalog, len(self.items))

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Names":
        kinds = {"users": Ids, "items": Ids, "rejecters": Ids, "rejected": Records}
        return cls(**values | {name: kind(**values[name]) for name, kind in kinds.items()})
