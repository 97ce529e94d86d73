"""Lessons: what users could be offered at one moment, and what they went on to take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import in_order
from recbole_siurec.data.events import Events
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.candidates import Candidates, looked_up
from recbole_siurec.models.auto.engine import USERS_PER_BLOCK, ranked
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import RankerDataset
from recbole_siurec.models.auto.snapshot import Snapshot

_BEST_GAINS = np.cumsum(1 / np.log2(np.arange(2, 12)))  # of a list of ten, by its hits


def taken(past: Events, later: Events, shape: tuple[int, int], repeats: bool) -> sp.csr_array:
    """users x items: the weight of what each took later. Without `repeats`, only what was new."""
    weights = sp.coo_array((later.weights, (later.users, later.items)), shape).tocsr()
    if not repeats:
        weights = weights.multiply(weights.astype(bool) > past.pairs(shape)).tocsr()
        weights.eliminate_zeros()
    return weights


@dataclass(frozen=True)
class RankerFold:
    """A lesson, with what it takes to score a ranker and each list on it."""

    lesson: RankerDataset
    users: NDArray[np.int64]
    truth: sp.csr_array
    is_new: NDArray[np.bool_]
    alone: dict[str, NDArray[np.float64]]  # each list's metric for each user
    facts: dict[str, Any]

    def __getitem__(self, rows: NDArray[Any]) -> "RankerFold":
        alone = {name: values[rows] for name, values in self.alone.items()}
        own = self.lesson[rows], self.users[rows], self.truth[rows], self.is_new[rows]
        return RankerFold(*own, alone, self.facts)

    def scores(self, ranker: Ranker) -> NDArray[np.float32]:
        lesson = self.lesson
        blocks = (
            lesson[at : at + USERS_PER_BLOCK] for at in range(0, len(lesson.items), USERS_PER_BLOCK)
        )
        return np.vstack([ranked(ranker, x.names, x.features, x.items) for x in blocks])

    def merits(self, ranker: Ranker, judge: ListMetrics) -> NDArray[np.float64]:
        lists = in_order(self.scores(ranker), self.lesson.items, judge.length)[1]
        return judge.per_user(lists, self.truth)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "lesson": self.lesson.to_stored(),
            "users": self.users,
            "truth": self.truth,
            "is_new": self.is_new,
            "alone": self.alone,
            "facts": self.facts,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RankerFold":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            lesson=RankerDataset.from_stored(stored["lesson"]),
            users=stored["users"],
            truth=stored["truth"],
            is_new=stored["is_new"],
            alone=stored["alone"],
            facts=stored["facts"],
        )


def exercise_of(
    snapshot: Snapshot, past: Events, later: Events, judge: ListMetrics, most_users: int
) -> RankerFold | None:
    """`snapshot` is made from `past`. None if nobody took anything that could be listed."""
    shape = 1 + max(past.users.max(), later.users.max(initial=0)), snapshot.setup.n_items
    weights = taken(past, later, shape, snapshot.setup.repeats)
    if not len(everyone := np.flatnonzero(np.diff(weights.indptr))):
        return None
    users = np.sort(np.random.default_rng(0).permutation(everyone)[:most_users])
    weights, items, features, is_new = weights[users], [], [], []
    lists: dict[str, list[Any]] = {}
    for block in np.split(users, range(USERS_PER_BLOCK, len(users), USERS_PER_BLOCK)):
        found = Candidates(snapshot, past.of_users(block), len(block))
        items.append(found.gathered())
        names, table = found.features(items[-1])
        features.append(table.astype(np.float16))
        is_new.append(found.users.sizes == 0)
        for name in found.contenders:
            lists.setdefault(name, []).append(found.alone(name, judge.length))
    truth, candidates = weights.astype(bool), np.vstack(items)
    gains = looked_up(weights, candidates)
    if not np.array_equal(later.weights, np.ones(len(later))):
        gains = np.log2(1 + gains)
    else:  # taking a thing twice makes it no more of a hit
        gains = gains.clip(max=1)
    gains /= _BEST_GAINS[np.diff(truth.indptr).clip(max=len(_BEST_GAINS)) - 1, None]
    facts = {"from": later.times.min(), "to": later.times.max(), "events": len(later)}
    return RankerFold(
        RankerDataset(names, candidates, np.vstack(features), gains),
        users,
        truth,
        np.concatenate(is_new),
        {name: judge.per_user(np.vstack(each), truth) for name, each in lists.items()},
        facts | {"users": len(everyone), "sampled": len(users) < len(everyone)},
    )
