"""Attention and pooling over a node's edges, without an edges x width tensor.

Gradients reach a sender through the reverse edge, so every pass writes only its own node's rows.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu.dropout import draw_mask, is_kept
from recbole_siurec.kernels.cpu.jit import array
from recbole_siurec.kernels.cpu.team import parallel, stretch
from recbole_siurec.kernels.cpu.vectors import load, rows, store, total, zeros
from recbole_siurec.kernels.edges import Edges

_ZERO = np.float32(0)
_at = np.uint64  # an unsigned index spares Numba's check for a negative one


@parallel
def _head_sums(team: int, indptr: Any, senders: Any, weights: Any, z: Any, out: Any) -> None:
    heads = weights.shape[1]
    for node in stretch(team, len(indptr) - 1):
        for head in range(heads):
            row = zeros(z)
            for edge in range(indptr[node], indptr[node + 1]):
                sender = senders[_at(edge)]
                row = row + weights[_at(edge), _at(head)] * load(z, sender * heads + head)
            store(out, np.int64(node) * heads + head, row)


@parallel
def _head_dots(team: int, receivers: Any, senders: Any, own: Any, other: Any, out: Any) -> None:
    heads = out.shape[1]
    for edge in stretch(team, len(senders)):
        receiver, sender = receivers[edge] * heads, senders[edge] * heads
        for head in range(heads):
            out[edge, _at(head)] = total(load(own, receiver + head) * load(other, sender + head))


def head_sums(edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
    out = z.new_empty(z.shape)
    _head_sums(*map(array, (edges.indptr, edges.senders, weights)), rows(array(z)), rows(out))
    return out


def head_dots(edges: Edges, own: Tensor, other: Tensor) -> Tensor:
    out = own.new_empty(len(edges.senders), own.shape[1])
    tables = rows(array(own)), rows(array(other))
    _head_dots(array(edges.receivers), array(edges.senders), *tables, out.numpy())
    return out


class HeadSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(weights, z)
        return head_sums(edges, weights, z)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        edges, (weights, z), grad = ctx.edges, ctx.saved_tensors, grad.contiguous()
        backwards = weights.index_select(0, edges.reverse)
        return None, head_dots(edges, grad, z), head_sums(edges, backwards, grad)


class HeadDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, own: Tensor, other: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(own, other)
        return head_dots(edges, own, other)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        edges, (own, other) = ctx.edges, ctx.saved_tensors
        backwards = grad.index_select(0, edges.reverse)
        return None, head_sums(edges, grad, other), head_sums(edges, backwards, own)


@parallel
def _below_largest(team: int, indptr: Any, scores: Any, out: Any) -> None:
    for node in stretch(team, len(indptr) - 1):
        start, stop = _at(indptr[node]), _at(indptr[node + 1])
        for head in range(_at(scores.shape[1])):
            largest = np.float32(-np.inf)
            for edge in range(start, stop):
                largest = max(largest, scores[edge, head])
            for edge in range(start, stop):
                out[edge, head] = scores[edge, head] - largest


@parallel
def _to_shares(team: int, indptr: Any, powers: Any) -> None:
    for node in stretch(team, len(indptr) - 1):
        start, stop = _at(indptr[node]), _at(indptr[node + 1])
        for head in range(_at(powers.shape[1])):
            whole = _ZERO
            for edge in range(start, stop):
                whole += powers[edge, head]
            for edge in range(start, stop):
                powers[edge, head] /= whole


@parallel
def _softmax_backward(team: int, indptr: Any, shares: Any, grad: Any, out: Any) -> None:
    for node in stretch(team, len(indptr) - 1):
        start, stop = _at(indptr[node]), _at(indptr[node + 1])
        for head in range(_at(shares.shape[1])):
            mean = _ZERO
            for edge in range(start, stop):
                mean += shares[edge, head] * grad[edge, head]
            for edge in range(start, stop):
                out[edge, head] = shares[edge, head] * (grad[edge, head] - mean)


class EdgeSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, scores: Tensor) -> Tensor:
        ctx.indptr, shares = array(edges.indptr), scores.new_empty(scores.shape)
        _below_largest(ctx.indptr, array(scores), shares.numpy())
        _to_shares(ctx.indptr, shares.exp_().numpy())  # torch's exp is vectorised
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        out = grad.new_empty(grad.shape)
        _softmax_backward(ctx.indptr, array(*ctx.saved_tensors), array(grad), out.numpy())
        return None, out


@parallel
def _sum_kept(
    team: int,
    indptr: Any,
    senders: Any,
    places: Any,
    z: Any,
    seed: int,
    cut: int,
    boost: Any,
    out: Any,
) -> None:
    """Each edge is masked as the edge `places[edge]`."""
    for node in stretch(team, len(z)):
        result = out[node]
        result[:] = 0
        for edge in range(indptr[node], indptr[node + 1]):
            message, start = z[senders[edge]], np.uint32(places[edge] * z.shape[1])
            for column in range(len(message)):
                kept = is_kept(seed, cut, start + np.uint32(column))
                result[column] += message[column] * (boost if kept else _ZERO)


@parallel
def _max_kept(
    team: int,
    indptr: Any,
    senders: Any,
    z: Any,
    seed: int,
    cut: int,
    boost: Any,
    out: Any,
    winners: Any,
) -> None:
    """A winner is the sender of the largest entry, or -1 if that is a dropped one."""
    for node in stretch(team, len(z)):
        result, winner = out[node], winners[node]
        result[:] = -np.inf
        winner[:] = -1
        for edge in range(indptr[node], indptr[node + 1]):
            sender = np.int32(senders[edge])
            message, start = z[sender], np.uint32(edge * z.shape[1])
            for column in range(len(message)):
                kept = is_kept(seed, cut, start + np.uint32(column))
                value, best = message[column] * (boost if kept else _ZERO), result[column]
                wins = (value > best) | (value != value)  # a NaN must show
                result[column] = value if wins else best
                winner[column] = (sender if kept else np.int32(-1)) if wins else winner[column]


@parallel
def _to_winners(
    team: int, indptr: Any, senders: Any, winners: Any, grad: Any, boost: Any, out: Any
) -> None:
    for node in stretch(team, len(grad)):
        result, own = out[node], np.int32(node)
        result[:] = 0
        for edge in range(indptr[node], indptr[node + 1]):
            incoming, winner = grad[senders[edge]], winners[senders[edge]]
            for column in range(len(incoming)):
                result[column] += incoming[column] * (boost if winner[column] == own else _ZERO)


class Pooled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        ctx.lists, ctx.reverse = (array(edges.indptr), array(edges.senders)), array(edges.reverse)
        ctx.mask = draw_mask(dropout)
        ctx.winners, out = np.empty(z.shape, np.int32) if largest else None, z.new_empty(z.shape)
        if largest:
            _max_kept(*ctx.lists, array(z), *ctx.mask, out.numpy(), ctx.winners)
        else:
            _sum_kept(*ctx.lists, np.arange(len(ctx.reverse)), array(z), *ctx.mask, out.numpy())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None, None]:
        out = grad.new_empty(grad.shape)
        if ctx.winners is None:
            _sum_kept(*ctx.lists, ctx.reverse, array(grad), *ctx.mask, out.numpy())
        else:
            _to_winners(*ctx.lists, ctx.winners, array(grad), ctx.mask[2], out.numpy())
        return None, out, None, None
