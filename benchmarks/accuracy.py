"""The accuracy tables of the docs. Run it again to resume; finished runs are only read.

python -m benchmarks.accuracy paper --data=DIR --output=runs
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import recbole_siurec
from benchmarks.stock_lightgcn import STOCK_DEFAULTS, as_stock
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser
from recbole_siurec.config.settings import sampled_label

STOCK_LIGHTGCN = "stock LightGCN"
# Ranking all items costs KGCN as much as a hundred epochs.
SLOW_RANKER = {"eval_step": 20, "stopping_step": 0}
OPERATORS = ("sub", "add", "mult", "ccorr")


@dataclass(frozen=True)
class Row:
    label: str
    model: str
    dataset: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (2020,)


def paper() -> Iterator[Row]:
    for dataset in ("beauty-paper", "ml-1m-paper"):
        yield Row("SIURec", "SIURec", dataset, {"recipe": "paper"}, seeds=(1, 2, 3))


def defaults() -> Iterator[Row]:
    for dataset in ("ml-100k", "beauty-paper", "ml-1m-paper"):
        yield Row("SIURec", "SIURec", dataset)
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


STUDIES: dict[str, tuple[Callable[[], Iterator[Row]], list[str]]] = {
    "paper": (paper, ["test recall@20", "test ndcg@20", "test recall@40", "test ndcg@40"]),
    "defaults": (defaults, ["test recall@10", "test ndcg@10", "test recall@20", "test ndcg@20"]),
    "knowledge": (
        knowledge,
        [f"test {m}@10" for m in ("precision", "recall", "ndcg", "mrr", "hit")],
    ),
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
            results = run_row(row, options.data, options.output / options.study, options.epochs)
            epochs = ", ".join(
                f"{result['best_epoch']} of {result['epochs_run']}" for result in results
            )
            seconds = mean(result["seconds"]["total"] for result in results)
            table.append(
                [
                    row.dataset,
                    row.label,
                    *(cell(results, c) for c in columns),
                    epochs,
                    f"{seconds:.0f}",
                ]
            )
    print_markdown(["data", "model", *columns, "best epoch", "seconds"], table)


if __name__ == "__main__":
    main()
