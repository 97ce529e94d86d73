"""Adam's step within the backward pass, and all that it assumes of torch."""

import inspect
from unittest.mock import Mock

import pytest
import torch

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.graph import Graph
from tests.helpers import EXACT, assemble
from tests.kernels.parity import N_NODES, NUMBA, REFERENCE, SOME_ROWS, normal, random_pairs

GRAPH = Graph(random_pairs())
N_STEPS = 3


@pytest.fixture
def fused_step(monkeypatch):
    spy = Mock(wraps=sparse.adam_step)
    monkeypatch.setattr(sparse, "adam_step", spy)
    return spy


def train(kernels, prepare=lambda table: None, **options):
    """Make a few steps on one table, and return it with Adam's state."""
    table = torch.nn.Parameter(normal(N_NODES, 16))
    prepare(table)
    adam = torch.optim.Adam([table], lr=0.01, fused=True, **options)
    for _ in range(N_STEPS):
        adam.zero_grad()
        loss = sum(kernels.linear_layers([GRAPH, GRAPH], table, SOME_ROWS)).square().sum()
        with kernels.stepping(adam):
            loss.backward()
        adam.step()
    return table, adam.state[table]


def test_torchs_adam_has_no_option_that_the_fused_step_overlooks():
    """A new option must be applied in `update._step`, or rule the fused step out."""
    applied = {"lr", "betas", "eps", "weight_decay"}
    ruled_out = {"amsgrad", "maximize", "decoupled_weight_decay"}
    without_effect = {"params", "foreach", "capturable", "differentiable", "fused"}
    assert (
        set(inspect.signature(torch.optim.Adam).parameters) <= applied | ruled_out | without_effect
    )


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({}, True),
        ({"betas": (0.5, 0.8), "eps": 0.1, "weight_decay": 0.2}, True),
        ({"amsgrad": True}, False),
        ({"maximize": True}, False),
    ],
)
def test_the_table_and_the_state_are_those_of_torchs_adam(options, is_fused, fused_step):
    """This fails if torch changes the rule or the state, or steps a table that has no gradient."""
    torch.testing.assert_close(
        train(NUMBA, **options), train(REFERENCE, **options), rtol=1e-4, atol=1e-5
    )
    assert fused_step.call_count == (N_STEPS - 1 if is_fused else 0)  # Torch makes the first.


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_hook_on_the_table_sees_every_gradient(register, fused_step):
    """This fails if torch stops keeping hooks in the private attributes that `update` reads."""
    calls = []
    train(NUMBA, lambda table: getattr(table, register)(calls.append))
    assert len(calls) == N_STEPS
    assert not fused_step.called


def test_autograd_notices_that_the_fused_step_changed_the_table():
    table = torch.nn.Parameter(normal(N_NODES, 16))
    adam = torch.optim.Adam([table])
    table.sum().backward()
    adam.step()
    outdated = table.square().sum()
    with NUMBA.stepping(adam):
        sum(NUMBA.linear_layers([GRAPH, GRAPH], table, SOME_ROWS)).sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outdated.backward()


@pytest.mark.parametrize("register", ["register_step_pre_hook", "register_step_post_hook"])
def test_a_hook_on_the_optimiser_sees_every_gradient(register, planted):
    """This fails if torch stops keeping hooks where `GradientTrainer._needs_gradients` looks."""
    training = assemble("LightGCN", planted, epochs=1, train_batch_size=400, **EXACT)
    has_gradient = []
    getattr(training.trainer.optimizer, register)(
        lambda *_: has_gradient.append(training.model.table.grad is not None)
    )
    training.fit()
    assert has_gradient == [True] * 3


@pytest.mark.parametrize(
    ("name", "options", "is_fused"),
    [
        ("LightGCN", {"weight_decay": 0.01}, True),
        ("SGL", {}, True),
        ("SIURec", {"window_steps": 1, "start_sweeps": 0}, True),
        ("SIURec", {"window_steps": 1, "start_sweeps": 0, "reg_form": "batch"}, True),
        ("LightGCN", {"learner": "adamw", "weight_decay": 0.1}, False),
        ("LightGCN", {"clip_grad_norm": {"max_norm": 1e-3}}, False),
    ],
)
def test_a_model_trains_as_with_torchs_adam(name, options, is_fused, planted, fused_step):
    options = EXACT | options | {"epochs": 2, "train_batch_size": 400, "learning_rate": 0.01}

    def train_on(backend):
        training = assemble(name, planted, backend=backend, **options)
        training.fit()
        table = training.model.table
        return table, training.trainer.optimizer.state[table]

    torch.testing.assert_close(train_on("numba"), train_on("torch"), rtol=1e-3, atol=1e-4)
    assert fused_step.called == is_fused
