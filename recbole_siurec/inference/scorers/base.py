"""What every scorer is asked, and the choice of each row's best scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import history_rows
from recbole_siurec.arrays.sparse_rows import SparseRows
from recbole_siurec.arrays.topk import top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.inference.runs.histories import Pairs
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.reasons import strongest_reasons

Floats = NDArray[np.float32]
Lists = tuple[Floats, NDArray[np.int64]]  # scores and items; minus infinity and 0 fill a short row
Barred = NDArray[np.bool_] | None  # for each item
_SCORES_PER_BLOCK = 1 << 21
_USERS_PER_BLOCK = 64
_FEW_SCORES = 1 << 19


@dataclass
class UserBatch:
    """Users of one `source`."""

    source: str
    places: NDArray[np.int64]
    n_items: int
    seen: Pairs  # what speaks of their taste, oldest first
    hidden: Pairs  # what their lists leave out
    events: Events | None = None  # the same as `seen`, for a scorer that reads them

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.n_items

    @cached
    def histories(self) -> SparseRows:
        """`seen`, each item once, counted back from the latest."""
        return history_rows(*self.seen, self.shape)


def masked(scores: Floats, hidden: Pairs, barred: Barred) -> Floats:
    """In place."""
    scores[:, 0] = scores[hidden] = -np.inf
    if barred is not None:
        np.copyto(scores, -np.inf, where=barred)
    return scores


class Scorer:
    """It keeps no state between calls, apart from tables that it derives once."""

    derives_item_vectors = False  # whether `item_vectors` are computed, and not read from the run

    def __init__(self, pack: ServingArrays) -> None:
        self.pack, self.arrays = pack, pack.model or {}
        self.users_per_block = _USERS_PER_BLOCK * max(
            1, _SCORES_PER_BLOCK // pack.n_items // _USERS_PER_BLOCK
        )
        self.uses_all_cores = bool(pack.model)  # torch has threads of its own

    def use_little_memory(self) -> None:
        """From now on, score many users in small blocks, and one block at a time."""
        self.users_per_block = max(1, _FEW_SCORES // self.pack.n_items)
        self.uses_all_cores = False

    def scores(self, asked: UserBatch) -> Floats:
        """A new array of users x items."""
        if asked.source == "popular":
            return np.tile(self.pack.popularity, (len(asked.places), 1))
        return self._personal(asked)

    def _personal(self, asked: UserBatch) -> Floats:
        raise NotImplementedError

    def top(self, asked: UserBatch, count: int, barred: Barred) -> Lists:
        return top_k(masked(self.scores(asked), asked.hidden, barred), count)

    def similarity(self, places: NDArray[Any]) -> Floats:
        """Of every item to each of these; minus infinity where nothing is known."""
        described, content = self.pack.described, self.pack.content
        alike = np.where(described, self._similarity(places), -np.inf)
        if (unknown := ~described[places]).any():
            by_content = content.alike(places[unknown]) if content else 0
            alike[unknown] = np.where(by_content > 0, by_content, -np.inf)
        return alike

    def _similarity(self, places: NDArray[Any]) -> Floats:
        return (self.item_vectors[places] @ self.item_vectors.T) * (
            self._inverse_lengths[places, None] * self._inverse_lengths
        )

    @cached
    def _inverse_lengths(self) -> Floats:
        return 1 / np.sqrt(np.einsum("id,id->i", self.item_vectors, self.item_vectors)).clip(1e-12)

    @cached
    def item_vectors(self) -> Floats:
        """Whose cosines say how alike items are."""
        raise NotImplementedError

    def diversity_rows(self, items: NDArray[Any]) -> Floats:
        """Unit rows whose inner products are (1 + cos) / 2."""
        unit = self.item_vectors[items] * self._inverse_lengths[items][..., None]
        return np.concatenate([unit, np.ones_like(unit[..., :1])], axis=-1) * np.float32(0.5**0.5)

    def reasons(self, asked: UserBatch, row: int, picks: NDArray[Any]) -> NDArray[np.int64]:
        """Return for each pick the item of this row's user that speaks most for it, or 0."""
        own, _ = own_items(asked, row)
        own = own[self.pack.described[own]]
        picked = self.item_vectors[picks].T

        def credits_of(rows: slice) -> Floats:
            return (self.item_vectors[own[rows]] @ picked) * self._inverse_lengths[own[rows], None]

        return strongest_reasons(own, len(picks), credits_of, len(picked))

    def vectors(self) -> tuple[Floats, Floats, bool] | None:
        """Of users and items, and whether their inner products are the scores."""
        return None


def own_items(asked: UserBatch, row: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """And their ages."""
    own = slice(*asked.histories.indptr[row : row + 2])
    return asked.histories.indices[own], asked.histories.data[own]
