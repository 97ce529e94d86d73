"""Serving without torch: the same scores as the models', under threads and after a fork."""

import json
import mmap
import random
from concurrent.futures import ThreadPoolExecutor
from inspect import getsource
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_info

import recbole_siurec
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import UserBatch
from recbole_siurec.inference.torch_adapter.scorer import DeviceScorer, move_to_device
from tests.helpers import WITHOUT_TORCH, python

# The runs of the fixture `served` that have a NumPy scorer.
LIGHT = ["vectors", "stock vectors", "dense", "polynomial", "sparse", "counted", "blend", "Auto"]


def ask_everything(run):
    """Return the items of every kind of answer. Another interpreter runs this function's source."""
    rules = {"where": {"category": "jam"}, "max_per": {"price": 1}, "diversity": 0.3}
    frames = [
        run.recommend(top=2),
        run.recommend(["u1", "nobody"], explain=True, with_="title", **rules),
        run.recommend(history="history.csv", block="block.txt"),
        run.rank("u2", ["i1", "i2"]),
        run.similar("i1"),
        run.similar("i127"),
        run.similar("i1", by="together"),
        run.similar("i1", by="content"),
        run.complete(["i1", "i5"]),
        run.audience("i1").rename(columns={"user_id": "item_id"}),
    ]
    return [frame["item_id"].tolist() for frame in frames]


def make_batch(run, n_users, source="model"):
    """Return the first trained users with their training items, which their lists leave out."""
    arrays = run.serving_arrays
    users = np.flatnonzero(arrays.is_trained_user)[:n_users]
    pairs = arrays.histories.pairs(users, arrays.trained_splits)
    events = (
        arrays.event_histories.events(users, arrays.trained_splits)
        if arrays.event_histories
        else None
    )
    return UserBatch(source, users, arrays.n_items, pairs, pairs, events)


def test_serving_imports_neither_torch_nor_recbole_nor_numba(served):
    Path("history.csv").write_text("user,item\nnew,i1\nnew,i5\nu1,i9\n")
    Path("block.txt").write_text("i13\n")
    code = """
import json, recbole_siurec
from recbole_siurec.cli.main import main
runs = [recbole_siurec.load(folder) for folder in sys.argv[1:]]
assert all(run.top("u1")[0] for run in runs) and not {"pandas", "pyarrow"} & set(sys.modules)
assert main(["recommend", sys.argv[1], "--users=u1", "--output=lists.csv"]) == 0
assert main(["recommend", "--help"]) == 0
assert main(["similar", sys.argv[1], "--all", "--output=similar.csv"]) == 0
assert main(["export", sys.argv[-1], "--output=vectors"]) == 2  # Auto has none of its own
assert main(["fit", "lists.csv", "--output=again"]) == 2
print(json.dumps([ask_everything(run) for run in runs]))
"""
    folders = [served(name) for name in LIGHT]
    printed = python(WITHOUT_TORCH + getsource(ask_everything) + code, *folders)
    expected = [ask_everything(recbole_siurec.load(folder)) for folder in folders]
    assert json.loads(printed.splitlines()[-1]) == expected


@pytest.mark.parametrize("name", LIGHT)
def test_numpy_gives_the_torch_models_scores(served, name):
    run = OpenRun(served(name))
    # The torch model of a scorer that reads events scores only the users that it was trained on.
    sources = ["model"] if run.scorer.reads_events else ["model", "history"]
    for source in sources:
        for n_users in (1, 70):  # one user has short cuts, and 70 are more than a block
            batch = make_batch(run, n_users, source)
            expected = run.model_scorer.scores(batch)[:, 1:]
            scores = run.scorer.scores(batch)[:, 1:]
            np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=2e-5 * abs(expected).max())


