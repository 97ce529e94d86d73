"""What `fit` and `update` cost as commands, start-up included, and how that grows with the log."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.shop import Cost, command, days_before_the_end, read_log


def show(name: str, cost: Cost, unit: Cost) -> None:
    ratios = f"{cost.seconds / unit.seconds:.2f} and {cost.gigabytes / unit.gigabytes:.2f} of fit's"
    print(f"{name:34} {cost.seconds:6.1f} s {cost.gigabytes:5.2f} GB  {ratios}", flush=True)


def times_over(log: pd.DataFrame, copies: int) -> pd.DataFrame:
    """More users on the same days; each copy lacks a tenth of the rows, so that none is a twin."""
    thinned = (log.sample(frac=0.9, random_state=n) for n in range(round(copies / 0.9)))
    return pd.concat(x.assign(user_id=x["user_id"] + f"-{n}") for n, x in enumerate(thinned))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events.parquet and items.csv")
    parser.add_argument("--copies", type=int, default=10, help="1 leaves the larger log out")
    options = parser.parse_args()
    log, catalog = read_log(options.log), f"--catalog={options.log / 'items.csv'}"
    with TemporaryDirectory() as name:
        folder, is_old = Path(name), days_before_the_end(log) > 7
        old, new, large = (folder / f"{x}.parquet" for x in ("old", "new", "large"))
        log[is_old].to_parquet(old)
        log[~is_old].to_parquet(new)
        command("fit", old, f"--output={folder}/warm")  # compiles the kernels
        fit = command("fit", old, catalog, f"--output={folder}/run")
        show(f"fit, {is_old.sum():,} events", fit, fit)
        update = command("update", folder / "run", f"--events={new}", f"--output={folder}/next")
        show("update with the last week", update, fit)
        if options.copies > 1:
            (larger := times_over(log[is_old], options.copies)).to_parquet(large)
            grown = command("fit", large, catalog, f"--output={folder}/large")
            show(f"fit, {len(larger):,} events", grown, fit)


if __name__ == "__main__":
    main()
