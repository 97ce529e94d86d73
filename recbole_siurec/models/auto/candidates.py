"""A block of users' candidates from each source, and the features that the ranker orders by."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import lengths, product, totals
from recbole_siurec.arrays.topk import Lists, first_k_allowed, first_k_distinct, top_k_sparse
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import BUY_AGAIN_PERIODS, Columns
from recbole_siurec.models.auto.snapshot import Snapshot, named
from recbole_siurec.models.auto.spaces import SOURCES

_UNSOLD_PLACES = 8
_TURNS = {"buy_again": 3, "item_item": 2}  # in a round of picking; any other list has one


def looked_up(matrix: sp.csr_array, lists: Lists) -> NDArray[np.float32]:
    found, row_of = np.zeros(lists.shape, np.float32), np.zeros(matrix.shape[1], np.float32)
    for row, (start, end) in enumerate(pairwise(matrix.indptr.tolist())):
        if start < end:
            row_of[items := matrix.indices[start:end]] = matrix.data[start:end]
            found[row], row_of[items] = row_of[lists[row]], 0
    return found


def _signed_root(x: NDArray[Any]) -> NDArray[Any]:
    return np.copysign(np.sqrt(np.abs(x)), x)


class Candidates:
    def __init__(self, snapshot: Snapshot, events: Events, n_users: int) -> None:
        self.snapshot, self.count = snapshot, snapshot.setup.count
        self.users = users = snapshot.setup.profiles(events, n_users, snapshot.now)
        self.hidden = sp.csr_array(users.shape) if snapshot.setup.repeats else users.owned

    @cached
    def scores(self) -> dict[str, sp.csr_array]:
        """Those of the sparse sources, each as a mean over the user's items."""
        users, links, timed = self.users, self.snapshot.links, self.snapshot.setup.ordered
        wanted = {
            "item_item": ("item_item", "liked"),
            "item_item.recent": ("item_item" if timed else "", "recent"),
            "transitions.together": ("together", "recent"),
            "transitions.next": ("next", "latest"),
        }
        scores = {}
        for name, (link, view) in wanted.items():
            if link in links:
                scores[name] = sums = product(history := getattr(users, view), links[link])
                sums.data /= totals(history, history.data).repeat(lengths(sums))
        return scores

    @cached
    def lists(self) -> dict[str, Lists]:
        """What each source, and each baseline, would recommend by itself."""
        snapshot, users, hidden, count = self.snapshot, self.users, self.hidden, self.count
        lists = {
            name: first_k_allowed(order, hidden, count) for name, order in snapshot.sellers.items()
        }
        scores = dict(self.scores)
        if snapshot.setup.repeats:
            scores["buy_again"] = users.matrix(users.faded_counts(BUY_AGAIN_PERIODS))
        if snapshot.content:
            tastes = snapshot.content.profiles(users.liked)
            scores["catalog"] = product(tastes, snapshot.links["sold"])
            unsold = product(tastes, snapshot.links["unsold"])
            lists["catalog.unsold"] = top_k_sparse(unsold, hidden, min(count, _UNSOLD_PLACES))
        lists |= {name: top_k_sparse(x, hidden, count) for name, x in scores.items()}
        for name, space in snapshot.spaces.items():
            if name in SOURCES:
                lists[name] = space.lists(users.owned, hidden, count)
        return lists

    @property
    def contenders(self) -> list[str]:
        """The lists that could be served by themselves."""
        return [name for name in self.lists if name != "catalog.unsold"]

    def alone(self, name: str, count: int) -> Lists:
        """One list, filled up with what is popular."""
        filling = self.lists.get("recent_popularity", self.lists["popularity"])
        return first_k_distinct(np.hstack([self.lists[name][:, :count], filling[:, :count]]), count)

    def gathered(self) -> Lists:
        """The lists take turns to add their next item."""
        shares = [_TURNS.get(name, 1) for name in self.lists]
        rounds, start = np.zeros((len(self.users.sizes), self.count, sum(shares)), np.int32), 0
        for lists, each in zip(self.lists.values(), shares, strict=True):
            for turn in range(each):
                own = lists[:, turn::each]
                rounds[:, : own.shape[1], start + turn] = own
            start += each
        return first_k_distinct(rounds.reshape(len(rounds), -1), self.count)

    def features(self, items: Lists) -> tuple[list[str], NDArray[np.float32]]:
        """Their names, and users x items x features."""
        snapshot, users = self.snapshot, self.users
        columns: Columns = named({"user": {k: x[:, None] for k, x in users.of_users().items()}})
        for name, matrix in self.scores.items():
            found = looked_up(matrix, items)
            best = np.abs(found).max(1, keepdims=True).clip(1e-12)
            columns[f"{name}.score"] = np.arcsinh(1000 * found)
            columns[f"{name}.relative"] = _signed_root(found / best)
        for name, space in snapshot.spaces.items():
            columns |= named({name: space.fits(users.owned, items)})
            # Vectors that are periods old must not let the ranker tell single items apart.
            if name in SOURCES and not snapshot.setup.period:
                columns |= named({name: space.details(users.owned, items)})
        if snapshot.content:
            views = ("liked", "recent") if snapshot.setup.ordered else ("liked",)
            by_view = snapshot.content.affinities([getattr(users, x) for x in views], items)
            for view, shares in zip(views, map(np.sqrt, by_view), strict=True):
                columns |= {f"catalog.{view}_{n}": shares[..., n] for n in range(shares.shape[2])}
        popularity = snapshot.item_features[:, snapshot.item_names.index("popularity.buyers")]
        usual = np.bincount(users.users, popularity[users.items], len(items)) / users.sizes.clip(1)
        columns["popularity.unusual"] = (popularity[items] - usual[:, None]) * (usual < 0)[:, None]
        if "repeats" in snapshot.setup.sources and snapshot.setup.repeats:
            pairs = looked_up(users.matrix(np.arange(len(users.items)) + 1), items).astype(np.int64)
            for name, by_pair in users.of_repeats().items():
                columns[f"repeats.{name}"] = np.append(0, by_pair)[pairs]

        own = len(snapshot.item_names)
        table = np.empty((*items.shape, own + len(columns)), np.float32)
        table[..., :own] = snapshot.item_features[items]
        stacked = np.empty((len(columns), *items.shape), np.float32)
        for place, column in enumerate(columns.values()):
            stacked[place] = column
        table[..., own:] = stacked.transpose(1, 2, 0)
        return [*snapshot.item_names, *columns], table
