"""SIURec's layers, as autograd functions over the passes in `interests`."""

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu import interests
from recbole_siurec.kernels.cpu.jit import Indices
from recbole_siurec.kernels.cpu.layers import square_sum
from recbole_siurec.kernels.cpu.passes import PendingGradient, Workspace
from recbole_siurec.kernels.cpu.update import compute_or_defer
from recbole_siurec.kernels.cpu.vectors import Table, as_rows
from recbole_siurec.kernels.functional import AutogradContext
from recbole_siurec.kernels.graph import Graph, Rows


class _Layer:
    """One layer, and all that its backward pass needs from its forward pass.

    The names are those of the kernels' arguments, which `interests` explains.
    """

    def __init__(self, workspace: Workspace, x: Table, out: Table, fine_slot: Indices) -> None:
        self.workspace = workspace
        self.x = x
        self.out = out
        self.fine_slot = fine_slot
        self.unit = workspace.new_table()
        self.norm, self.scale = np.empty((2, len(x)), np.float32)
        self.similarities = workspace.new_edge_values()

    def forward(self, at_batch: bool, sums: Table, fine: Tensor) -> None:
        """Fill `out` and `fine`, and add the output at the batch to `sums`."""
        workspace = self.workspace
        interests.coarse_forward(*workspace.weighted_edges, self.x, self.unit, self.norm)
        interests.fine_forward(
            *workspace.edges,
            workspace.slot,
            at_batch,
            self.x,
            self.unit,
            self.norm,
            self.out,
            self.scale,
            self.similarities,
            sums,
            self.fine_slot,
            as_rows(fine),
        )

    def backward(
        self, grad_out: Table, at_batch: bool, grad_fine: Table, extra: Table, decay: float = 0.0
    ) -> PendingGradient:
        """Return the gradient of the layer's input, with `extra` and `decay` as further terms."""
        workspace = self.workspace
        reverse = workspace.graph.reverse.numpy()

        scaled = workspace.new_table(len(grad_out))
        shift = np.empty(len(grad_out), np.float32)
        interests.scale_fine_gradient(
            workspace.slot,
            at_batch,
            self.unit,
            self.norm,
            self.out,
            self.scale,
            grad_out,
            self.fine_slot,
            grad_fine,
            scaled,
            shift,
        )

        common = (*workspace.edges, workspace.slot, at_batch, workspace.new_scratch())
        direct = workspace.new_table()
        grad_edges = workspace.new_edge_values()
        interests.fine_backward(
            *common, reverse, self.similarities, self.x, scaled, shift, grad_edges, direct
        )

        grad_coarse = workspace.new_table()
        float_scratch = workspace.new_scratch(np.float32)
        interests.coarse_backward(
            *common, float_scratch, reverse, grad_edges, self.unit, self.norm, grad_out, grad_coarse
        )
        return PendingGradient(workspace, grad_coarse, direct, extra, decay)


class SubInterestLayer(torch.autograd.Function):
    """`Kernels.sub_interest_layer`."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        workspace = Workspace(graph, rows, x.shape[1], half=False)
        x_at_batch = x.index_select(0, rows.nodes)
        out = workspace.new_tensor()
        fine = torch.empty_like(x_at_batch)
        layer = _Layer(workspace, as_rows(x), as_rows(out), fine_slot=workspace.slot)
        layer.forward(at_batch=last, sums=workspace.absent, fine=fine)
        ctx.layer = layer
        ctx.last = last
        ctx.save_for_backward(x, out)  # Autograd then notices if either is changed.
        if last:
            out = out.index_select(0, rows.nodes)
        return out, x_at_batch, fine

    @staticmethod
    @override
    @once_differentiable
    def backward(
        ctx: AutogradContext, grad_out: Tensor, grad_at_batch: Tensor, grad_fine: Tensor
    ) -> tuple[None, Tensor, None, None]:
        x, _ = ctx.saved_tensors
        view = ctx.layer.workspace.view
        gradient = ctx.layer.backward(
            view(grad_out), ctx.last, view(grad_fine), view(grad_at_batch)
        )
        return None, gradient.to_tensor(x), None, None


class SubInterestSum(torch.autograd.Function):
    """`Kernels.sub_interest_sum`. The whole tables between the layers never become tensors."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        graph: Graph,
        x: Tensor,
        rows: Rows,
        n_layers: int,
        fine_idx: Tensor,
        half: bool,
    ) -> tuple[Tensor, ...]:
        workspace = Workspace(graph, rows, x.shape[1], half)
        fine_slot = np.full(len(x), -1, np.int32)
        fine_slot[rows.nodes[fine_idx].numpy()] = np.arange(len(fine_idx))
        sums = x.index_select(0, rows.nodes)
        table = workspace.for_gathering(x)
        layers = []
        fine_parts = []
        for depth in range(1, n_layers + 1):
            fine = x.new_empty(len(fine_idx), x.shape[1])
            layer = _Layer(workspace, table, workspace.new_table(), fine_slot)
            layer.forward(at_batch=depth == n_layers, sums=as_rows(sums), fine=fine)
            layers.append(layer)
            fine_parts.append(fine)
            table = layer.out
        ctx.set_materialize_grads(False)
        ctx.x = x
        ctx.layers = layers
        return sums, square_sum(x), *fine_parts

    @staticmethod
    @override
    @once_differentiable
    def backward(
        ctx: AutogradContext,
        grad_sums: Tensor | None,
        grad_squares: Tensor | None,
        *grad_fines: Tensor | None,
    ) -> tuple[Tensor | None, ...]:
        x = ctx.x
        workspace = ctx.layers[0].workspace
        extra = workspace.view(grad_sums)  # Every layer's input is a term of the sum.
        top = len(ctx.layers) - 1
        if grad_sums is None:
            # Then the layers above the highest fine part that was used have no gradient.
            used = [depth for depth, grad in enumerate(grad_fines) if grad is not None]
            top = max(used, default=0)
            grad_sums = x.new_zeros(workspace.n_batch_rows, x.shape[1])

        grad_out = workspace.for_gathering(grad_sums)
        for depth in reversed(range(top + 1)):
            decay = 0.0
            if depth == 0 and grad_squares is not None:
                decay = 2 * grad_squares.item()
            grad_fine = workspace.view(grad_fines[depth])
            gradient = ctx.layers[depth].backward(grad_out, depth == top, grad_fine, extra, decay)
            if depth > 0:
                grad_out = gradient.to_table(x)
        return None, compute_or_defer(gradient, x), None, None, None, None
