"""Uniformity and InfoNCE's denominator, with their gradients, from one pass over the tiles."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import batch, tiles
from recbole_siurec.kernels.cpu.jit import array
from recbole_siurec.kernels.cpu.team import threads
from recbole_siurec.kernels.cpu.vectors import rows as view

_LARGEST_LOGIT = 40  # no maximum is taken out, so sums of e^±40 must fit float32
_MOST_SCRATCH_FLOATS = 1 << 28
_NO_SHARES = np.empty(0, np.float32)


def fits(queries: Tensor, keys: Tensor) -> bool:
    if (
        len(keys) < 2
        or threads() * len(keys) * (keys.shape[1] + tiles.LANES) > _MOST_SCRATCH_FLOATS
    ):
        return False
    longest = (torch.linalg.vector_norm(x.detach(), dim=1).max().item() for x in (queries, keys))
    return math.prod(longest) <= _LARGEST_LOGIT


def _sums(
    queries: Any, keys: Any, factor: float, skip_own: bool, shares: Any = _NO_SHARES
) -> tuple[Any, Any, Any]:
    """With E = exp(factor Q Kᵀ): its row sums, E K, and each thread's pull on the keys."""
    whole = tiles.padded(keys, tiles.DEPTH, tiles.DEPTH)
    count, width = whole.shape
    scratch = torch.empty(threads() * (2 * width + 1 + count), tiles.LANES, dtype=torch.float32)
    sums, pulls = np.empty(len(queries), np.float32), np.empty_like(queries)
    key_pulls = torch.zeros(threads() if len(shares) else 0, *keys.shape, dtype=torch.float32)
    tiles.softmax_sums(
        len(keys), width, whole.reshape(-1), queries, view(queries), factor * math.log2(math.e),
        skip_own, shares, scratch.numpy(), view(scratch), sums, pulls, view(key_pulls),
    )  # fmt: skip
    return sums, pulls, key_pulls


def _unit(x: Tensor) -> tuple[Any, Any]:
    """The unit rows, and what each row was multiplied by."""
    unit, scale = np.empty(x.shape, np.float32), np.empty(len(x), np.float32)
    batch.unit_rows(view(x.contiguous()), view(unit), scale)
    return unit, scale


def _before_unit(grad: Any, unit: Any, scale: Any) -> Tensor:
    batch.unit_rows_backward(view(grad), view(unit), scale, view(out := np.empty_like(unit)))
    return torch.from_numpy(out)


class UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        unit, ctx.scale = _unit(x)
        ctx.save_for_backward(out := torch.from_numpy(unit))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _before_unit(grad.contiguous(), ctx.saved_tensors[0].detach().numpy(), ctx.scale)


class Uniformity(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.unit, ctx.scale = _unit(x)
        sums, ctx.pulls, _ = _sums(ctx.unit, ctx.unit, 4, True)
        ctx.potential = float(sums.sum(dtype=np.float64))
        return x.new_tensor(math.log(ctx.potential / (len(x) * (len(x) - 1))) - 4)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _before_unit(ctx.pulls, ctx.unit, ctx.scale * (8 * grad.item() / ctx.potential))


class LogPartition(torch.autograd.Function):
    """The sum over queries of share × log Σ exp(query · key)."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, skip_own: bool, shares: Tensor) -> Tensor:
        weights = shares.numpy()
        asked = weights if ctx.needs_input_grad[1] else _NO_SHARES
        sums, pulls, key_pulls = _sums(array(queries), array(keys), 1, skip_own, asked)
        ctx.pulls, ctx.scale = torch.from_numpy(pulls), torch.from_numpy(weights / sums)[:, None]
        ctx.key_pulls = key_pulls.sum(0)
        return queries.new_tensor((weights * np.log(sums)).sum(dtype=np.float64))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.pulls * (ctx.scale * grad), ctx.key_pulls * grad, None, None
