"""The search over operators on a user-item graph."""

import numpy as np
import pytest
import torch

import recbole_siurec
from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.models.nac.operator_names import OPERATORS
from recbole_siurec.models.nac.operator_search import mix_tables, spectral_features
from recbole_siurec.nn.architecture_search import Coefficients
from tests.helpers import EXACT, SMALL, assemble
from tests.models import dense


def dense_operator(name, model, h):
    a = dense.adjacency(model.interactions)
    identity = torch.eye(len(a))
    degree = a.sum(1, keepdim=True).clamp_min(1)
    sym = dense.normalised(a)
    if name == "fine":
        return sym @ h + dense.similarity_mean(a, sym @ h, h)
    operators = {
        "self": identity,
        "sym": sym,
        "mean": a / degree,
        "spread": a / degree.T,
        "sum": a / torch.linalg.matrix_norm(a, 2),
        "gcn": dense.normalised(a + identity),
        "two": sym @ sym,
        "high": identity - sym,
    }
    return operators[name] @ h


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_its_dense_formula(planted, name):
    model = assemble("NAC", planted, architecture=[name, name], **SMALL).model
    first = dense_operator(name, model, model.table)
    expected = (model.table + first + dense_operator(name, model, first)) / 3
    rows = Rows.from_nodes(torch.tensor([1, 5, 130, 200]), model.graph.n_nodes)
    actual, wanted = (
        (output, torch.autograd.grad(output.sin().sum(), model.table))
        for output in (model.output(rows), expected[rows.nodes])
    )
    tolerance = 2e-3 if name == "sum" else 1e-5  # that operator's norm is an estimate
    torch.testing.assert_close(actual, wanted, atol=tolerance, rtol=1e-3)
    (in_search,) = model.operators(model.kernels, [name], model.table)
    torch.testing.assert_close(in_search, first, atol=tolerance, rtol=1e-3)


@pytest.mark.parametrize(("operator", "n_layers"), [("sym", 3), ("self", 0)])
def test_lightgcn_and_matrix_factorisation_are_architectures(planted, operator, n_layers):
    vectors = []
    for name, settings in (
        ("NAC", {"architecture": [operator] * 3}),
        ("LightGCN", {"n_layers": n_layers}),
    ):
        training = assemble(name, planted, epochs=3, **EXACT, **settings)
        training.fit()
        vectors.append(training.model.vectors())
    torch.testing.assert_close(*vectors)


def test_a_mixture_weighs_its_tables_at_unit_size():
    torch.manual_seed(0)
    weights = torch.randn(3, dtype=torch.float64, requires_grad=True)
    tables = [(size * torch.randn(7, 3)).double().requires_grad_() for size in (1, 9, 1 / 9)]
    expected = sum(
        weight * table / table.square().sum(1).mean().sqrt()
        for weight, table in zip(weights, tables, strict=True)
    )
    torch.testing.assert_close(mix_tables(weights, tables), expected)
    assert torch.autograd.gradcheck(lambda w, *x: mix_tables(w, list(x)), (weights, *tables))


def test_the_features_are_the_truncated_svd(planted):
    model = assemble("NAC", planted, **SMALL).model
    n_users = model.n_users
    features = spectral_features(model.kernels, model.graph, n_users, 16)
    users, items = features[:, :4].tensor_split([n_users])
    block = dense.normalised(dense.adjacency(model.interactions))[:n_users, n_users:]
    u, values, v = torch.linalg.svd(block)
    torch.testing.assert_close(users @ items.T, u[:, :4] * values[:4] @ v[:4], atol=1e-3, rtol=0)


def test_the_features_converge_on_a_sparse_graph():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pairs = pair_matrix(rng.integers(1, 299, 900), rng.integers(1, 199, 900), (300, 200))
    features = spectral_features(choose("reference", torch.device("cpu")), Graph(pairs), 300, 16)
    values = torch.linalg.svdvals(dense.normalised(dense.adjacency(pairs))[:300, 300:])
    torch.testing.assert_close(features[:300].square().sum(0), values[:16], atol=0.01, rtol=0)


def test_the_architecture_is_printed_saved_and_accepted_back(planted, command):
    flags = ["--model=NAC", f"--dataset={planted}", "--epochs=3", "--embedding_size=16"]
    flags.append("--search_rank=16")
    _, _, logged = command(*flags, "--output=found")
    searched = recbole_siurec.load("found")
    setting = "--architecture=" + ",".join(searched.result["architecture"])
    assert setting in logged
    assert searched.model.architecture == searched.result["architecture"] != ["self"] * 3
    assert command(*flags, setting, "--output=given")[0] == 0
    fixed = recbole_siurec.load("given").result
    assert (fixed["test"], fixed["search_seconds"]) == (searched.result["test"], 0)
    status, _, message = command(*flags, "--architecture=sym,symm")
    assert (status, "architecture" in message) == (2, True)


@pytest.mark.parametrize("searched", [["high"] * 2, ["two"] * 2])
def test_validation_chooses_between_the_searched_architecture_and_lightgcns(
    planted, monkeypatch, searched
):
    monkeypatch.setattr(Coefficients, "architecture", lambda *_: searched)
    flags = SMALL | {"n_layers": 2, "epochs": 5, "search_steps": 1, "search_rank": 16}
    result = recbole_siurec.run("NAC", planted, check_epochs=1, **flags)
    scores = result["checked"]
    assert list(scores) == ["sym,sym", ",".join(searched)]
    assert result["architecture"] == max(scores, key=scores.get).split(",")
    assert "high" not in result["architecture"]
    fixed = recbole_siurec.run("NAC", planted, architecture=result["architecture"], **flags)
    assert [x["loss"] for x in fixed["history"]] == [x["loss"] for x in result["history"]]
