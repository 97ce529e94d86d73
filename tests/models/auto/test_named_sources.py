"""Models and a user's own classes as sources of Auto. `examples/` holds those of the docs."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import recbole_siurec
from recbole_siurec import InputError, NeighbourSource, VectorSource
from recbole_siurec.config import custom_models
from recbole_siurec.config.settings import resolve
from recbole_siurec.models.auto.protocols import ByPeriods
from tests.helpers import QUICK_AUTO, ROOT, WITHOUT_TORCH, assemble, python

EXAMPLE = ROOT / "examples" / "new_source.py"
SAME_ORDER = f"{EXAMPLE}:SameOrder"
COSINE = f"{ROOT}/examples/nothing_to_train.py:Cosine"
QUICK = QUICK_AUTO | {"n_periods": 2, "ranker_steps": 5, "repeats": "never"}
LATER = pd.DataFrame({"user_id": ["new"], "item_id": ["i3"], "time": ["2024-03-27"]})


class Residues(VectorSource):
    """Items are alike if their indices are equal modulo 4."""

    def fit_vectors(self, past):
        items = np.eye(4)[np.arange(past.context.n_items) % 4]
        return past.pairs @ items, items


@pytest.fixture(scope="module")
def run(shop, tmp_path_factory):
    """A `fit` with a source of each sort. The user's file has since been deleted."""
    folder = tmp_path_factory.mktemp("sources")
    file = Path(shutil.copy(EXAMPLE, folder / "mine.py"))
    sources = [f"{file}:SameOrder", "trends", "iALS", "RP3beta"]
    recbole_siurec.fit(shop / "events.csv", sources=sources, output=folder / "run", **QUICK)
    file.unlink()
    return folder / "run"


@pytest.fixture
def no_imports(monkeypatch):
    monkeypatch.setattr(custom_models, "import_class", lambda name: pytest.fail(f"{name} imported"))


def fit_sources(dataset, sources, **flags):
    model = assemble("Auto", dataset, sources=sources, **QUICK_AUTO, **flags).model
    return model.fit_sources(model.events)


def test_named_sources_are_weighed_and_reported(run):
    sources = json.loads((run / "result.json").read_text())["sources"]
    assert list(sources) == ["trends", "SameOrder", "iALS", "RP3beta"]
    assert all(source["kept"] and source["alone"] > 0 for source in sources.values())
    assert "items that were bought in one order" in (run / "report.html").read_text()


def test_the_run_is_served_without_torch_and_without_the_code(run, no_imports):
    ask = """
import json, recbole_siurec
def ask(folder):
    run = recbole_siurec.load(folder)
    lists = run.recommend(["u1", "new"], history={"new": ["i1"]}, explain=True, diversity=0.2)
    return [lists["item_id"].tolist(), lists["because"].tolist(), len(run.similar("i1"))]
"""
    printed = python(WITHOUT_TORCH + ask + "print(json.dumps(ask(sys.argv[1])))", run)
    items, reasons, n_similar = json.loads(printed)
    namespace = {}
    exec(ask, namespace)
    assert items == namespace["ask"](run)[0]
    assert set(reasons[10:]) - {None, ""} == {"i1"}
    assert n_similar == 10


def test_the_run_is_rebuilt_and_evaluated_without_the_code(run, no_imports):
    names = recbole_siurec.load(run).model.pipeline.ranker.names
    assert {"SameOrder.score", "iALS.cosine", "RP3beta.recent.relative"} <= set(names)
    assert recbole_siurec.evaluate(run, LATER)["users"] == 1


def test_neither_a_run_nor_a_file_of_settings_has_code_imported(run, shop, no_imports):
    advice = r"needs the code of SameOrder.*Add --sources=FILE.py:SameOrder"
    with pytest.raises(InputError, match=advice):
        recbole_siurec.update(run, LATER, output="next")
    with pytest.raises(InputError, match=advice):
        recbole_siurec.fit(output=run, resume=True)
    with pytest.raises(InputError, match=advice):
        recbole_siurec.fit(shop / "events.csv", config_files=run / "settings.yaml")


