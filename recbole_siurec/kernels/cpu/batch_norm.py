"""Batch norm, dropout and ReLU in one pass over a table, for training.

Sums over rows use a fixed number of blocks, so they do not depend on the number of threads.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.dropout import draw_mask, is_kept
from recbole_siurec.kernels.cpu.jit import Floats, as_array, inlined
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel
from recbole_siurec.kernels.functional import AutogradContext

_N_BLOCKS = 64


@parallel
def _moments(
    thread: int, x: Floats, sums: NDArray[np.float64], squares: NDArray[np.float64]
) -> None:
    """Add up each column's entries and their squares, for each block of rows."""
    for block in even_share(thread, _N_BLOCKS):
        block_sums = sums[block]
        block_squares = squares[block]
        for row in range(len(x) * block // _N_BLOCKS, len(x) * (block + 1) // _N_BLOCKS):
            inputs = x[row]
            for column in range(len(inputs)):
                value = np.float64(inputs[column])
                block_sums[column] += value
                block_squares[column] += value * value


@parallel
def _activate(
    thread: int,
    x: Floats,
    scale: Floats,
    shift: Floats,
    seed: int,
    threshold: int,
    floor: np.float32,
    out: Floats,
) -> None:
    """Compute x scale + shift, with zero where an entry is dropped or at most `floor`."""
    for row in even_share(thread, len(x)):
        inputs = x[row]
        outputs = out[row]
        start = np.uint32(row * x.shape[1])
        for column in range(len(inputs)):
            value = inputs[column] * scale[column] + shift[column]
            kept = is_kept(seed, threshold, start + np.uint32(column))
            # The comparison is negated so that a NaN passes, and shows.
            outputs[column] = value if kept & (not value <= floor) else np.float32(0)


@inlined
def _passed_gradient(output: np.float32, gradient: np.float32) -> np.float32:
    """Return the gradient, or zero for an entry that dropout or the ReLU has zeroed."""
    return gradient if output != np.float32(0) else np.float32(0)


@parallel
def _gradient_moments(
    thread: int, x: Floats, mean: Floats, out: Floats, grad: Floats, sums: Floats, products: Floats
) -> None:
    """Add up each column's gradients and their products with x - mean, for each block of rows."""
    for block in even_share(thread, _N_BLOCKS):
        block_sums = sums[block]
        block_products = products[block]
        for row in range(len(x) * block // _N_BLOCKS, len(x) * (block + 1) // _N_BLOCKS):
            inputs = x[row]
            outputs = out[row]
            incoming = grad[row]
            for column in range(len(inputs)):
                value = _passed_gradient(outputs[column], incoming[column])
                block_sums[column] += value
                block_products[column] += value * (inputs[column] - mean[column])


@parallel
def _activate_backward(
    thread: int,
    x: Floats,
    out: Floats,
    grad: Floats,
    scale: Floats,
    slope: Floats,
    shift: Floats,
    grad_x: Floats,
) -> None:
    """Compute grad scale + x slope + shift. The last two terms flow through the statistics."""
    for row in even_share(thread, len(x)):
        inputs = x[row]
        outputs = out[row]
        incoming = grad[row]
        result = grad_x[row]
        for column in range(len(inputs)):
            value = _passed_gradient(outputs[column], incoming[column])
            result[column] = value * scale[column] + inputs[column] * slope[column] + shift[column]


def _mean_and_variance(x: Tensor) -> tuple[Tensor, Tensor]:
    sums, squares = torch.zeros(2, _N_BLOCKS, x.shape[1], dtype=torch.float64)
    _moments(as_array(x), sums.numpy(), squares.numpy())
    mean = sums.sum(0) / len(x)
    variance = (squares.sum(0) / len(x) - mean**2).clamp_min(0)
    return mean.float(), variance.float()


def _track_statistics(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, n_rows: int) -> None:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    assert norm.momentum is not None
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * n_rows / (n_rows - 1), norm.momentum)


class NormDropActivate(torch.autograd.Function):
    """`Kernels.normalise_and_activate` while training.

    No mask is stored: a zero in the output marks an entry that has no gradient. The norm's `weight`
    and `bias` are separate arguments so that autograd sees them.
    """

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        norm: nn.BatchNorm1d,
        dropout: float,
        rectify: bool,
    ) -> Tensor:
        mean, variance = _mean_and_variance(x)
        _track_statistics(norm, mean, variance, len(x))
        inverse_std = (variance + norm.eps).rsqrt()
        ctx.dropout_scale = 1 / (1 - dropout)
        scale = weight * inverse_std * ctx.dropout_scale
        shift = bias * ctx.dropout_scale - mean * scale
        mask = draw_mask(dropout)
        floor = np.float32(0 if rectify else -np.inf)
        out = x.new_empty(x.shape)
        _activate(*map(as_array, (x, scale, shift)), mask.seed, mask.threshold, floor, out.numpy())
        ctx.save_for_backward(x, out, mean, inverse_std, scale)
        return out

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, out, mean, inverse_std, scale = ctx.saved_tensors
        grad = grad.contiguous()
        sums, products = torch.zeros(2, _N_BLOCKS, x.shape[1])
        _gradient_moments(*map(as_array, (x, mean, out, grad, sums, products)))
        grad_bias = sums.sum(0)
        grad_weight = products.sum(0) * inverse_std
        slope = -scale * grad_weight * inverse_std / len(x)
        shift = -scale * grad_bias / len(x) - mean * slope
        grad_x = x.new_empty(x.shape)
        _activate_backward(*map(as_array, (x, out, grad, scale, slope, shift, grad_x)))
        grad_weight = grad_weight * ctx.dropout_scale
        grad_bias = grad_bias * ctx.dropout_scale
        return grad_x, grad_weight, grad_bias, None, None, None
