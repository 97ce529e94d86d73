"""The share of an item's buyers of next week that its audience catches, against simple orders.

python -m benchmarks.audience --data=DIR --output=runs

A figure is the share of an item's buyers who are among its 100 users. It is the mean over 300
items, drawn by their buyers, in each of the log's last four weeks. Buyers without an earlier event
are left out. The lead, with its 95% interval, is over the simple order that is best on these same
weeks.

The features were chosen on the weeks 5 to 8 from the end. The run's model plays no part in an
audience, so the runs are of a quick one.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_siurec
from benchmarks.shop import SHOP_LOGS, days_before_the_end, read_log
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser

_TOP = 100
_WEEK = 7
_HALF_LIFE = 8 * _WEEK
_HIGHEST_DISLIKE = 4


def rank_simply(past: pd.DataFrame, item_ids: pd.Index, repeats: bool) -> Iterator[tuple]:
    """Yield the name, the item and the users of each version of "past buyers, then the active"."""
    past = past.assign(age=days_before_the_end(past), day=past["time"].dt.floor("D"))
    past["weight"] = 0.5 ** (past["age"] / _HALF_LIFE)
    days = past.drop_duplicates(["user_id", "day"]).groupby("user_id")
    activities = pd.DataFrame(
        {
            "events": past.groupby("user_id").size(),
            "recent events": past.groupby("user_id")["weight"].sum(),
            "days": days.size(),
            "recent days": days["weight"].sum(),
            "recency": -days["age"].min(),
        }
    )
    user_ids = activities.index.to_numpy()
    rows = past[past["item_id"].isin(item_ids)].drop_duplicates(["user_id", "item_id", "day"])
    for item_id in item_ids:
        own = rows[rows["item_id"] == item_id].groupby("user_id")
        purchases = pd.DataFrame(
            {
                "count": own.size(),
                "recent count": own["weight"].sum(),
                "recency": own["weight"].max(),
                "activity": own.size().clip(upper=1),
            }
        ).reindex(user_ids, fill_value=0)
        for first, bought in purchases.items() if repeats else [("", -purchases["count"])]:
            for then, activity in activities.items():
                name = f"buyers by {first}, then by {then}" if repeats else f"by {then}"
                yield name, item_id, user_ids[np.lexsort((-activity, -bought))[:_TOP]]


def measure_week(folder: Path, week: int, options: argparse.Namespace) -> pd.DataFrame:
    """Return the share that each way catches, with a row for each item that was drawn."""
    log = read_log(folder)
    age = days_before_the_end(log) / _WEEK
    output = options.output / f"{folder.name}-audience-{week}"
    if not (output / "result.json").exists():
        settings = {"catalog": folder / "items.csv", "horizon": "7d", "resume": True}
        recbole_siurec.fit(log[age >= week], model=options.model, output=output, **settings)
    run = recbole_siurec.load(output)
    repeats = run.result["repeats"] == "allow"

    is_like = log["rating"] > _HIGHEST_DISLIKE if "rating" in log else True
    past = log[(age >= week) & is_like]
    future = log[(age < week) & (age >= week - 1) & is_like]
    future = future[future["user_id"].isin(past["user_id"]) & future["item_id"].isin(run.item_ids)]
    buyers = future.groupby("item_id")["user_id"].agg(set)
    buyers = buyers.sample(min(options.items, len(buyers)), weights=buyers.map(len), random_state=0)

    lists = list(rank_simply(past, buyers.index, repeats))
    lists += [("audience", item, run.audience(item, _TOP)["user_id"]) for item in buyers.index]
    caught: dict[str, dict[str, float]] = {}
    for name, item_id, users in lists:
        wanted = buyers[item_id]
        caught.setdefault(name, {})[item_id] = len(wanted.intersection(users)) / len(wanted)
    return pd.DataFrame(caught)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    parser.add_argument("--datasets", nargs="+", default=SHOP_LOGS)
    parser.add_argument("--weeks", nargs="+", type=int, default=[4, 3, 2, 1], help="from the end")
    parser.add_argument("--items", type=int, default=300, help="drawn each week, by their buyers")
    parser.add_argument("--model", default="RP3beta")
    options = parser.parse_args()
    rows = []
    for name in options.datasets:
        weeks = {week: measure_week(options.data / name, week, options) for week in options.weeks}
        caught = pd.concat(weeks)
        best = caught.mean().drop("audience").idxmax()  # chosen on these very weeks, to its benefit
        lead = caught["audience"] - caught[best]
        by_week = ", ".join(f"{mean:+.3f}" for mean in lead.groupby(level=0, sort=False).mean())
        means = (f"{caught[column].mean():.3f}" for column in ("audience", best))
        rows.append([name, *means, best, f"{lead.mean():+.3f} ± {1.96 * lead.sem():.3f}", by_week])
    print_markdown(["log", "audience", "best simple order", "which is", "lead", "by week"], rows)


if __name__ == "__main__":
    main()
