"""`fit` beside the best sellers of every window, on logs whose interests change quickly.

The last period of each log is held out. The window that does best on it is known only afterwards,
so it is a bound, and no rival that a shop could run.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.next_period import best_sellers
from benchmarks.shop import TOP, Cut, read_log

_WINDOW_HOURS = (1 / 8, 1 / 4, 1 / 2, 1, 3, 6, 12, 24, 48, 72, 120, 168, 336, 672)
_DAYS_OF_GENERATED = {"news": 16, "offers": 120, "flash sales": 60, "drift": 120}
_N_EVENTS = 30_000
_N_ITEMS = 600
_N_STEPS = 2000
_GLOBO_SHARE = 16  # one user in so many is kept
_GLOBO_ENDS = {"1d": "2017-10-11 15:00", "1h": "2017-10-03 18:00"}


def generate_appeal(kind: str, days: float, generator: np.random.Generator) -> np.ndarray:
    """Return how much each item is wanted at each step of time, shaped (steps, items)."""
    clock = np.linspace(0, days, _N_STEPS)
    usual = generator.lognormal(0, 1, _N_ITEMS)
    if kind == "news":
        ages = clock[:, None] - generator.uniform(-1, days, _N_ITEMS)
        return usual * np.exp(-3 * ages.clip(0)) * (ages > 0) + 1e-4
    if kind == "drift":
        return usual * np.exp(generator.normal(0, 0.05, (_N_STEPS, _N_ITEMS)).cumsum(0))
    mean_days = 10 if kind == "offers" else 3
    appeal = np.tile(usual / usual.sum(), (_N_STEPS, 1))
    for start in generator.uniform(-mean_days, days, int(12 * (days / mean_days + 1))):
        is_on = (clock > start) & (clock < start + generator.exponential(mean_days))
        appeal[is_on, generator.integers(_N_ITEMS)] += generator.lognormal(0, 0.5) / 8
    return appeal


def generate_log(kind: str, seed: int) -> pd.DataFrame:
    """Return a log in which everyone has the same taste, so that only the trends can be learned."""
    generator = np.random.default_rng(seed)
    days = _DAYS_OF_GENERATED[kind]
    appeal = generate_appeal(kind, days, generator).cumsum(1)
    moments = np.sort(generator.random(_N_EVENTS))
    rows = appeal[(moments * _N_STEPS).astype(int)]
    items = (rows < generator.random((_N_EVENTS, 1)) * rows[:, -1:]).sum(1)
    seconds = (moments * days * 86_400).astype(int)
    return pd.DataFrame(
        {
            "user_id": generator.integers(_N_EVENTS // 4, size=_N_EVENTS).astype(str),
            "item_id": items.astype(str),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
        }
    )


def list_logs(data: Path | None, seeds: list[int]) -> Iterator[tuple[str, pd.DataFrame, str]]:
    """Yield each log with its name and its horizon."""
    for kind in _DAYS_OF_GENERATED:
        for seed in seeds:
            yield f"{kind}, seed {seed}", generate_log(kind, seed), "1d" if kind == "news" else "7d"
    if data:
        log = read_log(data / "globo-clicks").drop(columns="session_id")
        log = log[log["user_id"].astype(int) % _GLOBO_SHARE == 1]
        for horizon, end in _GLOBO_ENDS.items():
            yield "globo-clicks", log[log["time"] < end], horizon


def compare(name: str, log: pd.DataFrame, horizon: str, user_table: Path | None = None) -> None:
    is_past = log["time"] <= log["time"].max() - pd.Timedelta(horizon)
    cut = Cut(log[is_past], log[~is_past], repeats=False)
    with TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        result = recbole_siurec.fit(
            cut.past, user_table=user_table, horizon=horizon, repeats="never", output=run
        )
        rows = recbole_siurec.load(run).recommend(list(cut.truth), TOP)
    own = cut.ndcg(rows.groupby("user_id")["item_id"].agg(list).to_dict()).mean()

    def score(window: pd.Timedelta) -> float:
        return cut.ndcg(cut.filled({}, best_sellers(cut, window / pd.Timedelta(days=1)))).mean()

    chosen = result["recent_window"]
    by_hours = {hours: score(pd.Timedelta(hours=hours)) for hours in _WINDOW_HOURS}
    best = max(by_hours, key=by_hours.__getitem__)
    print(
        f"{name}, {horizon}: fit {own:.4f}; its window ({chosen}) "
        f"{score(pd.Timedelta(chosen)):.4f}; in hindsight ({best:g} h) {by_hours[best]:.4f}; "
        f"served {'/'.join(result['ranked_by'].values())}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds globo-clicks")
    parser.add_argument("--seeds", type=int, nargs="*", default=[1], help="of the generated logs")
    options = parser.parse_args()
    for name, log, horizon in list_logs(options.data, options.seeds):
        compare(name, log, horizon)
        if name == "globo-clicks" and horizon == "1h":
            compare(f"{name} with its users", log, horizon, options.data / name / "users.parquet")


if __name__ == "__main__":
    main()
