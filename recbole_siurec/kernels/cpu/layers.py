"""The graph kernels as autograd functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.jit import threads
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.graph import Graph, Rows


def _walk(graph: Graph) -> tuple[Any, ...]:
    """The leading arguments of a pass over the graph."""
    return threads(), graph.blocks, graph.indptr.numpy(), graph.indices.numpy()


def _output(graph: Graph, x: Tensor, rows: Rows, at_batch: bool) -> Tensor:
    return x.new_empty(len(rows.nodes), x.shape[1]) if at_batch else graph.pool.empty(*x.shape)


class LinearLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, x: Tensor, rows: Rows, last: bool) -> tuple[Tensor, Tensor]:
        ctx.graph, ctx.rows, ctx.last = graph, rows, last
        out = _output(graph, x, rows, last)
        table = view(x)
        sparse.product(
            *_walk(graph), graph.weights.numpy(), rows.slot.numpy(),
            table, last, False, table[:0], view(out),
        )  # fmt: skip
        return out, x.index_select(0, rows.nodes)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor, grad_own: Tensor) -> tuple[None, Tensor, None, None]:
        graph = ctx.graph
        grad = graph.pool.empty(graph.n_nodes, grad_out.shape[1])
        walk = (*_walk(graph), graph.weights.numpy(), ctx.rows.slot.numpy())
        source, extra = view(grad_out.contiguous()), view(grad_own.contiguous())
        if ctx.last:
            sparse.product_from_batch(*walk, graph.max_degree, source, extra, view(grad))
        else:
            sparse.product(*walk, source, False, False, extra, view(grad))
        return None, grad, None, None


class SubInterestLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        unit, norm = graph.pool.empty(*x.shape), np.empty(len(x), np.float32)
        out, fine = _output(graph, x, rows, last), _output(graph, x, rows, True)
        scale = np.empty(len(out), np.float32)
        walk, similarities = _walk(graph), graph.pool.empty(len(graph.indices))
        sparse.coarse_forward(*walk, graph.weights.numpy(), view(x), view(unit), norm)
        sparse.fine_forward(
            *walk, rows.slot.numpy(), last, view(x), view(unit), norm,
            view(out), scale, view(fine), similarities.numpy(),
        )  # fmt: skip
        ctx.graph, ctx.rows, ctx.last, ctx.norm, ctx.scale = graph, rows, last, norm, scale
        ctx.save_for_backward(x, unit, out, similarities)
        return out, x.index_select(0, rows.nodes), fine

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_out: Tensor, grad_own: Tensor, grad_fine: Tensor
    ) -> tuple[None, Tensor, None, None]:
        x, unit, out, similarities = ctx.saved_tensors
        graph, slot, walk = ctx.graph, ctx.rows.slot.numpy(), _walk(ctx.graph)
        incoming = view(grad_out.contiguous())
        scaled, shift = view(_output(graph, x, ctx.rows, ctx.last)), np.empty(len(out), np.float32)
        sparse.scale_fine_gradient(
            slot, ctx.last, view(unit), ctx.norm, view(out), ctx.scale,
            incoming, view(grad_fine.contiguous()), scaled, shift,
        )  # fmt: skip
        grad_coarse, grad = view(graph.pool.empty(*x.shape)), graph.pool.empty(*x.shape)
        pulls = graph.pool.empty(len(similarities)).numpy()
        edges = (*walk, slot, ctx.last, graph.max_degree, graph.reverse)
        sparse.fine_backward(
            *edges, similarities.numpy(), view(x), scaled, shift, pulls, view(grad)
        )
        sparse.coarse_backward(*edges, pulls, view(unit), ctx.norm, incoming, grad_coarse)
        sparse.product(
            *walk, graph.weights.numpy(), slot,
            grad_coarse, False, True, view(grad_own.contiguous()), view(grad),
        )  # fmt: skip
        return None, grad, None, None


class WithSquareSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x)
        return x.view_as(x), torch.linalg.vector_norm(x, dim=1).square().sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_sum: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return torch.add(grad, x, alpha=2 * grad_sum.item())
