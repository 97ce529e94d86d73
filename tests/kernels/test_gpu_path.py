"""What a GPU needs, checked without one: in Triton's interpreter, and on torch's meta device."""

import os
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import recbole_siurec
from recbole_siurec import InputError, kernels
from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.gpu import segments
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.recbole_adapter.model_builder import build_config
from tests.helpers import FITTED, SEQUENTIAL, SMALL, assemble, prepare, python, scores_of
from tests.kernels.parity import REFERENCE, as_tuple, assert_same, normal

backend = pytest.importorskip("recbole_siurec.kernels.gpu.backend", exc_type=ModuleNotFoundError)
checked = pytest.importorskip("recbole_siurec.kernels.gpu.checked")
DEVICE = torch.device("cpu" if backend.INTERPRETED else "cuda")
TRITON = backend.TritonKernels()
TRAINED = sorted(builtin_models().keys() - FITTED - SEQUENTIAL)


def skewed_graph():
    """Return a graph of 161 nodes in which item 1 has every user, so that its row is split."""
    random_pairs = np.random.default_rng(0).integers(1, [140, 19], (150, 2))
    users, items = np.vstack([random_pairs, [(user, 1) for user in range(1, 140)]]).T
    return Graph(pair_matrix(users, items, (141, 20)))


def assert_like_reference(operation, x, fast=TRITON):
    def run_on(kernels, device, x):
        return tuple(out.cpu() for out in as_tuple(operation(kernels, x.to(device))))

    assert_same(partial(run_on, fast, DEVICE), partial(run_on, REFERENCE, "cpu"), x)


def test_segments_cover_each_edge_once_and_share_no_output():
    graph = skewed_graph()
    rows, starts, lengths, outputs = segments.Segments.from_indptr(graph.indptr).table.T.tolist()
    edges = [
        (edge, row)
        for row, start, length in zip(rows, starts, lengths, strict=True)
        for edge in range(start, start + length)
    ]
    assert sorted(edges) == list(enumerate(graph.edge_rows().tolist()))
    assert max(lengths) == segments.MAX_SEGMENT_EDGES
    assert len(set(outputs)) == len(outputs)


@pytest.mark.parametrize(
    ("layer", "width"),
    [("linear_layer", 37), ("sub_interest_layer", 3), ("sub_interest_layer", 37)],
)
def test_layers_match_the_reference(layer, width):
    def operation(kernels, x):
        return getattr(kernels, layer)(skewed_graph().to(x.device), x, Rows.everything(x), False)

    assert_like_reference(operation, normal(161, width) / 4)


@pytest.mark.parametrize("fast", [TRITON, choose("torch", DEVICE)], ids=lambda fast: fast.name)
@pytest.mark.parametrize(("n_rows", "width"), [(2, 3), (300, 37)])
@pytest.mark.parametrize("masked", [False, True])
def test_tiled_losses_match_the_reference(fast, n_rows, width, masked):
    def operation(kernels, x):
        keep = torch.arange(n_rows, device=x.device) % 7 < 4 if masked else None
        if masked and kernels is REFERENCE:
            x = x[keep]
            keep = None
        keys = x.cos() if masked else torch.cat([x.cos(), x[:5]])
        return (
            kernels.uniformity(x, keep),
            kernels.log_partition(3 * x, keys, keep=keep),
            kernels.log_partition(x, x.sin(), skip_diagonal=True, keep=keep),
        )

    assert_like_reference(operation, normal(n_rows, width), fast)


def test_the_small_tiles_of_a_gpu_give_the_same(monkeypatch):
    """They take several programs, and several turns of every loop."""
    monkeypatch.setattr(backend, "INTERPRETED", False)
    monkeypatch.setattr(segments, "MAX_SEGMENT_EDGES", 6)
    monkeypatch.setattr(backend, "_FLOATS_PER_TILE", 64)
    pairs = pair_matrix([*range(1, 27), 1, 2], [1] * 26 + [2, 2], (27, 3))

    def operation(kernels, x):
        graph = Graph(pairs).to(x.device)
        rows = torch.cat([x, x.cos()])
        return kernels.product(graph, x), kernels.log_partition(
            rows, rows.sin(), skip_diagonal=True
        )

    assert_like_reference(operation, normal(30, 5))


def test_one_distinct_row_has_no_uniformity():
    def operation(kernels, x):
        return kernels.uniformity(x, torch.arange(4, device=x.device) == 2)

    assert operation(REFERENCE, normal(4, 5)) == 0
    assert_like_reference(operation, normal(4, 5))


@pytest.mark.parametrize(
    ("name", "fast"),
    [
        *((name, "torch") for name in TRAINED if name != "DPP"),
        *((name, "triton") for name in ("XSimGCL", "CompGCN")),
    ],
)
def test_a_step_with_fixed_shapes_is_the_reference_step(name, fast, planted, monkeypatch):
    monkeypatch.setattr(kernels.TorchKernels, "keeps_shapes", lambda *_: True)
    # Backends draw their random numbers differently.
    options = {key: 0 for key in ("dropout", "noise") if key in builtin_models()[name].setting_keys}

    def terms_and_gradients(backend_name):
        training = assemble(
            name, planted, backend=backend_name, train_batch_size=200, **SMALL, **options
        )
        terms = training.model.loss_terms(next(iter(training.train_data)))
        parameters = list(training.model.parameters())
        gradients = torch.autograd.grad(sum(terms.values()), parameters, allow_unused=True)
        assert training.model.kernels.name == backend_name
        return terms, gradients

    expected = terms_and_gradients("reference")
    torch.testing.assert_close(terms_and_gradients(fast), expected, rtol=1e-3, atol=1e-5)


