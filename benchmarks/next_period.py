"""The next-period test, from outside: `fit` on the first nine tenths of a log, then `recommend`.

Each log is a folder with events.parquet and items.csv. `pip install implicit` adds its ALS.

`fit` gets the past and the catalogue, with the same defaults on every log, and `recommend` serves
everyone with a later event. Every later event is a hit, low ratings too. The rivals are tuned by
the same test within the past, where the defaults of `fit` were chosen too (`--inner`).
"""

import argparse
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import stats

from benchmarks.shop import TOP, Cut, Lists, command, days_before_the_end, read_log, served

_LOGS = ["online-retail", "online-retail+", "movietweetings-100k"]
_LOGS += ["complete-journey", "complete-journey+"]
_WINDOWS = (56, 28, 14, 7, 5, 3, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 24)  # in days
_BUY_AGAIN_HALF_LIVES = (14, 28, 56, 112, 365)  # in days
_ALS_GRID = list(product((32, 128), (10, 100), (3, 20), (7, 60, np.inf)))


def best_sellers(cut: Cut, days: float = np.inf) -> list[str]:
    recent = days_before_the_end(cut.past) <= days
    counts = recent.groupby(cut.past["item_id"]).agg(["sum", "size"])
    return counts.sort_values(["sum", "size"], ascending=False).index.tolist()


def faded_counts(cut: Cut, half_life: float) -> pd.Series:
    weights = np.exp2(-days_before_the_end(cut.past) / half_life)
    return weights.groupby([cut.past["user_id"], cut.past["item_id"]]).sum()


def buy_again(cut: Cut, window: float, half_life: float) -> Lists:
    best = faded_counts(cut, half_life).sort_values(ascending=False).groupby("user_id").head(TOP)
    own = best.index.to_frame(index=False).groupby("user_id")["item_id"].agg(list)
    return cut.filled(own.to_dict(), best_sellers(cut, window))


def als(
    cut: Cut, window: float, factors: int, l2: float, confidence: float, half_life: float
) -> Lists:
    """Old events fade, and a new user gets the best sellers of the last `window` days."""
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    counts = faded_counts(cut, half_life)
    users, items = counts.index.levels
    weights = (1 + confidence * np.log2(1 + counts.to_numpy())).astype(np.float32)
    matrix = sp.csr_matrix((weights, tuple(counts.index.codes)))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, l2, iterations=10, random_state=0)
        model.fit(matrix, show_progress=False)
    rows = np.flatnonzero(users.isin(list(cut.truth)))
    best = model.recommend(rows, matrix[rows], TOP, filter_already_liked_items=not cut.repeats)[0]
    own = dict(zip(users[rows], items.to_numpy()[best].tolist(), strict=True))
    return cut.filled(own, best_sellers(cut, window))


def rivals(cut: Cut, with_als: bool) -> dict[str, Lists]:
    """Their settings are chosen by the same test on the past alone."""
    inner = Cut.at(cut.past, 0.9, cut.repeats)
    window = max(
        _WINDOWS, key=lambda x: inner.ndcg(inner.filled({}, best_sellers(inner, x))).mean()
    )
    lists = {
        "popularity": cut.filled({}, best_sellers(cut)),
        "last 7 days": cut.filled({}, best_sellers(cut, 7)),
        f"best window ({window:.3g} days)": cut.filled({}, best_sellers(cut, window)),
    }
    if cut.repeats:
        days = max(
            _BUY_AGAIN_HALF_LIVES, key=lambda x: inner.ndcg(buy_again(inner, window, x)).mean()
        )
        lists[f"buy again ({days} days)"] = buy_again(cut, window, days)
    if with_als:
        chosen = max(_ALS_GRID, key=lambda x: inner.ndcg(als(inner, window, *x)).mean())
        lists[f"ALS {chosen}"] = als(cut, window, *chosen)
    return lists


def compare(folder: Path, cut: Cut, with_als: bool, flags: list[str]) -> None:
    with TemporaryDirectory() as scratch:
        events, run = Path(scratch, "events.parquet"), Path(scratch, "run")
        cut.past.to_parquet(events)
        repeats = "allow" if cut.repeats else "never"
        flags = [f"--catalog={folder / 'items.csv'}", f"--repeats={repeats}", *flags]
        cost = command("fit", events, f"--output={run}", *flags)
        own = cut.ndcg(served(run, list(cut.truth)))
    print(f"{folder.name}{' with repeats' * cut.repeats}, {len(own):,} users")
    print(f"  {'fit':28} {own.mean():.4f}  {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB")
    for name, lists in rivals(cut, with_als).items():
        other = cut.ndcg(lists)
        low, high = stats.ttest_rel(own, other).confidence_interval()
        print(f"  {name:28} {other.mean():.4f}  fit's lead: {low:+.4f} to {high:+.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to fit.")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the logs")
    parser.add_argument("--logs", nargs="+", default=_LOGS, help="a final + allows repeats")
    parser.add_argument(
        "--inner", action="store_true", help="drop the last tenth first: for trying out changes"
    )
    parser.add_argument("--no-als", action="store_true")
    options, flags = parser.parse_known_args()
    if not options.no_als and not find_spec("implicit"):
        parser.error("pip install implicit, or pass --no-als")
    for name in options.logs:
        folder = options.data / name.removesuffix("+")
        cut = Cut.at(read_log(folder), 0.9, name.endswith("+"))
        cut = Cut.at(cut.past, 0.9, cut.repeats) if options.inner else cut
        compare(folder, cut, not options.no_als, flags)


if __name__ == "__main__":
    main()
