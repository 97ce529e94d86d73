"""Basket completion on the seven baby registries. Run it again to resume.

python -m benchmarks.baskets --data=DIR --output=runs

Each run has its own split. The defaults were chosen on the validation baskets of three categories.
The DPP paper does not say which category its table shows, so it is compared with their mean.
"""

from pathlib import Path

import pandas as pd

import recbole_siurec
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser

CATEGORIES = ("health", "bath", "apparel", "bedding", "diaper", "gear", "feeding")
METHODS = ("LR", "DYN", "EXP", "NCE", "PROD", "NDPP")


def spread(values: pd.Series, sign: str = "") -> str:
    digits = 3 if values.name in ("auc", "pair_wins") else 2
    return f"{values.mean():{sign}.{digits}f} ± {values.std():.{digits}f}"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    metrics = {}
    for seed in range(1, options.runs + 1):
        for category in CATEGORIES:
            for method in METHODS:
                result = recbole_siurec.baskets(
                    options.data / "baby-registries" / f"{category}.csv", method, seed=seed,
                    output=options.output / "baskets" / f"{category}-{method}-{seed}", resume=True,
                )  # fmt: skip
                for name, test in ({method: result["test"]} | result["baselines"]).items():
                    metrics[name, seed, category] = test
    frame = pd.DataFrame.from_dict(metrics, orient="index")
    by_run, names = frame.groupby(level=[0, 1]).mean(), (*METHODS, "popularity", "cooccurrence")
    rows = [[name, *by_run.loc[name].apply(spread)] for name in names]
    for name in METHODS[1:4]:
        rows.append(
            [f"{name} − LR", *(by_run.loc[name] - by_run.loc["LR"]).apply(spread, sign="+")]
        )
    print_markdown(["", *frame], rows)
    mpr = frame["mpr"].groupby(level=[0, 2]).mean()
    print_markdown(
        ["MPR", *CATEGORIES],
        ([name, *(f"{mpr[name, c]:.1f}" for c in CATEGORIES)] for name in names),
    )


if __name__ == "__main__":
    main()
