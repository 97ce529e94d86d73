"""The accuracy tables of the docs. Run it again to resume; finished runs are only read.

python -m benchmarks.accuracy paper --data=DIR --output=runs

In `defaults` and `knowledge`, our settings are chosen on validation, while the stock models' are
untuned. In `nac`, all rows of a set share one short schedule, which suits LightGCN and is too short
for NAC's check against it.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np

import recbole_siurec
from benchmarks.stock_lightgcn import STOCK_DEFAULTS, as_stock
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser
from recbole_siurec.config.settings import sampled_label
from recbole_siurec.models.nac.operator_names import OPERATORS as NAC_OPERATORS

STOCK_LIGHTGCN = "stock LightGCN"
# Ranking all items costs KGCN as much as a hundred epochs.
SLOW_RANKER = {"eval_step": 20, "stopping_step": 0}
BY_TIME = {
    "user_inter_num_interval": "[5,inf)",
    "item_inter_num_interval": "[5,inf)",
    "eval_args.order": "TO",
}
BEAUTY_ITEMS = {"item_l2": 30, "user_power": 0.5, "item_dropout": 0.3, "item_power": 0}
NAC_SCHEDULES = {
    "ml-100k": {"learning_rate": 0.05, "train_batch_size": 4096, "epochs": 32},
    "beauty-paper": {"learning_rate": 0.04, "train_batch_size": 8192, "epochs": 16},
    "ml-1m-paper": {"learning_rate": 0.1, "train_batch_size": 32768, "epochs": 16},
}
# Smoothing regularises, so no one weight suits all architectures.
NAC_REG_WEIGHTS = (3e-4, 1e-3, 3e-3)
OPERATORS = ("sub", "add", "mult", "ccorr")


@dataclass(frozen=True)
class Row:
    label: str
    model: str
    dataset: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (2020,)
    reg_weights: tuple[float, ...] = ()  # the best of these on validation is reported


def paper() -> Iterator[Row]:
    for dataset in ("beauty-paper", "ml-1m-paper"):
        yield Row("SIURec", "SIURec", dataset, {"recipe": "paper"}, seeds=(1, 2, 3))


def defaults() -> Iterator[Row]:
    for dataset in ("ml-100k", "beauty-paper", "ml-1m-paper"):
        yield Row("SIURec", "SIURec", dataset, {"start_sweeps": 0})
        yield Row(STOCK_LIGHTGCN, "LightGCN", dataset, STOCK_DEFAULTS)


def knowledge() -> Iterator[Row]:
    for dataset in ("lastfm-kg", "ml-100k"):
        for model in ("BPR", "ItemKNN", "CKE", "KGCN", "CFKG"):
            yield Row(model, model, dataset, SLOW_RANKER if model == "KGCN" else {})
        ours = [("TransE", "TransE", {})]
        ours += [(f"CompGCN {name}", "CompGCN", {"comp_op": name}) for name in OPERATORS]
        for label, model, settings in ours:
            yield Row(label, model, dataset, settings)
            yield Row(f"{label}, no KG term", model, dataset, settings | {"kg_weight": 0})


def slides() -> Iterator[Row]:
    yield Row("TransE", "TransE", "ml-100k", {"recipe": "slides"})
    for name in ("ccorr", "sub", "mult"):
        yield Row(f"CompGCN {name}", "CompGCN", "ml-100k", {"recipe": "slides", "comp_op": name})


def plus() -> Iterator[Row]:
    unmasked = {"test_masks_valid": False}
    refit, whole = unmasked | {"refit": "valid"}, unmasked | {"enable_amp": False, "epochs": 24}
    yield Row("SIURecPlus", "SIURecPlus", "beauty-paper", whole)
    yield Row("SIURecPlus", "SIURecPlus", "ml-1m-paper", whole)
    yield Row("SIURecPlus, refitted", "SIURecPlus", "gowalla-lightgcn", whole | refit)
    for model, suffix, own in (("SIURecPlus", "", whole), ("NormEASE", ", refitted", refit)):
        yield Row(f"{model}{suffix}, no recency", model, "ml-1m", own | BY_TIME | {"half_life": 0})
        yield Row(f"{model}{suffix}, recency", model, "ml-1m", own | BY_TIME)
    for solver in ("iterative", "dense"):
        settings = unmasked | BEAUTY_ITEMS | {"item_solver": solver, "item_neighbours": None}
        yield Row(f"NormEASE, {solver}", "NormEASE", "beauty-paper", settings)


def nac() -> Iterator[Row]:
    for dataset, schedule in NAC_SCHEDULES.items():
        shared = schedule | {"lr_schedule": "cosine", "eval_step": 4}
        seeds = (1, 2, 3) if dataset == "ml-100k" else (2020,)
        for model in ("NAC", "LightGCN"):
            yield Row(model, model, dataset, shared, seeds, NAC_REG_WEIGHTS)
        drawn = np.random.default_rng(0).choice(NAC_OPERATORS, (2, 3)).tolist()
        for names in (*drawn, ["self"] * 3):
            settings = shared | {"architecture": names}
            yield Row(" ".join(names), "NAC", dataset, settings, seeds, NAC_REG_WEIGHTS)


AT_20 = ["test recall@20", "test ndcg@20"]
STUDIES: dict[str, tuple[Callable[[], Iterator[Row]], list[str]]] = {
    "paper": (paper, ["test recall@20", "test ndcg@20", "test recall@40", "test ndcg@40"]),
    "defaults": (defaults, ["test recall@10", "test ndcg@10", "test recall@20", "test ndcg@20"]),
    "knowledge": (
        knowledge,
        [f"test {m}@10" for m in ("precision", "recall", "ndcg", "mrr", "hit")],
    ),
    "plus": (plus, ["valid recall@20", *AT_20]),
    "nac": (nac, ["valid ndcg@10", "test ndcg@10", *AT_20]),
    "slides": (slides, ["valid recall@10", "test recall@10", "test ndcg@10"]),
}


def run_row(row: Row, data: Path, output: Path, epochs: int | None) -> list[dict[str, Any]]:
    name = re.sub(r"\W+", "-", f"{row.dataset} {row.label}")
    settings = row.settings | ({"epochs": epochs} if epochs else {})
    with as_stock() if row.label == STOCK_LIGHTGCN else nullcontext():
        return [
            recbole_siurec.run(
                row.model, row.dataset, data_path=data, seed=seed,
                output=output / f"{name}-{seed}", resume=True, **settings,
            )
            for seed in row.seeds
        ]  # fmt: skip


def run_best(
    row: Row, data: Path, output: Path, epochs: int | None
) -> tuple[str, list[dict[str, Any]]]:
    """The label and the runs of the row's best L2 weight, if it has a choice."""
    variants = [
        replace(
            row, label=f"{row.label}, L2 {weight}", settings=row.settings | {"reg_weight": weight}
        )
        for weight in row.reg_weights
    ]
    runs = {each.label: run_row(each, data, output, epochs) for each in variants or [row]}
    return max(
        runs.items(), key=lambda item: mean(run["valid"][run["valid_metric"]] for run in item[1])
    )


