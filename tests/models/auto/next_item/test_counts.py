"""The counts and features of the next item against loops and dense matrices, and the folds."""

import numpy as np
import pytest
from scipy import stats

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.ordered_events import OrderedEvents, Prefix
from recbole_siurec.evaluation.holdout_lists import HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.next_item import folds
from recbole_siurec.models.auto.next_item.candidates import Candidates
from recbole_siurec.models.auto.next_item.item_vectors import taste_vectors
from recbole_siurec.models.auto.next_item.links import (
    cut_into_pieces,
    link_by_content,
    measure_links,
)
from recbole_siurec.models.auto.next_item.state import NextItemSetup, NextItemState

N_ITEMS = 20


def random_events(n_events=400, n_users=30, seed=0):
    rng = np.random.default_rng(seed)
    users = np.sort(rng.integers(1, n_users, n_events)).astype(np.int32)
    times = rng.integers(0, 100, n_events).astype(float)
    times = times[np.lexsort((times, users))]
    opens_visit = (np.diff(users, prepend=0) > 0) | (rng.random(n_events) < 0.2)
    return OrderedEvents(
        users=users,
        items=rng.integers(1, N_ITEMS - 1, n_events).astype(np.int32),  # the last has no event
        visits=opens_visit.cumsum().astype(np.int32),
        weights=np.ones(n_events, np.float32),
        is_purchase=np.zeros(n_events, bool),
        times=times,
    )


def dense_measures(events):
    followed, recent, after = np.zeros((3, N_ITEMS, N_ITEMS))
    for later in range(len(events)):
        for earlier in range(max(0, later - 8), later):
            if events.users[earlier] != events.users[later]:
                continue
            cell = events.items[earlier], events.items[later]
            weight = 1 if events.visits[earlier] == events.visits[later] else 0.2
            after[cell] += weight * (cell[0] != cell[1]) / (later - earlier)
            if later == earlier + 1:
                followed[cell] += weight
                recent[cell] += weight * 0.5 ** ((events.times > events.times[later]).sum() / 1024)
    counts = np.bincount(events.items, minlength=N_ITEMS).clip(1)
    degrees = counts[:, None] ** 0.6 * counts**0.3
    has_item = np.zeros((events.users.max() + 1, N_ITEMS))
    has_item[events.users, events.items] = 1
    scaled = has_item / has_item.sum(1, keepdims=True).clip(1) ** 0.25
    scaled /= has_item.sum(0).clip(1) ** 0.5
    step = (after + after.T) / degrees
    step /= step.sum(1, keepdims=True).clip(1e-9)
    return {
        "followed": followed / (followed.sum(1, keepdims=True) + 1),
        "followed_1024": recent / (recent.sum(1, keepdims=True) + 1),
        "after": after / degrees,
        "before": after.T / degrees,
        "together": scaled.T @ scaled * (1 - np.eye(N_ITEMS)),
        "two_steps": step @ step * (1 - np.eye(N_ITEMS)),
    }


def fit_state(events, lists_repeats=True):
    setup = NextItemSetup(N_ITEMS, 12, lists_repeats, has_visits=True, has_purchases=False)
    return NextItemState.fit(setup, events, None, None)


def test_the_links_are_those_of_a_dense_count():
    events = random_events()
    measures = measure_links(events, cut_into_pieces(events, N_ITEMS))
    for name, expected in dense_measures(events).items():
        np.testing.assert_allclose(measures[name].toarray(), expected, atol=1e-6, err_msg=name)


def test_the_features_are_the_links_of_the_prefix_under_each_weighting():
    events = random_events()
    prefix = Prefix.from_items(np.array([3, 9, 5, 9], np.int32))._replace(visit_length=3)
    candidates = Candidates(fit_state(events), prefix)
    names, values = candidates.features()
    features = dict(zip(names, values.T, strict=True))
    weightings = {
        "last": [0, 0, 0, 1],
        "second_last": [0, 0, 1, 0],
        "quick": 0.6 ** np.arange(4)[::-1],
        "visit": [0, 1, 1, 1],
    }
    assert len(set(candidates.items)) == 12
    for weighting, weights in weightings.items():
        weights = np.divide(weights, np.sum(weights))
        for name, dense in dense_measures(events).items():
            expected = np.log(weights @ dense[prefix.items][:, candidates.items] + 3e-4)
            np.testing.assert_allclose(features[f"{weighting}.{name}"], expected, atol=2e-3)
        had = weights @ (prefix.items[:, None] == candidates.items)
        np.testing.assert_allclose(features[f"had.{weighting}"], had, atol=1e-6)
    assert features["had.visit"].any()


