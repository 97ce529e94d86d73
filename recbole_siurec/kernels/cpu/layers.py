"""Linear layers over the graph, as autograd functions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.hashing import draw_seed
from recbole_siurec.kernels.cpu.passes import PendingGradient, Workspace
from recbole_siurec.kernels.cpu.update import compute_or_defer
from recbole_siurec.kernels.cpu.vectors import Table, as_rows
from recbole_siurec.kernels.functional import AutogradContext
from recbole_siurec.kernels.graph import Graph, Rows


class LinearLayer(torch.autograd.Function):
    """`Kernels.linear_layer` for a layer that is not the last."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, graph: Graph, x: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        workspace = Workspace(graph, rows, x.shape[1], half=False)
        out = workspace.new_tensor()
        noise = 0.0
        seed = 0
        sparse.product(
            *workspace.weighted_edges,
            workspace.slot,
            as_rows(x),
            noise,
            seed,
            as_rows(out),
            workspace.absent,
        )
        ctx.workspace = workspace
        return out, x.index_select(0, rows.nodes)

    @staticmethod
    @override
    @once_differentiable
    def backward(
        ctx: AutogradContext, grad_out: Tensor, grad_at_batch: Tensor
    ) -> tuple[None, Tensor, None]:
        workspace = ctx.workspace
        grad_out = grad_out.contiguous()
        gradient = PendingGradient(
            workspace, as_rows(grad_out), workspace.absent, workspace.view(grad_at_batch)
        )
        # Without decay x is never read, so any table of its type stands in for it.
        return None, gradient.to_tensor(grad_out), None


def _backward_from_batch(
    workspace: Workspace, grad_out: Tensor, grad_in: Tensor | None, out: Table
) -> None:
    """Write Â grad_out + grad_in to `out`. Both gradients are at the batch."""
    sparse.product_from_batch(
        *workspace.weighted_edges,
        workspace.slot,
        workspace.new_scratch(),
        workspace.for_gathering(grad_out),
        workspace.view(grad_in),
        out,
    )


class LinearLayers(torch.autograd.Function):
    """`Kernels.linear_layers`. The whole tables between the layers never become tensors."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        graphs: Sequence[Graph],
        x: Tensor,
        rows: Rows,
        noise: float,
        half: bool,
    ) -> tuple[Tensor, ...]:
        workspaces = [Workspace(graph, rows, x.shape[1], half) for graph in graphs]
        table = workspaces[0].for_gathering(x)
        layers = [x.index_select(0, rows.nodes)]
        for workspace in workspaces:
            is_last = workspace is workspaces[-1]
            out = workspace.new_table(0 if is_last else None)
            out_at_batch = torch.empty_like(layers[0])
            seed = draw_seed() if noise else 0
            sparse.product(
                *workspace.weighted_edges,
                workspace.slot,
                table,
                noise,
                seed,
                out,
                as_rows(out_at_batch),
            )
            layers.append(out_at_batch)
            table = out
        ctx.set_materialize_grads(False)
        ctx.x = x
        ctx.workspaces = workspaces
        return tuple(layers)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        # The layers above the highest one that was used have no gradient, and are skipped.
        used = {depth: grad for depth, grad in enumerate(grads) if grad is not None}
        top = max(1, *used)
        top_grad = used[top] if top in used else torch.zeros_like(used[0])
        workspace = ctx.workspaces[top - 1]
        if top == 1:
            grad_x = workspace.new_tensor()
            _backward_from_batch(workspace, top_grad, grads[0], as_rows(grad_x))
            return None, grad_x, None, None, None

        source = workspace.new_table()
        _backward_from_batch(workspace, top_grad, grads[top - 1], source)
        for depth in reversed(range(top - 1)):
            workspace = ctx.workspaces[depth]
            absent = source[:0]  # With SIURec's types, both share one compiled kernel.
            gradient = PendingGradient(workspace, source, absent, workspace.view(grads[depth]))
            if depth > 0:
                source = gradient.to_table(ctx.x)
        return None, compute_or_defer(gradient, ctx.x), None, None, None


def square_sum(x: Tensor) -> Tensor:
    """Return the sum of the squares of the table `x`, without a temporary of its size."""
    return torch.linalg.vector_norm(x, dim=1).square().sum()


class WithSquareSum(torch.autograd.Function):
    """`Kernels.with_square_sum`. One operation adds up the gradients of both results."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x)
        return x.view_as(x), square_sum(x)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor, grad_sum: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return torch.add(grad, x, alpha=2 * grad_sum.item())
