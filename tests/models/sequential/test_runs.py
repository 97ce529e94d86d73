"""The runs of sequential models, ours, RecBole's and a user's own, in every command."""

import json
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.custom_models import import_class
from recbole_siurec.server.reloading import PathReloader
from recbole_siurec.training import LoopTrainer
from tests.helpers import ROOT, WITHOUT_TORCH, python
from tests.models.sequential.walks import FAST, GRU, items_by_user, walks, with_times
from tests.server.servers import serve_in_thread

LOG = walks()
ITEMS = items_by_user(LOG)
OWN = f"{ROOT}/examples/new_sequential.py:Fading"
MODELS = {
    "ours": ("FastSASRec", FAST | {"epochs": 10}),
    "RecBole's": ("SASRec", {"MAX_ITEM_LIST_LENGTH": 6, "hidden_size": 16, "epochs": 1}),
    "own": (OWN, {"MAX_ITEM_LIST_LENGTH": 6, "epochs": 1}),
}


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    @cache
    def result_of(kind):
        model, flags = MODELS[kind]
        return recbole_siurec.run(model, LOG, output=tmp_path_factory.mktemp("run"), **flags)

    return result_of


@pytest.fixture(scope="module", params=MODELS)
def trained(request, train):
    """A run's result, and the run."""
    result = train(request.param)
    return result, recbole_siurec.load(result["output"], model=MODELS[request.param][0])


@torch.no_grad()
def torch_scores(run, items, **fields):
    """The model's score of each item, after these items."""
    indices = [1 + run.item_ids.index(item) for item in items[-6:]]
    fields["item_id_list"] = torch.tensor([indices + [0] * (6 - len(indices))])
    fields["item_length"] = torch.tensor([len(indices)])
    return pd.Series(run.model.full_sort_predict(Interaction(fields))[0, 1:], run.item_ids)


