"""Adam's step within a table's last backward pass, which spares writing and reading a gradient."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.passes import Gradient
from recbole_siurec.kernels.cpu.vectors import rows as view

_waiting: ContextVar[dict[Tensor, Gradient | None] | None] = ContextVar("waiting", default=None)


def for_autograd(gradient: Gradient, x: Tensor) -> Tensor | None:
    """The gradient, unless `x` is about to take its step with it."""
    waiting = _waiting.get() or {}
    if waiting.get(x, gradient) is not None:
        return gradient.tensor(x)
    waiting[x] = gradient
    return None


@contextmanager
def stepping(adam: torch.optim.Adam) -> Iterator[None]:
    """A table that has stepped is left without a gradient, so that `adam.step()` skips it."""
    groups = {
        x: group
        for group in adam.param_groups
        if not (group["amsgrad"] or group["maximize"] or group.get("decoupled_weight_decay"))
        for x in group["params"]
        if adam.state.get(x) and not (x._backward_hooks or x._post_accumulate_grad_hooks)
    }
    waiting: dict[Tensor, Gradient | None] = dict.fromkeys(groups)
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
    for x, gradient in waiting.items():
        if gradient is None:
            continue
        group, state = groups[x], adam.state[x]
        steps, (first, second) = float(state["step"].add_(1)), group["betas"]
        root = math.sqrt(1 - second**steps)
        rate, epsilon = group["lr"] * root / (1 - first**steps), group["eps"] * root
        sparse.adam_step(
            *gradient.arguments(), gradient.decay + group["weight_decay"], view(x),
            gradient.walk.given(x.grad), view(state["exp_avg"]), view(state["exp_avg_sq"]),
            tuple(np.array([1 - first, 1 - second, rate, epsilon], np.float32)),
        )  # fmt: skip
        x.grad = None
        torch.autograd.graph.increment_version(x)
