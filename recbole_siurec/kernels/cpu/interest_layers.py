"""SIURec's layers, as autograd functions."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import interests
from recbole_siurec.kernels.cpu.passes import Gradient, Table, Walk
from recbole_siurec.kernels.cpu.update import for_autograd
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.graph import Graph, Rows


class _Layer:
    """One forward pass, and what its backward pass needs."""

    def __init__(
        self, walk: Walk, x: Table, last: bool, out: Table, sums: Table,
        fine_slot: NDArray[np.int32], fine: Tensor,
    ) -> None:  # fmt: skip
        self.walk, self.x, self.out, self.fine_slot = walk, x, out, fine_slot
        self.unit, (self.norm, self.scale) = walk.table(), np.empty((2, len(x)), np.float32)
        self.similarities = self._on_edges()
        interests.coarse_forward(*walk.weighted, x, self.unit, self.norm)
        interests.fine_forward(
            *walk.edges, walk.slot, last, x, self.unit, self.norm, out, self.scale,
            self.similarities, sums, fine_slot, view(fine),
        )  # fmt: skip

    def _on_edges(self) -> NDArray[np.float32]:
        return self.walk.graph.pool.empty(len(self.walk.graph.indices)).numpy()

    def backward(
        self, grad_out: Table, at_batch: bool, grad_fine: Table, extra: Table, decay: float = 0.0
    ) -> Gradient:
        walk, reverse = self.walk, self.walk.graph.reverse
        scaled, shift = walk.table(len(grad_out)), np.empty(len(grad_out), np.float32)
        interests.scale_fine_gradient(
            walk.slot, at_batch, self.unit, self.norm, self.out, self.scale,
            grad_out, self.fine_slot, grad_fine, scaled, shift,
        )  # fmt: skip
        direct, coarse, pulls = walk.table(), walk.table(), self._on_edges()
        edges = *walk.edges, walk.slot, at_batch, walk.scratch()
        interests.fine_backward(
            *edges, reverse, self.similarities, self.x, scaled, shift, pulls, direct
        )
        interests.coarse_backward(
            *edges, walk.scratch(np.float32), reverse, pulls, self.unit, self.norm, grad_out, coarse
        )
        return Gradient(walk, coarse, direct, extra, decay)


class SubInterestLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        walk, own = Walk(graph, rows, x.shape[1], False), x.index_select(0, rows.nodes)
        out, fine = walk.floats(), torch.empty_like(own)
        ctx.layer = _Layer(walk, view(x), last, view(out), walk.nothing, walk.slot, fine)
        ctx.last = last
        ctx.save_for_backward(x, out)  # so that autograd notices if either is changed
        return out.index_select(0, rows.nodes) if last else out, own, fine

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_out: Tensor, grad_own: Tensor, grad_fine: Tensor
    ) -> tuple[None, Tensor, None, None]:
        given = ctx.layer.walk.given
        gradient = ctx.layer.backward(given(grad_out), ctx.last, given(grad_fine), given(grad_own))
        return None, gradient.tensor(ctx.saved_tensors[0]), None, None


class SubInterestSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graph: Graph, x: Tensor, rows: Rows, n_layers: int, places: Tensor, half: bool
    ) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        walk, fine_slot = Walk(graph, rows, x.shape[1], half), np.full(len(x), -1, np.int32)
        fine_slot[rows.nodes[places].numpy()] = np.arange(len(places))
        sums, table = x.index_select(0, rows.nodes), walk.gatherable(x)
        ctx.x, ctx.layers = x, []
        fines = [x.new_empty(len(places), x.shape[1]) for _ in range(n_layers)]
        for fine in fines:
            last = fine is fines[-1]
            ctx.layers.append(_Layer(walk, table, last, walk.table(), view(sums), fine_slot, fine))
            table = ctx.layers[-1].out
        return sums, torch.linalg.vector_norm(x, dim=1).square().sum(), *fines

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_sums: Tensor | None, grad_squares: Tensor | None, *grad_fines: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        layers, x, walk = ctx.layers, ctx.x, ctx.layers[0].walk
        extra, top = walk.given(grad_sums), len(layers) - 1
        if grad_sums is None:  # then the layers above the highest sub-interest get no gradient
            top = max([0, *(depth for depth, grad in enumerate(grad_fines) if grad is not None)])
            grad_sums = x.new_zeros(walk.batch_size, x.shape[1])
        incoming = walk.gatherable(grad_sums)
        for depth in range(top, -1, -1):
            decay = 0.0 if depth or grad_squares is None else 2 * grad_squares.item()
            fine = walk.given(grad_fines[depth])
            gradient = layers[depth].backward(incoming, depth == top, fine, extra, decay)
            incoming = gradient.into(walk.table(), x) if depth else incoming
        return None, for_autograd(gradient, x), None, None, None, None
