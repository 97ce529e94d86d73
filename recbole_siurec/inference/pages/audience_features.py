"""What the past says of whether a user will take an item next."""

import numpy as np
import scipy.sparse as sp

from recbole_siurec.arrays.sparse_rows import lengths
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.array_types import Integers, Mask
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.inference.pages.visits import Visits

# Half-lives, in periods.
_VISIT_HALF_LIVES = (1, 4, 16, np.inf)
_EVENT_HALF_LIVES = (4, np.inf)
_PAIR_HALF_LIVES = (2, 8)
_LOOK_HALF_LIFE = 1
_TASTE_HALF_LIFE = 16
_TASTE_POWERS = (1, 3)  # many items that are somewhat like this one, or a few that are very like it
_LOG_FLOOR = 0.1
_COSINE_PRIOR = 0.05
_LEAST_TASTE = 1e-12

Features = dict[str, Floats]


class UserPasts:
    """All users' visits up to some moment, ready to be asked about any item.

    Attributes:
        has_events: For each user, whether any visit is theirs.
    """

    def __init__(self, visits: Visits, n_users: int, content: Content | None) -> None:
        """Sum up the `visits`, whose ages count back from that moment.

        Args:
            visits: The visits, guests' included.
            n_users: The number of users, with the padding.
            content: The catalogue, by which items with few buyers are compared, if there is one.
        """

        def sum_pairs(half_life: float, is_counted: Mask) -> sp.csr_array:
            return visits.sum_by_user(is_counted * 0.5 ** (visits.ages / half_life), n_users)

        self._content = content
        self._n_visits = np.bincount(visits.users, minlength=n_users)
        self.has_events = self._n_visits > 0
        self._user_features = _describe_users(visits, n_users)
        self._purchases = sum_pairs(np.inf, ~visits.is_look)
        self._recent_purchases = [sum_pairs(life, ~visits.is_look) for life in _PAIR_HALF_LIVES]
        self._looks = sum_pairs(np.inf, visits.is_look)
        self._recent_looks = sum_pairs(_LOOK_HALF_LIFE, visits.is_look)

        tastes = sum_pairs(_TASTE_HALF_LIFE, np.ones_like(visits.is_look))
        row_norms = np.sqrt(tastes.sum(1)) + 1
        tastes.data = np.sqrt(tastes.data) / row_norms.repeat(lengths(tastes))
        self._tastes = tastes
        self._n_takers = np.bincount(tastes.indices, minlength=tastes.shape[1])
        self._item_norms = np.sqrt(tastes.power(2).sum(0)) + np.float32(_COSINE_PRIOR)

    def have_taken(self, items: Integers) -> Mask:
        """Return which users have any event of each of the `items`, shaped (n_users, items)."""
        return (self._purchases[:, items] + self._looks[:, items]).astype(bool).toarray()

    def describe(self, items: Integers, users: Integers, columns: Integers) -> Features:
        """Return the features of some pairs, by name.

        Args:
            items: The distinct items.
            users: The user of each pair.
            columns: The position of each pair's item in `items`.
        """

        def look_up(pairs: sp.csr_array) -> Floats:
            return pairs[:, items].toarray()[users, columns]

        n_purchases = look_up(self._purchases)
        has_bought = (n_purchases > 0).astype(np.float32)
        features = {name: values[users] for name, values in self._user_features.items()}
        for power, tastes in zip(_TASTE_POWERS, self._measure_tastes(items), strict=True):
            features[f"taste_{power}"] = np.log(tastes[users, columns] + _LOG_FLOOR)
        features["looks"] = np.log1p(look_up(self._looks))
        features["recent_looks"] = np.log1p(look_up(self._recent_looks))
        # All this may count otherwise for someone who has bought the item before.
        features |= {f"bought_{name}": has_bought * values for name, values in features.items()}

        features["bought"] = has_bought
        features["purchases"] = np.log1p(n_purchases)
        features["share_of_visits"] = np.sqrt(n_purchases / self._n_visits[users])
        for half_life, pairs in zip(_PAIR_HALF_LIVES, self._recent_purchases, strict=True):
            features[f"purchases_{half_life}"] = np.log1p(3 * look_up(pairs))
        purchases = self._purchases[:, items]
        n_buyers = 1 + purchases.astype(bool).sum(0)
        features["bought_buyers"] = has_bought * np.log(n_buyers)[columns]
        features["bought_repeats"] = has_bought * np.log((1 + purchases.sum(0)) / n_buyers)[columns]
        return features

    def _measure_tastes(self, items: Integers) -> list[Floats]:
        """Say how much like each item a user's others are, as a multiple of the users' mean.

        Returns:
            An array for each of `_TASTE_POWERS`, shaped (n_users, items).
        """
        cosines = (self._tastes[:, items].T.tocsr() @ self._tastes).toarray()
        cosines /= self._item_norms * self._item_norms[items, None]
        if self._content:
            share = np.float32(1 / (1 + self._n_takers[items, None]))
            cosines += share * self._content.similarity(items)
        cosines[np.arange(len(items)), items] = 0
        cosines = np.ascontiguousarray(cosines.T)
        sums = [(self._tastes @ cosines**power) ** (1 / power) for power in _TASTE_POWERS]
        return [tastes / (tastes[self.has_events].mean(0) + _LEAST_TASTE) for tastes in sums]


def _describe_users(visits: Visits, n_users: int) -> Features:
    """Return what says how likely each user is to take anything at all."""
    features = {}
    for half_life in _VISIT_HALF_LIVES:
        counts = np.bincount(visits.users, 0.5 ** (visits.ages / half_life), n_users)
        features[f"visits_{half_life}"] = np.log(counts + _LOG_FLOOR)
    for half_life in _EVENT_HALF_LIVES:
        weights = lengths(visits.items) * 0.5 ** (visits.ages / half_life)
        features[f"events_{half_life}"] = np.log1p(np.bincount(visits.users, weights, n_users))
    since_last = np.full(n_users, visits.ages.max())
    np.minimum.at(since_last, visits.users, visits.ages)
    since_first = np.zeros(n_users, np.float32)
    np.maximum.at(since_first, visits.users, visits.ages)
    features["since_last"] = np.log(since_last + _LOG_FLOOR)
    features["since_first"] = np.log1p(since_first)
    return {name: values.astype(np.float32) for name, values in features.items()}
