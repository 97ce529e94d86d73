"""The next item on four public logs, scored by this script's own code from what `recommend` serves.

    python -m benchmarks.next_item --data=DIR [--sets=NAME,...] [--variants=NAME,...]

Every set gets `predict=next_item` and the same defaults, which were chosen on these sets' events
before the tests. All items are ranked. The tests are:

- beauty-order and lastfm-order: each user's last item, from all before it, without seen items.
- diginetica-sessions: SR-GNN's, which is every prefix of the last week's sessions, with repeats.
- globo-clicks: every click but the first of the sessions that start in the hour after `GLOBO_END`.
  An article that is new in that hour is a miss.

The variants are:

- papers, which is the one to compare with published figures. Like those models, it has no
  catalogue, and reads each user's validation item without learning from it.
- no_catalog, which only leaves the catalogue out.
- no_artefacts, which sets `degree_features=False`, since in a set that was cut to items with five
  events a low count betrays a held-out one. If Beauty has a days.parquet, each day's events are
  shuffled too, as their order in the set is that of Amazon's product codes.
- sasrec, which adds FastSASRec as a source; and both_lists, which learns the next period too.
"""

import argparse
import logging
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recbole_siurec
from recbole_siurec.inference.recommender import Recommender

GLOBO_END = pd.Timestamp("2017-10-12 15:00")
N_TIMED_REQUESTS = 1000


@dataclass(frozen=True)
class Task:
    """What `fit` gets, and what its lists must foretell.

    Attributes:
        past: The events to fit.
        catalog: The catalogue, if the set has one.
        requests: For each case, the visitor's id and the items of their session.
        targets: For each case, the item that came next.
        cutoff: The length of a list.
        settings: What differs from the defaults.
    """

    past: pd.DataFrame
    catalog: Path | None
    requests: list[tuple[str, list[str]]]
    targets: list[str]
    cutoff: int
    settings: dict[str, Any] = field(default_factory=dict)


def leave_one_out(folder: Path, variant: str) -> Task:
    """Hold out each user's last item. Under `papers`, `fit` does not learn from the one before."""
    events = pd.read_parquet(folder / "events.parquet")
    if variant == "no_artefacts" and (folder / "days.parquet").exists():
        events = shuffle_within_days(pd.read_parquet(folder / "days.parquet"))
    events = events.sort_values(["user_id", "position"])
    steps_to_end = events.groupby("user_id").cumcount(ascending=False)
    last = events[steps_to_end == 0]
    sessions: list[list[str]] = [[] for _ in range(len(last))]
    n_held_out = 1
    if variant == "papers":
        sessions = [[item] for item in events["item_id"][steps_to_end == 1]]
        n_held_out = 2
    return Task(
        past=events[steps_to_end >= n_held_out],
        catalog=folder / "items.csv",
        requests=list(zip(last["user_id"], sessions, strict=True)),
        targets=last["item_id"].tolist(),
        cutoff=10,
    )


def shuffle_within_days(events: pd.DataFrame) -> pd.DataFrame:
    """Return Beauty's events with new positions, in which those of one day are in random order."""
    events = events.sample(frac=1, random_state=0).sort_values("day", kind="stable")
    return events.drop(columns="day").assign(position=events.groupby("user_id").cumcount())


def later_sessions(past: pd.DataFrame, test: pd.DataFrame, visitor_column: str) -> Task:
    """Foretell each row of the `test` that `is_target` from the rows of its session before it."""
    requests = []
    targets = []
    for _, session in test.groupby("session_id", sort=False):
        items = session["item_id"].astype(str).tolist()
        visitor = str(session[visitor_column].iloc[0])
        for step in np.flatnonzero(session["is_target"]):
            requests.append((visitor, items[:step]))
            targets.append(items[step])
    return Task(past, None, requests, targets, cutoff=20)


def diginetica(folder: Path, variant: str) -> Task:
    """Return SR-GNN's split."""
    past = pd.read_parquet(folder / "events.parquet")
    return later_sessions(past, pd.read_parquet(folder / "test.parquet"), "session_id")


def globo(folder: Path, variant: str) -> Task:
    """Foretell every click but the first of the sessions that start in the hour after the past."""
    events = pd.read_parquet(folder / "events.parquet").sort_values("time", kind="stable")
    starts = events.groupby("session_id")["time"].transform("min")
    test = events[(starts >= GLOBO_END) & (starts < GLOBO_END + pd.Timedelta(hours=1))]
    test = test.assign(is_target=test.groupby("session_id").cumcount() > 0)
    return later_sessions(events[events["time"] < GLOBO_END], test, "user_id")


