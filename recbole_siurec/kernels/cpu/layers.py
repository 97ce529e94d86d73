"""Linear layers over the graph, as autograd functions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.passes import Gradient, Table, Walk
from recbole_siurec.kernels.cpu.update import for_autograd
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.graph import Graph, Rows


def _from_batch(walk: Walk, grad: Tensor, extra: Tensor | None, out: Table) -> None:
    sparse.product_from_batch(
        *walk.weighted, walk.slot, walk.scratch(), walk.gatherable(grad), walk.given(extra), out
    )


class LinearLayer(torch.autograd.Function):
    """One layer that is not the last."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, x: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        ctx.walk = walk = Walk(graph, rows, x.shape[1], False)
        out = walk.floats()
        sparse.product(*walk.weighted, walk.slot, view(x), 0.0, 0, view(out), walk.nothing)
        return out, x.index_select(0, rows.nodes)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor, grad_own: Tensor) -> tuple[None, Tensor, None]:
        walk, grad_out = ctx.walk, grad_out.contiguous()
        gradient = Gradient(walk, view(grad_out), walk.nothing, walk.given(grad_own))
        return None, gradient.tensor(grad_out), None


class LinearLayers(torch.autograd.Function):
    """All layers at the batch. The whole tables between them never become tensors."""

    @staticmethod
    def forward(
        ctx: Any, graphs: Sequence[Graph], x: Tensor, rows: Rows, noise: float, half: bool
    ) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.x, ctx.walks = x, [Walk(graph, rows, x.shape[1], half) for graph in graphs]
        table, layers = ctx.walks[0].gatherable(x), [x.index_select(0, rows.nodes)]
        for walk in ctx.walks:
            out = walk.table(0 if walk is ctx.walks[-1] else None)
            layers.append(torch.empty_like(layers[0]))
            seed = int(torch.randint(2**32, ())) if noise else 0
            sparse.product(*walk.weighted, walk.slot, table, noise, seed, out, view(layers[-1]))
            table = out
        return tuple(layers)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        top = max(1, *(depth for depth, grad in enumerate(grads) if grad is not None))
        walk, x = ctx.walks[top - 1], ctx.x
        incoming = torch.zeros_like(grads[0]) if grads[top] is None else grads[top]
        if top == 1:
            _from_batch(walk, incoming, grads[0], view(result := walk.floats()))
            return None, result, None, None, None
        _from_batch(walk, incoming, grads[top - 1], source := walk.table())
        for depth in reversed(range(top - 1)):
            walk = ctx.walks[depth]
            gradient = Gradient(walk, source, source[:0], walk.given(grads[depth]))
            source = gradient.into(walk.table(), x) if depth else source
        return None, for_autograd(gradient, x), None, None, None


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
