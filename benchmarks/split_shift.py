"""Whether a set's validation and test pairs are random draws from its pairs.

python -m benchmarks.split_shift --data=DIR

The dispersion of the items' held-out counts is 1 for a random draw. The files' ids are numbers.

If the test is no such draw, it may favour other items than validation does, and the two can then
rank models differently.
"""

import numpy as np
import pandas as pd

from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser

PARTS = ("train", "valid", "test")
COLUMNS = ["held out", "of items with 300 pairs or more", "of the last tenth of ids", "dispersion"]


def figures(held: np.ndarray, every: np.ndarray) -> list[str]:
    held, every = held[every > 0], every[every > 0]
    share, busy, last = held.sum() / every.sum(), every >= 300, slice(9 * len(every) // 10, None)
    shares = share, *(held[some].sum() / every[some].sum() for some in (busy, last))
    dispersion = np.mean((held - share * every) ** 2 / (share * (1 - share) * every))
    return [*(f"{x:.1%}" for x in shares), f"{dispersion:.2f}"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--datasets", nargs="+", default=["gowalla-lightgcn", "yelp2018-lightgcn"])
    options, rows = parser.parse_args(), []
    for name in options.datasets:
        items = [pd.read_table(options.data / name / f"{name}.{x}.inter").iloc[:, 1] for x in PARTS]
        size = 1 + max(column.max() for column in items)
        counts = np.array([np.bincount(column, minlength=size) for column in items])
        rows += [[name, PARTS[at], *figures(counts[at], counts[: at + 1].sum(0))] for at in (1, 2)]
    print_markdown(["data", "part", *COLUMNS], rows)


if __name__ == "__main__":
    main()