SETS: dict[str, Callable[[Path, str], Task]] = {
    "lastfm-order": leave_one_out,
    "beauty-order": leave_one_out,
    "diginetica-sessions": diginetica,
    "globo-clicks": globo,
}
VARIANTS = ("defaults", "papers", "no_catalog", "no_artefacts", "sasrec", "both_lists")


def make_task(folder: Path, variant: str) -> Task:
    """Return the task of the set in `folder` under one of the `VARIANTS`."""
    task = SETS[folder.name](folder, variant)
    if variant in ("papers", "no_catalog"):
        task = replace(task, catalog=None)
    settings: dict[str, Any] = {} if variant == "both_lists" else {"predict": "next_item"}
    if variant == "no_artefacts":
        settings["degree_features"] = False
    if variant == "sasrec":
        settings["sasrec_epochs"] = 15
    return replace(task, settings=settings)


def find_ranks(run: Recommender, task: Task, is_anonymous: bool) -> np.ndarray:
    """Return the rank of each case's target in its list, or infinity if it is not listed."""
    ranks = np.full(len(task.targets), np.inf)
    visitors = pd.Series([visitor for visitor, _ in task.requests])
    # A request holds one session of each visitor, so their cases are asked in rounds.
    for _, cases in visitors.groupby(visitors.groupby(visitors).cumcount()):
        ids = [f"case {case}" for case in cases.index] if is_anonymous else cases.tolist()
        sessions = dict(zip(ids, (task.requests[case][1] for case in cases.index), strict=True))
        lists = run.recommend(ids, task.cutoff, session=sessions)
        listed_cases = lists["user_id"].map(dict(zip(ids, cases.index, strict=True))).to_numpy()
        is_hit = lists["item_id"].to_numpy() == np.array(task.targets)[listed_cases]
        ranks[listed_cases[is_hit]] = lists["rank"][is_hit]
    return ranks


def describe(ranks: np.ndarray, cutoff: int) -> str:
    """Return the hit rate, the MRR and the NDCG of lists that hold their targets at these ranks."""
    figures = {"hit": np.isfinite(ranks), "MRR": 1 / ranks, "NDCG": 1 / np.log2(1 + ranks)}
    return ", ".join(f"{name}@{cutoff} {values.mean():.4f}" for name, values in figures.items())


def time_requests(run: Recommender, task: Task) -> str:
    """Return how long single lists take, through `top` and through `recommend`."""
    requests = task.requests[:: 1 + len(task.requests) // N_TIMED_REQUESTS]
    calls: dict[str, Callable[[str, list[str]], object]] = {
        "top": lambda visitor, items: run.top(visitor, session=items),
        "recommend": lambda visitor, items: run.recommend(session={visitor: items}),
    }
    texts = []
    for name, call in calls.items():
        seconds = []
        for request in requests:
            started = time.perf_counter()
            call(*request)
            seconds.append(time.perf_counter() - started)
        median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
        texts.append(f"{name} {median:.2f} ms (99%: {slow:.2f})")
    return ", ".join(texts)


def measure(folder: Path, variant: str) -> None:
    """Fit one set, and print its figures."""
    task = make_task(folder, variant)
    with tempfile.TemporaryDirectory() as temporary:
        output = Path(temporary, "run")
        started = time.perf_counter()
        result = recbole_siurec.fit(task.past, catalog=task.catalog, output=output, **task.settings)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{folder.name}, {variant}: fit in {seconds:.0f} s, peak so far {peak:.2f} GB")
        print(f"  its own test: {result['next_item']['comparison']['sentence']}")
        run = recbole_siurec.load(output)
        ranks = find_ranks(run, task, is_anonymous=False)
        print(f"  {len(ranks):,} cases: {describe(ranks, task.cutoff)}")
        if {"user_id", "session_id"} <= set(task.past):
            print(f"  anonymous: {describe(find_ranks(run, task, True), task.cutoff)}")
        print(f"  one list: {time_requests(run, task)}", flush=True)


def main() -> None:
    """Measure the sets and variants that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--sets", default=",".join(SETS))
    parser.add_argument("--variants", default="defaults", help=f"of {', '.join(VARIANTS)}")
    arguments = parser.parse_args()
    logging.getLogger("recbole_siurec.inference").setLevel(logging.ERROR)  # of unknown articles
    for name in arguments.sets.split(","):
        for variant in arguments.variants.split(","):
            if variant not in VARIANTS:
                parser.error(f"there is no variant {variant}")
            measure(arguments.data / name, variant)


if __name__ == "__main__":
    main()