def searches(results: list[dict[str, Any]]) -> str:
    return "; ".join(
        f"{','.join(result['architecture'])} in {result['search_seconds']:.1f} s"
        for result in results
        if result.get("search_seconds")
    )


def cell(results: list[dict[str, Any]], column: str) -> str:
    phase, metric = column.split()
    values = [result[phase][metric] for result in results]
    spread = f" ± {stdev(values):.4f}" if len(values) > 1 else ""
    return f"{mean(values):.4f}{spread} {sampled_label(results[0], phase)}".strip()


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--only", default="", help="a pattern for `dataset label`")
    parser.add_argument("--epochs", type=int, help="train at most this many")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    rows, columns = STUDIES[options.study]
    table = []
    for row in rows():
        if re.search(options.only, f"{row.dataset} {row.label}"):
            output = options.output / options.study
            label, results = run_best(row, options.data, output, options.epochs)
            epochs = ", ".join(
                f"{result['best_epoch']} of {result['epochs_run']}" for result in results
            )
            seconds = mean(result["seconds"]["total"] for result in results)
            table.append(
                [
                    row.dataset,
                    f"{label} {searches(results)}".strip(),
                    *(cell(results, c) for c in columns),
                    epochs,
                    f"{seconds:.0f}",
                ]
            )
    print_markdown(["data", "model", *columns, "best epoch", "seconds"], table)


if __name__ == "__main__":
    main()
