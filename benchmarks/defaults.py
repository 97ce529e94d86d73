"""Every model's defaults against popularity and against LightGCN's, by test NDCG@10.

python -m benchmarks.defaults --data=DIR --output=runs

Run it again to resume; finished runs are only read. It fails if a model is not above popularity.

The default schedules and the rules that scale the weights were chosen on the validation data of
these three sets, of Gowalla and of a small planted set, and from studies/table2.yaml.
"""

import logging
import re
from pathlib import Path
from typing import Any

import recbole_siurec
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser, machine
from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.config.registry import builtin_models, find_model

BUNDLED = "ml-100k"  # It comes with RecBole, and is the only one with a knowledge graph.
DATASETS = (BUNDLED, "beauty-paper", "ml-1m-paper")
BASKET_MODELS = ("DPP", "Cooccurrence")
REFERENCE = "LightGCN"
METRIC = "ndcg@10"

Result = dict[str, Any]


def can_run(model: str, dataset: str) -> bool:
    return dataset == BUNDLED or not find_model(model).abilities.needs_knowledge_graph


def run_defaults(model: str, dataset: str, data: Path, output: Path) -> Result:
    location = {} if dataset == BUNDLED else {"data_path": data}
    folder = output / "defaults" / f"{dataset}-{model}"
    return recbole_siurec.run(model, dataset, output=folder, resume=True, **location)


def popularity(result: Result) -> float:
    return result["baselines"]["popularity"][METRIC]


def cell(result: Result | None, reference: Result) -> str:
    if not result:
        return ""
    score = result["test"][METRIC]
    gain = score / reference["test"][METRIC] - 1
    return f"{score:.4f} ({gain:+.0%}), {result['seconds']['total']:.0f} s"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--only", default="", help="a pattern for `dataset model`")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    keep_freed_pages()  # as the command line does

    rivals = [
        name
        for name, entry in builtin_models().items()
        if name not in (REFERENCE, *BASKET_MODELS) and not entry.abilities.needs_order
    ]
    columns: dict[str, dict[str, Result]] = {}
    for dataset in DATASETS:
        wanted = [
            model
            for model in (REFERENCE, *rivals)
            if can_run(model, dataset) and re.search(options.only, f"{dataset} {model}")
        ]
        if wanted:
            columns[dataset] = {
                model: run_defaults(model, dataset, options.data, options.output)
                for model in dict.fromkeys([REFERENCE, *wanted])
            }

    rows = [["popularity", *(f"{popularity(runs[REFERENCE]):.4f}" for runs in columns.values())]]
    for model in (REFERENCE, *rivals):
        rows.append([model, *(cell(runs.get(model), runs[REFERENCE]) for runs in columns.values())])
    print(machine())
    print_markdown(["model", *columns], (row for row in rows if any(row[1:])))

    failures = [
        f"{model} on {dataset}"
        for dataset, runs in columns.items()
        for model, result in runs.items()
        if result["test"][METRIC] <= popularity(result)
    ]
    if failures:
        raise SystemExit(f"Not above popularity: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
