"""Which users will take an item next.

A model's scores order the items of one user, and say nothing of whether that user comes back. So
users are compared by a model of their own: a softmax over the users, for each item, of a weighted
sum of features. The weights are fitted to who took what in each of the log's last periods.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from recbole_siurec.arrays.sparse_rows import lengths
from recbole_siurec.data.array_types import Floats, Integers, Mask
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.inference.pages.audience_features import UserPasts
from recbole_siurec.inference.pages.visits import Visits

_N_PERIODS = 6
_HELD_OUT_SHARE = 0.1  # of the visits, which stand in for a period in a log without times
# What the weights are fitted to at most. Beyond the first two, some of the users stand for all.
_MOST_USERS = 50_000
_MOST_EVENTS = 2_000_000
_ITEMS_OF_A_PERIOD = 100
_MOST_COSINES = 20_000_000  # so a huge catalogue has fewer items drawn
_USERS_OF_A_KIND = 100  # for each item: its buyers, its past takers, and the others
# The weights for a log that is too short to say otherwise. Those of other features are 0.
_PRIOR_WEIGHTS = {"visits_16": 0.5, "taste_1": 0.5, "taste_3": 0.5, "bought": 1.0, "looks": 1.0}
_RIDGE = 10.0


class Choices(NamedTuple):
    """Some of the users who could have taken an item in a period, for many items and periods.

    Attributes:
        features: The features of each such user, shaped (rows, features).
        cases: The number of each row's item and period, in ascending order.
        n_users: How many users the row stands for.
        has_bought: Whether they took the item.
    """

    features: NDArray[np.floating]
    cases: Integers
    n_users: Floats
    has_bought: Mask


class AudienceModel:
    """Scores a run's users for any item."""

    def __init__(
        self, visits: Visits, is_person: Mask, allows_repeats: bool, content: Content | None
    ) -> None:
        """Fit the weights, which takes up to a few seconds. They are the same every time.

        Args:
            visits: All of the run's visits.
            is_person: For each user, whether they may be listed. The others still link items.
            allows_repeats: Whether those who have an item may be listed for it.
            content: The catalogue, if there is one.
        """
        self._is_person = is_person
        self._allows_repeats = allows_repeats
        self._pasts = UserPasts(visits, len(is_person), content)
        no_pairs = np.zeros(0, np.int64)
        names = self._pasts.describe(np.array([0]), no_pairs, no_pairs)
        self._weights = np.array([_PRIOR_WEIGHTS.get(name, 0.0) for name in names])

        rng = np.random.default_rng(0)
        visits, is_person = _thin_out(visits, is_person, rng)
        periods = [
            self._draw_choices(UserPasts(past, len(is_person), content), future, is_person, rng)
            for past, future in _hold_out_periods(visits, rng)
        ]
        if choices := _join(periods):
            self._weights = fit_softmax(choices, self._weights)

    def score(self, item: int, barred: Integers) -> tuple[Integers, Floats]:
        """Return the users who may be listed, and each one's expected share of the item's buyers.

        Args:
            item: The item's index.
            barred: Further users who may not be listed.
        """
        items = np.array([item])
        is_eligible = self._find_eligible(self._pasts, items, self._is_person)[:, 0]
        is_eligible[barred] = False
        (users,) = is_eligible.nonzero()
        if not len(users):
            return users, np.zeros(0)
        features = self._pasts.describe(items, users, np.zeros_like(users))
        terms = zip(self._weights, features.values(), strict=True)
        return users, softmax(sum(weight * values.astype(np.float64) for weight, values in terms))

    def _find_eligible(self, pasts: UserPasts, items: Integers, is_person: Mask) -> Mask:
        """Return who may be listed for each of the `items`, shaped (n_users, items)."""
        is_known = (is_person & pasts.has_events)[:, None]
        return is_known & (self._allows_repeats | ~pasts.have_taken(items))

    def _draw_choices(
        self, pasts: UserPasts, future: Visits, is_person: Mask, rng: np.random.Generator
    ) -> Choices | None:
        """Return the choices of one period, for items that are drawn by their number of buyers."""
        is_counted = ~future.is_look & (is_person & pasts.has_events)[future.users]
        purchases = future.sum_by_user(is_counted, len(is_person)).astype(bool)
        n_buyers = purchases.sum(0)
        if not n_buyers.any():
            return None
        n_bought = int(np.count_nonzero(n_buyers))
        n_items = min(_ITEMS_OF_A_PERIOD, n_bought, 1 + _MOST_COSINES // len(n_buyers))
        items = rng.choice(len(n_buyers), n_items, replace=False, p=n_buyers / n_buyers.sum())

        is_eligible = self._find_eligible(pasts, items, is_person)
        has_bought = purchases[:, items].toarray() & is_eligible
        is_eligible &= has_bought.any(0)
        has_taken = pasts.have_taken(items)
        rates = np.zeros(is_eligible.shape, np.float32)
        for is_of_kind in (has_bought, ~has_bought & has_taken, ~has_bought & ~has_taken):
            members = is_eligible & is_of_kind
            rates += members * (_USERS_OF_A_KIND / members.sum(0).clip(_USERS_OF_A_KIND))
        columns, users = (rng.random(rates.shape) < rates).T.nonzero()
        if not len(users):
            return None
        features = np.column_stack(list(pasts.describe(items, users, columns).values()))
        return Choices(features, columns, 1 / rates[users, columns], has_bought[users, columns])


def _thin_out(visits: Visits, is_person: Mask, rng: np.random.Generator) -> tuple[Visits, Mask]:
    """Return both for a random part of the users, who are numbered anew, if they are too many."""
    share = min(_MOST_USERS / len(is_person), _MOST_EVENTS / visits.items.nnz)
    is_kept = rng.random(len(is_person)) < share
    kept = visits[is_kept[visits.users]]
    new_indices = is_kept.cumsum(dtype=np.int32) - 1
    return replace(kept, users=new_indices[kept.users]), is_person[is_kept]


def _hold_out_periods(visits: Visits, rng: np.random.Generator) -> Iterator[tuple[Visits, Visits]]:
    """Yield for each of the last periods the visits before it, aged as of its start, and its."""
    for start in range(1, _N_PERIODS + 1):
        if visits.ages.any():
            is_past = visits.ages >= start
            is_future = ~is_past & (visits.ages >= start - 1)
        else:
            is_future = rng.random(len(visits.ages)) < _HELD_OUT_SHARE
            is_past = ~is_future
        if is_past.any():
            past = visits[is_past]
            yield replace(past, ages=(past.ages - start).clip(0)), visits[is_future]


def _join(periods: list[Choices | None]) -> Choices | None:
    """Return the choices of all periods as one, with their cases numbered from 0 without gaps."""
    numbered = [
        choices._replace(cases=choices.cases + number * _ITEMS_OF_A_PERIOD)
        for number, choices in enumerate(periods)
        if choices
    ]
    if not numbered:
        return None
    joined = Choices(*map(np.concatenate, zip(*numbered, strict=True)))
    return joined._replace(cases=np.unique(joined.cases, return_inverse=True)[1])


def fit_softmax(choices: Choices, prior: Floats) -> Floats:
    """Return the weights under which the buyers are likeliest, with a ridge towards the `prior`."""
    features, cases, n_users, has_bought = choices
    features = features.astype(np.float64)
    by_case = sp.csr_array((np.ones(len(cases)), (cases, np.arange(len(cases)))))
    n_buyers = by_case @ has_bought
    starts = by_case.indptr[:-1]
    # The buyers that were drawn are a fair sample of all, so each counts once.
    buyers_total = has_bought @ features

    def predict(weights: Floats) -> tuple[Floats, Floats]:
        """Return each row's share of its case, and the logarithm of each case's total."""
        logits = features @ weights + np.log(n_users)
        highest = np.maximum.reduceat(logits, starts)
        terms = np.exp(logits - highest.repeat(lengths(by_case)))
        totals = by_case @ terms
        return terms / totals[cases], highest + np.log(totals)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        shares, log_totals = predict(weights)
        change = weights - prior
        loss = n_buyers @ log_totals - buyers_total @ weights + _RIDGE / 2 * change @ change
        return loss, (shares * n_buyers[cases]) @ features - buyers_total + _RIDGE * change

    def hessian(weights: Floats) -> Floats:
        shares, _ = predict(weights)
        means = (by_case * shares) @ features
        scaled = features * np.sqrt(shares * n_buyers[cases])[:, None]
        return scaled.T @ scaled - (means.T * n_buyers) @ means + _RIDGE * np.eye(len(weights))

    return minimize(
        loss_and_gradient, prior, jac=True, hess=hessian, method="trust-exact", tol=0.1
    ).x
