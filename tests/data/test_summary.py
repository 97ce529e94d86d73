"""What `inspect` tells about a data set."""

import json

from tests.data.interactions.samples import ROWS, as_text, write_file
from tests.helpers import planted_shop, prepare


def test_inspect_counts_what_training_gets(command):
    path = write_file("my.csv", as_text([*ROWS, ("9", "101", "4", "1")], ","))
    summary = json.loads(command("inspect", path, "--json")[1])
    counts = prepare("SIURec", path)[1].counts()
    assert {key: (summary | summary["split"])[key] for key in counts} == counts
    assert (summary["users"], summary["items"], summary["interactions"]) == (9, 15, 49)
    assert "1 of the users" in summary["warnings"][0]


def test_inspect_shows_the_split_and_the_catalogue(command, shop):
    events = planted_shop()[0]
    flags = ["--split_dates=2024-03-11,2024-03-18", f"--catalog={shop / 'items.csv'}"]
    said = command("inspect", shop / "events.csv", *flags)[1]
    assert f"{(events['time'] >= '2024-03-18').sum()} test" in said
    assert "128 items, 8 without events" in said


def test_the_sizes_of_a_random_split_follow_the_seed(command):
    planted_shop(orders=300)[0].drop(columns="time").to_csv("log.csv", index=False)

    def split_sizes(*flags):
        output = command("inspect", "log.csv", "--split_dates=auto", "--json", *flags)[1]
        return json.loads(output)["split"]

    assert split_sizes("--seed=1") == split_sizes("--seed=1") == split_sizes("--split_seed=1")
    assert split_sizes("--seed=1") != split_sizes("--seed=2")
