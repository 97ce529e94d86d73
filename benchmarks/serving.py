"""One user's list, the first answer and everyone's lists, beside `implicit`'s ALS on one log."""

import argparse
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

_USERS, _ROUNDS, _HISTORY = 300, 5, 20
_RUNS = {
    "vectors": ["--model=LightGCN", "--epochs=1"],
    "item-item": ["--model=NormEASE", "--item_trials=0"],
    "sparse item-item": ["--model=NormEASE", "--item_trials=0", "--item_neighbours=384"],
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


def compare(log: pd.DataFrame, catalog: Path, folder: Path) -> None:
    log.to_parquet(events := folder / "events.parquet")
    (rows, ids), columns = pd.factorize(log["user_id"]), pd.factorize(log["item_id"])[0]
    pairs = sp.csr_matrix((np.ones(len(log), np.float32), (rows, columns))).sign()
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(64, iterations=2, random_state=0)
        als.fit(pairs, show_progress=False)
    als.save(folder / "als.npz")
    sp.save_npz(folder / "pairs.npz", pairs, compressed=False)
    for name, flags in _RUNS.items():
        command(f"--dataset={events}", f"--output={folder / name}", *flags)
    command("fit", events, f"--catalog={catalog}", "--repeats=never", f"--output={folder / 'Auto'}")

    drawn = np.random.default_rng(0).choice(len(ids), _USERS, replace=False).tolist()
    users, own = ids[drawn].tolist(), log.groupby("user_id")["item_id"]
    histories = [own.get_group(user).tail(_HISTORY).tolist() for user in users]
    unit = np.multiply(fresh(_ALS.format(folder) + _PEAK), (1, 1 / 1024))
    print(f"{len(log):,} events, {pairs.shape[0]:,} users, {pairs.shape[1]:,} items")
    print(f"implicit's first answer: {unit[0]:.2f} s, {unit[1]:.0f} MB")
    for name in (*_RUNS, "Auto"):
        run = recbole_siurec.load(folder / name)
        times = per_call(
            {
                "implicit": lambda n: als.recommend(drawn[n], pairs[drawn[n]]),
                "recommend, known": lambda n, run=run: run.recommend([users[n]]),
                "recommend, history": lambda n, run=run: run.recommend(history={"": histories[n]}),
                "top, known": lambda n, run=run: run.top(users[n]),
                "top, history": lambda n, run=run: run.top("", history=histories[n]),
            }
        )
        print(name)
        for call, own_time in times.items():
            print(f"  {call:20} {own_time:6.3f} ms  {own_time / times['implicit']:5.1f}×")
        for verb in ("recommend", "top"):
            code = _LOAD.format(folder / name) + f"run.{verb}({users[0]!r})" + _PEAK
            seconds, size = np.multiply(fresh(code), (1, 1 / 1024))
            ratios = f"{seconds / unit[0]:.1f}× and {size / unit[1]:.1f}×"
            print(f"  first {verb:14} {seconds:.2f} s, {size:.0f} MB  {ratios}")
        print(f"  everyone             {fresh(_LOAD.format(folder / name) + _EVERYONE)[1]:.3f} s")
        sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events.parquet and items.csv")
    parser.add_argument("--copies", type=int, default=1, help="so many times the users")
    options = parser.parse_args()
    log = read_log(options.log)
    with TemporaryDirectory() as folder:
        log = times_over(log, options.copies) if options.copies > 1 else log
        compare(log, options.log / "items.csv", Path(folder))


if __name__ == "__main__":
    main()