def test_no_candidate_is_an_item_without_events_nor_a_forbidden_repeat():
    items = np.array([*[3] * 3, *[4] * 40, N_ITEMS - 1, 0], np.int32)
    prefix = Prefix.from_items(items)
    with_repeats = Candidates(fit_state(random_events()), prefix).items
    without = Candidates(fit_state(random_events(), lists_repeats=False), prefix).items
    assert 4 in with_repeats
    assert not {0, N_ITEMS - 1} & set(with_repeats)
    assert len(without) == 12
    assert not set(items) & set(without)


def test_taste_vectors_tell_unconnected_groups_apart():
    pieces = pair_matrix([0, 0, 1, 1, 2, 2], [1, 2, 1, 2, 3, 4], (3, 6))
    vectors = taste_vectors(pieces)
    groups = np.array([0, 1, 1, 2, 2, 0])
    expected = (groups[:, None] == groups) & (groups > 0)
    np.testing.assert_allclose(vectors @ vectors.T, expected, atol=1e-4)


def test_a_catalogues_vectors_link_items_by_their_cosines():
    vectors = np.random.default_rng(0).normal(size=(N_ITEMS, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[0] = 0
    no_tokens = pair_matrix([], [], (N_ITEMS, 0)).astype(np.float32)
    nothing = np.zeros(0, np.int64)
    content = Content(no_tokens, nothing, nothing, vectors[:, :0], vectors.any(1), vectors)
    expected = (vectors @ vectors.T).clip(0) * (1 - np.eye(N_ITEMS))
    links = link_by_content(content, np.ones(N_ITEMS, int))
    np.testing.assert_allclose(links.toarray(), expected, atol=1e-6)


def test_folds_by_time_follow_one_another_and_keep_a_moment_whole():
    events = random_events()
    fold_of_event = folds.cut_by_time(events)
    assert fold_of_event.max() == 6
    for fold in range(6):
        assert events.times[fold_of_event > fold].max() < events.times[fold_of_event == fold].min()


def test_folds_without_times_hold_out_each_users_end_or_whole_sessions():
    events = random_events(n_users=60)
    by_user = folds.cut_by_user(events)
    is_last = (events.steps_to_end == 0) & (events.steps > 0)
    np.testing.assert_array_equal(by_user == folds.TEST, is_last)
    assert (np.diff(by_user)[events.steps[1:] > 0] <= 0).all()
    by_session = folds.cut_by_session(events)
    assert not np.diff(by_session)[events.steps[1:] > 0].any()
    assert by_session.max() == 6


def test_the_interval_does_not_shrink_when_a_users_cases_are_repeated():
    rng = np.random.default_rng(0)
    lists = {name: rng.integers(1, 4, (50, 1)) for name in ("model", "followed")}
    settings = {"metrics": ["hit"], "topk": [1], "valid_metric": "hit@1", "tail_ratio": None}
    metrics = ListMetrics(settings | {"metric_decimal_place": 4}, np.ones(4))
    rows = np.arange(50).repeat(9)
    holdout = HoldoutLists(
        truth=pair_matrix(np.arange(450), np.ones(450, int), (450, 4)),
        is_new=np.zeros(450, bool),
        lists={name: items[rows] for name, items in lists.items()},
        item_counts=np.ones(4),
        case_users=rows,
    )
    gaps = (lists["model"] == 1) * 1.0 - (lists["followed"] == 1)
    expected = stats.ttest_1samp(gaps[:, 0], 0).confidence_interval()
    assert holdout.figures(metrics)["comparison"]["interval"] == pytest.approx(list(expected))