@pytest.mark.parametrize("name", ["dense", "polynomial", "sparse", "counted"])
@pytest.mark.parametrize("n_picks", [2, 100])
def test_an_item_item_reason_is_the_item_that_adds_most(served, name, n_picks):
    run = OpenRun(served(name))
    batch = make_batch(run, 1)
    history, ages = batch.history_of(0)
    assert 2 < len(history) < 100, "a history both longer and shorter than the list is wanted"
    picks = np.setdiff1d(np.flatnonzero(run.serving_arrays.is_known_item), history)[:n_picks]
    one_item_each = sp.csr_array(
        (ages, (np.arange(len(history)), history)), (len(history), run.serving_arrays.n_items)
    )
    terms = run.torch_model.model.score_histories(one_item_each).numpy()[:, picks]
    terms_by_item = np.zeros((run.serving_arrays.n_items, len(picks)))
    terms_by_item[history] = terms
    reasons = run.scorer.reasons(batch, 0, picks)
    terms_of_reasons = terms_by_item[reasons, np.arange(len(picks))]
    np.testing.assert_allclose(terms_of_reasons, terms_by_item.max(0), atol=1e-3 * terms.max())


def test_a_devices_kernels_give_the_same_lists(served):
    run = OpenRun(served("vectors"))
    on_device = move_to_device(run.scorer, "cpu")
    assert isinstance(on_device, DeviceScorer)
    batch = make_batch(run, 20)
    _, expected = run.scorer.top(batch, 5, None)
    _, items = on_device.top(batch, 5, None)
    np.testing.assert_array_equal(items, expected)


def test_a_blend_is_not_ranked_by_its_vectors_on_a_device(served):
    scorer = OpenRun(served("blend")).scorer
    assert move_to_device(scorer, "cpu") is scorer


def test_large_arrays_are_mapped_and_stored_once(served, monkeypatch):
    monkeypatch.setattr("recbole_siurec.storage.archive._MIN_MAPPED_BYTES", 0)
    run = OpenRun(served("dense"))
    inverse = run.scorer.arrays["inverse"]
    for array in (inverse, run.serving_arrays.histories.items, run.vocabulary.users.content):
        assert isinstance(array.base, mmap.mmap)
    shapes = [array.shape for array in run.weights.arrays.values()]
    assert shapes.count(inverse.shape) == 1


def random_state():
    numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
    return random.getstate(), numpy_state, torch.get_rng_state().tolist()


@pytest.mark.parametrize("name", ["vectors", "polynomial", "Auto", "torch"])
def test_threads_get_the_answers_of_one_and_the_random_state_stays(served, name):
    def ask(run, user):
        diverse_items, _ = run.top(user, diversity=0.2)
        items_for_history, _ = run.top("new", history=[f"i{user[1:]}"])
        return diverse_items, items_for_history

    folder = served(name)
    users = [f"u{n}" for n in range(40)]
    random.seed(5)
    np.random.seed(5)  # noqa: NPY002
    torch.manual_seed(5)
    state_before = random_state()
    alone = recbole_siurec.load(folder)
    shared = recbole_siurec.load(folder)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, [shared] * 40, users)) == [ask(alone, user) for user in users]
    assert alone.model.n_items == 129
    assert random_state() == state_before


def test_a_forked_worker_answers(served):
    code = """
import multiprocessing, sys, recbole_siurec
runs = [recbole_siurec.load(folder) for folder in sys.argv[1:]]
def ask(_):
    return [run.recommend(top=1, diversity=0.1)["item_id"].tolist() for run in runs]
first = ask(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(ask, range(2)).get(120) == [first, first])
"""
    folders = map(served, ["vectors", "polynomial", "Auto", "torch"])
    assert python(code, *folders, OMP_NUM_THREADS="2").strip() == "True"


@pytest.mark.parametrize("name", LIGHT)
def test_a_user_alone_gets_the_scores_that_they_get_among_all(served, name):
    run = recbole_siurec.load(served(name))
    everyone = run.recommend(top=3).set_index("user_id")["score"]
    for user in run.user_ids[::20]:
        _, scores = run.top(user, 3)
        assert scores == pytest.approx(everyone[user].tolist(), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("name", ["vectors", "polynomial", "Auto"])
def test_blocks_on_several_threads_keep_their_order_and_leave_blas_as_it_was(served, name):
    run = recbole_siurec.load(served(name))
    users = ["nobody", *run.user_ids, "no one"]
    libraries_before = threadpool_info()
    expected = run.recommend(users, top=3)
    run._run.scorer.users_per_block = 7
    lists = run.recommend(users, top=3)
    assert lists["source"].tolist() == expected["source"].tolist()
    assert lists["score"].tolist() == pytest.approx(expected["score"].tolist(), rel=1e-3, abs=1e-6)
    assert all(library in threadpool_info() for library in libraries_before)
