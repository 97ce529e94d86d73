"""The ranker's data: what users could be offered at one moment, and what they went on to take."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import values_at
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.data.events import Events
from recbole_siurec.data.users.labels import Attributes, select_users
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.candidates import Candidates
from recbole_siurec.models.auto.pipeline import USERS_PER_BLOCK, split_into_blocks
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import RankerDataset
from recbole_siurec.models.auto.state import SourceState

UserMetrics = NDArray[np.float64]  # the validation metric, for each user

_LIST_LENGTH = 10
_BEST_DCG_BY_HITS = np.cumsum(1 / np.log2(np.arange(_LIST_LENGTH) + 2))


@dataclass(frozen=True)
class RankerFold:
    """A ranker's data set, with what it takes to score a ranker and each plain list on it.

    Attributes:
        dataset: The candidates, their features and their labels.
        users: The user of each of its rows.
        truth: What each of them went on to take, be it a candidate or not.
        is_new: Whether each had no earlier events.
        list_metrics: How well each list that can stand alone did for each user, by its name.
        summary: What `result.json` says of the period: its times, events and users.
    """

    dataset: RankerDataset
    users: NDArray[np.int64]
    truth: sp.csr_array
    is_new: NDArray[np.bool_]
    list_metrics: dict[str, UserMetrics]
    summary: dict[str, Any]

    def __getitem__(self, rows: NDArray[np.bool_]) -> "RankerFold":
        return RankerFold(
            dataset=self.dataset[rows],
            users=self.users[rows],
            truth=self.truth[rows],
            is_new=self.is_new[rows],
            list_metrics={name: values[rows] for name, values in self.list_metrics.items()},
            summary=self.summary,
        )

    @property
    def has_hits(self) -> bool:
        """Whether any user took one of their candidates, so that a ranker can learn from it."""
        return bool(self.dataset.gains.any())

    def without_features(self, is_dropped: Callable[[str], bool]) -> "RankerFold":
        """Return this fold without the features for whose names `is_dropped` holds."""
        names = [name for name in self.dataset.names if not is_dropped(name)]
        return replace(self, dataset=self.dataset.with_features(names))

    def score(self, ranker: Ranker) -> Floats:
        """Return the scores that `ranker` gives the candidates, shaped (users, candidates)."""
        scores = []
        for start in range(0, len(self.users), USERS_PER_BLOCK):
            block = self.dataset[start : start + USERS_PER_BLOCK]
            scores.append(ranker.score(block.names, block.features, block.items))
        return np.vstack(scores)

    def per_user_metric(self, ranker: Ranker, metrics: ListMetrics) -> UserMetrics:
        """Return how well the lists of `ranker` do for each user, as `metrics` measures it."""
        _, lists = top_k(self.score(ranker), metrics.length, self.dataset.items)
        return metrics.per_user(lists, self.truth)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "lesson": self.dataset.to_stored(),
            "users": self.users,
            "truth": self.truth,
            "is_new": self.is_new,
            "alone": self.list_metrics,
            "facts": self.summary,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RankerFold":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            dataset=RankerDataset.from_stored(stored["lesson"]),
            users=stored["users"],
            truth=stored["truth"],
            is_new=stored["is_new"],
            list_metrics=stored["alone"],
            summary=stored["facts"],
        )


def label_weights(
    past: Events, later: Events, shape: tuple[int, int], lists_repeats: bool
) -> sp.csr_array:
    """Sum up the weights of what each user took later.

    Args:
        past: The earlier events.
        later: The events to be foretold.
        shape: The numbers of users and items.
        lists_repeats: Whether lists may hold a user's earlier items. If not, those do not count.

    Returns:
        A matrix of that shape.
    """
    weights = sp.coo_array((later.weights, (later.users, later.items)), shape).tocsr()
    if not lists_repeats:
        is_first_time = weights.astype(bool) > past.pairs(shape)
        weights = weights.multiply(is_first_time).tocsr()
        weights.eliminate_zeros()
    return weights


def build_fold(
    state: SourceState,
    past: Events,
    later: Events,
    metrics: ListMetrics,
    most_users: int,
    attributes: Attributes | None,
) -> RankerFold | None:
    """Gather candidates for the users who took anything later, and label them by what they took.

    Args:
        state: The sources, fitted to `past`.
        past: The earlier events, in the order `sort_by_user`.
        later: The events to be foretold.
        metrics: Scores the plain lists.
        most_users: If there are more users, so many are drawn.
        attributes: Every user's labels in the user table, if there is one.

    Returns:
        The fold, or `None` if nobody took anything that could be listed.
    """
    n_users = 1 + max(past.users.max(), later.users.max(initial=0))
    shape = (n_users, state.context.n_items)
    weights = label_weights(past, later, shape, state.context.lists_repeats)
    active_users = np.flatnonzero(np.diff(weights.indptr))
    if not len(active_users):
        return None
    users = np.sort(np.random.default_rng(0).permutation(active_users)[:most_users])
    weights = weights[users]
    truth = weights.astype(bool)

    item_blocks = []
    feature_blocks = []
    is_new_blocks = []
    list_blocks = defaultdict(list)
    for block in split_into_blocks(users):
        events = past.select_users(block)
        candidates = Candidates(state, events, len(block), select_users(attributes, block))
        items = candidates.gather()
        names, features = candidates.features(items)
        item_blocks.append(items)
        feature_blocks.append(features.astype(np.float16))
        is_new_blocks.append(candidates.batch.is_new)
        for name, lists in candidates.standalone_lists(metrics.length).items():
            list_blocks[name].append(lists)

    items = np.vstack(item_blocks)
    gains = _gains(weights, items, are_weighted=bool((later.weights != 1).any()))
    return RankerFold(
        dataset=RankerDataset(names, items, np.vstack(feature_blocks), gains),
        users=users,
        truth=truth,
        is_new=np.concatenate(is_new_blocks),
        list_metrics={
            name: metrics.per_user(np.vstack(blocks), truth) for name, blocks in list_blocks.items()
        },
        summary={
            "from": later.times.min(),
            "to": later.times.max(),
            "events": len(later),
            "users": len(active_users),
            "sampled": len(users) < len(active_users),
        },
    )


def _gains(weights: sp.csr_array, items: ItemLists, are_weighted: bool) -> Floats:
    """Return each candidate's gain, as a share of what the best list would gain its user."""
    gains = values_at(weights, items)
    # Among events without weights, taking an item twice makes it no more of a hit.
    gains = np.log2(1 + gains) if are_weighted else gains.clip(max=1)
    most_hits = np.diff(weights.indptr).clip(max=_LIST_LENGTH)
    gains /= _BEST_DCG_BY_HITS[most_hits - 1, None]
    return gains
