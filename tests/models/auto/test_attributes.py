"""`--user_table`, and `attributes` in a request."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages.fit import FitStages
from recbole_siurec.server.reloading import PathReloader
from tests.helpers import QUICK_AUTO, assemble
from tests.server.servers import serve_in_thread

COUNTRIES = ("FR", "DE", "IT")
QUICK = QUICK_AUTO | {"sources": "item_item,trends,attributes", "ranker_steps": 20}


def visitors(n_users=900):
    """Most users come once, and take their country's items: FR0 to FR11 for FR."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(n_users):
        time = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=2 * user)
        for number in rng.choice(12, 3, replace=False):
            country = COUNTRIES[user % 3] if rng.random() < 0.9 else rng.choice(COUNTRIES)
            rows.append((f"u{user}", f"{country}{number}", time))
    users = pd.DataFrame({"user_id": [f"u{user}" for user in range(n_users)] + ["idle"]})
    users["email"] = users["user_id"] + "@example.org"
    users["Country"] = [*COUNTRIES * (n_users // 3), "IT"]
    users["age"] = rng.integers(18, 80, len(users))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "time"]), users


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    events, users = visitors()
    output = tmp_path_factory.mktemp("attributes") / "run"
    recbole_siurec.fit(events, user_table=users, output=output, **QUICK)
    return output


@pytest.fixture(scope="module")
def run(folder):
    return recbole_siurec.load(folder)


def countries_in(items):
    return {item[:2] for item in items}


def test_newcomers_get_their_own_countrys_items(run):
    attributes = {"a": {"country": "fr"}, "b": {"COUNTRY": "DE", "age": 30}}
    lists = run.recommend(["a", "b", "idle", "stranger"], top=5, attributes=attributes)
    by_user = lists.groupby("user_id")
    found = by_user["item_id"].agg(countries_in)
    assert found[["a", "b", "idle"]].tolist() == [{"FR"}, {"DE"}, {"IT"}]
    assert by_user["source"].first().tolist() == ["attributes"] * 3 + ["popular"]
    assert set(run.recommend(top=1)["user_id"]) == {*run.user_ids, "idle"}
    new_users = run.result["new_users"]
    assert new_users["test"]["ndcg@10"] > 1.5 * new_users["baselines"]["popularity"]["ndcg@10"]


def test_a_given_value_replaces_only_its_own_column(run):
    age = visitors()[1]["age"].iloc[-1]
    moved = run.top("idle", attributes={"country": "DE"})
    assert moved == run.top("stranger", attributes={"country": "DE", "age": age})
    assert moved != run.top("stranger", attributes={"country": "DE"})


def test_every_way_of_asking_gives_the_same_list(run, folder, command):
    values = {"new": {"country": "DE", "age": 44}}
    expected = run.recommend(attributes=values)["item_id"].tolist()
    Path("new.csv").write_text("user_id;email;country;age\nnew;n@example.org;de;44\n")
    assert run.recommend(attributes="new.csv")["item_id"].tolist() == expected
    assert run.rank("new", sorted(expected), attributes=values)["item_id"].tolist() == expected
    flags = ["--users=new", "--attributes=country=DE", "--attributes=age=44", "--output=-"]
    printed = command("recommend", folder, *flags)[1]
    assert pd.read_csv(io.StringIO(printed))["item_id"].tolist() == expected
    with serve_in_thread(PathReloader(folder)) as server:
        _, answer = server.ask("/recommend", {"attributes": values})
        assert [row["item_id"] for row in answer["items"]] == expected
        assert server.ask("/recommend", {"users": ["new"], "attributes": "new.csv"})[0] == 422


def test_mistakes_in_a_request_are_told(run, fitted, caplog):
    with pytest.raises(InputError, match=r"no column 'contry'.*Country"):
        run.top("new", attributes={"contry": "FR"})
    with pytest.raises(InputError, match="no user table"):
        recbole_siurec.load(fitted).top("new", attributes={"country": "FR"})
    odd = {"country": "Mars", "age": "old", "email": "a@example.org"}
    assert run.top("new", attributes=odd) == run.top("new")
    for text in ("Country = mars", "age = old", "ignored email"):
        assert text in caplog.text


def test_no_personal_cell_is_stored(folder):
    assert not any(b"example.org" in path.read_bytes() for path in folder.iterdir())


def test_update_keeps_the_table_and_takes_new_rows(folder):
    rows = pd.DataFrame({"user_id": ["later"], "country": ["DE"], "age": [20]})
    with pytest.raises(InputError, match="it lacks age"):
        recbole_siurec.update(folder, user_table=rows.drop(columns="age"), output="next")
    recbole_siurec.update(folder, user_table=rows, output="next")
    updated = recbole_siurec.load("next")
    assert countries_in(updated.top("later", 5)[0]) == {"DE"}
    assert countries_in(updated.top("idle", 5)[0]) == {"IT"}

    events = pd.DataFrame({"user_id": "later", "item_id": ["DE1", "DE2"], "time": "2024-03-17"})
    scores = [recbole_siurec.evaluate(path, events, topk=[20])["test"] for path in (folder, "next")]
    assert scores[1]["recall@20"] == 1
    assert scores[1] != scores[0]


def test_a_fit_resumes_with_its_stored_table(run, monkeypatch):
    events, users = visitors()
    with monkeypatch.context() as patch:
        patch.setattr(FitStages, "_score_test", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            recbole_siurec.fit(events, user_table=users, output="run", **QUICK)
    recbole_siurec.fit(output="run", resume=True)
    assert recbole_siurec.load("run").top("idle") == run.top("idle")


def test_having_a_row_says_nothing():
    """A table of just those who take FR items must not make its labels speak for those."""
    events, users = visitors()
    users = users[users["Country"] == "FR"].drop(columns="Country")
    users[["user_id"]].assign(plan=["a", "b"] * 150).to_csv("users.csv", index=False)
    model = assemble("Auto", events, split_dates="auto", user_table="users.csv", **QUICK).model
    lifts = model.fit_sources(model.events).links["attributes.lift_0"].toarray()
    is_french = np.char.startswith(model.item_ids.astype(str), "FR")
    assert np.abs(lifts[:, is_french].mean(1)).max() < 0.1
