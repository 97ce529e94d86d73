"""What the checks of `update --publish` measure on ordinary nights, and on broken ones.

    python -m benchmarks.nightly --data=DIR --runs=FOLDER [--shops=NAME,...]

The end of each log is replayed in short and in long updates, and then fitted again. The first
update is also made from broken input. The checks and their limits were chosen on these same nights.
The runs stay in FOLDER, and are not trained again.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.shop import read_log
from benchmarks.timing import data_parser
from recbole_siurec.commands.publishing.checks import compare_runs
from recbole_siurec.commands.publishing.limits import Limits
from recbole_siurec.inference.runs.open_run import OpenRun

DAY = pd.Timedelta(days=1)
N_SHORT_STEPS = 4
N_FLOODED_ITEMS = 3


@dataclass(frozen=True)
class Shop:
    """A log, or one in so many of its users, with the two paces at which it is updated."""

    log: str
    one_user_in: int = 1
    steps: tuple[pd.Timedelta, pd.Timedelta] = (DAY, 7 * DAY)
    n_long_steps: int = 3
    end: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


NEWS = {"steps": (DAY / 24, DAY), "end": "2017-10-12 15:00"}
SHOPS = {
    "retail-30": Shop("online-retail", 30, n_long_steps=6),
    "retail": Shop("online-retail"),
    "movies": Shop("movietweetings-100k"),
    "news-next": Shop("globo-clicks", 32, settings={"predict": "next_item"}, **NEWS),
    "journey-8": Shop("complete-journey", 8),
    "movies-10": Shop("movietweetings-100k", 10, n_long_steps=6),
    "retail-8": Shop("online-retail", 8, settings={"repeats": "never"}),
    "news": Shop("globo-clicks", 64, **NEWS),
    "retail-ease": Shop("online-retail", 3, settings={"model": "NormEASE"}),
}


class Night(NamedTuple):
    kind: str
    served: Path
    new: Path


def flood(events: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Add as many rows again, from new accounts that each take the same few unpopular items."""
    counts = past["item_id"].value_counts()
    items = counts.index[len(counts) // 2 :][:N_FLOODED_ITEMS]
    bots = events.sample(len(events) // N_FLOODED_ITEMS, random_state=0)
    ids = (10**7 + np.arange(len(bots))).astype(str)
    bots = bots.assign(
        **{name: ids for name in ("user_id", "order_id", "session_id") if name in bots}
    )
    bots = bots.astype(events.dtypes)
    return pd.concat([events, *(bots.assign(item_id=item) for item in items)])


def shuffle_ids(events: pd.DataFrame, past: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give each id of a column the place of another, as an export with the wrong key does."""
    ids = pd.concat([past, events])[column].unique()
    others = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    return events.assign(**{column: events[column].map(others)})


def blank_most_rows(catalog: pd.DataFrame) -> pd.DataFrame:
    """Keep the ids, and of nine rows in ten nothing else, as a failed join does."""
    kept = catalog.sample(frac=0.1, random_state=0)
    return catalog[["item_id"]].merge(kept, how="left")


def train_nights(shop: Shop, data: Path, runs: Path) -> Iterator[Night]:
    """Fit the log's past, and update it through its end, well and badly."""
    log = read_log(data / shop.log)
    log = log[pd.factorize(log["user_id"], sort=True)[0] % shop.one_user_in == 0]
    catalog_file = data / shop.log / "items.csv"
    catalog = pd.read_csv(catalog_file, dtype={"item_id": str}) if catalog_file.exists() else None
    short, long = shop.steps
    end = pd.Timestamp(shop.end or log["time"].max())
    start = end - shop.n_long_steps * long

    def between(first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        return log[log["time"].between(first, last, "right")]

    def fit(name: str, last: pd.Timestamp) -> Path:
        if not (runs / name / "result.json").exists():
            events = log[log["time"] <= last]
            recbole_siurec.fit(events, catalog=catalog, output=runs / name, **shop.settings)
        return runs / name

    def update(name: str, served: Path, **tables: pd.DataFrame) -> Night:
        if not (runs / name / "result.json").exists():
            recbole_siurec.update(served, output=runs / name, resume=True, **tables)
        return Night(name.rstrip("0123456789"), served, runs / name)

    first = fit("first", start)
    for pace, step, count in (("short", short, N_SHORT_STEPS), ("long", long, shop.n_long_steps)):
        served = first
        for index in range(count):
            events = between(start + index * step, start + (index + 1) * step)
            if len(events):
                night = update(f"{pace}{index}", served, events=events)
                served = night.new
                yield night
    # An update that fits the ranker again gives the lists of `fit` on the same events.
    yield Night("fitted again", night.served, fit("again", end))

    past = log[log["time"] <= start]
    for pace, step in (("short", short), ("long", long)):
        events = between(start, start + step)
        yield update(f"flood, {pace}", first, events=flood(events, past))
        yield update(f"item ids, {pace}", first, events=shuffle_ids(events, past, "item_id"))
    yield update("user ids, long", first, events=shuffle_ids(events, past, "user_id"))
    shuffled = events.assign(item_id=np.random.default_rng(0).permutation(events["item_id"]))
    yield update("item column, long", first, events=shuffled)
    if catalog is not None:
        yield update("catalogue", first, catalog=blank_most_rows(catalog))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--shops", default=",".join(SHOPS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.shops.split(","):
        rows = []
        for night in train_nights(SHOPS[name], options.data, options.runs / name):
            checks = compare_runs(OpenRun(night.served), OpenRun(night.new), Limits())
            failed = " ".join(check.name for check in checks if not check.passed)
            figures = {check.name: check.value for check in checks}
            rows.append({name: night.kind, **figures, "failed": failed})
        print(pd.DataFrame(rows).round(2).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
