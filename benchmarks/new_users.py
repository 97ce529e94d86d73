"""Recall for people served from their history, against the same people when trained on.

python -m benchmarks.new_users --data=DIR --output=runs
"""

import argparse
from pathlib import Path

import pandas as pd

import recbole_siurec
from benchmarks.tables import print_markdown

_HELD_OUT_SHARE = 0.1
_TOP = 20


def recall(lists: pd.DataFrame, wanted: pd.DataFrame) -> float:
    found = wanted.merge(lists, how="left", on=["user_id", "item_id"])
    return found["rank"].notna().groupby(found["user_id"]).mean().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--dataset", default="beauty-paper")
    parser.add_argument("--models", nargs="+", default=["SIURec"])
    options = parser.parse_args()
    folder, output = options.data / options.dataset, options.output / "new-users"
    parts = {
        part: pd.read_csv(folder / f"{folder.name}.{part}.inter", sep="\t", dtype=str)
        .iloc[:, :2]
        .set_axis(["user_id", "item_id"], axis=1)
        for part in ("train", "valid", "test")
    }
    new = parts["train"]["user_id"].drop_duplicates().sample(frac=_HELD_OUT_SHARE, random_state=0)
    others = output / f"{folder.name}-others"
    others.mkdir(parents=True, exist_ok=True)
    for part, frame in parts.items():
        frame[~frame["user_id"].isin(new)].to_csv(others / f"{part}.csv", index=False)
    history, _, wanted = (frame[frame["user_id"].isin(new)] for frame in parts.values())

    rows = []
    for model in options.models:
        with_them, without_them = (
            recbole_siurec.load(
                recbole_siurec.run(
                    model, data, output=output / f"{model}-{data.name}", resume=True
                )["output"]
            )
            for data in (folder, others)
        )
        trained = recall(with_them.recommend(new, _TOP, exclude="train"), wanted)
        served = recall(without_them.recommend(top=_TOP, history=history), wanted)
        popular = recall(without_them.recommend(new, _TOP), wanted)
        figures = (f"{value:.4f}" for value in (trained, served, popular))
        rows.append([model, *figures, f"{served / trained:.0%}"])
    header = ["trained on", "from history", "popular items", "history / trained"]
    print_markdown([f"test recall@{_TOP}, {wanted['user_id'].nunique():,} users", *header], rows)


if __name__ == "__main__":
    main()
