"""What is taken together with one item, or with the items of a cart.

Nothing is trained, and no table of pairs is made: a request reads the baskets that hold its items.
It reads the weightiest first and stops at a limit, so neither a long log nor a huge order slows it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import lengths, ranges
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.array_types import Integers
from recbole_siurec.inference.pages.visits import Visits

_MIN_SHARE_IN_COMPANY = 0.1  # of the events, that must share their basket with another
# Half-lives, as shares of the log's length.
_HALF_LIFE = 1 / 2
_TREND_HALF_LIFE = 1 / 32
_TREND_PRIOR = 2.0
_TREND_POWER = 1 / 3
_PRIOR_WEIGHT = 0.5  # as of one more basket of two, so that a single order proves little
_POPULARITY_POWER = 0.25  # keeps what is in every order from heading each product's list
_RARITY_PRIOR = 5.0
_RARITY_POWER = 0.25
_SHARPNESS = 3  # one strong link, or one close basket, counts for more than many weak ones
# What one request reads at most.
_MOST_CART_ITEMS = 100
_MOST_BASKETS_OF_AN_ITEM = 2000
_MOST_NEIGHBOURS = 1000
_MOST_LINES = 100_000


@dataclass(frozen=True)
class Baskets:
    """The baskets of two items or more, the weightiest first.

    A basket weighs the less the older and the larger it is.

    Attributes:
        are_histories: Whether each is all that a user took, for want of orders and visits.
        items: The items of each basket, shaped (baskets, n_items).
        by_item: The baskets of each item in their order, shaped (n_items, baskets).
        weights: The weight of each basket.
        item_weights: For each item, the sum of its baskets' weights.
        trends: For each item, a factor that is above 1 if it sells better now than it used to.
    """

    are_histories: bool
    items: sp.csr_array
    by_item: sp.csr_array
    weights: Floats
    item_weights: Floats
    trends: Floats

    @classmethod
    def from_visits(cls, visits: Visits, n_users: int) -> "Baskets":
        """Return the purchases of each visit, or else also its looks, or else each user's items.

        The first of these is taken in which enough events share their basket with another.
        """
        for some in (visits[~visits.is_look], visits):
            sizes = lengths(some.items)
            if sizes[sizes > 1].sum() >= _MIN_SHARE_IN_COMPANY * sizes.sum():
                return cls._from_rows(some.items, some.ages, are_histories=False)
        histories = visits.sum_by_user(np.ones(len(visits.users)), n_users).astype(bool)
        return cls._from_rows(histories, np.zeros(n_users, np.float32), are_histories=True)

    @classmethod
    def _from_rows(cls, items: sp.csr_array, ages: Floats, are_histories: bool) -> "Baskets":
        sizes = lengths(items).clip(1)
        ages = ages / (ages.max(initial=0) or 1)
        decay = 0.5 ** (ages / _HALF_LIFE)
        sales = (decay / np.sqrt(sizes)) @ items
        recent_sales = (0.5 ** (ages / _TREND_HALF_LIFE) / np.sqrt(sizes)) @ items
        recent_sales *= sales.sum() / recent_sales.sum()
        trends = ((recent_sales + _TREND_PRIOR) / (sales + _TREND_PRIOR)) ** _TREND_POWER

        weights = (decay / sizes).astype(np.float32)
        order = np.argsort(-weights, kind="stable")
        order = order[sizes[order] > 1]
        items = items[order]
        weights = weights[order]
        return cls(
            are_histories,
            items,
            items.T.tocsr(),
            weights,
            item_weights=weights @ items,
            trends=trends.astype(np.float32),
        )

    def together(self, items: Integers) -> Floats:
        """Say how strongly every item goes with each of `items`.

        The score of j for i is n(i, j) / (n(i)^0.75 n(j)^0.25), where n adds up baskets' weights.

        Returns:
            A new array, shaped (items, n_items), with minus infinity for two items that never met.
        """
        shares = self._shares(items, _MOST_LINES)
        totals = (self.item_weights + _PRIOR_WEIGHT) ** _POPULARITY_POWER
        rows = np.arange(len(items)).repeat(lengths(shares))
        scores = np.full(shares.shape, -np.inf, np.float32)
        scores[rows, shares.indices] = shares.data * totals[items[rows]] / totals[shares.indices]
        return scores

    def find_linked(self, cart: Integers) -> Integers:
        """Return the distinct items of a `cart` that are in any basket: of very many, the last."""
        linked = cart[self.item_weights[cart] > 0]
        return np.unique(linked[-_MOST_CART_ITEMS:])

    def complete(self, cart: Integers) -> Floats:
        """Score every item as the one that a cart lacks.

        Half of the score goes by the strongest links of the cart's single items, and half by the
        baskets that are most like the whole cart.

        Args:
            cart: What `find_linked` gave, if that is not empty.

        Returns:
            The scores, shaped (n_items,). They add up to 1, unless no other item met the cart's.
        """
        shares = self._shares(cart, _MOST_LINES // len(cart))
        powers = shares.data.astype(np.float64) ** _SHARPNESS
        by_links = np.bincount(shares.indices, powers, len(self.trends)) ** (1 / _SHARPNESS)
        by_neighbours = self._count_in_neighbours(cart)
        scores = _as_shares(by_links, cart) + _as_shares(by_neighbours, cart)
        return _as_shares(scores * self.trends, cart)

    def reasons(self, cart: Integers, picks: Integers) -> NDArray[np.int64]:
        """Return for each of the `picks` the `cart`'s item with the strongest link to it, or 0."""
        shares = self._shares(cart, _MOST_LINES // len(cart))[:, picks].toarray()
        return np.where(shares.any(0), cart[shares.argmax(0)], 0)

    def _find_baskets(self, items: Integers) -> tuple[Integers, Integers]:
        """Return the weightiest baskets of each item end to end, and how many each item has."""
        starts = self.by_item.indptr[items]
        counts = np.minimum(self.by_item.indptr[items + 1] - starts, _MOST_BASKETS_OF_AN_ITEM)
        return self.by_item.indices[ranges(starts, counts)], counts

    def _count_lines_before(self, baskets: Integers) -> NDArray[np.int64]:
        """Return for each of some `baskets` how many items those before it hold."""
        sizes = self.items.indptr[baskets + 1] - self.items.indptr[baskets]
        return sizes.cumsum(dtype=np.int64) - sizes

    def _shares(self, items: Integers, most_lines: int) -> sp.csr_array:
        """Return the share of each item's baskets that hold each item, shaped (items, n_items).

        An item's baskets are read until they have given `most_lines` items.
        """
        baskets, counts = self._find_baskets(items)
        rows = np.arange(len(items)).repeat(counts)
        lines = self._count_lines_before(baskets)
        is_read = lines - lines[(counts.cumsum() - counts)[rows]] < most_lines
        rows = rows[is_read]
        weights = self.weights[baskets[is_read]]
        weights /= (np.bincount(rows, weights, len(items)) + _PRIOR_WEIGHT)[rows]
        # A product with all of `self.items` would first convert every entry to a float.
        read, columns = np.unique(baskets[is_read], return_inverse=True)
        return sp.csr_array((weights, (rows, columns)), (len(items), len(read))) @ self.items[read]

    def _count_in_neighbours(self, cart: Integers) -> NDArray[np.float64]:
        """Return each item's weight in the baskets that share most, and rarest, with the cart."""
        baskets, counts = self._find_baskets(cart)
        rarities = (counts + _RARITY_PRIOR) ** -_RARITY_POWER
        baskets, positions = np.unique(baskets, return_inverse=True)
        overlaps = np.bincount(positions, rarities.repeat(counts))
        weights = overlaps**_SHARPNESS * self.weights[baskets]
        nearest = np.argsort(-weights, kind="stable")[:_MOST_NEIGHBOURS]
        nearest = nearest[self._count_lines_before(baskets[nearest]) < _MOST_LINES]
        return weights[nearest] @ self.items[baskets[nearest]]

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "histories": self.are_histories,
            "items": self.items,
            "by_item": self.by_item,
            "weights": self.weights,
            "item_weights": self.item_weights,
            "trends": self.trends,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Baskets":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(
            are_histories=stored["histories"],
            items=stored["items"],
            by_item=stored["by_item"],
            weights=stored["weights"],
            item_weights=stored["item_weights"],
            trends=stored["trends"],
        )


def _as_shares(scores: NDArray[np.floating], cart: Integers) -> Floats:
    """Return the `scores` with 0 for the items of the `cart`, and scaled to add up to 1."""
    scores[cart] = 0
    return (scores / (scores.sum() or 1)).astype(np.float32)
