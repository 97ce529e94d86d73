"""Architecture search: the aggregators against dense formulas, and the `nas` command."""

import copy
import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import recbole_siurec
from recbole_siurec.nn.architecture_search import Coefficients, search
from recbole_siurec.node_search import methods
from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.graph import read_node_graph
from recbole_siurec.node_search.neighbourhoods import Neighbourhoods
from recbole_siurec.node_search.networks import Supernet
from recbole_siurec.node_search.settings import AggregatorName, resolve_nas_settings
from recbole_siurec.node_search.task import NodeTask
from recbole_siurec.node_search.training import NetworkTraining, train_network
from tests.helpers import planted_graph

QUICK = {"search_steps": 3, "epochs": 40, "width": 16, "random_trials": 3, "trial_epochs": 3}
QUICK |= {"learning_rate": 0.03, "dropout": 0.1}


def dense_attention(layer, kind, h, looped, axis=1):
    z = layer.linear(h).unflatten(1, (layer.heads, -1))
    (a, b, *g), zi, zj = layer.vectors, z[:, None], z[None]
    gat = torch.nn.functional.leaky_relu((a * zi).sum(3) + (b * zj).sum(3), 0.2)
    scores = {
        "gat": lambda: gat,
        "gat_sym": lambda: gat + gat.transpose(0, 1),
        "gat_linear": lambda: ((a + b) * zj).sum(3).tanh().expand_as(gat),
        "gat_cos": lambda: ((a * zi) * (b * zj)).sum(3),
        "gat_gen_linear": lambda: (g[0] * (a * zi + b * zj).tanh()).sum(3),
    }[kind]()
    weights = scores.masked_fill(looped[..., None] == 0, -torch.inf).softmax(axis)
    return torch.einsum("ijh,jhw->ihw", weights, z).flatten(1) + layer.bias


def dense(name, layer, h, adjacency, softmax_over):
    identity = torch.eye(len(h))
    looped = adjacency + identity
    n, degree = looped.sum(1, keepdim=True), adjacency.sum(1, keepdim=True).clamp_min(1)
    if name.startswith("gat"):
        return dense_attention(
            layer, name, h, looped, int(name == "gat" or softmax_over != "sender")
        )
    if name == "geniepath":
        u = dense_attention(layer.attention, "gat", h, looped).tanh()
        o, i, g = (u @ gate.weight.T for gate in layer.gates)
        return o.sigmoid() * (i.sigmoid() * g.tanh()).tanh()
    if name == "sage":
        out = layer.node(h) + layer.neighbours(looped / n @ h)
        return out / out.norm(dim=1, keepdim=True)
    if name == "gin":
        return layer.second(layer.first(h + looped @ h).relu())
    if name == "cheb":
        values, vectors = torch.linalg.eigh(-(adjacency / (degree * degree.T).sqrt()).double())
        angles = values.clamp(-1, 1).acos()  # T_m(cos t) = cos(m t)
        filters = (vectors * (m * angles).cos() @ vectors.T for m in range(5))
        return sum(term(t.float() @ h) for term, t in zip(layer.terms, filters, strict=True))
    z = layer.linear(h)
    if name == "sage_max":
        return z.where(looped[..., None] > 0, -torch.inf).amax(1) + layer.bias
    return {"mlp": identity, "gcn": looped / (n * n.T).sqrt(), "sage_sum": looped}[
        name
    ] @ z + layer.bias


