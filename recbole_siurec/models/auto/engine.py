"""A fitted `Auto`: lists for any users, from their events."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import unit_rows
from recbole_siurec.arrays.topk import Lists, in_order, top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.inference.scorers.reasons import strongest_reasons
from recbole_siurec.models.auto.candidates import Candidates, looked_up
from recbole_siurec.models.auto.ranker import Floats, Ranker
from recbole_siurec.models.auto.snapshot import Snapshot

RANKER = "ranker"
USERS_PER_BLOCK = 256
_SCORES_PER_BLOCK = 1 << 23
_WIDTH = 128
_BELOW_CANDIDATES = 8  # more than any score of the other items


def users_per_block(n_items: int) -> int:
    """For scoring every item."""
    return max(1, min(USERS_PER_BLOCK, _SCORES_PER_BLOCK // n_items))


def ranked(ranker: Ranker, names: list[str], features: NDArray[Any], items: Lists) -> Floats:
    return np.where(items > 0, ranker.scores(names, features), -np.inf)


@dataclass(frozen=True)
class Engine:
    snapshot: Snapshot
    ranker: Ranker | None
    choice: dict[str, str]  # for `known_users` and `new_users`: the ranker, or one of the lists

    @classmethod
    def untaught(cls, snapshot: Snapshot) -> "Engine":
        popular = "recent_popularity" if snapshot.setup.window else "popularity"
        known = "item_item" if "item_item" in snapshot.links else popular
        return cls(snapshot, None, {"known_users": known, "new_users": popular})

    def _scored(self, found: Candidates) -> tuple[Floats, Lists]:
        is_new = found.users.sizes == 0
        scores = np.zeros((len(is_new), found.count), np.float32)
        items = np.zeros(scores.shape, np.int32)
        for name in set(self.choice.values()):
            rows = np.where(is_new, self.choice["new_users"], self.choice["known_users"]) == name
            if not rows.any():
                continue
            if name == RANKER and self.ranker:
                own = found.gathered()
                scores[rows] = ranked(self.ranker, *found.features(own), own)[rows]
            else:
                own = found.alone(name, found.count)
                scores[rows] = np.where(own[rows] > 0, -np.arange(found.count), -np.inf)
            items[rows] = own[rows]
        return scores, items

    def best(self, found: Candidates, count: int) -> Lists:
        """Of the candidates alone."""
        return in_order(*self._scored(found), count)[1]

    def top(
        self, events: Events, hidden: sp.csr_array, count: int, barred: NDArray[Any] | None = None
    ) -> tuple[Floats, Lists]:
        """`events` are `by_user`, and their users are the rows of `hidden`. None gets `barred`."""
        n_users, n_items = hidden.shape
        scores = np.full((n_users, count), -np.inf, np.float32)
        items = np.zeros((n_users, count), np.int32)
        for start in range(0, n_users, USERS_PER_BLOCK):
            rows = np.arange(start, min(n_users, start + USERS_PER_BLOCK))
            whole = len(rows) == n_users
            found = Candidates(self.snapshot, events if whole else events.of_users(rows), len(rows))
            own, best = self._scored(found)
            own[looked_up(hidden if whole else hidden[rows], best) > 0] = -np.inf
            if barred is not None:
                own[barred[best]] = -np.inf
            width = min(count, best.shape[1])
            scores[rows, :width], items[rows, :width] = in_order(own, best, count)
            short, step = rows[items[rows, -1] == 0], users_per_block(n_items)
            for some in np.split(short, range(step, len(short), step)) if len(short) else ():
                every = self.all_scores(events.of_users(some), len(some))
                every[:, 0], every[hidden[some].nonzero()] = -np.inf, -np.inf
                if barred is not None:
                    np.copyto(every, -np.inf, where=barred)
                scores[some], items[some] = top_k(every, count)
        return scores, items

    def all_scores(self, events: Events, n_users: int) -> Floats:
        """The candidates come first. A plain mix of the sources orders the other items."""
        found, content = Candidates(self.snapshot, events, n_users), self.snapshot.content
        scores, items = self._scored(found)
        every = np.tile(self._standing, (n_users, 1))
        if (near := found.scores.get("item_item")) is not None:
            every += 2 * _by_largest(near.toarray())
        if content:
            every += 2 * content.cosines(found.users.liked)
        lowest = np.where(items > 0, scores, 0).min(1, keepdims=True)
        every += lowest - _BELOW_CANDIDATES
        rows, places = items.nonzero()
        every[rows, items[rows, places]] = scores[rows, places]
        return every

    @cached
    def _standing(self) -> Floats:
        """1 for the best seller, 0 for an item without events, and far less if not on offer."""
        snapshot = self.snapshot
        order = snapshot.sellers.get("trends", snapshot.sellers["popularity"])
        unsold = snapshot.item_features[:, snapshot.item_names.index("popularity.unsold")]
        standing = np.full(snapshot.setup.n_items, -_BELOW_CANDIDATES, np.float32)
        standing[order] = np.linspace(1, 0, len(order)) * (1 - unsold[order])
        return standing

    def item_vectors(self) -> Floats:
        """A fixed random projection of each item's links and tokens, which keeps their cosines."""
        snapshot, generator = self.snapshot, np.random.default_rng(0)
        tables = [snapshot.links[name] for name in ("item_item",) if name in snapshot.links]
        tables = [table.maximum(0) for table in tables]
        tables += [snapshot.content.rows] if snapshot.content else []
        projected = (
            unit_rows(table) @ generator.standard_normal((table.shape[1], _WIDTH), np.float32)
            for table in tables
        )
        # An item of which nothing is known is then like no other.
        noise = generator.standard_normal((snapshot.setup.n_items, _WIDTH), np.float32)
        return sum(projected, 0.01 * noise)

    def similarity(self, items: NDArray[Any]) -> Floats:
        """From 0 to 1, with every item: the mean of what the events and the catalogue say."""
        links, content = self.snapshot.links, self.snapshot.content
        alike = np.zeros((len(items), self.snapshot.setup.n_items), np.float32)
        for name in (name for name in ("item_item", "together") if name in links):
            lacks = ~alike.any(1)
            alike[lacks] = _by_largest(links[name][items[lacks]].toarray())
        if not content:
            return alike
        by_content = content.alike(items)
        has_both = alike.max(1, keepdims=True) * by_content.max(1, keepdims=True) > 0
        return np.where(has_both, (alike + by_content) / 2, alike + by_content)

    def reasons(self, events: Events, picks: NDArray[Any]) -> NDArray[np.int64]:
        """Return for each pick the one user's item that speaks most for it, or 0.

        An item that is taken again explains itself. Links come next, and then the catalogue.
        """
        snapshot = self.snapshot
        user = snapshot.setup.profiles(events, 1, snapshot.now)
        own = user.items
        weights = (user.liked + user.recent).toarray()[0, own, None]

        def by_links(links: sp.csr_array, picks: NDArray[Any]) -> NDArray[np.int64]:
            def credits_of(rows: slice) -> Floats:
                return weights[rows] * links[own[rows]][:, picks].toarray()

            return strongest_reasons(own, len(picks), credits_of, links.nnz // links.shape[0])

        def by_catalog(tokens: sp.csr_array, picks: NDArray[Any]) -> NDArray[np.int64]:
            picked = tokens[picks].T.tocsr()

            def credits_of(rows: slice) -> Floats:
                return weights[rows] * (tokens[own[rows]] @ picked).toarray()

            return strongest_reasons(own, len(picks), credits_of, tokens.nnz // tokens.shape[0])

        names = [name for name in ("item_item", "next", "together") if name in snapshot.links]
        sources = [partial(by_links, snapshot.links[name]) for name in names]
        if snapshot.content:
            sources.append(partial(by_catalog, snapshot.content.rows))
        reasons = np.where(np.isin(picks, own), picks, 0).astype(np.int64)
        for source in sources:
            if len(unexplained := np.flatnonzero(reasons == 0)):
                reasons[unexplained] = source(picks[unexplained])
        return reasons

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "snapshot": self.snapshot.to_stored(),
            "ranker": self.ranker.to_stored() if self.ranker else None,
            "choice": self.choice,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Engine":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            snapshot=Snapshot.from_stored(stored["snapshot"]),
            ranker=Ranker.from_stored(stored["ranker"]) if stored["ranker"] else None,
            choice=stored["choice"],
        )


def _by_largest(scores: Floats) -> Floats:
    return scores.clip(0) / scores.max(1, keepdims=True).clip(1e-12)
