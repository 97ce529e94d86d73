"""What rules cost a list, what changing the stock costs, and what stock does to similar items.

The log is `online-retail`. It has no stock and no brands, so both are drawn at random.
"""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.timing import data_parser, machine, seconds
from recbole_siurec.inference.runs.changed_cells import CellChange, apply_cells

_USERS = 200
_ROUNDS = 7
_FILTERS = "block: {blocked}\nwhere: {{stock: '[1,inf)'}}\nwhere_not: {{price: '[20,inf)'}}\n"
_MERCHANDISING = """\
max_per: {{brand: 2}}
boost: {{brand: {{b1: 3, b2: 0.5}}}}
pin: {{'{pinned}': 1}}
new_items: {{ranks: [4, 8]}}
"""


def draw_stock(items: pd.DataFrame, seed: int) -> pd.DataFrame:
    return items.assign(stock=np.random.default_rng(seed).integers(100, size=len(items)))


def time_lists(contenders: dict[str, Callable[[str], object]], users: list[str]) -> None:
    """Print the processor time of one list. The contenders take turns, and the median counts."""
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_ROUNDS):
        for name, make_list in contenders.items():
            started = time.process_time()
            for user in users:
                make_list(user)
            rounds[name].append((time.process_time() - started) / len(users))
    medians = {name: np.median(times) for name, times in rounds.items()}
    for name, median in medians.items():
        print(f"{name}: {1000 * median:.2f} ms, {median / medians['no rules']:.2f} times")


def measure_lists(folder: Path, scratch: Path) -> None:
    run = recbole_siurec.load(folder)
    item_ids = run.item_ids
    filters = _FILTERS.format(blocked=item_ids[::7])
    (scratch / "filters.yaml").write_text(filters)
    (scratch / "all.yaml").write_text(filters + _MERCHANDISING.format(pinned=item_ids[1]))
    keywords = {"block": item_ids[::7], "where": {"stock": "[1,inf)"}}
    keywords["where_not"] = {"price": "[20,inf)"}

    def list_after_a_change(user: str) -> None:
        apply_cells(run._run, [CellChange(item_ids[2], "stock", 3, time.time())])
        run.top(user, rules=scratch / "all.yaml")

    contenders = {
        "no rules": run.top,
        "filters in the request": lambda user: run.top(user, **keywords),
        "filters in a file": lambda user: run.top(user, rules=scratch / "filters.yaml"),
        "every rule in a file": lambda user: run.top(user, rules=scratch / "all.yaml"),
        "the same after a changed cell": list_after_a_change,
    }
    time_lists(contenders, run.user_ids[:: len(run.user_ids) // _USERS])


def share_of_other_similar_items(first: Path, second: Path) -> float:
    pairs = [
        recbole_siurec.load(folder).similar(all=True)[["item_id", "similar_item_id"]]
        for folder in (first, second)
    ]
    return 1 - len(pairs[0].merge(pairs[1])) / len(pairs[0])


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which the runs stay for next time")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    log = options.data / "online-retail"
    items = pd.read_csv(log / "items.csv", dtype=str)
    items["brand"] = [f"b{n}" for n in np.random.default_rng(0).integers(30, size=len(items))]
    print(machine())
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for filter_only in ("auto", "none"):
            fitted, updated = (Path(options.keep or scratch, f"{filter_only}{n}") for n in (0, 1))
            if not fitted.exists():
                catalog = draw_stock(items, 0)
                settings = {"filter_only": filter_only, "predict": "next_period"}
                recbole_siurec.fit(
                    log / "events.parquet", catalog=catalog, output=fitted, **settings
                )
            # No event is new, but giving any makes `update` train.
            events = pd.read_parquet(log / "events.parquet").tail(1)
            if not updated.exists():
                recbole_siurec.update(fitted, events, catalog=draw_stock(items, 1), output=updated)
            control = updated.with_name(f"{filter_only}2")
            if not control.exists():
                recbole_siurec.update(fitted, events, output=control)
            share = share_of_other_similar_items(control, updated)
            print(f"filter_only={filter_only}: other stock changes {share:.1%} of similar items")

        fitted = Path(options.keep or scratch, "auto0")
        feed = draw_stock(items[["item_id"]], 2)
        elapsed = seconds(
            lambda: recbole_siurec.update(fitted, catalog=feed, output=scratch / "new")
        )
        print(f"update with the stock alone: {elapsed:.1f} s")
        measure_lists(fitted, scratch)


if __name__ == "__main__":
    main()
