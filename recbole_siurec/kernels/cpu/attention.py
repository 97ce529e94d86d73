"""Attention over a node's edges, without an edges x width tensor.

Gradients reach a sender through the reverse edge, so every pass writes only its node's rows. A
table shaped (n_nodes, heads, width) is viewed as rows, with the row `node * heads + head`.
"""

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.jit import Floats, Indices, as_array
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel
from recbole_siurec.kernels.cpu.vectors import Table, as_rows, load, row_sum, store, zeros
from recbole_siurec.kernels.edges import Edges
from recbole_siurec.kernels.functional import AutogradContext

_ZERO = np.float32(0)
_u64 = np.uint64  # An unsigned index spares Numba's check for a negative one.


@parallel
def _head_sums_kernel(
    thread: int, indptr: Indices, senders: Indices, weights: Floats, z: Table, out: Table
) -> None:
    n_heads = weights.shape[1]
    for node in even_share(thread, len(indptr) - 1):
        for head in range(n_heads):
            row = zeros(z)
            for edge in range(indptr[node], indptr[node + 1]):
                sender = senders[_u64(edge)]
                row = row + weights[_u64(edge), _u64(head)] * load(z, sender * n_heads + head)
            store(out, np.int64(node) * n_heads + head, row)


@parallel
def _head_dots_kernel(
    thread: int, receivers: Indices, senders: Indices, queries: Table, keys: Table, out: Floats
) -> None:
    n_heads = out.shape[1]
    for edge in even_share(thread, len(senders)):
        first_query = receivers[edge] * n_heads
        first_key = senders[edge] * n_heads
        for head in range(n_heads):
            products = load(queries, first_query + head) * load(keys, first_key + head)
            out[edge, _u64(head)] = row_sum(products)


def _head_sums(edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
    out = z.new_empty(z.shape)
    _head_sums_kernel(
        as_array(edges.indptr),
        as_array(edges.senders),
        as_array(weights),
        as_rows(as_array(z)),
        as_rows(out),
    )
    return out


def _head_dots(edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
    out = queries.new_empty(len(edges.senders), queries.shape[1])
    _head_dots_kernel(
        as_array(edges.receivers),
        as_array(edges.senders),
        as_rows(as_array(queries)),
        as_rows(as_array(keys)),
        out.numpy(),
    )
    return out


class HeadSums(torch.autograd.Function):
    """`Kernels.head_sums`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(weights, z)
        return _head_sums(edges, weights, z)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        weights, z = ctx.saved_tensors
        grad = grad.contiguous()
        reversed_weights = weights.index_select(0, ctx.edges.reverse)
        grad_weights = _head_dots(ctx.edges, grad, z)
        grad_z = _head_sums(ctx.edges, reversed_weights, grad)
        return None, grad_weights, grad_z


class HeadDots(torch.autograd.Function):
    """`Kernels.head_dots`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(queries, keys)
        return _head_dots(edges, queries, keys)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        queries, keys = ctx.saved_tensors
        reversed_grad = grad.index_select(0, ctx.edges.reverse)
        grad_queries = _head_sums(ctx.edges, grad, keys)
        grad_keys = _head_sums(ctx.edges, reversed_grad, queries)
        return None, grad_queries, grad_keys


@parallel
def _subtract_largest(thread: int, indptr: Indices, scores: Floats, out: Floats) -> None:
    """Subtract from each score the largest one of its receiver and head."""
    for node in even_share(thread, len(indptr) - 1):
        start = _u64(indptr[node])
        stop = _u64(indptr[node + 1])
        for head in range(_u64(scores.shape[1])):
            largest = np.float32(-np.inf)
            for edge in range(start, stop):
                largest = max(largest, scores[edge, head])
            for edge in range(start, stop):
                out[edge, head] = scores[edge, head] - largest


@parallel
def _divide_by_sums(thread: int, indptr: Indices, powers: Floats) -> None:
    """Divide each number, in place, by the sum of its receiver and head."""
    for node in even_share(thread, len(indptr) - 1):
        start = _u64(indptr[node])
        stop = _u64(indptr[node + 1])
        for head in range(_u64(powers.shape[1])):
            total = _ZERO
            for edge in range(start, stop):
                total += powers[edge, head]
            for edge in range(start, stop):
                powers[edge, head] /= total


@parallel
def _softmax_backward(
    thread: int, indptr: Indices, shares: Floats, grad: Floats, out: Floats
) -> None:
    for node in even_share(thread, len(indptr) - 1):
        start = _u64(indptr[node])
        stop = _u64(indptr[node + 1])
        for head in range(_u64(shares.shape[1])):
            mean = _ZERO
            for edge in range(start, stop):
                mean += shares[edge, head] * grad[edge, head]
            for edge in range(start, stop):
                out[edge, head] = shares[edge, head] * (grad[edge, head] - mean)


class EdgeSoftmax(torch.autograd.Function):
    """`Kernels.edge_softmax`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, edges: Edges, scores: Tensor) -> Tensor:
        ctx.indptr = as_array(edges.indptr)
        shares = scores.new_empty(scores.shape)
        _subtract_largest(ctx.indptr, as_array(scores), shares.numpy())
        shares.exp_()  # Torch's exponential is vectorised, and Numba's is not.
        _divide_by_sums(ctx.indptr, shares.numpy())
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor]:
        (shares,) = ctx.saved_tensors
        grad_scores = grad.new_empty(grad.shape)
        _softmax_backward(ctx.indptr, as_array(shares), as_array(grad), grad_scores.numpy())
        return None, grad_scores
