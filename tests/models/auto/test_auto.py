"""Auto's features, candidates and ranker, against dense computations."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

import recbole_siurec
from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import Profiles
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto import candidates, choices, neighbours
from recbole_siurec.models.auto.engine import RANKER
from recbole_siurec.models.auto.ranker_training import RankerDataset, taught, untaught
from recbole_siurec.models.auto.spaces import Space
from tests.helpers import QUICK_AUTO, assemble, planted_shop

EVENTS, ITEMS = planted_shop()


def lessons_of(events, shop, repeats):
    flags = {
        "split_dates": "2024-03-11,2024-03-18",
        "repeats": repeats,
        "weight_column": "quantity",
    }
    training = assemble("Auto", events, catalog=shop / "items.csv", **flags, **QUICK_AUTO)
    # The window is a choice made on validation, and so may differ with the later events.
    training.model.setup = replace(training.model.setup, window=training.model.setup.period)
    training.trainer._go_through_periods(training.model.setup.period)
    return training.trainer.exercises


@pytest.mark.parametrize("repeats", ["never", "allow"])
def test_no_feature_sees_its_own_period_or_a_later_one(shop, repeats):
    before = lessons_of(EVENTS, shop, repeats)
    assert {name.split(".")[0] for name in before[0].lesson.names} == {
        *("popularity", "user", "item_item", "graph", "trends", "repeats", "transitions", "catalog")
    }
    for place, own in enumerate(before):
        # Everyone also takes other items from then on, some of which nobody took before.
        future = EVENTS[EVENTS["time"].astype("datetime64[s]").astype(int) >= own.facts["from"]]
        changed = EVENTS.copy()
        changed.loc[future.index, ["item_id", "quantity"]] = [
            (f"i{(7 * row) % 128}", 50) for row in future.index
        ]
        after = lessons_of(changed, shop, repeats)[place]
        shared = np.intersect1d(own.users, after.users)
        assert len(shared) > 0.8 * len(own.users)
        one, other = (x.lesson[np.isin(x.users, shared)] for x in (own, after))
        np.testing.assert_array_equal(one.items, other.items)
        np.testing.assert_array_equal(one.features, other.features)
        assert not np.array_equal(one.gains, other.gains)


def random_events(seed, count=200):
    rng = np.random.default_rng(seed)
    columns = (rng.integers(1, high, count) for high in (9, 15, 30, 4))
    return Events.of(*columns).by_user()


@given(st.integers(0, 20))
def test_a_profile_is_what_a_loop_over_the_events_gives(seed):
    events = random_events(seed)
    profiles = Profiles(events, (9, 15), now=30, period=5)
    repeats, liked = profiles.of_repeats(), profiles.liked.toarray()
    for pair, (user, item) in enumerate(zip(profiles.users, profiles.items, strict=True)):
        own = events[(events.users == user) & (events.items == item)]
        ages = (30 - np.unique(own.times)) / 5
        later_moments = (np.unique(events.times[events.users == user]) > own.times.max()).sum()
        assert liked[user, item] == pytest.approx(np.log2(1 + own.weights.sum()))
        assert profiles.faded_counts(2)[pair] == pytest.approx((0.5 ** (ages / 2)).sum())
        found = [repeats[name][pair] for name in ("times", "since", "moments_since", "gap")]
        gap = -np.diff(ages).mean() if len(ages) > 1 else 0
        assert found == pytest.approx(np.log1p([len(ages), 8 * ages.min(), later_moments, 4 * gap]))


def test_transitions_lead_from_a_moment_to_the_users_next():
    events = Events.of([1, 1, 1, 1, 2, 2], [1, 2, 3, 4, 5, 6], [1, 1, 2, 3, 4, 5]).by_user()
    links = neighbours.transitions(Profiles(events, (3, 7), now=5, period=9))
    assert set(zip(*links.nonzero(), strict=True)) == {(1, 3), (2, 3), (3, 4), (5, 6)}


@given(st.integers(0, 30), st.integers(1, 12))
def test_lists_are_those_of_a_full_sort(seed, count):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(6, 10)) * (rng.random((6, 10)) < 0.8) * (np.arange(10) > 0)
    hidden, order = rng.random((6, 10)) < 0.3, 1 + rng.permutation(9).astype(np.int32)
    best = candidates.best_of_rows(sp.csr_array(scores), sp.csr_array(hidden), count)
    first = candidates.first_of(order, sp.csr_array(hidden), count)
    joined = candidates.without_repeats(np.hstack([best, first]), count)
    for row in range(6):
        own = [x for x in np.argsort(-scores[row]) if scores[row, x] > 0 and not hidden[row, x]]
        shared = [x for x in order if not hidden[row, x]]
        both = list(dict.fromkeys(own[:count] + shared[:count]))
        for found, expected in ((best, own), (first, shared), (joined, both)):
            assert found[row].tolist() == (expected + [0] * count)[:count]


def test_the_catalogues_affinities_are_the_dense_ones(fitted):
    content, rng = (
        recbole_siurec.load(fitted).model.engine.snapshot.content,
        np.random.default_rng(0),
    )
    histories, items = rng.random((3, 129)) < 0.1, rng.integers(129, size=(3, 5))
    tokens = content.tokens.toarray()
    (found,) = content.affinities([sp.csr_array(histories.astype(np.float32))], items)
    for group in range(3):
        own = tokens[:, content.groups == group]
        means = histories @ own @ own.T / histories.sum(1, keepdims=True)
        np.testing.assert_allclose(
            found[..., group], np.take_along_axis(means, items, 1), atol=1e-6
        )


def test_the_ranker_learns_what_no_linear_score_can_and_scores_as_a_plain_network():
    features = np.random.default_rng(0).normal(3, 2, (400, 10, 3)).astype(np.float16)
    wanted = ((features[..., 0] - 3) * (features[..., 1] - 3)).argmax(1)
    lesson = RankerDataset(
        [*"abc"], np.ones((400, 10), np.int32), features, np.eye(10, dtype="f4")[wanted]
    )
    ranker = taught(untaught(lesson, 16, 0), [lesson[:300]], 200, 0)
    scores = ranker.scores([*"cab"], features[..., [2, 0, 1]])
    assert (scores.argmax(1) == wanted)[300:].mean() > 0.7
    x = (features - ranker.centres) / ranker.spreads
    plain = x @ ranker.linear + np.maximum(x @ ranker.hidden + ranker.biases, 0) @ ranker.outputs
    np.testing.assert_allclose(scores, plain, atol=1e-3)


def test_a_list_that_beats_the_ranker_is_served_to_that_group():
    merits = {"popularity": np.array([0.1, 0.9]), RANKER: np.array([0.1, 0.5])}
    merits["trends"] = np.array([0.1, 0.95])
    is_new = np.array([False, True])
    found = choices.best_of({name: x.repeat(30) for name, x in merits.items()}, is_new.repeat(30))
    assert found == {"known_users": RANKER, "new_users": "trends"}
    assert choices.best_of(merits, is_new)["new_users"] == "popularity"  # one user proves nothing


@pytest.mark.parametrize("known", [RANKER, "item_item"])
def test_top_lists_are_the_best_of_all_scores(fitted, known):
    model = recbole_siurec.load(fitted).model
    engine = replace(model.engine, choice={"known_users": known, "new_users": RANKER})
    events = model.events.of_users(np.arange(20))
    hidden = events.pairs((20, model.n_items))
    every = np.where(hidden.toarray(), -np.inf, engine.all_scores(events, 20))[:, 1:]
    for count in (5, 60):  # the second is more than the candidates
        scores, items = engine.top(events, hidden, count)
        np.testing.assert_allclose(scores, -np.sort(-every)[:, :count], atol=1e-4)
        np.testing.assert_allclose(np.take_along_axis(every, items - 1, 1), scores, atol=1e-4)


@pytest.mark.parametrize("solver", ["dense", "iterative"])
def test_sparse_normease_keeps_the_largest_of_the_exact_weights(planted, solver):
    def model(**flags):
        return assemble("NormEASE", planted, item_trials=0, item_solver=solver, **flags).model

    exact, units = model(), sp.eye_array(81, format="csr", dtype=np.int32)
    weights = exact.item_scores(units).numpy() * (1 - np.eye(81))
    weights[0] = 0
    cut = np.sort(np.abs(weights))[:, [-7]]
    kept = model(item_neighbours=7).fitted["weights"].toarray()
    np.testing.assert_allclose(kept, weights * (np.abs(weights) >= cut), atol=1e-5)
    histories = exact.histories[1:9]
    unseen = torch.from_numpy(histories.toarray() == 0)
    whole = model(item_neighbours=81).item_scores(histories)
    torch.testing.assert_close(
        whole[unseen], exact.item_scores(histories)[unseen], atol=1e-4, rtol=0
    )


@pytest.fixture
def without_dates(planted):
    def trained(**flags):
        training = assemble("Auto", planted, item_trials=0, **QUICK_AUTO, **flags)
        training.fit(verbose=False)
        return training.model

    return trained


def test_the_spaces_lists_and_features_are_the_dense_ones(without_dates):
    model = without_dates(sources="softmax,als,spectrum")
    events = model.events.of_users(np.arange(1, 9))
    found = candidates.Candidates(model.engine.snapshot, events, 8)
    names, table = found.features(items := found.gathered())
    pairs = model.events.pairs((model.n_users, model.n_items)).toarray()
    degrees = pairs.sum(0).clip(1)
    basis = np.linalg.svd(pairs / np.sqrt(np.outer(pairs.sum(1).clip(1), degrees)))[2][:16].T
    low_pass = pairs[1:9] / degrees**0.4 @ basis @ basis.T * degrees**0.4
    low_pass = np.take_along_axis(low_pass, items, 1)
    relative = table[..., names.index("spectrum.first_16.relative")]
    np.testing.assert_allclose(relative, low_pass / low_pass.max(1, keepdims=True), atol=1e-3)
    for source in ("softmax", "als", "spectrum"):
        fold_in = model.engine.snapshot.vectors[source]
        units = fold_in.items / np.linalg.norm(fold_in.items, axis=1, keepdims=True).clip(1e-12)
        for row, own in enumerate(pairs[1:9]):
            cosines = units[own] @ units[items[row]].T
            for name, expected in (("nearest", cosines.max(0)), ("spread", cosines.std(0))):
                feature = table[row, :, names.index(f"{source}.{name}")]
                np.testing.assert_allclose(feature, expected, atol=2e-3)
            scores = np.where(own, -np.inf, fold_in(sp.csr_array(own[None]))[0] @ fold_in.items.T)
            best = -np.sort(-scores[1:])[:5]
            np.testing.assert_allclose(scores[found.lists[source][row, :5]], best, atol=1e-4)


def test_a_space_says_nothing_where_its_scores_are_rounding_errors():
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0].astype(np.float32)
    vectors[0] = 0
    vectors[11] += 0.001 * vectors[2]  # faint, but real; item 1 is orthogonal to all
    space, owned = Space(FoldIn(vectors, vectors, None)), sp.csr_array(np.eye(12, dtype="f")[1:3])
    lists = space.lists(owned, owned, 3)
    assert not lists[0].any()
    assert lists[1, 0] == 11
    relative = space.fits(owned, np.tile(np.arange(3, 12), (2, 1)))["relative"]
    np.testing.assert_allclose(relative, [[0] * 9, [0] * 8 + [1]], atol=1e-3)


def test_the_ranker_can_go_without_degrees(without_dates):
    every, fewer = (
        without_dates(sources="als", degree_features=x).engine.ranker.names for x in (True, False)
    )
    assert {"popularity.buyers", "popularity.unusual", "user.items", "als.length"} <= set(every)
    assert {name.split(".")[0] for name in fewer} == {"user", "als"}
    assert not {"user.items", "als.length"} & set(fewer)
