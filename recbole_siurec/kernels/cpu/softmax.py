"""Uniformity and InfoNCE's denominator, with their gradients, from one pass over the tiles."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu import tiles
from recbole_siurec.kernels.cpu.jit import Floats, as_array
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel, thread_count
from recbole_siurec.kernels.cpu.vectors import Table, as_rows, load, row_sum, store
from recbole_siurec.kernels.functional import MIN_NORM, AutogradContext
from recbole_siurec.kernels.reference import UNIFORMITY_SCALE

_MAX_LOGIT = 40  # The kernel subtracts no maximum, so sums of e^±40 must fit float32.
_MAX_SCRATCH_FLOATS = 1 << 28
_NO_SHARES = np.empty(0, np.float32)


def kernel_applies(queries: Tensor, keys: Tensor) -> bool:
    """Return whether `LogPartition` can take these `queries` and `keys`.

    It needs at least two keys, a scratch array of bounded size, and logits that cannot overflow.
    """
    scratch_floats = thread_count() * len(keys) * (keys.shape[1] + tiles.PANEL_ROWS)
    if len(keys) < 2 or scratch_floats > _MAX_SCRATCH_FLOATS:
        return False
    return _longest_row(queries) * _longest_row(keys) <= _MAX_LOGIT


def _longest_row(x: Tensor) -> float:
    return torch.linalg.vector_norm(x.detach(), dim=1).max().item()


def _softmax_sums(
    queries: Floats, keys: Floats, factor: float, skip_diagonal: bool, shares: Floats = _NO_SHARES
) -> tuple[Floats, Floats, Tensor]:
    """Return, for E = exp(factor Q Kᵀ): its row sums S, E K, and Eᵀ (Q shares / S).

    The last is shaped (threads, keys, width) and is yet to be added up. It needs `shares`.
    """
    padded_keys = tiles.pad(keys, tiles.TILE_DEPTH, tiles.TILE_DEPTH)
    n_padded, width = padded_keys.shape
    n_scratch_rows = thread_count() * (2 * width + 1 + n_padded)
    scratch = torch.empty(n_scratch_rows, tiles.PANEL_ROWS, dtype=torch.float32)
    sums = np.empty(len(queries), np.float32)
    key_sums = np.empty_like(queries)
    query_sums = torch.zeros(thread_count() if len(shares) else 0, *keys.shape, dtype=torch.float32)
    tiles.softmax_sums(
        len(keys),
        width,
        padded_keys.reshape(-1),
        queries,
        as_rows(queries),
        factor * math.log2(math.e),
        skip_diagonal,
        shares,
        scratch.numpy(),
        as_rows(scratch),
        sums,
        key_sums,
        as_rows(query_sums),
    )
    return sums, key_sums, query_sums


@parallel
def _unit_rows(thread: int, x: Table, unit: Table, scale: Floats) -> None:
    for index in even_share(thread, len(x)):
        row = load(x, index)
        length = np.sqrt(row_sum(row * row))
        scale[index] = 1 / length if length > MIN_NORM else 0
        store(unit, index, row * scale[index])


@parallel
def _unit_rows_backward(thread: int, grad: Table, unit: Table, scale: Floats, out: Table) -> None:
    for index in even_share(thread, len(unit)):
        grad_row = load(grad, index)
        unit_row = load(unit, index)
        store(out, index, (grad_row - row_sum(grad_row * unit_row) * unit_row) * scale[index])


def _normalise(x: Tensor) -> tuple[Floats, Floats]:
    """Return the rows at unit length, and what each row was multiplied by."""
    unit = np.empty(x.shape, np.float32)
    scale = np.empty(len(x), np.float32)
    _unit_rows(as_rows(x.contiguous()), as_rows(unit), scale)
    return unit, scale


def _normalise_backward(grad_unit: Tensor | Floats, unit: Floats, scale: Floats) -> Tensor:
    """Return the gradient of the input of `_normalise`, from that of its unit rows."""
    grad = np.empty_like(unit)
    _unit_rows_backward(as_rows(grad_unit), as_rows(unit), scale, as_rows(grad))
    return torch.from_numpy(grad)


class UnitRows(torch.autograd.Function):
    """`Kernels.unit_rows`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor) -> Tensor:
        unit, ctx.scale = _normalise(x)
        out = torch.from_numpy(unit)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> Tensor:
        (unit,) = ctx.saved_tensors
        return _normalise_backward(grad.contiguous(), unit.detach().numpy(), ctx.scale)


class Uniformity(torch.autograd.Function):
    """`Kernels.uniformity` of at least two rows."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor) -> Tensor:
        ctx.unit, ctx.scale = _normalise(x)
        sums, ctx.key_sums, _ = _softmax_sums(
            ctx.unit, ctx.unit, UNIFORMITY_SCALE, skip_diagonal=True
        )
        ctx.potential = float(sums.sum(dtype=np.float64))
        n_pairs = len(x) * (len(x) - 1)
        return x.new_tensor(math.log(ctx.potential / n_pairs) - UNIFORMITY_SCALE)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> Tensor:
        # Each row acts both as a query and as a key, which doubles its gradient.
        factor = 2 * UNIFORMITY_SCALE * grad.item() / ctx.potential
        return _normalise_backward(ctx.key_sums, ctx.unit, ctx.scale * factor)


class LogPartition(torch.autograd.Function):
    """The sum over the queries of share × log Σ exp(query · key), if `kernel_applies`."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext, queries: Tensor, keys: Tensor, skip_diagonal: bool, shares: Tensor
    ) -> Tensor:
        weights = shares.numpy()
        keys_need_grad = ctx.needs_input_grad[1]
        sums, key_sums, query_sums = _softmax_sums(
            as_array(queries),
            as_array(keys),
            factor=1,
            skip_diagonal=skip_diagonal,
            shares=weights if keys_need_grad else _NO_SHARES,
        )
        ctx.key_sums = torch.from_numpy(key_sums)
        ctx.scale = torch.from_numpy(weights / sums)[:, None]
        ctx.grad_keys = query_sums.sum(0)
        return queries.new_tensor((weights * np.log(sums)).sum(dtype=np.float64))

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.key_sums * (ctx.scale * grad), ctx.grad_keys * grad, None, None
