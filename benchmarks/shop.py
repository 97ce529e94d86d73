"""A log cut at a moment, and lists scored against what followed, without the package's code."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

TOP = 10
SHOP_LOGS = ["online-retail", "complete-journey", "movietweetings-100k"]
Lists = Mapping[str, Sequence[str]]
_GAINS = 1 / np.log2(np.arange(TOP) + 2)


def read_log(folder: Path) -> pd.DataFrame:
    log = pd.read_parquet(folder / "events.parquet").astype({"user_id": str, "item_id": str})
    return log.sort_values("time", kind="stable", ignore_index=True)


def days_before_the_end(log: pd.DataFrame) -> pd.Series:
    return (log["time"].max() - log["time"]) / pd.Timedelta(days=1)


@dataclass(frozen=True)
class Cut:
    past: pd.DataFrame
    future: pd.DataFrame
    repeats: bool

    @classmethod
    def at(cls, log: pd.DataFrame, share: float, repeats: bool) -> "Cut":
        is_past = log["time"] < log["time"].iloc[int(share * len(log))]
        return cls(log[is_past], log[~is_past], repeats)

    @cached_property
    def blocked(self) -> dict[str, set[str]]:
        return {} if self.repeats else self.past.groupby("user_id")["item_id"].agg(set).to_dict()

    @cached_property
    def truth(self) -> dict[str, set[str]]:
        taken = self.future.groupby("user_id")["item_id"].agg(set)
        new = {user: items - self.blocked.get(user, set()) for user, items in taken.items()}
        return {user: items for user, items in new.items() if items}

    def ndcg(self, lists: Lists) -> np.ndarray:
        """Of each user."""
        return np.array(
            [
                sum(gain for gain, item in zip(_GAINS, lists[user], strict=False) if item in items)
                / _GAINS[: len(items)].sum()
                for user, items in self.truth.items()
            ]
        )

    def filled(self, own: Lists, order: Sequence[str]) -> Lists:
        """Each user's own list, and then one order for everyone."""
        lists = {}
        for user in self.truth:
            barred = self.blocked.get(user, set())
            items = dict.fromkeys([*own.get(user, ()), *order[: 2 * TOP + len(barred)]])
            lists[user] = [item for item in items if item not in barred][:TOP]
        return lists


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def command(*arguments: object) -> Cost:
    """Run the package's command line, and return what it cost."""
    script = Path(__file__).resolve().parents[1] / "run_recbole_siurec.py"
    started, words = time.perf_counter(), [sys.executable, script, *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        said = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(said)
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 2**20)


def served(run: Path, users: Sequence[str], *flags: str) -> Lists:
    asked, lists = run.parent / "users.csv", run.parent / f"{run.name}.parquet"
    pd.DataFrame({"user_id": users}).to_csv(asked, index=False)
    command("recommend", run, f"--users={asked}", f"--output={lists}", f"--top={TOP}", *flags)
    return pd.read_parquet(lists).groupby("user_id")["item_id"].agg(list).to_dict()
