"""Items held out of training: are they found from the catalogue alone?

A tenth of the items lose all their events, and stay in the catalogue. Each user who took some of
them gets these items in the order of the run's lists.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.shop import TOP, Cut, read_log
from benchmarks.timing import data_parser

_USERS = 1000
_SHUFFLES = 20


def compare(folder: Path, models: list[str]) -> None:
    log, generator = read_log(folder), np.random.default_rng(0)
    listed = pd.read_csv(folder / "items.csv", dtype=str)["item_id"]
    sold = np.intersect1d(log["item_id"].unique(), listed)
    held = generator.choice(sold, len(sold) // 10, replace=False)
    past, hidden = log[~log["item_id"].isin(held)], log[log["item_id"].isin(held)]
    users = generator.permutation(np.intersect1d(past["user_id"], hidden["user_id"]))[:_USERS]
    cut = Cut(past, hidden[hidden["user_id"].isin(users)], repeats=False)
    shuffles = (
        cut.ndcg({user: generator.choice(held, TOP, replace=False).tolist() for user in users})
        for _ in range(_SHUFFLES)
    )
    print(f"{folder.name}: {len(held):,} items, {len(users):,} users")
    print(f"  {'chance':10} {np.mean(list(shuffles)):.4f}", flush=True)
    for model in models:
        with TemporaryDirectory() as output:
            recbole_siurec.fit(
                past, catalog=folder / "items.csv", model=model, output=output, repeats="never"
            )
            run, lists = recbole_siurec.load(output), {}
            for some in np.array_split(users, 20):
                every = run.recommend(some.tolist(), top=len(run.item_ids))
                cold = every[every["item_id"].isin(held)].groupby("user_id")["item_id"]
                lists |= cold.agg(list).to_dict()
        print(f"  {model:10} {cut.ndcg(lists).mean():.4f}", flush=True)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--logs", nargs="+", default=["online-retail", "movietweetings-100k"])
    parser.add_argument("--models", nargs="+", default=["Auto", "TransE", "CompGCN"])
    options = parser.parse_args()
    for name in options.logs:
        compare(options.data / name, options.models)


if __name__ == "__main__":
    main()