def test_update_takes_the_code_from_anywhere_and_keeps_the_sources(run, command):
    LATER.to_csv("later.csv", index=False)
    arguments = ("update", run, "--events=later.csv", "--output=next")
    status, _, message = command(*arguments, "--sources=trends")
    assert status == 2
    assert "keeps the run's sources" in message

    assert command(*arguments, f"--sources={SAME_ORDER}")[0] == 0
    updated = recbole_siurec.load("next")
    assert updated.model.pipeline.state.links.keys() == {"SameOrder", "RP3beta"}
    assert set(updated.recommend(["new"], explain=True)["because"]) >= {"i3"}


def test_a_stopped_fit_resumes_with_its_classes(shop, monkeypatch, caplog):
    flags = QUICK | {"sources": ["trends", Residues, SAME_ORDER]}
    expected = recbole_siurec.fit(shop / "events.csv", output="whole", **flags)

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ByPeriods, "train", stop)
        with pytest.raises(KeyboardInterrupt):
            recbole_siurec.fit(shop / "events.csv", output="stopped", **flags)
    caplog.set_level("DEBUG", "recbole_siurec")
    caplog.clear()
    resumed = recbole_siurec.fit(output="stopped", resume=True, sources=[SAME_ORDER, Residues])
    assert "Period 1 of" not in caplog.text
    assert (resumed["test"], resumed["sources"]) == (expected["test"], expected["sources"])


def test_a_linear_models_links_are_its_own_weights(planted):
    state = fit_sources(planted, COSINE)
    weights = assemble(COSINE, planted).model.fitted["similarity"].toarray()
    np.fill_diagonal(weights, 0)
    np.testing.assert_allclose(state.links["Cosine"].toarray(), weights, atol=1e-6)


def test_a_model_that_runs_epochs_gives_every_item_a_vector(planted):
    vectors = fit_sources(planted, recbole_siurec.LightGCN).vectors["LightGCN"].items
    assert np.linalg.norm(vectors, axis=1).astype(bool).tolist() == [False] + [True] * 80


def test_a_source_of_vectors_explains_and_compares_items(planted):
    training = assemble("Auto", planted, sources=Residues, **QUICK_AUTO | {"ranker_steps": 1})
    training.fit(verbose=False)
    pipeline = training.model.pipeline
    assert pipeline.similarity(np.array([1]))[0, :6].tolist() == [0, 1, 0, 0, 0, 1]
    history = training.model.events.from_arrays([0, 0], [1, 2])
    assert pipeline.explain(history, np.array([6, 5, 7])).tolist() == [2, 1, 0]


def test_a_source_that_does_not_apply_is_left_out(planted):
    assert fit_sources(planted, f"item_item,{SAME_ORDER}").context.sources == ("item_item",)


def test_the_code_reaches_a_worker_process():
    settings, _ = resolve("Auto", "data", flags={"sources": SAME_ORDER})
    arrived = pickle.loads(pickle.dumps(settings))  # noqa: S301
    assert issubclass(arrived.named_code["SameOrder"], NeighbourSource)


class Empty(NeighbourSource):
    pass


class Serving(Residues):
    def features(self, batch, items):
        return {}


class graph(Residues):  # noqa: N801
    pass


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("trend", "'trend' is no source. Did you mean trends"),
        ("trends,LightGNC", "Did you mean LightGCN"),
        ("BPR", "BPR can be no source: it declares neither vectors nor history scores"),
        ("Auto", "Auto can be no source"),
        ("TransE", "needs more than pairs"),
        ("missing.py:Mine", "sources: there is no file missing.py"),
        (f"{EXAMPLE}:SameOrders", "Did you mean SameOrder"),
        (f"{EXAMPLE}:np", "is not a class"),
        (dict, "neither a source nor a model"),
        (Empty, "Empty needs a method fit_links"),
        (Serving, "Serving overrides features"),
        (graph, "lower case"),
        (["iALS", type("iALS", (Residues,), {})], "are both called iALS"),
    ],
)
def test_what_can_be_no_source_is_refused_before_any_data_is_read(sources, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.fit("no such file.csv", sources=sources)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (np.eye(81), r"must return a sparse matrix shaped \(81, 81\)"),
        (sp.eye_array(80), r"must return a sparse matrix shaped \(81, 81\)"),
        (sp.eye_array(81) * np.nan, "not finite"),
    ],
)
def test_links_that_cannot_be_served_are_refused(planted, links, message):
    class Faulty(NeighbourSource):
        def fit_links(self, past):
            return links

    with pytest.raises(InputError, match=message):
        fit_sources(planted, Faulty)
