"""The NumPy metrics of top lists give the values of RecBole's classes."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from recbole.evaluator import Evaluator, metric_information, smaller_metrics
from recbole.evaluator.collector import DataStruct

from recbole_siurec.config.schema import METRICS, METRICS_WITHOUT_CUTOFF
from recbole_siurec.config.settings import resolve
from recbole_siurec.evaluation.list_metrics import USER_METRICS, ListMetrics, metric_sign
from recbole_siurec.recbole_adapter import repair_stack
from tests.helpers import python

N_ITEMS = 40
SETTINGS = {
    "metrics": [name for name in METRICS if name.lower() not in METRICS_WITHOUT_CUTOFF],
    "topk": [1, 3, 10],
    "valid_metric": "NDCG@10",
    "metric_decimal_place": 4,
    "tail_ratio": None,
}


@pytest.fixture(autouse=True)
def aliases_of_old_numpy():
    repair_stack()


def draw_case(n_users, seed=0):
    """Return lists, their truth and the items' counts. Some lists end in padding."""
    rng = np.random.default_rng(seed)
    lists = np.array([1 + rng.permutation(N_ITEMS - 1)[:10] for _ in range(n_users)], np.int32)
    lists[1::5, 7:] = 0
    # From one relevant item to more than a list holds, some of them unknown to the run.
    truth = np.zeros((n_users, N_ITEMS + 3), bool)
    for row in truth:
        row[1 + rng.permutation(N_ITEMS + 2)[: rng.integers(1, 16)]] = True
    item_counts = rng.integers(0, 6, N_ITEMS)
    item_counts[0] = 0
    return lists, sp.csr_array(truth), item_counts


def hits_and_sizes(lists, truth):
    dense = truth.toarray()
    return np.take_along_axis(dense, lists, axis=1), dense.sum(1)


def recbole_metrics(settings, lists, truth, item_counts):
    data = DataStruct()
    data.set("rec.topk", torch.from_numpy(np.column_stack(hits_and_sizes(lists, truth))))
    data.set("rec.items", torch.from_numpy(lists).long())
    data.set("data.num_items", N_ITEMS)
    data.set("data.count_items", {item: n for item, n in enumerate(item_counts.tolist()) if n})
    return Evaluator(settings).evaluate(data)


@pytest.mark.parametrize("n_users", [1, 16, 333])
@pytest.mark.parametrize(
    "changes",
    [{}, {"tail_ratio": 0.5}, {"tail_ratio": 2}, {"tail_ratio": 1e-3, "metric_decimal_place": 12}],
    ids=str,
)
def test_every_metric_is_recboles_to_the_last_digit(n_users, changes):
    settings = SETTINGS | changes
    lists, truth, item_counts = draw_case(n_users)
    metrics = ListMetrics(settings, item_counts).metrics(lists, truth)
    expected = recbole_metrics(settings, lists, truth, item_counts)
    # As text, so that the order and the sign of a zero count too.
    assert str(metrics) == str({name: float(value) for name, value in expected.items()})


@pytest.mark.parametrize("name", USER_METRICS)
def test_each_users_value_is_recboles(name):
    lists, truth, item_counts = draw_case(50)
    settings = SETTINGS | {"valid_metric": f"{name}@10"}
    hits, n_relevant = hits_and_sizes(lists, truth)
    arguments = [hits, n_relevant] if name in ("map", "ndcg", "recall") else [hits]
    expected = Evaluator(settings).metric_class[name].metric_info(*arguments)
    list_metrics = ListMetrics(settings, item_counts)
    assert np.array_equal(USER_METRICS[name](hits, n_relevant), expected)
    assert np.array_equal(list_metrics.per_user(lists, truth), expected[:, -1])
    short_lists_values = list_metrics.per_user(lists[1::5, :7], truth[1::5])
    assert np.array_equal(short_lists_values, expected[1::5, -1])


@pytest.mark.parametrize(
    ("valid_metric", "stand_in"), [("ItemCoverage@3", "ndcg@3"), ("GAUC", "ndcg@10")]
)
def test_ndcg_stands_in_for_a_metric_without_a_value_for_one_user(valid_metric, stand_in):
    settings = SETTINGS | {"metrics": list(METRICS), "valid_metric": valid_metric}
    assert ListMetrics(settings, np.ones(N_ITEMS)).metric == stand_in


def test_a_runs_settings_serve_in_place_of_a_config():
    flags = {key: value for key, value in SETTINGS.items() if value is not None}
    settings = resolve("BPR", "data", flags=flags)[0].complete()
    lists, truth, item_counts = draw_case(16)
    expected = recbole_metrics(SETTINGS, lists, truth, item_counts)
    assert ListMetrics(settings, item_counts).metrics(lists, truth) == expected


def test_the_names_and_their_signs_are_recboles():
    assert {name.lower() for name in METRICS} == set(metric_information)
    smaller = {name.lower() for name in METRICS if metric_sign(f"{name}@10") < 0}
    assert smaller == set(smaller_metrics)


def test_lists_are_scored_without_torch():
    code = f"""
import sys, numpy as np, scipy.sparse as sp
from recbole_siurec.evaluation.holdout_lists import HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
list_metrics = ListMetrics({SETTINGS}, np.ones(12))
print(list_metrics.metrics(np.arange(1, 11)[None], sp.csr_array(np.eye(12)[[2]]))["mrr@3"])
assert not {{"torch", "recbole"}} & sys.modules.keys()
"""
    assert python(code) == "0.5\n"
