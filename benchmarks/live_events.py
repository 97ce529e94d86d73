"""What live events add to the lists of a run that is not updated, replayed in process.

    python -m benchmarks.live_events --data=DIR [--sets=NAME,...] [--runs=DIR]

A run is fitted up to a cut, and the later events are replayed in order. About 15,000 of them are
foretold, each from the events before it, and an order as a whole. The trends and the simple lists
hear the events at the end of each minute. `most taken` is what was taken most of late. `co-visits`
is what most often followed the visit's last item, filled up with `most taken`. For each figure,
both get the memory that was best in hindsight. The settings of the trends were chosen on earlier
cuts.
"""

import argparse
import logging
import tempfile
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.next_item import GLOBO_END
from benchmarks.shop import read_log
from benchmarks.tables import print_markdown
from recbole_siurec.live.records import StoredEvent
from recbole_siurec.live.trends import LiveTrends

TOP = 20
MINUTE = 60
DAY = 1440  # in minutes
N_ASKED = 15_000  # about so many moments of a replay get lists


class Replay(NamedTuple):
    """How one log is replayed.

    Attributes:
        cut: The run is fitted to the events before this.
        days: The length of the replay.
        predict: The run's setting of that name.
        windows: The memories of the simple lists, in minutes. The best is reported.
    """

    cut: pd.Timestamp
    days: int
    predict: str
    windows: tuple[int, ...]


SETS = {
    "globo-clicks": Replay(GLOBO_END, 1, "next_item", (5, 15, 60, 180)),
    "online-retail": Replay(pd.Timestamp("2011-11-21"), 7, "auto", (DAY, 7 * DAY, 28 * DAY)),
}


class SimpleLists:
    """What was taken most, and what came right after each item, in the last minutes."""

    def __init__(self, minutes: int) -> None:
        self._seconds = minutes * MINUTE
        self._steps: deque[tuple[float, str | None, str]] = deque()
        self._last_items: dict[str | None, str] = {}
        self._counts: Counter[str] = Counter()
        self._followers: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._best: list[str] = []

    def add(self, events: list[StoredEvent], now: float) -> None:
        """Count the `events`, and forget those that are too old by `now`."""
        for event in events:
            earlier = self._last_items.get(event.session_id)
            self._last_items[event.session_id] = event.item_id
            self._steps.append((event.time, earlier, event.item_id))
            self._counts[event.item_id] += 1
            self._followers[earlier][event.item_id] += 1
        while self._steps and self._steps[0][0] < now - self._seconds:
            _, earlier, item = self._steps.popleft()
            for counts in (self._counts, self._followers[earlier]):
                counts[item] -= 1
                if not counts[item]:
                    del counts[item]
        self._best = [item for item, _ in self._counts.most_common(10 * TOP)]

    def most_taken(self, visit: list[str]) -> list[str]:
        """Return the items that were taken most, without those of the `visit`."""
        return [item for item in self._best if item not in visit][:TOP]

    def co_visits(self, visit: list[str]) -> list[str]:
        """Return what most often followed the `visit`'s last item, and then `most_taken`."""
        counts = self._followers[visit[-1]] if visit else Counter()
        followers = sorted(counts, key=lambda item: (-counts[item], -self._counts[item]))
        items = dict.fromkeys(chain(followers, self._best))
        return [item for item in items if item not in visit][:TOP]