def assert_best(listed, scores):
    expected = scores.nlargest(len(listed))
    assert listed["item_id"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(listed["score"], expected, atol=1e-5)


def test_lists_follow_a_users_latest_items_in_their_order(trained):
    _, run = trained
    history = {
        "u3": ["i30", "i2"],
        "new": ["i7", "i5", "i7", "i6"],
        "back": ["i6", "i7", "i5", "i7"],
    }
    users = ["u1", "new", "u3", "back", "u2"]
    together = run.recommend(users, history=history, top=5)
    for user in users:
        items = ITEMS.get(user, []) + history.get(user, [])
        scores = torch_scores(run, items)
        assert_best(together[together["user_id"] == user], scores.drop(items))
        assert_best(run.rank(user, ["i1", "i7", "i9"], history), scores[["i1", "i7", "i9"]])
    table = pd.DataFrame({"user_id": "new", "item_id": ["i9", "i3", "i5"], "position": [3, 1, 2]})
    items = ["i3", "i5", "i9"]
    assert_best(run.recommend(history=table), torch_scores(run, items).drop(items))
    assert_best(run.recommend(session={"new": items}), torch_scores(run, items).drop(items))
    assert set(run.recommend(["nobody"])["source"]) == {"popular"}


def test_the_served_lists_give_the_tests_metrics(trained):
    result, run = trained
    lists = run.recommend(exclude="train,valid")
    is_hit = lists["item_id"] == lists["user_id"].map(lambda user: ITEMS[user][-1])
    ndcg = (is_hit / np.log2(lists["rank"] + 1)).sum() / len(ITEMS)
    assert ndcg == pytest.approx(result["test"]["ndcg@10"], abs=1e-4)


def test_similar_items_rules_and_reasons(trained):
    _, run = trained
    (table,) = (values for name, values in run.model.named_parameters() if "item" in name)
    vectors = torch.nn.functional.normalize(table.detach())[1:].numpy()
    cosines = pd.DataFrame(vectors @ vectors.T, run.item_ids, run.item_ids)
    assert_best(run.similar("i4", top=3), cosines["i4"].drop("i4"))

    items = [f"i{n}" for n in range(20)]
    only = [f"i{n}" for n in range(20, 30)]
    listed = run.recommend(history={"new": items}, only=only, block=["i20"], explain=True, top=4)
    assert_best(listed, torch_scores(run, items)[only[1:]])
    read = cosines.loc[items[-6:], listed["item_id"]]
    assert listed["because"].tolist() == read.idxmax().where(read.max() > 0, "").tolist()


def test_http_gives_pythons_lists(train):
    folder = Path(train("RecBole's")["output"])
    body = {"users": ["u1", "new"], "history": {"new": ["i5", "i2"]}, "explain": True}
    with serve_in_thread(PathReloader(folder)) as server:
        status, answer = server.ask("/recommend", body)
    expected = recbole_siurec.load(folder).recommend(**body)
    assert status == 200
    pd.testing.assert_frame_equal(pd.DataFrame(answer["items"]), expected)


def test_fastsasrec_learns_the_order_and_exports_its_vectors(train):
    result = train("ours")
    assert result["test"]["ndcg@10"] > 0.7 > 0.3 > result["baselines"]["popularity"]["ndcg@10"]
    assert recbole_siurec.evaluate(result["output"])["test"] == result["test"]
    run = recbole_siurec.load(result["output"])
    assert run.export("vectors")["exact"]
    user = np.load("vectors/user_vectors.npy")[run.user_ids.index("u5")]
    expected = torch_scores(run, ITEMS["u5"])
    np.testing.assert_allclose(np.load("vectors/item_vectors.npy") @ user, expected, atol=1e-5)


def test_fastsasrec_is_served_without_torch(train):
    folder = train("ours")["output"]
    code = """
import json, recbole_siurec
lists = recbole_siurec.load(sys.argv[1]).recommend(history={"new": ["i3", "i4"]}, explain=True)
print(json.dumps(lists["item_id"].tolist()))
"""
    expected = torch_scores(recbole_siurec.load(folder), ["i3", "i4"]).drop(["i3", "i4"])
    assert json.loads(python(WITHOUT_TORCH + code, folder)) == list(expected.nlargest(10).index)


def test_your_own_model_keeps_the_contract_and_needs_its_code(train):
    assert (
        "it beats popularity"
        in recbole_siurec.check_model(OWN, epochs=3, MAX_ITEM_LIST_LENGTH=6)["passed"]
    )
    with pytest.raises(InputError, match="needs the code of Fading"):
        recbole_siurec.load(train("own")["output"]).recommend(["u1"])


class Timed(import_class(OWN)):
    def full_sort_predict(self, interaction):
        self.times = interaction["timestamp_list"]
        return super().full_sort_predict(interaction)


def test_a_model_that_reads_times_is_served_the_logs_times():
    log = with_times(LOG)
    recbole_siurec.run(Timed, log, output="run", epochs=1, MAX_ITEM_LIST_LENGTH=3)
    run = recbole_siurec.load("run", model=Timed)
    run.recommend(history={"u1": ["i0"]})
    own_times = sorted(log["timestamp"][log["user_id"] == "u1"])
    assert run.model.times.tolist() == [[*own_times[-2:], log["timestamp"].max()]]


@pytest.mark.parametrize(
    ("model", "flags", "prepare"),
    [("FastSASRec", FAST | {"epochs": 2}, pd.DataFrame.copy), ("GRU4Rec", GRU, with_times)],
    ids=["by position", "by date"],
)
def test_fit_evaluate_and_update(model, flags, prepare):
    result = recbole_siurec.fit(prepare(LOG), model=model, output="run", **flags)
    if not result["horizon"]:  # Without times, each user's last item is the test.
        assert result["users"] == result["data"]["test"] == len(ITEMS)
        assert "each user's last event" in Path("run/report.html").read_text()
    before = recbole_siurec.load("run")
    assert_best(before.recommend(["u1"]), torch_scores(before, ITEMS["u1"]).drop(ITEMS["u1"]))

    unseen = [item for item in before.item_ids if item not in ITEMS["u1"]][:2]
    later = pd.DataFrame({"user_id": "u1", "item_id": unseen, "position": [1, 0]})
    if result["horizon"]:
        later["timestamp"] = later.pop("position") + prepare(LOG)["timestamp"].max() + 1
    assert recbole_siurec.evaluate("run", later)["users"] == 1
    assert recbole_siurec.update("run", later, output="next")["added"]["events"] == 2
    after = recbole_siurec.load("next")
    items = ITEMS["u1"] + unseen[::-1]
    assert_best(after.recommend(["u1"]), torch_scores(after, items).drop(items))


def test_a_fitted_sequence_keeps_its_repeats_and_the_order_of_equal_times():
    again = pd.DataFrame({"user_id": "u1", "item_id": ITEMS["u1"][:2] * 2, "position": 20})
    log = with_times(pd.concat([LOG, again]))
    recbole_siurec.fit(log, model="FastSASRec", repeats="allow", output="run", epochs=1, **FAST)
    run = recbole_siurec.load("run")
    assert_best(run.recommend(["u1"]), torch_scores(run, ITEMS["u1"] + list(again["item_id"])))


@pytest.mark.parametrize(("model", "flags"), [("FastSASRec", FAST), ("GRU4Rec", GRU)])
def test_a_refit_resumes_from_its_folder_alone(model, flags):
    flags = flags | {"epochs": 2, "refit": "valid"}
    unbroken = recbole_siurec.run(model, LOG, **flags)
    with (
        patch.object(LoopTrainer, "_log", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        recbole_siurec.run(model, LOG, output="run", **flags)
    assert recbole_siurec.run(output="run", resume=True)["test"] == unbroken["test"]
    assert recbole_siurec.evaluate("run")["test"] == unbroken["test"]


def test_a_search_may_change_the_loss(no_pictures):
    Path("space").write_text("loss_type choice ['CE', 'BPR']\n")
    result = recbole_siurec.tune("GRU4Rec", LOG, params_file="space", **GRU)
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2
