"""The built-in sources, against dense computations and loops."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import recbole_siurec
from recbole_siurec.data.catalog.item_tokens import look_up_tokens
from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import Profiles
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto.candidates import Candidates
from recbole_siurec.models.auto.embedding import Embedding
from recbole_siurec.models.auto.sources.repeats import pair_features
from recbole_siurec.models.auto.sources.transitions import link_visits
from tests.helpers import QUICK_AUTO, assemble, planted_shop

# The graph is trained once, before the oldest period, by the same code whatever the repeats.
SOURCES_BY_REPEATS = {
    "never": ["item_item", "graph", "trends", "repeats", "transitions", "catalog"],
    "allow": ["item_item", "trends", "repeats", "transitions", "catalog"],
}


def folds_of(events, shop, repeats):
    training = assemble(
        "Auto",
        events,
        catalog=shop / "items.csv",
        split_dates="2024-03-11,2024-03-18",
        repeats=repeats,
        weight_column="quantity",
        sources=SOURCES_BY_REPEATS[repeats],
        **QUICK_AUTO | {"n_periods": 2},
    )
    model = training.model
    # The window is a choice made on validation, and so may differ with the later events.
    model.context = replace(model.context, window=model.context.period)
    protocol = training.trainer.by_periods
    protocol.build_folds(model.context.period, lambda: None)
    return protocol.folds


@pytest.mark.parametrize("repeats", ["never", "allow"])
def test_no_feature_sees_its_own_period_or_a_later_one(shop, repeats):
    events = planted_shop()[0]
    seconds = events["time"].astype("datetime64[s]").astype(int)
    folds = folds_of(events, shop, repeats)
    assert len(folds) == 2
    prefixes = {name.split(".")[0] for name in folds[0].dataset.names}
    assert prefixes == {"popularity", "user", *SOURCES_BY_REPEATS[repeats]}

    for index, fold in enumerate(folds):
        # Everyone takes other items from then on, some of which nobody took before.
        future = events.index[seconds >= fold.summary["from"]]
        changed_events = events.copy()
        changed_events.loc[future, "item_id"] = [f"i{(7 * row) % 128}" for row in future]
        changed_events.loc[future, "quantity"] = 50
        changed_fold = folds_of(changed_events, shop, repeats)[index]

        shared_users = np.intersect1d(fold.users, changed_fold.users)
        assert len(shared_users) > 0.8 * len(fold.users)
        before = fold.dataset[np.isin(fold.users, shared_users)]
        after = changed_fold.dataset[np.isin(changed_fold.users, shared_users)]
        np.testing.assert_array_equal(before.items, after.items)
        np.testing.assert_array_equal(before.features, after.features)
        assert not np.array_equal(before.gains, after.gains)


@pytest.mark.parametrize(
    ("split_dates", "expected"),
    [
        (None, ("item_item", "graph", "softmax", "als", "spectrum")),
        (
            "auto",
            ("item_item", "graph", "trends", "short_trends", "exposure", "transitions", "repeats"),
        ),
    ],
)
def test_the_default_sources_follow_from_the_split(shop, split_dates, expected):
    model = assemble("Auto", shop / "events.csv", split_dates=split_dates).model
    assert model.context.sources == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_profile_is_what_a_loop_over_the_events_gives(seed):
    rng = np.random.default_rng(seed)
    events = Events.from_arrays(
        *(rng.integers(1, high, 200) for high in (9, 15, 30, 4))
    ).sort_by_user()
    profiles = Profiles(events, (9, 15), now=30, period=5)
    features = pair_features(profiles)
    liked = profiles.liked.toarray()
    for pair, (user, item) in enumerate(zip(profiles.pair_users, profiles.pair_items, strict=True)):
        pair_events = events[(events.users == user) & (events.items == item)]
        ages = (30 - np.unique(pair_events.times)) / 5
        visit_times = np.unique(events.times[events.users == user])
        later_visits = (visit_times > pair_events.times.max()).sum()
        gap = -np.diff(ages).mean() if len(ages) > 1 else 0

        assert liked[user, item] == pytest.approx(np.log2(1 + pair_events.weights.sum()))
        assert profiles.faded_counts(2)[pair] == pytest.approx((0.5 ** (ages / 2)).sum())
        values = [features[name][pair] for name in ("times", "since", "moments_since", "gap")]
        assert values == pytest.approx(np.log1p([len(ages), 8 * ages.min(), later_visits, 4 * gap]))


def test_transitions_lead_from_a_visit_to_the_users_next():
    events = Events.from_arrays(
        [1, 1, 1, 1, 2, 2], [1, 2, 3, 4, 5, 6], [1, 1, 2, 3, 4, 5]
    ).sort_by_user()
    links = link_visits(Profiles(events, (3, 7), now=5, period=9))
    assert set(zip(*links.nonzero(), strict=True)) == {(1, 3), (2, 3), (3, 4), (5, 6)}


def test_the_catalogues_affinities_are_the_dense_ones(fitted):
    content = recbole_siurec.load(fitted).model.pipeline.state.content
    rng = np.random.default_rng(0)
    histories = rng.random((3, 129)) < 0.1
    items = rng.integers(129, size=(3, 5))
    (affinities,) = look_up_tokens(content, items).affinities(
        [sp.csr_array(histories.astype(np.float32))]
    )
    for group in range(3):
        tokens = content.tokens.toarray()[:, content.groups == group]
        means = histories @ tokens @ tokens.T / histories.sum(1, keepdims=True)
        expected = np.take_along_axis(means, items, 1)
        np.testing.assert_allclose(affinities[group], expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["dense", "iterative"])
def test_sparse_normease_keeps_the_largest_of_the_exact_weights(planted, solver):
    def normease(**flags):
        return assemble("NormEASE", planted, item_trials=0, item_solver=solver, **flags).model

    exact = normease()
    single_items = sp.eye_array(81, format="csr", dtype=np.int32)
    weights = exact.score_histories(single_items).numpy() * (1 - np.eye(81))
    weights[0] = 0
    smallest_kept = np.sort(np.abs(weights))[:, [-7]]
    kept = normease(item_neighbours=7).fitted["weights"].toarray()
    np.testing.assert_allclose(kept, weights * (np.abs(weights) >= smallest_kept), atol=1e-5)

    histories = exact.histories[1:9]
    unseen = torch.from_numpy(histories.toarray() == 0)
    uncut_scores = normease(item_neighbours=81).score_histories(histories)
    exact_scores = exact.score_histories(histories)
    torch.testing.assert_close(uncut_scores[unseen], exact_scores[unseen], atol=1e-4, rtol=0)


def test_the_vectors_lists_and_features_are_the_dense_ones(planted):
    model = assemble("Auto", planted, sources="softmax,als,spectrum", **QUICK_AUTO).model
    state = model.fit_sources(model.events)
    candidates = Candidates(state, model.events.select_users(np.arange(1, 9)), 8)
    items = candidates.gather()
    names, features = candidates.features(items)

    pairs = model.events.pairs((model.n_users, model.n_items)).toarray()
    degrees = pairs.sum(0).clip(1)
    basis = np.linalg.svd(pairs / np.sqrt(np.outer(pairs.sum(1).clip(1), degrees)))[2][:16].T
    low_pass = pairs[1:9] / degrees**0.4 @ basis @ basis.T * degrees**0.4
    low_pass = np.take_along_axis(low_pass, items, 1)
    relative = features[..., names.index("spectrum.first_16.relative")]
    np.testing.assert_allclose(relative, low_pass / low_pass.max(1, keepdims=True), atol=1e-3)

    for source in ("softmax", "als", "spectrum"):
        fold_in = state.vectors[source]
        units = fold_in.items / np.linalg.norm(fold_in.items, axis=1, keepdims=True).clip(1e-12)
        for row, history in enumerate(pairs[1:9]):
            cosines = units[history] @ units[items[row]].T
            for name, expected in (("nearest", cosines.max(0)), ("spread", cosines.std(0))):
                feature = features[row, :, names.index(f"{source}.{name}")]
                np.testing.assert_allclose(feature, expected, atol=2e-3)
            scores = fold_in(sp.csr_array(history[None]))[0] @ fold_in.items.T
            scores[history] = -np.inf
            listed = candidates.lists[source].items[row, :5]
            np.testing.assert_allclose(scores[listed], -np.sort(-scores[1:])[:5], atol=1e-4)


def test_vectors_say_nothing_where_their_scores_are_rounding_errors():
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0].astype(np.float32)
    vectors[0] = 0
    vectors[11] += 0.001 * vectors[2]  # faint, but real; item 1 is orthogonal to all
    embedding = Embedding(FoldIn(vectors, vectors, None))
    histories = sp.csr_array(np.eye(12, dtype="f")[1:3])
    lists = embedding.top_items(histories, histories, 3)
    assert not lists[0].any()
    assert lists[1, 0] == 11
    relative = embedding.history_features(histories, np.tile(np.arange(3, 12), (2, 1)))["relative"]
    np.testing.assert_allclose(relative, [[0] * 9, [0] * 8 + [1]], atol=1e-3)
