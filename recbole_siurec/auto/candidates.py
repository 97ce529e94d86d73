"""A block of users' candidates from each source, and the features that the ranker orders by."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.auto.profiles import BUY_AGAIN_PERIODS, Columns
from recbole_siurec.auto.snapshot import Snapshot, named
from recbole_siurec.auto.spaces import SOURCES
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.rows import lengths, product, totals

Lists = NDArray[np.int32]  # a row of items for each user; 0 fills a row that is short
_UNSOLD_PLACES = 8
_TURNS = {"buy_again": 3, "item_item": 2}  # in a round of picking; any other list has one


def best_of_rows(scores: sp.csr_array, hidden: sp.csr_array, count: int) -> Lists:
    """The items with the highest scores above zero, at a cost that ignores the catalogue's size."""
    lists, barred = np.zeros((scores.shape[0], count), np.int32), np.zeros(scores.shape[1], bool)
    spans = zip(pairwise(scores.indptr.tolist()), pairwise(hidden.indptr.tolist()), strict=True)
    for row, ((start, end), (first, last)) in enumerate(spans):
        if start == end:
            continue
        values, items = scores.data[start:end], scores.indices[start:end]
        own = hidden.indices[first:last]
        if (enough := count + len(own)) < len(values):
            kept = values.argpartition(-enough)[-enough:]
            values, items = values[kept], items[kept]
        barred[own] = True
        kept = (values > 0) & ~barred[items]
        barred[own] = False
        values, items = values[kept], items[kept]
        best = items[np.lexsort((items, -values))[:count]]
        lists[row, : len(best)] = best
    return lists


def first_of(order: NDArray[np.int32], hidden: sp.csr_array, count: int) -> Lists:
    """The start of one order for everyone, without each user's hidden items."""
    lists, barred = np.zeros((hidden.shape[0], count), np.int32), np.zeros(hidden.shape[1], bool)
    lists[:, : len(order)] = order[:count]
    for row in lengths(hidden).nonzero()[0].tolist():
        own = hidden.indices[hidden.indptr[row] : hidden.indptr[row + 1]]
        barred[own], start = True, order[: count + len(own)]
        best = start[~barred[start]][:count]
        lists[row, : len(best)], lists[row, len(best) :], barred[own] = best, 0, False
    return lists


def without_repeats(lists: Lists, count: int) -> Lists:
    """The first `count` distinct items of each row."""
    n_rows, width = lists.shape
    keys = np.sort(lists.astype(np.int64) << 32 | np.arange(width), axis=1)
    items, places = keys >> 32, keys & 0xFFFFFFFF
    places[:, 1:][items[:, 1:] == items[:, :-1]] = places[items == 0] = width  # onto the filling
    padded = np.concatenate([lists, np.zeros((n_rows, 1), np.int32)], axis=1)
    return padded[np.arange(n_rows)[:, None], np.sort(places, axis=1)[:, :count]]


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
        lists = {name: first_of(order, hidden, count) for name, order in snapshot.sellers.items()}
        scores = dict(self.scores)
        if snapshot.setup.repeats:
            scores["buy_again"] = users.matrix(users.faded_counts(BUY_AGAIN_PERIODS))
        if snapshot.content:
            tastes = snapshot.content.profiles(users.liked)
            scores["catalog"] = product(tastes, snapshot.links["sold"])
            unsold = product(tastes, snapshot.links["unsold"])
            lists["catalog.unsold"] = best_of_rows(unsold, hidden, min(count, _UNSOLD_PLACES))
        lists |= {name: best_of_rows(x, hidden, count) for name, x in scores.items()}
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
        return without_repeats(np.hstack([self.lists[name][:, :count], filling[:, :count]]), count)

    def gathered(self) -> Lists:
        """The lists take turns to add their next item."""
        shares = [_TURNS.get(name, 1) for name in self.lists]
        rounds, start = np.zeros((len(self.users.sizes), self.count, sum(shares)), np.int32), 0
        for lists, each in zip(self.lists.values(), shares, strict=True):
            for turn in range(each):
                own = lists[:, turn::each]
                rounds[:, : own.shape[1], start + turn] = own
            start += each
        return without_repeats(rounds.reshape(len(rounds), -1), self.count)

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
