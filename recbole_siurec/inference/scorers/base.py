"""The interface between a trained model and everything that makes lists from it.

Users and items are indices throughout. Item 0 is RecBole's padding: tables of scores have a column
for it, and no list holds it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.blocks import dense_block_size
from recbole_siurec.arrays.matrices import history_rows
from recbole_siurec.arrays.sparse_rows import SparseRows
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.inference.runs.histories import Pairs
from recbole_siurec.inference.runs.live_items import LiveItems
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.reasons import strongest_reasons
from recbole_siurec.inference.scorers.trends import PopularityFollower, TrendFollower

# The scores and the items of each user's list, best first. Both are shaped (users, length).
# A list that is too short is filled with the score minus infinity and the item 0.
ScoredLists = tuple[Floats, NDArray[np.int64]]
# For each item, whether a rule keeps it out of every list; or None if there is no such rule.
BlockedItems = NDArray[np.bool_] | None

_SCORES_PER_SMALL_BLOCK = 1 << 19
_MIN_VECTOR_LENGTH = 1e-12  # so that a vector of zeros has the cosine 0


@dataclass
class UserBatch:
    """Users who are scored together, and in the same way.

    Attributes:
        source: How they are scored. `model` means as the users that the model was trained on,
            `history` from their items alone, and `popular` that none of their items is known.
        users: Each user's index in the run, or 0 for someone new.
        n_items: The number of the run's items with the padding, and of any live ones to score.
        seen: The items that speak of each user's taste, oldest first.
        excluded: The items that each user's list leaves out.
        events: The same as `seen`, with repeats, times and weights. It is None unless the scorer
            has `reads_events`.
        attributes: The users' labels in the user table. It is None unless the scorer has
            `reads_attributes`.
        prefixes: For each user, the events that the request adds, in their order. It is empty
            unless the scorer has `reads_prefixes`.
    """

    source: str
    users: NDArray[np.int64]
    n_items: int
    seen: Pairs
    excluded: Pairs
    events: Events | None = None
    attributes: Attributes | None = None
    prefixes: Sequence[Prefix] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the batch's scores: (users, n_items)."""
        return len(self.users), self.n_items

    @cached
    def histories(self) -> SparseRows:
        """`seen` as sparse rows of `shape`. An entry is the item's age: 1 for the latest."""
        return history_rows(self.seen.rows, self.seen.items, self.shape)

    def history_of(self, row: int) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Return the distinct items of the user in `row`, and their ages."""
        histories = self.histories
        start, stop = histories.indptr[row : row + 2]
        return histories.indices[start:stop], histories.data[start:stop]


class Vectors(NamedTuple):
    """The vectors that `export` writes.

    Attributes:
        users: The user vectors, shaped (n_users, width).
        items: The item vectors, shaped (n_items, width).
        exact: Whether their inner products are the scores, and do not just come near them.
    """

    users: Floats
    items: Floats
    exact: bool


def mask_scores(scores: Floats, excluded: Pairs, blocked: BlockedItems) -> Floats:
    """Set the scores of items that no list may hold to minus infinity, the padding's included.

    Args:
        scores: The scores, shaped (users, n_items). They are changed in place.
        excluded: The items that single users' lists leave out.
        blocked: The items that every list leaves out.

    Returns:
        The same array as `scores`.
    """
    scores[:, 0] = -np.inf
    scores[excluded] = -np.inf
    if blocked is not None:
        np.copyto(scores, -np.inf, where=blocked)
    return scores


class Scorer:
    """Gives a trained model's scores, similar items and explanations.

    A subclass must supply `personal_scores` and `item_vectors`. Every other method has a default
    that follows from those two, and may be replaced by a quicker or a more faithful one. To be
    served, the subclass is listed under a `kind` in this package's `__init__`, and its model
    returns that `kind` and the arrays from `scoring_arrays()`.

    Threads share a scorer, and it must survive a fork. So it keeps no state between calls, apart
    from tables that it derives once and those that its `TrendFollower` replaces whole, and it never
    writes to its arrays.

    Attributes:
        reads_events: Whether it needs `UserBatch.events`, which the run then stores.
        reads_order: Whether it scores everyone from the order of `UserBatch.seen`, which then also
            holds a trained user's items from after the training.
        reads_prefixes: Whether it needs `UserBatch.prefixes`.
        ranks_by_vectors: Whether its scores are the inner products of `vectors()`, so that a GPU
            can rank them.
        derives_item_vectors: Whether `item_vectors` is computed, and not read from the run. A
            server then computes it once, and sets it on the scorer of each worker.
        reads_attributes: Whether `UserBatch.attributes` bear on its scores.
        tells_newcomers_apart: Whether they also do for a batch whose source is `popular`.
        serving_arrays: The run's serving arrays.
        arrays: Those of them that the model stored for this scorer.
        popularity: For each item, its score for a user of whom nothing is known.
        live_items: The items that it scores beside the run's own, if it follows such. It lists
            them only where `blocked` and the batch's `n_items` reach so far.
        users_per_block: The largest batch that callers should pass, which bounds the memory.
        uses_all_cores: Whether callers may score several batches at once, on threads.
    """

    reads_events: ClassVar[bool] = False
    reads_order: ClassVar[bool] = False
    reads_prefixes: ClassVar[bool] = False
    ranks_by_vectors: ClassVar[bool] = False
    derives_item_vectors: ClassVar[bool] = False
    reads_attributes = False
    tells_newcomers_apart = False

    def __init__(self, serving_arrays: ServingArrays) -> None:
        """Take the scorer's arrays from `serving_arrays`, which may be memory-mapped."""
        self.serving_arrays = serving_arrays
        self.arrays: dict[str, Any] = serving_arrays.scorer_arrays or {}
        self.popularity = serving_arrays.popularity
        self.live_items = LiveItems(serving_arrays.n_items)
        self.users_per_block = dense_block_size(serving_arrays.n_items)
        # Without arrays torch gives the scores, and it has its own threads.
        self.uses_all_cores = bool(serving_arrays.scorer_arrays)

    @classmethod
    def select_fitted_arrays(cls, fitted: Mapping[str, Any]) -> dict[str, Any]:
        """Return this scorer's `arrays` out of `fitted`, which is what its model fitted.

        Only the scorer of a model with the ability `has_ranker` supplies this. Such a run can be
        served from its stored weights without the model being rebuilt.
        """
        raise NotImplementedError

    @classmethod
    def find_content(cls, arrays: Mapping[str, Any]) -> Content | None:
        """Return the catalogue's content if these `arrays` hold it. If not, the run stores it."""
        return None

    @classmethod
    def find_items_known_by_content(cls, arrays: Mapping[str, Any]) -> NDArray[np.int64]:
        """Return the items that a scorer with these `arrays` knows from the catalogue.

        They count as known even without a training event: a history of them alone gets a personal
        list, and not the popular items.
        """
        return np.zeros(0, np.int64)

    def use_little_memory(self) -> None:
        """Ask callers from now on for small batches, one at a time, as suits a server."""
        self.users_per_block = max(1, _SCORES_PER_SMALL_BLOCK // self.serving_arrays.n_items)
        self.uses_all_cores = False

    def follow_trends(self) -> TrendFollower:
        """Return what keeps this scorer up to date with live events. By default, `popularity`."""
        return PopularityFollower(self)

    def scores(self, batch: UserBatch) -> Floats:
        """Score every item for each user of `batch`.

        Returns:
            A new array, shaped (users, n_items), which the caller may change. Higher is better.
            Nothing is masked.
        """
        if batch.source == "popular":
            return np.tile(self.popularity, (len(batch.users), 1))
        return self.personal_scores(batch)

    def personal_scores(self, batch: UserBatch) -> Floats:
        """Return `scores` for a `batch` whose source is `model` or `history`."""
        raise NotImplementedError

    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        """Return each user's best items, without those that the batch excludes for that user.

        Args:
            batch: The users.
            count: The length of a list, which is less than the number of items.
            blocked: The items that every list leaves out.

        Returns:
            The scores and the items, best first, each shaped (users, count).
        """
        return top_k(mask_scores(self.scores(batch), batch.excluded, blocked), count)

    @cached
    def item_vectors(self) -> Floats:
        """Vectors whose cosines say how alike items are, shaped (n_items, width)."""
        raise NotImplementedError

    @cached
    def _inverse_lengths(self) -> Floats:
        squared_lengths = np.einsum("id,id->i", self.item_vectors, self.item_vectors)
        return 1 / np.sqrt(squared_lengths).clip(_MIN_VECTOR_LENGTH)

    def similarity(self, items: NDArray[np.integer]) -> Floats:
        """Say how alike every item is to each of `items`.

        An item that the model does not know is compared by its row in the catalogue.

        Returns:
            A new array, shaped (items, n_items). Higher is more alike, and minus infinity means
            that nothing links the two. An item's entry for itself is for the caller to mask.
        """
        is_known = self.serving_arrays.is_known_item
        similarities = np.where(is_known, self.learned_similarity(items), -np.inf)
        is_unknown_row = ~is_known[items]
        if is_unknown_row.any():
            content = self.serving_arrays.content
            by_content = content.similarity(items[is_unknown_row]) if content else 0
            similarities[is_unknown_row] = np.where(by_content > 0, by_content, -np.inf)
        return similarities

    def learned_similarity(self, items: NDArray[np.integer]) -> Floats:
        """Return `similarity` to `items` by the model alone. By default it is the cosine."""
        inner_products = self.item_vectors[items] @ self.item_vectors.T
        return inner_products * (self._inverse_lengths[items, None] * self._inverse_lengths)

    def diversity_rows(self, items: NDArray[np.integer]) -> Floats:
        """Return the rows by which `diversity` tells how alike items are.

        Args:
            items: Indices of items, in an array of any shape.

        Returns:
            A row of unit length for each item, along a new last axis. By default the inner product
            of two rows is (1 + cosine) / 2, which is never negative.
        """
        unit_vectors = self.item_vectors[items] * self._inverse_lengths[items][..., None]
        ones = np.ones_like(unit_vectors[..., :1])
        return np.concatenate([unit_vectors, ones], axis=-1) * np.float32(0.5**0.5)

    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        """Explain one user's list. By default a pick is explained by the item most like it.

        Args:
            batch: A batch whose source is `model` or `history`.
            row: The user's position in the batch.
            picks: The items of the user's list.

        Returns:
            For each pick, the user's item that speaks most for it, or 0 if none does.
        """
        history, _ = batch.history_of(row)
        history = history[self.serving_arrays.is_known_item[history]]
        pick_vectors = self.item_vectors[picks].T

        def attribute(block: slice) -> Floats:
            items = history[block]
            return (self.item_vectors[items] @ pick_vectors) * self._inverse_lengths[items, None]

        return strongest_reasons(history, len(picks), attribute, width=len(pick_vectors))

    def vectors(self) -> Vectors | None:
        """Return the user and item vectors for `export`, or None if this scorer has none."""
        return None
