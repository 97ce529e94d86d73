"""One user's list, the first answer and everyone's lists, beside `implicit`'s ALS on one log.

The time of one list is the median of 1,500 calls for 300 users, without any rule. A history has 20
items. It needs `pip install implicit`.
"""

import argparse
import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import recbole_siurec
from benchmarks.fit_cost import times_over
from benchmarks.shop import command, read_log
from recbole_siurec.inference.recommender import Recommender

_USERS, _ROUNDS, _HISTORY, _SESSION = 300, 5, 20, 5
_RUNS = {
    "vectors": ["--model=LightGCN", "--epochs=1"],
    "item-item": ["--model=NormEASE", "--item_trials=0"],
    "sparse item-item": ["--model=NormEASE", "--item_trials=0", "--item_neighbours=384"],
    "Auto": ["fit", "--repeats=never", "--predict=next_period"],
    "Auto with repeats": ["fit", "--repeats=allow", "--predict=next_period"],
    "next item": ["fit", "--repeats=never", "--predict=next_item"],
}
_ALS = """
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
model, pairs = AlternatingLeastSquares.load("{0}/als.npz"), sp.load_npz("{0}/pairs.npz")
model.recommend(1, pairs[1])
"""
_LOAD = "import recbole_siurec; run = recbole_siurec.load('{}')\n"
_PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_EVERYONE = """
import time
run.recommend(run.user_ids[:2])
started = time.perf_counter(); run.recommend(); print(time.perf_counter() - started)
"""


def fresh(code: str) -> tuple[float, float]:
    """The least time of a new process, and the least number that it prints."""
    found = []
    for _ in range(3):
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
        found.append((time.perf_counter() - started, float(done.stdout)))
    seconds, printed = np.min(found, axis=0)
    return seconds, printed


def per_call(calls: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """Median milliseconds. The calls take turns, so that all meet the same machine."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            for place in range(_USERS):
                started = time.perf_counter()
                call(place)
                times[name].append(time.perf_counter() - started)
    return {name: 1000 * float(np.median(own)) for name, own in times.items()}


def make_calls(
    run: Recommender, users: list[str], histories: list[list[str]]
) -> dict[str, Callable[[int], object]]:
    """The requests for the next period. Every list is computed when it is asked for."""
    return {
        "recommend, known": lambda n: run.recommend([users[n]]),
        "recommend, history": lambda n: run.recommend(history={"": histories[n]}),
        "top, known": lambda n: run.top(users[n]),
        "top, history": lambda n: run.top("", history=histories[n]),
        "top, known and more": lambda n: run.top(users[n], history=histories[n - 1][-_SESSION:]),
    }


def make_session_calls(
    run: Recommender, users: list[str], histories: list[list[str]]
) -> dict[str, Callable[[int], object]]:
    """The requests for the next item."""
    items = [history[-_SESSION:] for history in histories]
    events = [
        [{"item_id": item, "time": 1.7e9 + step, "event": "view"} for step, item in enumerate(own)]
        for own in items
    ]
    return {
        "top, items": lambda n: run.top("", session=items[n]),
        "top, events": lambda n: run.top("", session=events[n]),
        "top, known and events": lambda n: run.top(users[n], session=events[n - 1]),
    }


def train(name: str, events: Path, catalog: Path, output: Path) -> None:
    """Train a run, unless an earlier call has left it in the folder."""
    if (output / "result.json").exists():
        return
    flags = [*_RUNS[name], f"--output={output}"]
    if flags[0] != "fit":
        command(f"--dataset={events}", *flags)
    elif catalog.exists():
        command(*flags, events, f"--catalog={catalog}")
    else:
        command(*flags, events)


def time_fresh_processes(run: Path, user: str, unit: np.ndarray) -> None:
    for verb in ("recommend", "top"):
        code = _LOAD.format(run) + f"run.{verb}({user!r})" + _PEAK
        seconds, size = np.multiply(fresh(code), (1, 1 / 1024))
        ratios = f"{seconds / unit[0]:.1f}× and {size / unit[1]:.1f}×"
        print(f"  first {verb:16} {seconds:.2f} s, {size:.0f} MB  {ratios}")
    print(f"  everyone               {fresh(_LOAD.format(run) + _EVERYONE)[1]:.3f} s")


def compare(log: pd.DataFrame, folder: Path, options: argparse.Namespace) -> None:
    log.to_parquet(events := folder / "events.parquet")
    (rows, ids), columns = pd.factorize(log["user_id"]), pd.factorize(log["item_id"])[0]
    pairs = sp.csr_matrix((np.ones(len(log), np.float32), (rows, columns))).sign()
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(64, iterations=2, random_state=0)
        als.fit(pairs, show_progress=False)
    als.save(folder / "als.npz")
    sp.save_npz(folder / "pairs.npz", pairs, compressed=False)
    for name in options.runs:
        train(name, events, options.log / "items.csv", folder / name)

    drawn = np.random.default_rng(0).choice(len(ids), _USERS, replace=False).tolist()
    users, own = ids[drawn].tolist(), log.groupby("user_id")["item_id"]
    histories = [own.get_group(user).tail(_HISTORY).tolist() for user in users]
    baselines: dict[str, Callable[[int], object]] = {
        "implicit": lambda n: als.recommend(drawn[n], pairs[drawn[n]]),
        "bare product": lambda n: (als.item_factors @ als.user_factors[drawn[n]]).argpartition(-10),
    }
    print(f"{len(log):,} events, {pairs.shape[0]:,} users, {pairs.shape[1]:,} items")
    if not options.only_lists:
        unit = np.multiply(fresh(_ALS.format(folder) + _PEAK), (1, 1 / 1024))
        print(f"implicit's first answer: {unit[0]:.2f} s, {unit[1]:.0f} MB")
    for name in options.runs:
        run = recbole_siurec.load(folder / name)
        make = make_session_calls if name == "next item" else make_calls
        times = per_call(baselines | make(run, users, histories))
        print(f"{name:24} {'ms':>6}  implicit  bare product")
        for call, own_time in times.items():
            by_implicit, by_product = (own_time / times[baseline] for baseline in baselines)
            print(f"  {call:22} {own_time:6.3f}  {by_implicit:7.1f}×  {by_product:11.1f}×")
        if not options.only_lists and name != "next item":
            time_fresh_processes(folder / name, users[0], unit)
        sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events.parquet and items.csv")
    parser.add_argument("--copies", type=int, default=1, help="so many times the users")
    parser.add_argument("--items", type=int, help="only the events of so many of the busiest items")
    parser.add_argument("--runs", nargs="+", choices=_RUNS, default=list(_RUNS))
    parser.add_argument("--keep", type=Path, help="a folder for the runs, to use them again")
    parser.add_argument("--only_lists", action="store_true", help="start no new processes to time")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    log = read_log(options.log)
    if options.items:
        log = log[log["item_id"].isin(log["item_id"].value_counts().index[: options.items])]
    if options.copies > 1:
        log = times_over(log, options.copies)
    with TemporaryDirectory() as temporary:
        name = f"{options.log.resolve().name}-{options.items or 'all'}-{options.copies}"
        folder = Path(options.keep or temporary, name)
        folder.mkdir(parents=True, exist_ok=True)
        compare(log, folder, options)


if __name__ == "__main__":
    main()
