"""What an update from the store is worth beside one from a file, and what the hit rate costs.

The lists are scored on the last tenth of the log, with repeats.
"""

import argparse
import resource
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sqlalchemy import insert

from benchmarks.shop import Cut, command, days_before_the_end, read_log, served
from recbole_siurec.live.hit_rate import measure_hit_rate
from recbole_siurec.live.records import NewEvent, ServedList
from recbole_siurec.live.store import EventStore
from recbole_siurec.live.tables import EVENTS

BATCH = 20_000


def post(path: Path, rows: pd.DataFrame, delay: float) -> None:
    times = rows["time"].map(pd.Timestamp.timestamp) + delay
    events = [
        NewEvent(item, user, None, when, "purchase")
        for item, user, when in zip(rows["item_id"], rows["user_id"], times, strict=True)
    ]
    with closing(EventStore(path, creates=True)) as store:
        store.add_events(events)


def compare_updates(log_folder: Path, folder: Path) -> None:
    """Fit up to a week before the cut, add that week in three ways, and score what followed."""
    cut = Cut.at(read_log(log_folder), 0.9, repeats=True)
    is_old = days_before_the_end(cut.past) > 7
    week = cut.past[~is_old]
    cut.past[is_old].to_parquet(folder / "old.parquet")
    week.to_parquet(folder / "week.parquet")
    post(folder / "same", week, 0)
    post(folder / "today", week, time.time() - week["time"].max().timestamp())
    flags = [f"--catalog={log_folder / 'items.csv'}", "--repeats=allow"]
    command("fit", folder / "old.parquet", *flags, f"--output={folder / 'run'}")
    runs = {"no update": folder / "run"}
    sources = {"the export": "week.parquet", "the store": "same", "the store, dated today": "today"}
    for name, source in sources.items():
        runs[name] = folder / f"from-{source}"
        command("update", folder / "run", f"--events={folder / source}", f"--output={runs[name]}")
    for name, run in runs.items():
        print(f"{name:24} NDCG@10 {cut.ndcg(served(run, list(cut.truth))).mean():.3f}", flush=True)


def time_hit_rate(n_rows: int, folder: Path) -> None:
    """Store so many lists of ten items, each followed by an event, and score them."""
    rng = np.random.default_rng(0)
    with closing(EventStore(folder / "large", creates=True)) as store:
        for start in range(0, n_rows, BATCH):
            sessions = rng.integers(start // 4, (start + BATCH) // 4, BATCH).astype(str).tolist()
            items = rng.integers(20_000, size=(BATCH, 11)).astype(str).tolist()
            lists = []
            events = []
            for now, session, (item, *listed) in zip(
                range(start, start + BATCH), sessions, items, strict=True
            ):
                lists.append(ServedList(now, None, session, "run", "session", listed, now))
                stamps = dict.fromkeys(("number", "time", "received", "fingerprint"), now + 1)
                events.append({"session_id": session, "item_id": item, **stamps})
            store.add_lists(lists)
            with store.database.writing() as connection:
                connection.execute(insert(EVENTS), events)
        started = time.process_time()
        figures = measure_hit_rate(store, 1800)
    assert figures
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    seconds = time.process_time() - started
    print(f"{figures['lists']:,} lists and events: {seconds:.0f} s of CPU, {peak:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="a folder with events.parquet and items.csv")
    parser.add_argument("--lists", type=int, help="time the hit rate of so many served lists")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        if options.lists:
            time_hit_rate(options.lists, Path(name))
        if options.log:
            compare_updates(options.log, Path(name))


if __name__ == "__main__":
    main()
