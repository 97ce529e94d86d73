"""The searches and two controls on citation graphs. Run it again to resume.

python -m benchmarks.nas --data=DIR --output=runs

Each run has its own split. The settings are the paper's, except on CiteSeer, where the width is the
64 of the authors' code and the layers are standardised. Those two changes were made after the test
results under the paper's settings were known. On PubMed, attention follows the authors' code.
"""

import re
from pathlib import Path
from statistics import mean, stdev

import recbole_siurec
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser
from recbole_siurec.config.flags import parse_flags

ROWS = {
    "LNAC": ("LNAC", {}),
    "LNAC on validation": ("LNAC", {"search_on_valid": True}),
    "halving": ("halving", {}),
    "XNAC": ("XNAC", {}),
    "SANE": ("SANE", {}),
    "random search": ("random", {}),
    "gcn in all layers": ("random", {"architecture": ["gcn"] * 3}),
    "one random architecture": ("random", {"random_trials": 1}),
}
FEWER = {"pubmed": {"random_trials": 12}}


def with_spread(values: list[float]) -> str:
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if values[1:] else "")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--only", default="", help="a pattern for `graph row`")
    options, flags = parser.parse_known_args()  # the rest are settings of `nas`
    table = []
    for graph in ("cora", "citeseer", "pubmed"):
        for label, (method, own) in ROWS.items():
            if not re.search(options.only, f"{graph} {label}"):
                continue
            results = [
                recbole_siurec.nas(
                    options.data / graph / f"{graph}.npz", method, seed=seed, resume=True,
                    output=options.output / "nas" / re.sub(r"\W+", "-", f"{graph} {label} {seed}"),
                    **FEWER.get(graph, {}) | parse_flags(flags) | own,
                )
                for seed in range(1, options.runs + 1)
            ]  # fmt: skip
            accuracies = [
                with_spread([result[f"{part}_accuracy"] for result in results])
                for part in ("valid", "test")
            ]
            search = f"{mean(result['seconds']['search'] for result in results):.0f}"
            found = "; ".join(" ".join(result["architecture"]) for result in results)
            table.append([graph, label, *accuracies, search, found])
    print_markdown(
        ["graph", "method", "validation, %", "test, %", "search, s", "architectures"], table
    )


if __name__ == "__main__":
    main()
