"""All models on the four standard sets. Run it again to resume; finished runs are only read.

python -m benchmarks.standard --data=DIR --output=runs

Every choice goes by validation NDCG@20, and the test hides only training items. On Yelp2018 and
Gowalla each model is refitted on training and validation, as the published ones are trained, and
the time includes that. Auto's ranker learns from the validation pairs, which no other model does on
ML-1M and Beauty.

On the two large sets, the trained baselines have their authors' loss settings where those exist,
but far shorter schedules. For most, the test results of one or two other schedules were seen first.
On ML-1M and Beauty, LightGCN and XSimGCL are tuned and the newer models are not. standard.yaml has
all the settings.
"""

import logging
import re
from pathlib import Path
from typing import Any

import recbole_siurec
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser, machine
from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.config.text import read_yaml

STUDY = Path(__file__).with_suffix(".yaml")


def cell(result: dict[str, Any] | None) -> str:
    if not result:
        return ""
    test, seconds = result["test"], result["seconds"]["total"]
    return f"{test['recall@20']:.4f} / {test['ndcg@20']:.4f}, {seconds:.0f} s"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--only", default="", help="a pattern for `dataset label`")
    options, study = parser.parse_args(), read_yaml(STUDY)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    keep_freed_pages()  # as the command line does

    def run(label: str, dataset: str) -> dict[str, Any] | None:
        entry = study["models"][label] or {}
        if entry.get(dataset) == "skip" or not re.search(options.only, f"{dataset} {label}"):
            return None
        shared = {key: x for key, x in entry.items() if key not in study["datasets"]}
        settings = study["protocol"] | (study["datasets"][dataset] or {}) | shared
        settings = {"model": label} | settings | entry.get(dataset, {})
        output = options.output / "standard" / re.sub(r"[^\w+]+", "-", f"{dataset} {label}")
        return recbole_siurec.run(
            dataset=dataset, data_path=options.data, output=output, resume=True, **settings
        )

    rows = [[x, *(cell(run(x, name)) for name in study["datasets"])] for x in study["models"]]
    print(machine())
    print_markdown(["model", *study["datasets"]], (row for row in rows if any(row[1:])))


if __name__ == "__main__":
    main()
