"""From a run folder to lists, similar items and vectors. `test_every_model` has each model's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.inference import batch_recommender
from tests.helpers import SMALL, planted_frame

QUICK = SMALL | {"epochs": 20, "learning_rate": 0.03, "train_batch_size": 256}


def cluster(ids):
    """Return the planted cluster of each user or item."""
    return pd.Series(ids).str[1:].astype(int).to_numpy() % 4


def read_lists(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def run(planted, tmp_path_factory):
    """A run whose data is gone, in a folder that was moved."""
    root = tmp_path_factory.mktemp("serving")
    data = shutil.copytree(planted, root / "planted")
    recbole_siurec.run("SIURec", data, output=root / "first", **QUICK)
    shutil.rmtree(data)
    return (root / "first").rename(root / "moved")


@pytest.mark.usefixtures("real_curves")
def test_from_a_csv_to_a_top_ten_in_two_commands(command):
    frame = planted_frame()
    frame.to_csv("my.csv", index=False)
    status, printed, _ = command("--dataset=my.csv", "--output=run", "--embedding_size=16")
    assert status == 0
    assert "recall@10" in printed
    assert Path("run/curve.png").read_bytes().startswith(b"\x89PNG")
    assert command("recommend", "run", "--output=top10.csv")[0] == 0
    lists = read_lists("top10.csv")
    assert list(lists)[:4] == ["user_id", "item_id", "rank", "score"]
    assert lists["rank"].tolist() == list(range(1, 11)) * 120
    assert (lists.groupby("user_id")["score"].diff().dropna() <= 0).all()
    assert set(lists["item_id"]) <= set(frame["item_id"])
    assert lists.merge(frame, on=["user_id", "item_id"]).empty
    best = lists[lists["rank"] == 1]
    assert (cluster(best["user_id"]) == cluster(best["item_id"])).mean() > 0.9


def test_the_formats_hold_the_same_lists_however_they_are_blocked(run, monkeypatch):
    loaded = recbole_siurec.load(run)
    expected = loaded.recommend(top=3)
    monkeypatch.setattr(batch_recommender, "_ROWS_PER_BLOCK", 50)
    readers = {
        "lists.csv": read_lists,
        "lists.parquet": pd.read_parquet,
        "lists.jsonl": lambda path: pd.read_json(path, lines=True),
    }
    for name, read in readers.items():
        assert loaded.write_recommendations(name, top=3) == 360
        pd.testing.assert_frame_equal(read(name), expected)


def test_a_list_ends_when_the_unknown_items_do(run):
    known = planted_frame().query("user_id == 'u1'")["item_id"]
    listed = recbole_siurec.load(run).recommend(["u1"], top=1000)["item_id"]
    assert sorted([*listed, *known]) == sorted(f"i{n}" for n in range(80))


def test_ids_stay_text_in_a_spreadsheet(command):
    odd = {"u0": "=1+1", "u1": "007", "u2": "Nan", "u3": 'a,"b"', "u4": "-5", "u5": "@x"}
    recbole_siurec.run("Pop", planted_frame().replace({"user_id": odd}), output="run")
    for name in ("lists.csv", "lists.parquet"):
        command("recommend", "run", "--output", name)
    assert {"'=1+1", "007", "Nan", 'a,"b"', "-5", "'@x"} < set(read_lists("lists.csv")["user_id"])
    assert set(odd.values()) < set(pd.read_parquet("lists.parquet")["user_id"])


@pytest.mark.parametrize(
    "text",
    [
        "u7\nu3\nu7\n",
        "\ufeffuser_id\r\nu7\r\nu3",
        'My users\n\n"Customer",\n"u7",\nu3,\n',
        "name;user\nAnna;u7\nBen;u3\n",
    ],
)
def test_a_file_of_users_is_served_in_its_order(command, run, text):
    Path("users.txt").write_text(text)
    command("recommend", run, "--users=users.txt", "--top=1", "--output=lists.csv")
    assert read_lists("lists.csv")["user_id"].tolist() == ["u7", "u3"]


def test_new_people_are_served_from_their_items(command, run):
    rows = [f"n{person},i{person + 4 * n}" for person in range(4) for n in range(5)]
    Path("new.csv").write_text("\n".join(["user,item", *rows, "n0,unheard", "stranger,unheard"]))
    _, _, messages = command("recommend", run, "--history=new.csv", "--top=5", "--output=out.csv")
    lists = read_lists("out.csv")
    new = lists[:20]
    stranger = lists[20:]
    assert set(new["source"]) == {"history"}
    assert (cluster(new["user_id"]) == cluster(new["item_id"])).all()
    assert new.merge(read_lists("new.csv"), left_on="item_id", right_on="item").empty
    assert set(stranger["source"]) == {"popular"}
    assert stranger["score"].is_monotonic_decreasing
    assert "unheard" in messages
    assert "stranger" in messages


def test_similar_items_share_a_cluster(command, run):
    similar = recbole_siurec.load(run).similar("i5")["item_id"].tolist()
    assert set(cluster(similar)) == {1}
    assert "i5" not in similar
    _, printed, _ = command("similar", run, "i5")
    assert printed.split()[4::3] == similar


def test_exported_vectors_give_the_lists(command, run):
    assert command("export", run, "--output=index")[0] == 0
    users, items = (np.load(f"index/{side}_vectors.npy") for side in ("user", "item"))
    user_ids, item_ids = (
        json.loads(Path(f"index/{side}_ids.json").read_text()) for side in ("user", "item")
    )
    best = recbole_siurec.load(run).recommend(user_ids, top=1, exclude="none")
    assert [item_ids[index] for index in (users @ items.T).argmax(1)] == best["item_id"].tolist()


def test_a_refit_trains_on_everything_and_keeps_the_honest_metrics(planted, run):
    result = recbole_siurec.run("SIURec", planted, refit=True, output="all", **QUICK)
    plain = recbole_siurec.load(run)
    refitted = recbole_siurec.load("all")
    assert result["test"] == plain.result["test"]
    assert refitted.model.interactions.nnz == result["data"]["interactions"]
    assert plain.model.interactions.nnz == result["data"]["train"]
    best = refitted.recommend(top=1)
    assert (cluster(best["user_id"]) == cluster(best["item_id"])).mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "--output=lists.xlsx"], ".csv, .parquet or .jsonl"),
        (["recommend", "--output=kept.csv", "--exclude=tran"], "Did you mean train"),
        (["recommend", "--output=kept.csv", "--users=absent.txt"], "absent.txt"),
        (["recommend", "--output=kept.csv", "--users=kept.csv"], "would be overwritten"),
        (["recommend", "--output=other.csv", "--users=kept.csv"], "lists no user"),
        (["recommend", "--output=kept.csv", "--tops=3"], "Did you mean top"),
        (["similar", "i800"], "no item 'i800'"),
        (["export", "--output=."], "not an empty folder"),
    ],
    ids=str,
)
def test_a_mistake_is_named_and_nothing_is_lost(command, run, arguments, message):
    Path("kept.csv").write_text("user_id\n")
    status, _, messages = command(arguments[0], run, *arguments[1:])
    assert status == 2
    assert message in messages
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"kept.csv": "user_id\n"}
