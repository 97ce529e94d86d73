"""Losses over a batch's rows, and their gradients, without a tensor of triples × width."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.jit import Floats, Indices, inlined, serial
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel, round_robin, thread_count
from recbole_siurec.kernels.cpu.vectors import (
    Row,
    Table,
    as_rows,
    load,
    prefetch,
    row_sum,
    store,
    zeros,
)
from recbole_siurec.kernels.functional import AutogradContext

# The columns of an array of triples.
_USER = 0
_POSITIVE = 1
_NEGATIVE = 2
_N_ROLES = 3

_PREFETCH_TRIPLES = 4


def _checked_indices(rows: Tensor, table: Tensor) -> Indices:
    """Return the row indices as an array, after checking them: the kernels check no bounds."""
    indices = rows.contiguous().numpy()
    if indices.min() < 0 or indices.max() >= len(table):
        raise IndexError(f"a row index is outside a table of {len(table)} rows")
    return indices


@serial
def _row_square_sum(x: Table, rows: Indices, grad: Table) -> float:
    """Return the sum of squares of these rows of `x`, and add its gradient to `grad`."""
    result = 0.0
    for index in rows:
        row = load(x, index)
        result += row_sum(row * row)
        store(grad, index, load(grad, index) + 2 * row)
    return result


class RowSquareSum(torch.autograd.Function):
    """`Kernels.row_square_sum`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor, rows: Tensor) -> Tensor:
        table = x.detach().contiguous()
        ctx.gradient = torch.zeros_like(table)
        value = _row_square_sum(as_rows(table), _checked_indices(rows, x), as_rows(ctx.gradient))
        return x.new_tensor(value)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient * grad, None


@inlined
def _softplus_and_slope(margin: float) -> tuple[float, float]:
    """Return log(1 + e^margin) and its derivative, without overflow."""
    small = np.exp(-abs(margin))
    return max(margin, 0) + np.log1p(small), (1 if margin > 0 else small) / (1 + small)


@inlined
def _sum_of_layers(layers: tuple[Table, ...], index: int) -> Row:
    row = zeros(layers[0])
    for layer in layers:
        row = row + load(layer, index)
    return row


@parallel
def _mean_bpr(
    thread: int,
    layers: tuple[Table, ...],
    triples: Indices,
    terms: NDArray[np.float64],
    slopes: Floats,
) -> None:
    """Compute the loss of each triple.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        layers: The tables whose mean holds the vectors.
        triples: The rows of each user, positive item and negative item, shaped (triples, 3).
        terms: Receives each triple's BPR, and its sum of squares in the first layer. Shaped
            (2, triples).
        slopes: Receives the derivative of each triple's BPR in the product of its layers' sums.
    """
    scale = 1 / len(layers) ** 2
    for index in even_share(thread, len(triples)):
        for role in range(_N_ROLES):
            for layer in layers:
                prefetch(layer, triples[min(index + _PREFETCH_TRIPLES, len(triples) - 1), role])
        user = triples[index, _USER]
        positive = triples[index, _POSITIVE]
        negative = triples[index, _NEGATIVE]
        user_sum = _sum_of_layers(layers, user)
        gap = _sum_of_layers(layers, negative) - _sum_of_layers(layers, positive)
        loss, slope = _softplus_and_slope(scale * row_sum(user_sum * gap))
        slopes[index] = scale * slope
        user_row = load(layers[0], user)
        positive_row = load(layers[0], positive)
        negative_row = load(layers[0], negative)
        squares = row_sum(
            user_row * user_row + positive_row * positive_row + negative_row * negative_row
        )
        terms[0, index] = loss
        terms[1, index] = squares


@parallel
def _mean_bpr_backward(
    thread: int,
    n_blocks: int,
    layers: tuple[Table, ...],
    triples: Indices,
    slopes: Floats,
    scale: float,
    decay: float,
    grad: Table,
    grad_first: Table,
) -> None:
    """Add up the triples' gradients by row.

    A thread reads all triples and writes only its block of rows, so the order of each sum is fixed.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        n_blocks: Into how many blocks the rows are cut.
        layers: As for `_mean_bpr`.
        triples: As for `_mean_bpr`.
        slopes: What `_mean_bpr` gave.
        scale: The factor on each triple's BPR.
        decay: The factor on the first layer's rows in their gradient.
        grad: Receives the gradient of BPR, which is the same for every layer.
        grad_first: Receives the first layer's gradient, with the decay. It may be empty.
    """
    for block in round_robin(thread, n_blocks):
        start = len(grad) * block // n_blocks
        stop = len(grad) * (block + 1) // n_blocks
        for row in range(start, stop):
            store(grad, row, zeros(grad))
            if len(grad_first) > 0:
                store(grad_first, row, zeros(grad))
        for index in range(len(triples)):
            for role in range(_N_ROLES):
                ahead = triples[min(index + _PREFETCH_TRIPLES, len(triples) - 1), role]
                for layer in layers:
                    prefetch(layer, ahead)
                if start <= ahead < stop:
                    prefetch(grad, ahead)
                row = triples[index, role]
                if start <= row < stop:
                    if role == _USER:
                        partner = _sum_of_layers(layers, triples[index, _NEGATIVE])
                        partner = partner - _sum_of_layers(layers, triples[index, _POSITIVE])
                    else:
                        partner = _sum_of_layers(layers, triples[index, _USER])
                    factor = -scale if role == _POSITIVE else scale
                    term = factor * (slopes[index] * partner)
                    store(grad, row, load(grad, row) + term)
                    if len(grad_first) > 0:
                        term = term + decay * load(layers[0], row)
                        store(grad_first, row, load(grad_first, row) + term)


class MeanBpr(torch.autograd.Function):
    """`Kernels.mean_bpr`, for triples shaped (triples, 3)."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, triples: Tensor, *layers: Tensor) -> tuple[Tensor, Tensor]:
        first = layers[0]
        tables = tuple(as_rows(layer.contiguous()) for layer in layers)
        ctx.set_materialize_grads(False)
        ctx.width = first.shape[1]
        ctx.tables = tables
        ctx.triples = _checked_indices(triples, first)
        ctx.slopes = np.empty(len(triples), np.float32)
        terms = np.empty((2, len(triples)))
        _mean_bpr(tables, ctx.triples, terms, ctx.slopes)
        losses, squares = terms
        return first.new_tensor(losses.mean()), first.new_tensor(squares.sum())

    @staticmethod
    @override
    @once_differentiable
    def backward(
        ctx: AutogradContext, grad_loss: Tensor | None, grad_squares: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        scale = 0.0 if grad_loss is None else grad_loss.item() / len(ctx.triples)
        decay = 0.0 if grad_squares is None else 2 * grad_squares.item()
        n_rows = len(ctx.tables[0])
        grad = torch.empty(n_rows, ctx.width, dtype=torch.float32, device="cpu")
        grad_first = grad.new_empty(n_rows if decay else 0, ctx.width)
        _mean_bpr_backward(
            thread_count(),
            ctx.tables,
            ctx.triples,
            ctx.slopes,
            scale,
            decay,
            as_rows(grad),
            as_rows(grad_first),
        )
        grad_layers = [grad] * len(ctx.tables)
        if decay:
            grad_layers[0] = grad_first
        return None, *grad_layers
