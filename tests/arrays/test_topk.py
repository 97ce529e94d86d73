"""Top lists, against full sorts."""

import numpy as np
import pytest
import scipy.sparse as sp

from recbole_siurec.arrays.item_lists import (
    are_among,
    best_first,
    first_k_allowed,
    first_k_distinct,
)
from recbole_siurec.arrays.item_scores import OneUserScores
from recbole_siurec.arrays.sparse_rows import SparseRows
from recbole_siurec.arrays.topk import top_k, top_k_sparse


def padded(items, count):
    return (list(items) + [0] * count)[:count]


@pytest.mark.parametrize("n_rows", [1, 5])
@pytest.mark.parametrize(("width", "count"), [(7, 7), (50, 3), (1003, 10)])
def test_top_k_is_the_start_of_a_stable_sort(n_rows, width, count):
    rng = np.random.default_rng(width)
    scores = rng.integers(20, size=(n_rows, width)).astype(np.float32)  # many ties
    scores[rng.random(scores.shape) < 0.3] = -np.inf
    scores[:, 0] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    expected_scores = np.take_along_axis(scores, order, 1)
    expected_items = order * np.isfinite(expected_scores)

    top_scores, items = top_k(scores, count)
    np.testing.assert_array_equal(top_scores, expected_scores)
    np.testing.assert_array_equal(items, expected_items)


def test_top_k_of_candidates_keeps_their_order_among_equal_scores():
    scores = np.array([[1, 2, -np.inf, 2]], np.float32)
    top_scores, items = top_k(scores, 9, np.array([[5, 8, 6, 3]], np.int32))
    assert top_scores.tolist() == [[2, 2, 1, -np.inf]]
    assert items.tolist() == [[8, 3, 5, 0]]


@pytest.mark.parametrize("count", [1, 3, 7, 12])
def test_lists_with_exclusions_are_those_of_a_full_sort(count):
    rng = np.random.default_rng(count)
    scores = rng.normal(size=(40, 10)) * (rng.random((40, 10)) < 0.8)
    scores[:, 0] = 0
    is_excluded = rng.random(scores.shape) < 0.3
    order = 1 + rng.permutation(9).astype(np.int32)

    personal = top_k_sparse(sp.csr_array(scores), sp.csr_array(is_excluded), count)
    shared = first_k_allowed(order, sp.csr_array(is_excluded), count)
    joined = first_k_distinct(np.hstack([personal, shared]), count)
    for row, row_scores in enumerate(scores):
        is_listed = (row_scores > 0) & ~is_excluded[row]
        by_score = [item for item in np.argsort(-row_scores) if is_listed[item]][:count]
        by_order = [item for item in order if not is_excluded[row, item]][:count]
        assert personal[row].tolist() == padded(by_score, count)
        assert shared[row].tolist() == padded(by_order, count)
        assert joined[row].tolist() == padded(dict.fromkeys(by_score + by_order), count)


@pytest.mark.parametrize("count", [1, 3, 7, 12])
def test_one_users_lists_are_those_of_a_block(count):
    rng = np.random.default_rng(count)
    scores = rng.integers(-2, 4, (30, 10)).astype(np.float32)  # with ties
    scores[:, 0] = 0
    is_excluded = rng.random(scores.shape) < 0.3
    order = 1 + rng.permutation(9).astype(np.int32)
    shared = first_k_allowed(order, sp.csr_array(is_excluded), count)
    with_repeats = rng.integers(6, size=(30, 9)).astype(np.int32)
    distinct = first_k_distinct(with_repeats, count)
    for row, row_scores in enumerate(scores):
        (columns,) = is_excluded[row].nonzero()
        excluded = SparseRows.one_row(np.ones(len(columns)), columns, 10)
        is_listed = (row_scores > 0) & ~is_excluded[row]
        by_score = [item for item in np.argsort(-row_scores, kind="stable") if is_listed[item]]
        personal = OneUserScores(row_scores).top(excluded, count)
        assert personal.tolist() == [padded(by_score[:count], count)]
        assert first_k_allowed(order, excluded, count).tolist() == [shared[row].tolist()]
        assert first_k_distinct(with_repeats[[row]], count).tolist() == [distinct[row].tolist()]


@pytest.mark.parametrize("n_others", [0, 3, 40])
def test_are_among_is_isin(n_others):
    others = np.random.default_rng(0).integers(60, size=n_others)
    np.testing.assert_array_equal(are_among(np.arange(60), others), np.isin(np.arange(60), others))


def test_best_first_leaves_out_the_padding():
    assert best_first(np.array([9.0, 1, 2, 2])).tolist() == [2, 3, 1]