@pytest.mark.parametrize("backend", ["reference", "auto"])
@pytest.mark.parametrize("softmax_over", ["receiver", "sender"])
@pytest.mark.parametrize("name", AGGREGATORS)
def test_an_aggregator_is_its_dense_formula(name, softmax_over, backend):
    torch.manual_seed(0)
    adjacency = (torch.rand(20, 20) < 0.2).triu(1)
    adjacency[0] = False  # an isolated node
    adjacency = adjacency | adjacency.T
    layer, h = AGGREGATORS[name](16).eval(), torch.randn(20, 16, requires_grad=True)
    graph = Neighbourhoods(sp.csr_array(adjacency.numpy()), backend, softmax_over)
    direction = torch.randn(20, 16)
    found, expected = (
        (out, torch.autograd.grad((out * direction).sum(), [h, *layer.parameters()]))
        for out in (layer(graph, h), dense(name, layer, h, adjacency.float(), softmax_over))
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_the_settings_name_every_aggregator():
    assert list(get_args(AggregatorName)) == list(AGGREGATORS)
    assert len(AGGREGATORS) == 13


@pytest.mark.parametrize("non_negative", [False, True])
def test_the_search_finds_a_sparse_code(non_negative):
    torch.manual_seed(0)
    atoms, coefficients = torch.randn(5, 40), Coefficients(torch.ones(2, 5), False, non_negative)

    def loss_of(mixture):
        return (mixture @ atoms - atoms[[3, 1]] + 0.4 * atoms[0]).square().mean()

    last = search(coefficients, loss_of, steps=150, rate=0.05, sparsity=0.02)[-1]
    assert coefficients.architecture("abcde") == ["d", "b"]
    torch.testing.assert_close(last.norm(dim=1), torch.ones(2))
    assert (last[:, 0] == 0).all() if non_negative else (last[:, 0] < -0.1).all()


@pytest.fixture
def graph(request, monkeypatch):
    """A small graph's file. Only a test that runs the command has its search drawn."""
    if "command" not in request.fixturenames:
        monkeypatch.setattr("recbole_siurec.node_search.job.draw_coefficients", lambda *_: None)
        monkeypatch.setattr("recbole_siurec.node_search.job.draw_trials", lambda *_: None)
    np.savez("graph.npz", **planted_graph())
    return Path("graph.npz")


@pytest.mark.parametrize("method", ["LNAC", "XNAC", "SANE"])
def test_only_lnac_leaves_every_weight_alone(graph, method):
    task, settings = (
        NodeTask(read_node_graph(graph), 0, "auto"),
        resolve_nas_settings("", method, None, QUICK),
    )
    net = Supernet(task, settings)
    before = copy.deepcopy(net.state_dict())
    path = methods.search_mixture(task, net, method, settings).mixtures
    same = [torch.equal(before[name], value) for name, value in net.state_dict().items()]
    assert all(same) if method == "LNAC" else not any(same)
    assert not np.allclose(path[0], path[-1], rtol=1e-4, atol=0)


@pytest.mark.parametrize("init", ["orthogonal", "normal", "uniform"])
def test_the_first_layers_stored_outputs_are_its_outputs(graph, init):
    task, mixture = NodeTask(read_node_graph(graph), 0, "auto"), torch.randn(3, 13)
    net = Supernet(task, resolve_nas_settings("", "LNAC", None, {"init": init})).eval()
    expected, weight = net(task, mixture), net.middle.weight
    net.freeze(task)
    torch.testing.assert_close(net.eval()(task, mixture), expected)
    assert torch.allclose(weight @ weight.T, torch.eye(32), atol=1e-5) == (init == "orthogonal")


def test_lnac_ends_once_settled_with_the_architecture_of_the_whole_search(graph):
    early, whole = (
        recbole_siurec.nas(graph, settled=settled, search_steps=60, sparsity=1, epochs=1)
        for settled in (0.9, 0)
    )
    assert early["search_steps"] < whole["search_steps"] == 60
    assert early["architecture"] == whole["architecture"]
    assert min(max(layer.values()) for layer in early["coefficients"]) >= 0.9


def test_the_split_is_stratified_and_skips_unlabelled_nodes(graph):
    task = NodeTask(read_node_graph(graph), 0, "auto")
    parts = torch.stack([task.labels_of(part) for part in ("train", "valid", "test")])
    assert ((parts >= 0).sum(0) == (task.labels >= 0)).all()
    assert [part[part >= 0].bincount().tolist() for part in parts] == [[24] * 3, [8] * 3, [8] * 3]


@pytest.mark.parametrize("method", ["LNAC", "XNAC", "SANE", "random", "halving"])
def test_the_command_searches_retrains_and_reports(graph, method, command):
    flags = [f"--graph={graph}", f"--method={method}", "--output=out"]
    flags += [f"--{key}={value}" for key, value in QUICK.items()]
    status, printed, _ = command("nas", *flags)
    result = json.loads(Path("out/result.json").read_text())
    assert status == 0
    assert ", ".join(result["architecture"]) in printed
    assert result["test_accuracy"] > 60
    assert result["seconds"].keys() == {"search", "retrain"}
    assert Path("out", "trials.png" if method == "random" else "coefficients.png").is_file()
    given = recbole_siurec.nas(graph, architecture=result["architecture"], **QUICK)
    assert given["test_accuracy"] == result["test_accuracy"]
    assert [command("nas", *flags, *more)[0] for more in ([], ["--resume"])] == [2, 0]


def test_halving_keeps_gcn_to_the_end_and_its_pauses_change_nothing(graph):
    flags = QUICK | {"shortlist": 6, "halving_epochs": 2}
    result, plain = (recbole_siurec.nas(graph, method, **flags) for method in ("halving", "LNAC"))
    trials = result["trials"]
    assert [trial["architecture"] for trial in trials[:2]] == [["gcn"] * 3, plain["architecture"]]
    assert sorted(trial["epochs"] for trial in trials) == [2, 2, 2, 4, 8, 8]
    finalists = [trial for trial in trials if trial["epochs"] == 8]
    assert finalists[0] == trials[0]
    best = max(finalists, key=lambda trial: trial["valid_accuracy"])
    assert result["architecture"] == best["architecture"]
    task, settings = (
        NodeTask(read_node_graph(graph), 0, "auto"),
        resolve_nas_settings("", "LNAC", None, QUICK),
    )
    paused = NetworkTraining(task, ["gat", "gcn"], settings, 6)
    paused.train_until(3)
    whole = NetworkTraining(task, ["gat", "gcn"], settings, 6)
    whole.train_until(6)
    paused.train_until(6)
    torch.testing.assert_close(
        paused.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )


def test_the_search_on_validation_reads_no_other_label_and_drops_nothing(graph):
    task, paths = NodeTask(read_node_graph(graph), 0, "auto"), []
    settings = resolve_nas_settings("", "LNAC", None, QUICK | {"search_on_valid": True})
    net = Supernet(task, settings)
    for _ in range(2):
        paths.append(methods.search_mixture(task, net, "LNAC", settings).mixtures.tolist())
        task.labels[task.folds < 6] = 0
    assert paths[0] == paths[1]


def test_the_defaults_train_through_aggregators_with_small_outputs(graph):
    assert (
        recbole_siurec.nas(graph, architecture=["geniepath"] * 3, epochs=20)["test_accuracy"] > 80
    )


def test_test_labels_decide_nothing(graph):
    task, settings = (
        NodeTask(read_node_graph(graph), 0, "auto"),
        resolve_nas_settings("", "XNAC", None, QUICK),
    )
    outcomes = []
    for _ in range(2):
        torch.manual_seed(0)
        found = methods.search_mixture(task, Supernet(task, settings), "XNAC", settings)
        best = train_network(task, found.architecture, settings, 5)
        outcomes.append((found.mixtures.tolist(), best.predictions.tolist()))
        task.labels[task.folds >= 8] = 0
    assert outcomes[0] == outcomes[1]


def test_a_known_name_brings_the_published_settings(caplog):
    caplog.set_level("INFO")
    assert resolve_nas_settings("Cora", "XNAC", None, {"dropout": 0.1}).model_dump().items() >= {
        *{"width": 256, "sparsity": 0.001, "dropout": 0.1}.items()
    }
    assert "that graph's settings" in caplog.text


def test_pubmed_attends_as_its_authors_do_unless_its_folder_is_from_before(graph):
    path = graph.rename("pubmed.npz")
    flags = QUICK | {"epochs": 1}
    earlier = recbole_siurec.nas(path, softmax_over="receiver", output="earlier", **flags)
    assert recbole_siurec.nas(path, **flags)["coefficients"] != earlier["coefficients"]
    manifest = json.loads(Path("earlier/nas.json").read_text())
    del manifest["settings"]["softmax_over"]
    Path("earlier/nas.json").write_text(json.dumps(manifest))
    for name in ("search.json", "result.json"):
        Path("earlier", name).unlink()
    resumed = recbole_siurec.nas(path, output="earlier", resume=True)
    assert resumed["coefficients"] == earlier["coefficients"]


def changed(name, change):
    return lambda arrays: arrays | {name: change(arrays[name].copy())}


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("edges", lambda arrays: {key: arrays[key] for key in arrays if key != "edges"}),
        ("edges", changed("edges", lambda edges: edges + 1)),
        ("edges", changed("edges", lambda edges: edges + 0.5)),
        ("edges", changed("edges", lambda edges: edges[:, [0, 1, 1]])),
        ("labels", changed("labels", lambda labels: labels[1:])),
        ("labels", changed("labels", lambda labels: labels - 1)),
        ("labels", changed("labels", np.zeros_like)),
        ("labels", changed("labels", lambda labels: labels.astype(object))),
        ("labels", changed("labels", lambda labels: labels.astype(str))),
        ("x_data", changed("x_data", lambda data: data * np.nan)),
        ("x_data", changed("x_data", lambda data: data[1:])),
        ("x_indices", changed("x_indices", lambda indices: indices + 1)),
        ("x_indptr", changed("x_indptr", lambda indptr: indptr[::-1])),
        ("x_shape", changed("x_shape", lambda shape: shape[:1])),
    ],
)
def test_a_malformed_file_is_refused_by_its_array(name, spoil, command):
    np.savez("bad.npz", **spoil(planted_graph()))
    status, _, message = command("nas", "--graph=bad.npz", "--output=out")
    assert (status, Path("out").exists()) == (2, False)
    assert f"bad.npz: the array {name} " in message


def test_other_spellings_of_a_graph_read_alike(graph, command):
    arrays, expected = planted_graph(), read_node_graph(graph)
    both_ways = np.vstack([arrays["edges"], arrays["edges"][:, ::-1], [[4, 4]]]).T
    labels = np.where(arrays["labels"] < 0, -1, 10.0 * arrays["labels"])
    np.savez_compressed("other.npz", x=expected.features.toarray(), edges=both_ways, labels=labels)
    assert read_node_graph(Path("other.npz")).fingerprint() == expected.fingerprint()
    Path("text.npz").write_text("0 1\n")
    for name in ("text.npz", "absent.npz"):
        status, _, message = command("nas", f"--graph={name}")
        assert (status, name in message) == (2, True)
