"""Sums and maxima of messages after dropout, without an edges x width tensor.

Gradients reach a sender through the reverse edge, so every pass writes only its node's row.
"""

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.dropout import draw_mask, is_kept
from recbole_siurec.kernels.cpu.jit import Floats, Indices, as_array
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel
from recbole_siurec.kernels.edges import Edges
from recbole_siurec.kernels.functional import AutogradContext

_ZERO = np.float32(0)
_NO_WINNER = np.int32(-1)


@parallel
def _sum_kept(
    thread: int,
    indptr: Indices,
    senders: Indices,
    mask_rows: Indices,
    z: Floats,
    seed: int,
    threshold: int,
    scale: np.float32,
    out: Floats,
) -> None:
    """Add up each node's messages. An edge takes the dropout mask of the edge `mask_rows[edge]`."""
    for node in even_share(thread, len(z)):
        result = out[node]
        result[:] = 0
        for edge in range(indptr[node], indptr[node + 1]):
            message = z[senders[edge]]
            start = np.uint32(mask_rows[edge] * z.shape[1])
            for column in range(len(message)):
                kept = is_kept(seed, threshold, start + np.uint32(column))
                result[column] += message[column] * (scale if kept else _ZERO)


@parallel
def _max_kept(
    thread: int,
    indptr: Indices,
    senders: Indices,
    z: Floats,
    seed: int,
    threshold: int,
    scale: np.float32,
    out: Floats,
    winners: Indices,
) -> None:
    """Find each node's largest entries, and their senders. A dropped entry has no winner."""
    for node in even_share(thread, len(z)):
        result = out[node]
        winner = winners[node]
        result[:] = -np.inf
        winner[:] = _NO_WINNER
        for edge in range(indptr[node], indptr[node + 1]):
            sender = np.int32(senders[edge])
            message = z[sender]
            start = np.uint32(edge * z.shape[1])
            # The loop selects and never branches, so that it is vectorised.
            for column in range(len(message)):
                kept = is_kept(seed, threshold, start + np.uint32(column))
                value = message[column] * (scale if kept else _ZERO)
                best = result[column]
                wins = (value > best) | (value != value)  # A NaN wins, so that it shows.
                result[column] = value if wins else best
                winner[column] = (sender if kept else _NO_WINNER) if wins else winner[column]


@parallel
def _max_backward(
    thread: int,
    indptr: Indices,
    senders: Indices,
    winners: Indices,
    grad: Floats,
    scale: np.float32,
    out: Floats,
) -> None:
    """Give each node the gradients of the entries that it won at its neighbours."""
    for node in even_share(thread, len(grad)):
        result = out[node]
        node_id = np.int32(node)
        result[:] = 0
        for edge in range(indptr[node], indptr[node + 1]):
            incoming = grad[senders[edge]]
            winner = winners[senders[edge]]
            for column in range(len(incoming)):
                result[column] += incoming[column] * (scale if winner[column] == node_id else _ZERO)


class SumPool(torch.autograd.Function):
    """`Kernels.pool_messages` by the sum."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, edges: Edges, z: Tensor, dropout: float) -> Tensor:
        ctx.graph = (as_array(edges.indptr), as_array(edges.senders))
        ctx.reverse = as_array(edges.reverse)
        ctx.mask = draw_mask(dropout)
        out = z.new_empty(z.shape)
        _sum_kept(*ctx.graph, np.arange(len(ctx.reverse)), as_array(z), *ctx.mask, out.numpy())
        return out

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor, None]:
        grad_z = grad.new_empty(grad.shape)
        _sum_kept(*ctx.graph, ctx.reverse, as_array(grad), *ctx.mask, grad_z.numpy())
        return None, grad_z, None


class MaxPool(torch.autograd.Function):
    """`Kernels.pool_messages` by the entry-wise maximum."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, edges: Edges, z: Tensor, dropout: float) -> Tensor:
        ctx.graph = (as_array(edges.indptr), as_array(edges.senders))
        ctx.mask = draw_mask(dropout)
        ctx.winners = np.empty(z.shape, np.int32)
        out = z.new_empty(z.shape)
        _max_kept(*ctx.graph, as_array(z), *ctx.mask, out.numpy(), ctx.winners)
        return out

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor, None]:
        grad_z = grad.new_empty(grad.shape)
        _max_backward(*ctx.graph, ctx.winners, as_array(grad), ctx.mask.scale, grad_z.numpy())
        return None, grad_z, None
