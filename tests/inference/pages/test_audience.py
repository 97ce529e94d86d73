"""The model that compares users, on logs whose next buyers are known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.inference.pages import audience
from recbole_siurec.inference.pages.audience import AudienceModel, Choices, fit_softmax
from recbole_siurec.inference.pages.visits import Visits

NOBODY = np.zeros(0, int)


def fit_model(rows, n_users, n_items):
    """Return the model of visits given as their user, item, age and whether it is a look."""
    users, items, ages, is_look = np.array(rows).T
    items = pair_matrix(np.arange(len(rows)), items.astype(int), (len(rows), n_items))
    visits = Visits(users.astype(np.int32), ages.astype(np.float32), is_look > 0, items)
    return AudienceModel(visits, np.ones(n_users, bool), allows_repeats=True, content=None)


def test_the_weights_minimise_the_plain_loss():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 20, 3))
    has_bought = features @ [2, -1, 0] + rng.normal(size=(30, 20)) > 2
    n_users = np.where(has_bought, 1, rng.integers(1, 9, (30, 20)))
    prior = np.array([0.0, 0.5, 0.5])

    def loss(weights):
        logits = features @ weights
        log_shares = logits - logsumexp(logits, axis=1, b=n_users, keepdims=True)
        return 5 * ((weights - prior) ** 2).sum() - log_shares[has_bought].sum()

    cases = np.arange(30).repeat(20)
    choices = Choices(features.reshape(-1, 3), cases, n_users.ravel(), has_bought.ravel())
    np.testing.assert_allclose(fit_softmax(choices, prior), minimize(loss, prior).x, atol=0.01)


@pytest.mark.parametrize("most_users", [1000, 150])
@pytest.mark.parametrize("is_rebought", [True, False])
def test_the_log_decides_whether_past_buyers_come_first(is_rebought, most_users, monkeypatch):
    monkeypatch.setattr(audience, "_MOST_USERS", most_users)
    rng = np.random.default_rng(0)
    rows = []
    for user in range(1, 201):
        items = 1 + rng.choice(3 if is_rebought else 20, 10, replace=is_rebought)
        rows += [(user, 1 + (item + user) % 20, week, 0) for week, item in enumerate(items)]
    users, scores = fit_model(rows, 201, 21).score(5, NOBODY)
    buyers = {user for user, item, _, _ in rows if item == 5}
    assert np.isin(users[np.argsort(-scores)[:20]], list(buyers)).mean() == is_rebought
    assert scores.sum() == pytest.approx(1)


def test_a_fresh_look_counts_where_looks_lead_to_purchases():
    rng = np.random.default_rng(0)
    rows = []
    for user in range(1, 201):
        for week, item in enumerate(1 + rng.choice(20, 8, replace=False)):
            rows += [(user, item, week + 0.5, 1), *[(user, item, week - 0.5, 0)] * (week > 0)]
    users, scores = fit_model(rows, 201, 21).score(5, NOBODY)
    waiting = {user for user, item, age, is_look in rows if (item, age, is_look) == (5, 0.5, 1)}
    assert set(users[np.argsort(-scores)[: len(waiting)]]) == waiting


def test_a_log_too_short_to_learn_from_still_has_an_order():
    rows = [(1, 1, 0.2, 0), (1, 2, 0.1, 0), (2, 3, 0.1, 0), (3, 2, 0, 0), (4, 1, 0, 0)]
    users, scores = fit_model(rows, 6, 4).score(1, barred=np.array([4]))
    assert users[np.argsort(-scores)].tolist() == [1, 3, 2]