class OneDevice(TorchDispatchMode):
    """Refuses a tensor that was left on the CPU, which meta operations often let pass."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        for leaf in torch.utils._pytree.tree_leaves((arguments, options)):
            assert not (isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.dim()), operation
        return operation(*arguments, **options or {})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in TRAINED),
        *(("DPP", {"method": method}) for method in ("DYN", "NCE")),
        ("NAC", {"architecture": "gcn,fine,mean"}),
    ],
)
def test_sampling_and_a_step_stay_on_the_device_and_never_wait(name, options, planted):
    """A meta tensor has no values, so whatever would make a GPU report one fails here."""
    if name == "AUPlus":
        options = {"draw_users": False}  # Drawing users waits once an epoch.
    training = assemble(name, planted, backend="reference", use_gpu=False, **SMALL, **options)
    model = training.model
    trainer = training.trainer
    batches = training.train_data
    model.loss_terms(next(iter(batches)))  # SGL draws its graphs once an epoch
    for graph in (graph for view in getattr(model, "views", ()) for graph in view):
        graph.to("meta")
    model.to("meta")
    trainer.optimizer = torch.optim.SGD(model.parameters())
    batches.users = batches.users.to("meta")
    batches.items = batches.items.to("meta")
    for holder in (batches, batches.triples):
        if holder and holder.sampler:
            holder.sampler.to("meta")
    if batches.triples:
        batches.triples.columns = {key: x.to("meta") for key, x in batches.triples.columns.items()}
    with OneDevice():
        assert trainer._step(next(iter(batches)), 0).is_meta


def test_the_backend_trains_and_its_run_loads_anywhere(planted):
    options = SMALL | {"epochs": 2, "window_steps": 1, "uniformity_rows": 200, "n_layers": 1}
    result = recbole_siurec.run("SIURec", planted, backend="triton", output="run", **options)
    plain = recbole_siurec.run("SIURec", planted, backend="reference", **options)
    assert result["backend"] == "triton"
    assert result["history"][-1]["loss"] == pytest.approx(plain["history"][-1]["loss"], rel=1e-3)
    loaded = recbole_siurec.load("run")
    assert loaded.model.kernels.name == "numba"
    expected = scores_of(recbole_siurec.load(plain["output"]).model)
    torch.testing.assert_close(scores_of(loaded.model), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"return_value": None}, "differs from the reference"),
        ({"side_effect": OSError("no cc")}, "no cc"),
    ],
)
def test_a_faulty_kernel_gives_way_to_the_portable_path(fault, message, caplog):
    graph = skewed_graph().to(DEVICE)
    x = normal(161, 8).to(DEVICE)
    careful = checked.CheckedKernels()
    with patch.object(backend, "_launch", **fault):
        torch.testing.assert_close(careful.product(graph, x), REFERENCE.product(graph, x))
        careful.uniformity(x)
    assert careful.name == "torch"
    assert caplog.text.count(message) == 1


def test_without_triton_auto_says_so_and_asking_for_it_is_refused(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, checked.__name__, None)
    assert kernels.choose.__wrapped__("auto", torch.device("cuda")).name == "torch"
    assert ".[triton]" in caplog.text
    with pytest.raises(InputError, match="extra"):
        kernels.choose.__wrapped__("triton", DEVICE)


def test_the_device_follows_the_settings(planted, monkeypatch):
    settings = prepare("SIURec", planted)[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr("recbole_siurec.devices._works", lambda gpu: True)
    with patch.multiple("torch.cuda", is_available=lambda: True, device_count=lambda: 2):
        for flags, device in (({"gpu_id": 1}, "cuda:1"), ({"use_gpu": False}, "cpu")):
            assert str(build_config(settings.with_layer(flags, ""))["device"]) == device
        with pytest.raises(InputError, match="2 GPUs are visible"):
            build_config(settings.with_layer({"gpu_id": 2}, ""))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,7"


def test_every_kernel_compiles_for_ampere_and_hopper_without_atomics_and_only_once(tmp_path):
    """Each launch of the backend goes through Triton's own binding, as far as a binary."""
    code = """
import sys, torch, triton
from unittest.mock import MagicMock
from triton.backends.compiler import GPUTarget
from recbole_siurec.kernels.gpu import backend, checked

run = triton.JITFunction.run
def build(kernel, *arguments, warmup, **options):
    built = run(kernel, *arguments, warmup=True, **options)
    assert built.asm["cubin"] and built.metadata.shared <= 99 * 1024
    assert f"sm_{capability}" in built.asm["ptx"] and "atom." not in built.asm["ptx"]
    print(f"{kernel.__name__}-{capability}")
    seen.add(built.hash)
seen = set()
triton.JITFunction.run = build

for capability, width in zip((80, 90), map(int, sys.argv[1:])):
    driver = MagicMock()
    driver.get_current_device.return_value = capability
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    for operation in checked._trial_operations("cpu").values():
        x = torch.ones(checked._N_NODES, width)
        checked._value_and_gradient(operation, backend.TritonKernels(), x)
    vetted = set(seen)
    kernels = backend.TritonKernels()
    for n in (2, 32):
        graph = checked.Graph(checked.pair_matrix([1], [0], (n, n)))
        x = torch.ones(2 * n * width + 1, requires_grad=True)[1:].view(-1, width)
        tables = kernels.product(graph, x), kernels.similarity_mean(graph, x, x)
        (sum(tables).sum() + kernels.uniformity(x) + kernels.log_partition(x[:1], x)).backward()
    assert seen == vetted, "other sizes compile code that the check has not seen"
"""
    printed = python(code, 64, 13, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))
    n_kernels = 6
    assert len(set(printed.split())) == 2 * n_kernels