def as_stored_events(rows: pd.DataFrame) -> list[StoredEvent]:
    """Return the `rows` as the server would have stored them. An order stands for a session."""
    sessions = rows["session_id" if "session_id" in rows else "order_id"].astype(str)
    seconds = (rows["time"] - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    cells = zip(rows["user_id"], sessions, rows["item_id"], seconds, strict=True)
    now = time.time()
    return [StoredEvent(number, *row, None, now) for number, row in enumerate(cells, 1)]


def split_into_moments(events: list[StoredEvent]) -> Iterator[list[StoredEvent]]:
    """Yield the events that one session had at one time, such as the lines of an order."""
    moments = defaultdict(list)
    for event in events:
        moments[event.time, event.session_id].append(event)
    yield from moments.values()


def replay(
    folder: Path, earlier: list[StoredEvent], later: list[StoredEvent], windows: tuple[int, ...]
) -> pd.DataFrame:
    """Foretell a sample of the `later` events, each from the events before it.

    Args:
        folder: The run.
        earlier: The last events of the run's log, from which the simple lists start.
        later: The events to replay, oldest first.
        windows: The memories of the simple lists, in minutes.

    Returns:
        A row for each event and list, with the event's `rank` in it, or infinity.
    """
    frozen = recbole_siurec.load(folder)
    live = recbole_siurec.load(folder)
    trends = LiveTrends(live._run)
    simple = {minutes: SimpleLists(minutes) for minutes in windows}
    users = set(frozen.user_ids)
    items = set(frozen.item_ids)
    own_events = defaultdict(list)
    visits = defaultdict(list)
    share_asked = N_ASKED / sum(1 for _ in split_into_moments(later))
    generator = np.random.default_rng(0)
    rows = []
    seconds = []
    unheard = earlier
    for minute, of_minute in groupby(later, lambda event: event.time // MINUTE):
        for lists in simple.values():
            lists.add(unheard, minute * MINUTE)
        unheard = list(of_minute)
        for moment in split_into_moments(unheard):
            user = moment[0].user_id
            own = own_events[user]
            visit = visits[moment[0].session_id]
            if generator.random() < share_asked:
                made = {
                    ("frozen", 0): frozen.top(user, TOP)[0],
                    ("+ own events", 0): frozen.top(user, TOP, session=own or None)[0],
                    ("+ trends", 0): live.top(user, TOP, session=own or None)[0],
                }
                for minutes, lists in simple.items():
                    made["most taken", minutes] = lists.most_taken(visit)
                    made["co-visits", minutes] = lists.co_visits(visit)
                who = "in a visit" if visit else "returning" if own or user in users else "unknown"
                rows += [
                    (*name, user, who, event.item_id not in items, find_rank(event.item_id, listed))
                    for name, listed in made.items()
                    for event in moment
                ]
            own += [{"item_id": event.item_id, "time": event.time} for event in moment]
            visit += [event.item_id for event in moment]
        started = time.process_time()
        trends.add(unheard)
        trends.publish()
        seconds.append(time.process_time() - started)
    print(f"Adding and publishing a minute's events took {1000 * np.median(seconds):.0f} ms.")
    columns = ["list", "minutes", "user", "visitor", "is_new_item", "rank"]
    return pd.DataFrame(rows, columns=columns)


def find_rank(item: str, listed: list[str]) -> float:
    """Return the rank of an `item` in a list, or infinity."""
    return listed.index(item) + 1 if item in listed else np.inf


def print_figures(ranks: pd.DataFrame) -> None:
    """Print each list's hit rate and MRR. A simple list gets its best memory in each column."""
    ranks = ranks.assign(hit=np.isfinite(ranks["rank"]), reciprocal=1 / ranks["rank"])
    groups = {"all": ranks, **dict(list(ranks.groupby("visitor")))}
    if ranks["is_new_item"].any():
        groups["new items"] = ranks[ranks["is_new_item"]]
    header = ["hit@20 / MRR@20"]
    cells = defaultdict(list)
    for title, group in groups.items():
        header.append(f"{title} ({(group['list'] == 'frozen').sum():,})")
        for name, of_list in group.groupby("list", sort=False):
            best = of_list.groupby("minutes")[["hit", "reciprocal"]].mean().max()
            cells[name].append(f"{best['hit']:.3f} / {best['reciprocal']:.3f}")
    print_markdown(header, [[name, *row] for name, row in cells.items()])

    by_user = ranks.pivot_table("hit", "user", "list", aggfunc=["sum", "count"])
    gains = by_user["sum", "+ trends"] - by_user["sum", "+ own events"]
    sizes = by_user["count", "+ trends"]
    gain = gains.sum() / sizes.sum()
    margin = 1.96 * np.linalg.norm(gains - gain * sizes) / sizes.sum()
    print(f"Trends add {gain:+.4f} ± {margin:.4f} to hit@20 (95%, each user one observation).")


def prepare(data: Path, plan: Replay, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit the run in `folder` unless it is there, and return its events and those to replay."""
    log = read_log(data)
    past = log[log["time"] < plan.cut]
    if not folder.exists():
        catalog = data / "items.csv" if (data / "items.csv").exists() else None
        recbole_siurec.fit(past, catalog=catalog, output=folder, predict=plan.predict)
    end = plan.cut + pd.Timedelta(days=plan.days)
    return past, log[log["time"].between(plan.cut, end, "left")]


def measure(data: Path, plan: Replay, folder: Path) -> None:
    """Replay the set in `data` against the run in `folder`, which is fitted if it is not there."""
    past, later = prepare(data, plan, folder)
    earlier = past[past["time"] >= plan.cut - pd.Timedelta(minutes=max(plan.windows))]
    print(f"\n{data.name}: {len(later):,} events from {plan.cut} on.")
    print_figures(replay(folder, as_stored_events(earlier), as_stored_events(later), plan.windows))


def main() -> None:
    """Measure the sets that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--sets", default=",".join(SETS))
    parser.add_argument("--runs", type=Path, help="a folder in which the runs are kept and reused")
    arguments = parser.parse_args()
    logging.getLogger("recbole_siurec.inference").setLevel(logging.ERROR)  # of unknown ids
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.sets.split(","):
            measure(arguments.data / name, SETS[name], Path(arguments.runs or temporary, name))


if __name__ == "__main__":
    main()
