"""Serving without torch: the same scores as the models', under threads and after a fork."""

import json
import mmap
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import recbole_siurec
from recbole_siurec.arrays.matrices import history_matrix, pair_matrix
from recbole_siurec.arrays.sparse_rows import product, unit_rows
from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.torch_adapter.scorer import DeviceScorer
from tests.helpers import WITHOUT_TORCH, python

LIGHT = ["vectors", "stock vectors", "dense", "polynomial", "sparse", "counted", "blend", "Auto"]
ASK = """
def ask(run):
    rules = {"where": {"category": "jam"}, "max_per": {"price": 1}, "diversity": 0.3}
    frames = [
        run.recommend(top=2),
        run.recommend(["u1", "nobody"], explain=True, with_="title", **rules),
        run.recommend(history="history.csv", block="block.txt"),
        run.rank("u2", ["i1", "i2"]),
        run.similar("i1"),
        run.similar("i127"),
    ]
    return [frame["item_id"].tolist() for frame in frames]
"""


def test_serving_imports_neither_torch_nor_recbole_nor_numba(served):
    Path("history.csv").write_text("user,item\nnew,i1\nnew,i5\nu1,i9\n")
    Path("block.txt").write_text("i13\n")
    code = """
import json, recbole_siurec
from recbole_siurec.cli.main import main
runs = [recbole_siurec.load(folder) for folder in sys.argv[1:]]
assert all(run.top("u1")[0] for run in runs) and not {"pandas", "pyarrow"} & set(sys.modules)
assert main(["recommend", sys.argv[1], "--users=u1", "--output=lists.csv"]) == 0
assert main(["similar", sys.argv[1], "--all", "--output=similar.csv"]) == 0
assert main(["export", sys.argv[-1], "--output=vectors"]) == 2  # Auto has none of its own
assert main(["fit", "lists.csv", "--output=again"]) == 2
print(json.dumps([ask(run) for run in runs]))
"""
    folders, names = [served(kind) for kind in LIGHT], {}
    printed = python(WITHOUT_TORCH + ASK + code, *folders).splitlines()[-1]
    exec(ASK, names)
    assert json.loads(printed) == [names["ask"](recbole_siurec.load(x)) for x in folders]


@pytest.mark.parametrize("kind", LIGHT)
@pytest.mark.parametrize("count", [1, 70])
def test_numpy_gives_the_models_own_scores(served, kind, count):
    run = recbole_siurec.load(served(kind))._run
    lister = BatchRecommender(run.scorer, np.flatnonzero(run.pack.is_trained)[:count])
    for source in (0,) if kind == "Auto" else (0, 1):
        asked = lister._asked(source, slice(None))
        found, expected = (each.scores(asked)[:, 1:] for each in (run.scorer, run.by_model))
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5 * abs(expected).max())


def test_a_devices_kernels_give_the_same_lists(served):
    run = recbole_siurec.load(served("vectors"))._run
    scorers = run.scorer, DeviceScorer(run.pack, torch.device("cpu"))
    np.testing.assert_array_equal(
        *(BatchRecommender(each, np.arange(20)).lists(5) for each in scorers)
    )


def test_large_arrays_are_mapped_and_stored_once(served, monkeypatch):
    monkeypatch.setattr("recbole_siurec.storage.archive._SHARED_FROM", 0)
    run = recbole_siurec.load(served("dense"))._run
    for array in (run.pack.model["inverse"], run.pack.records.items, run.names.users.content):
        assert isinstance(array.base, mmap.mmap)
    shapes = [array.shape for array in run.stored.weights.arrays.values()]
    assert shapes.count(run.pack.model["inverse"].shape) == 1


@pytest.mark.parametrize("kind", ["vectors", "polynomial", "Auto", "torch"])
def test_threads_get_the_answers_of_one_and_the_random_state_stays(served, kind):
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    def ask(run, user):
        return run.top(user, diversity=0.2)[0], run.top("new", history=[f"i{user[1:]}"])[0]

    folder, users = served(kind), [f"u{n}" for n in range(40)]
    random.seed(5), np.random.seed(5), torch.manual_seed(5)  # noqa: NPY002
    before, alone, shared = state(), recbole_siurec.load(folder), recbole_siurec.load(folder)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, [shared] * 40, users)) == [ask(alone, user) for user in users]
    assert alone.model.n_items == 129
    assert state() == before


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


@given(st.integers(0, 99))
def test_one_rows_short_cuts_give_what_several_rows_do(seed):
    rng = np.random.default_rng(seed)
    left, right = (
        sp.random_array(shape, density=rng.random(), dtype=np.float32, format="csr", rng=rng)
        for shape in ((2, 9), (9, 7))
    )
    np.testing.assert_allclose(
        product(left[[0]], right).toarray(), (left @ right).toarray()[:1], 1e-5
    )
    np.testing.assert_allclose(unit_rows(left[[0]]).toarray(), unit_rows(left).toarray()[:1], 1e-5)
    items = rng.integers(9, size=rng.integers(12))
    for make in (pair_matrix, history_matrix):
        one, two = (make(0 * items, items, (count, 9)).toarray()[0] for count in (1, 2))
        assert one.tolist() == two.tolist()


@pytest.mark.parametrize("kind", LIGHT)
def test_a_user_alone_gets_the_scores_that_they_get_among_all(served, kind):
    run = recbole_siurec.load(served(kind))
    everyone = run.recommend(top=3).set_index("user_id")["score"]
    for user in run.user_ids[::20]:
        assert run.top(user, 3)[1] == pytest.approx(everyone[user].tolist(), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("kind", ["vectors", "polynomial", "Auto"])
def test_blocks_on_several_threads_keep_their_order_and_leave_blas_as_it_was(served, kind):
    whole, cut = (recbole_siurec.load(served(kind)) for _ in range(2))
    cut._run.scorer.users_per_block = 7
    users, before = ["nobody", *whole.user_ids, "no one"], threadpool_info()
    expected, found = (run.recommend(users, top=3) for run in (whole, cut))
    assert found["source"].tolist() == expected["source"].tolist()
    assert found["score"].tolist() == pytest.approx(expected["score"].tolist(), rel=1e-3, abs=1e-6)
    assert all(library in threadpool_info() for library in before)
