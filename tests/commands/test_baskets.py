"""The `baskets` command: reading, the split, the metrics, and completing a basket."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu, rankdata

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.recbole_adapter.splits import Splits


def planted_baskets(count=300):
    """Each basket keeps to one of four aisles."""
    rng = np.random.default_rng(0)
    return [
        [f"p{item}" for item in rng.choice(np.arange(n % 4, 24, 4), rng.integers(1, 5), False)]
        for n in range(count)
    ]


def write_baskets(name="baskets.csv", lists=None):
    Path(name).write_text("".join(",".join(items) + "\n" for items in lists or planted_baskets()))
    return name


def basket_rows(run, split):
    """Return a row for each basket of the split, with a column for each item."""
    rows = run.arrays.pairs((split,)).toarray()[:, 1:]
    return rows[rows.any(1)]


def test_from_a_file_to_a_completed_basket(command):
    status, printed, _ = command("baskets", write_baskets(), "--output=run", "--seed=1")
    assert status == 0
    assert all(name in printed for name in ("NDPP", "popularity", "cooccurrence", "p@20", "auc"))
    result = json.loads(Path("run/result.json").read_text())
    assert result["test"]["mpr"] > result["baselines"]["popularity"]["mpr"] + 20
    sizes = result["baskets"]
    n_usable = sum(len(items) > 1 for items in planted_baskets())
    assert sizes["train"] + sizes["valid"] == round(0.8 * n_usable)
    assert sum(sizes.values()) == n_usable

    best = recbole_siurec.load("run").complete(["p1", "p5"], top=2)["item_id"].tolist()
    assert set(best) <= {"p9", "p13", "p17", "p21"}
    # The first line is basket 1 here and in training, and they are different baskets.
    flags = [f"--history={write_baskets('new.csv', [['p1', 'p5']])}", "--top=2", "--output=out.csv"]
    assert command("recommend", "run", *flags)[0] == 0
    assert pd.read_csv("out.csv")["item_id"].tolist() == best


@pytest.mark.parametrize("method", ["popularity", "cooccurrence"])
def test_the_metrics_are_their_definitions(method):
    result = recbole_siurec.baskets(planted_baskets(), method, output="run")
    assert result["test"] == result["baselines"][method]
    run = OpenRun(Path("run"))
    train = basket_rows(run, "train").astype(float)
    test = basket_rows(run, "test")
    conditional = train.T @ train / train.sum(0)[:, None]
    figures = []
    for basket in map(np.flatnonzero, test):
        cases = []
        for item in basket:
            rest = basket[basket != item]
            scores = train.sum(0) if method == "popularity" else conditional[rest].sum(0)
            candidates = np.setdiff1d(np.arange(24), rest)
            rank = rankdata(-scores[candidates].round(5))[candidates == item][0]
            cases.append([(len(candidates) - rank + 1) / len(candidates), rank <= 1, rank <= 5])
        figures.append(np.mean(cases, axis=0))
    reported = [result["test"][name] for name in ("mpr", "p@1", "p@5")]
    assert reported == pytest.approx(100 * np.mean(figures, axis=0), abs=1e-3)


def test_auc_pools_real_and_random_sets():
    result = recbole_siurec.baskets(planted_baskets(), "LR", output="run", epochs=2)
    run = OpenRun(Path("run"))
    cases = BasketCases(
        Splits.from_run_data(run.torch_model.dataset.config, run.arrays.data).test, 2020
    )
    random_sets = cases.draw_random_sets()
    assert (np.diff(random_sets.indptr) == cases.sizes).all()
    real = run.torch_model.model.score_sets(cases.baskets).detach()
    random = run.torch_model.model.score_sets(random_sets).detach()
    area = mannwhitneyu(real, random).statistic / len(real) ** 2
    assert result["test"]["auc"] == pytest.approx(area, abs=1e-4)


def test_lists_and_order_tables_give_the_same_run():
    lists = planted_baskets()
    rows = [(n % 7, n, item) for n, items in enumerate(lists, 1) for item in items]
    orders = pd.DataFrame(rows, columns=["CustomerID", "InvoiceNo", "StockCode"])
    orders.to_csv("orders.csv", index=False)
    orders.to_parquet("orders.parquet")
    sources = [lists, write_baskets(), orders, "orders.csv", "orders.parquet"]
    first, *rest = (recbole_siurec.baskets(data, "cooccurrence")["test"] for data in sources)
    assert rest == [first] * 4


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([["a"], ["b"], ["a", "b"]], {}, "1 basket of two or more"),
        ([[str(n // 3), f"p{n % 9}"] for n in range(99)], {}, "--format=table"),
        (None, {"method": "DYM"}, "Did you mean DYN"),
        (None, {"topk": 5}, "its own split and metrics"),
        (None, {"negative_weight": 2}, "negative_weight"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(lists, options, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.baskets(write_baskets(lists=lists), output="run", **options)
    assert not Path("run").exists()
