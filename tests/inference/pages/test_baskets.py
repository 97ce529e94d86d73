"""What goes with an item or a cart, against dense computations."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from recbole_siurec.inference.pages.baskets import Baskets
from recbole_siurec.inference.pages.visits import Visits


def make_baskets(items, ages=0.0, users=None, is_look=False):
    n_visits = items.shape[0]
    users = np.arange(n_visits) if users is None else np.array(users)
    ages = np.full(n_visits, ages, np.float32)
    visits = Visits(users, ages, np.full(n_visits, is_look), sp.csr_array(items, dtype=bool))
    return Baskets.from_visits(visits, users.max() + 1)


@pytest.fixture
def dense():
    """Random orders of 12 items, of which the last is never sold, with their ages and weights."""
    rng = np.random.default_rng(0)
    orders = (rng.random((80, 12)) < np.linspace(0.5, 0, 12)).astype(float)
    orders = orders[orders.any(1)]
    ages = rng.random(len(orders)) * 9
    sizes = orders.sum(1)
    return orders, ages, 0.25 ** (ages / ages.max()) / sizes * (sizes > 1)


def test_together_is_a_weighted_count_over_powers_of_both_totals(dense):
    orders, ages, weights = dense
    counts = orders.T * weights @ orders
    totals = counts.diagonal() + 0.5
    expected = np.where(counts > 0, counts / np.outer(totals**0.75, totals**0.25), -np.inf)
    items = np.array([11, 3, 0, 10, 11])
    scores = make_baskets(orders, ages).together(items)
    np.testing.assert_allclose(scores, expected[items], rtol=1e-5)


def test_a_carts_scores_mix_its_items_links_with_its_nearest_orders(dense):
    orders, ages, weights = dense
    baskets = make_baskets(orders, ages)
    cart = baskets.find_linked(np.array([7, 11, 2, 7]))
    assert cart.tolist() == [2, 7]

    counts = orders.T * weights @ orders
    shares = counts[cart] / (counts.diagonal()[cart, None] + 0.5)
    rarities = ((weights > 0) @ orders[:, cart] + 5) ** -0.25
    parts = np.array(
        [np.cbrt((shares**3).sum(0)), (orders[:, cart] @ rarities) ** 3 * weights @ orders]
    )
    parts[:, cart] = 0
    sales, recent = (
        0.5 ** (n_half_lives * ages / ages.max()) / np.sqrt(orders.sum(1)) @ orders
        for n_half_lives in (2, 32)
    )
    trends = np.cbrt((recent * sales.sum() / recent.sum() + 2) / (sales + 2))
    expected = (parts / parts.sum(1, keepdims=True)).sum(0) * trends
    np.testing.assert_allclose(baskets.complete(cart), expected / expected.sum(), rtol=1e-4)
    reasons = baskets.reasons(cart, np.array([0, 4, 11]))
    assert reasons.tolist() == [*cart[shares[:, [0, 4]].argmax(0)], 0]


def test_huge_orders_cost_little_and_say_little():
    n_items = 20_000
    huge = sp.csr_array(np.ones((200, n_items), bool))
    small = sp.csr_array(([True, True], ([0, 0], [1, 2])), (1, n_items))
    baskets = make_baskets(sp.vstack([huge, small]))
    tracemalloc.start()
    together = baskets.together(np.array([1]))[0]
    completed = baskets.complete(baskets.find_linked(np.arange(3, 10_000)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 64 << 20  # all the pairs would take 1.6 GB
    assert together[2] > 100 * together[3] > 0
    assert completed[-1] > 0


@pytest.mark.parametrize(
    ("visits", "is_look", "partners"),
    [
        ([[1, 2], [1, 3]], [False, True], [2]),  # purchases
        ([[1], [1, 3], [2]], [False, True, False], [3]),  # looks, as each purchase is alone
        ([[1], [2], [3]], False, [2, 3]),  # all that the user took
    ],
)
def test_baskets_are_purchases_or_else_visits_or_else_histories(visits, is_look, partners):
    items = np.array([np.isin(np.arange(5), visit) for visit in visits])
    baskets = make_baskets(items, users=[1] * len(visits), is_look=is_look)
    assert np.flatnonzero(baskets.together(np.array([1]))[0] > 0).tolist() == [1, *partners]
