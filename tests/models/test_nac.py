"""The search over operators on a user-item graph."""

import pytest
import torch

import recbole_siurec
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.models.nac.operator_names import OPERATORS
from recbole_siurec.models.nac.operator_search import mixed, spectral_features
from recbole_siurec.nn.architecture_search import Coefficients
from tests.helpers import EXACT, SMALL, assemble
from tests.kernels.test_kernels import REFERENCE, assert_same, normal, random_pairs


def adjacency_of(model):
    block = torch.tensor(model.interactions.toarray()).float()
    adjacency = torch.zeros(2 * [model.graph.n_nodes])
    adjacency[: model.n_users, model.n_users :] = block
    return block, adjacency + adjacency.T


def dense(name, model, h):
    block, a = adjacency_of(model)
    degree, looped = a.sum(1, keepdim=True).clamp_min(1), a + torch.eye(len(a))
    sym, sizes = a / (degree * degree.T).sqrt(), looped.sum(1, keepdim=True)
    similar = a * (1 + torch.cosine_similarity((sym @ h)[:, None], sym @ h, dim=2)) / 2
    return {
        "self": torch.eye(len(a)),
        "sym": sym,
        "mean": a / degree,
        "spread": a / degree.T,
        "sum": a / torch.linalg.matrix_norm(block, 2),
        "gcn": looped / (sizes * sizes.T).sqrt(),
        "two": sym @ sym,
        "high": torch.eye(len(a)) - sym,
        "fine": sym + similar / similar.sum(1, keepdim=True).clamp_min(1e-9),
    }[name] @ h


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_its_dense_formula(planted, name):
    model = assemble("NAC", planted, architecture=[name, name], **SMALL).model
    first = dense(name, model, model.table)
    expected = (model.table + first + dense(name, model, first)) / 3
    rows = Rows.of(torch.tensor([1, 5, 130, 200]), model.graph.n_nodes)
    found, wanted = (
        (out, torch.autograd.grad(out.sin().sum(), model.table))
        for out in (model.output(rows), expected[rows.nodes])
    )
    torch.testing.assert_close(found, wanted, atol=2e-3 if name == "sum" else 1e-5, rtol=1e-3)
    (in_search,) = model.operators(model.kernels, [name], model.table)
    torch.testing.assert_close(in_search, first, atol=2e-3 if name == "sum" else 1e-5, rtol=1e-3)


@pytest.mark.parametrize(("operator", "n_layers"), [("sym", 3), ("self", 0)])
def test_lightgcn_and_matrix_factorisation_are_architectures(planted, operator, n_layers):
    vectors = []
    for name, own in (
        ("NAC", {"architecture": [operator] * 3}),
        ("LightGCN", {"n_layers": n_layers}),
    ):
        training = assemble(name, planted, epochs=3, **EXACT, **own)
        training.fit()
        vectors.append(training.model.vectors())
    torch.testing.assert_close(*vectors)


def test_a_mixture_weighs_its_tables_at_unit_size():
    def plain(weights, *tables):
        return sum(
            w * x / x.square().sum(1).mean().sqrt() for w, x in zip(weights, tables, strict=True)
        )

    def of(combine):
        return lambda x: combine(x[0], x[1:8], 9 * x[8:15], x[15:] / 9)

    assert_same(of(lambda weights, *tables: mixed(weights, list(tables))), of(plain), normal(22, 3))


def test_the_features_are_the_truncated_svd(planted):
    model = assemble("NAC", planted, **SMALL).model
    users, items = spectral_features(model.kernels, model.graph, 121, 16)[:, :4].split([121, 81])
    u, values, v = torch.linalg.svd(dense("sym", model, torch.eye(202))[:121, 121:])
    torch.testing.assert_close(users @ items.T, u[:, :4] * values[:4] @ v[:4], atol=1e-3, rtol=0)


def test_the_features_converge_on_a_sparse_graph():
    torch.manual_seed(0)
    graph = Graph(random_pairs(300, 200, 900))
    features = spectral_features(REFERENCE, graph, 300, 16)
    values = torch.linalg.svdvals(REFERENCE.product(graph, torch.eye(500))[:300, 300:])
    torch.testing.assert_close(features[:300].square().sum(0), values[:16], atol=0.01, rtol=0)


def test_the_architecture_is_printed_saved_and_accepted_back(planted, command):
    flags = ["--model=NAC", f"--dataset={planted}", "--epochs=3", "--embedding_size=16"]
    flags.append("--search_rank=16")
    _, _, logged = command(*flags, "--output=found")
    found = recbole_siurec.load("found")
    setting = "--architecture=" + ",".join(found.result["architecture"])
    assert setting in logged
    assert found.model.architecture == found.result["architecture"] != ["self"] * 3
    assert command(*flags, setting, "--output=given")[0] == 0
    given = recbole_siurec.load("given").result
    assert (given["test"], given["search_seconds"]) == (found.result["test"], 0)
    status, _, message = command(*flags, "--architecture=sym,symm")
    assert (status, "architecture" in message) == (2, True)


@pytest.mark.parametrize("found", [["high"] * 2, ["two"] * 2])
def test_validation_chooses_between_the_found_architecture_and_lightgcns(
    planted, monkeypatch, found
):
    monkeypatch.setattr(Coefficients, "architecture", lambda *_: found)
    flags = SMALL | {"n_layers": 2, "epochs": 5, "search_steps": 1, "search_rank": 16}
    result = recbole_siurec.run("NAC", planted, check_epochs=1, **flags)
    scores = result["checked"]
    assert list(scores) == ["sym,sym", ",".join(found)]
    assert result["architecture"] == max(scores, key=scores.get).split(",")
    assert "high" not in result["architecture"]
    given = recbole_siurec.run("NAC", planted, architecture=result["architecture"], **flags)
    assert [x["loss"] for x in given["history"]] == [x["loss"] for x in result["history"]]
