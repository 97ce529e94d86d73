"""Adam's step within a table's last backward pass, which spares writing and reading a gradient.

This relies on things that torch does not promise, and tests/kernels/test_fused_adam.py checks each:

- A tensor's hooks are in `_backward_hooks` and `_post_accumulate_grad_hooks`.
- Adam keeps `step`, `exp_avg` and `exp_avg_sq`, and has no options beyond those handled here.
- Adam skips a parameter that has no gradient.
- On the CPU, a backward pass runs in the calling thread, and so sees its context variables.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.passes import PendingGradient
from recbole_siurec.kernels.cpu.vectors import as_rows

ParameterGroup = dict[str, Any]

# Within `fuse_adam_step`: the tables that may take a fused step, each with its gradient once the
# backward pass has reached it.
_deferred: ContextVar[dict[Tensor, PendingGradient | None] | None] = ContextVar(
    "deferred", default=None
)


def compute_or_defer(gradient: PendingGradient, x: Tensor) -> Tensor | None:
    """Return the `gradient` of `x` for autograd, or `None` if it is kept for a fused step.

    Only one gradient is kept for a table. Any further ones reach the step through `x.grad`.
    """
    deferred = _deferred.get()
    if deferred is not None and x in deferred and deferred[x] is None:
        deferred[x] = gradient
        return None
    return gradient.to_tensor(x)


@contextmanager
def fuse_adam_step(adam: torch.optim.Adam) -> Iterator[None]:
    """Around a backward pass, make the step of `adam` for each table that allows it.

    A table that has stepped is left without a gradient, so that `adam.step()` skips it.
    """
    groups = _fusable_parameters(adam)
    deferred: dict[Tensor, PendingGradient | None] = dict.fromkeys(groups)
    token = _deferred.set(deferred)
    try:
        yield
    finally:
        _deferred.reset(token)
    for x, gradient in deferred.items():
        if gradient is not None:
            _step(x, gradient, groups[x], adam.state[x])


def _fusable_parameters(adam: torch.optim.Adam) -> dict[Tensor, ParameterGroup]:
    """Return the parameters that may take a fused step, each with its group."""
    groups = {}
    for group in adam.param_groups:
        if group["amsgrad"] or group["maximize"] or group.get("decoupled_weight_decay"):
            continue
        for x in group["params"]:
            # Torch makes the first step, which creates the state. A hook must see the gradient.
            if adam.state.get(x) and not _has_hooks(x):
                groups[x] = group
    return groups


def _has_hooks(x: Tensor) -> bool:
    return bool(x._backward_hooks or x._post_accumulate_grad_hooks)


def _step(
    x: Tensor, gradient: PendingGradient, group: ParameterGroup, state: dict[str, Tensor]
) -> None:
    n_steps = float(state["step"].add_(1))
    beta1, beta2 = group["betas"]
    square_correction = math.sqrt(1 - beta2**n_steps)
    learning_rate = group["lr"] * square_correction / (1 - beta1**n_steps)
    epsilon = group["eps"] * square_correction
    factors = np.array([1 - beta1, 1 - beta2, learning_rate, epsilon], np.float32)
    sparse.adam_step(
        *gradient.kernel_arguments(),
        gradient.decay + group["weight_decay"],
        as_rows(x),
        gradient.workspace.view(x.grad),
        as_rows(state["exp_avg"]),
        as_rows(state["exp_avg_sq"]),
        tuple(factors),
    )
    x.grad = None
    torch.autograd.graph.increment_version(x)  # Torch cannot see that the kernel wrote to it.
