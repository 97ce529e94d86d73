"""CompGCN's passes over whole tables. Sums over rows use fixed blocks, whatever the threads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu.dropout import draw_mask, is_kept
from recbole_siurec.kernels.cpu.jit import array, inlined
from recbole_siurec.kernels.cpu.team import in_turn, parallel, stretch

_BLOCKS = 64
_u32 = np.uint32


@parallel
def _times_relation(team: int, x: Any, z: Any, relations: Any, out: Any) -> None:
    for row in stretch(team, len(x)):
        own, factor, result = x[row], z[relations[row]], out[row]
        for column in range(len(own)):
            result[column] = own[column] * np.conj(factor[column])


@parallel
def _times_relation_backward(
    team: int, x: Any, z: Any, starts: Any, grad: Any, grad_x: Any, grad_z: Any
) -> None:
    """Rows are sorted by relation, and each relation's gradient has one writer."""
    for relation in in_turn(team, len(z)):
        factor, total = z[relation], grad_z[relation]
        for row in range(starts[relation], starts[relation + 1]):
            own, incoming, result = x[row], grad[row], grad_x[row]
            for column in range(len(own)):
                result[column] = incoming[column] * factor[column]
            for column in range(len(own)):
                total[column] += own[column] * np.conj(incoming[column])


class TimesRelation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        ctx.save_for_backward(x, z, relations)
        out = x.new_empty(x.shape)
        _times_relation(array(x), array(z), relations.numpy(), out.numpy())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, z, relations = ctx.saved_tensors
        grad_x, grad_z = x.new_empty(x.shape), z.new_zeros(z.shape)
        starts = torch.searchsorted(relations, torch.arange(len(z) + 1))
        _times_relation_backward(*map(array, (x, z, starts, grad)), grad_x.numpy(), grad_z.numpy())
        return grad_x, grad_z, None


@parallel
def _moments(team: int, x: Any, sums: Any, squares: Any) -> None:
    for block in stretch(team, _BLOCKS):
        total, square = sums[block], squares[block]
        for row in range(len(x) * block // _BLOCKS, len(x) * (block + 1) // _BLOCKS):
            own = x[row]
            for column in range(len(own)):
                value = np.float64(own[column])
                total[column] += value
                square[column] += value * value


@parallel
def _activate(
    team: int, x: Any, scale: Any, shift: Any, seed: int, cut: int, floor: Any, out: Any
) -> None:
    for row in stretch(team, len(x)):
        own, result, start = x[row], out[row], _u32(row * x.shape[1])
        for column in range(len(own)):
            value = own[column] * scale[column] + shift[column]
            kept = is_kept(seed, cut, start + _u32(column))
            result[column] = value if kept & (not value <= floor) else np.float32(0)


@inlined
def _unless_dead(output: Any, gradient: Any) -> Any:
    return gradient if output != np.float32(0) else np.float32(0)


@parallel
def _masked_moments(
    team: int, x: Any, mean: Any, out: Any, grad: Any, sums: Any, products: Any
) -> None:
    for block in stretch(team, _BLOCKS):
        total, product = sums[block], products[block]
        for row in range(len(x) * block // _BLOCKS, len(x) * (block + 1) // _BLOCKS):
            own, result, incoming = x[row], out[row], grad[row]
            for column in range(len(own)):
                value = _unless_dead(result[column], incoming[column])
                total[column] += value
                product[column] += value * (own[column] - mean[column])


@parallel
def _activate_backward(
    team: int, x: Any, out: Any, grad: Any, scale: Any, slope: Any, shift: Any, grad_x: Any
) -> None:
    for row in stretch(team, len(x)):
        own, result, incoming, outgoing = x[row], out[row], grad[row], grad_x[row]
        for column in range(len(own)):
            value = _unless_dead(result[column], incoming[column])
            outgoing[column] = value * scale[column] + own[column] * slope[column] + shift[column]


class NormDropActivate(torch.autograd.Function):
    """Batch norm, dropout and ReLU in training mode. A zero in the output marks a dead entry."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        norm: nn.BatchNorm1d,
        dropout: float,
        rectify: bool,
    ) -> Tensor:
        n = len(x)
        sums, squares = torch.zeros(2, _BLOCKS, x.shape[1], dtype=torch.float64)
        _moments(array(x), sums.numpy(), squares.numpy())
        mean = sums.sum(0) / n
        variance = (squares.sum(0) / n - mean**2).clamp_min(0).float()
        mean, inverse = mean.float(), (variance + norm.eps).rsqrt()
        for running, value in (
            (norm.running_mean, mean),
            (norm.running_var, variance * n / (n - 1)),
        ):
            running.lerp_(value, norm.momentum)  # type: ignore[union-attr, arg-type]
        ctx.boost = boost = 1 / (1 - dropout)
        scale, out = weight * inverse * boost, x.new_empty(x.shape)
        _activate(
            array(x), array(scale), array(bias * boost - mean * scale),
            *draw_mask(dropout)[:2],
            np.float32(0 if rectify else -np.inf), out.numpy(),
        )  # fmt: skip
        ctx.save_for_backward(x, out, mean, inverse, scale)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None, None]:
        x, out, mean, inverse, scale = ctx.saved_tensors
        grad = grad.contiguous()
        sums, products = torch.zeros(2, _BLOCKS, x.shape[1])
        _masked_moments(*map(array, (x, mean, out, grad, sums, products)))
        total, product = sums.sum(0), products.sum(0) * inverse
        slope = -scale * product * inverse / len(x)
        shift, grad_x = -scale * total / len(x) - mean * slope, x.new_empty(x.shape)
        _activate_backward(*map(array, (x, out, grad, scale, slope, shift, grad_x)))
        return grad_x, product * ctx.boost, total * ctx.boost, None, None, None
