"""The Numba kernels behind the common interface."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import batch, layers, messages, relational, sparse, tiles
from recbole_siurec.kernels.cpu.dropout import Dropout
from recbole_siurec.kernels.cpu.jit import threads
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.edges import Edges
from recbole_siurec.kernels.functional import MIN_NORM, reciprocal_above
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.kernels.portable import TorchKernels

_LONGEST_INSERTED_LIST = 256


class _Loss(torch.autograd.Function):
    """A scalar whose gradient comes out of the same pass as its value."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[Tensor], tuple[float, Tensor]], x: Tensor) -> Tensor:
        value, ctx.gradient = compute(x.detach().contiguous())
        return x.new_tensor(value)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.gradient * grad


class _MeanBpr(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, triples: Tensor, *layers: Tensor) -> tuple[Tensor, Tensor]:
        first, tables = layers[0], tuple(view(layer.contiguous()) for layer in layers)
        pulls, terms = (
            first.new_empty(2 * len(triples), first.shape[1]),
            np.empty((2, len(triples))),
        )
        ctx.arrays, ctx.count = (tables[0], _inside(triples, first), view(pulls)), len(layers)
        ctx.width = first.shape[1]
        threads()
        batch.mean_bpr(tables, ctx.arrays[1], terms, ctx.arrays[2])
        return first.new_tensor(terms[0].mean()), first.new_tensor(terms[1].sum())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_bpr: Tensor, grad_squares: Tensor) -> tuple[Tensor | None, ...]:
        first, triples, _ = ctx.arrays
        grads = grad_bpr.new_empty(2, len(first), ctx.width)
        scales = grad_bpr.item() / len(triples), 2 * grad_squares.item()
        batch.mean_bpr_backward(*ctx.arrays, *scales, view(grads))
        return None, grads[0], *[grads[1]] * (ctx.count - 1)


def _inside(index: Tensor, x: Tensor) -> Any:
    """The index as an array. The kernels check no bounds."""
    array = index.contiguous().numpy()
    if array.min() < 0 or array.max() >= len(x):
        raise IndexError(f"a row index is outside a table of {len(x)} rows")
    return array


def _row_loss(kernel: Any, x: Tensor, *indices: Tensor) -> Tensor:
    arrays = [_inside(index, x) for index in indices]

    def compute(x: Tensor) -> tuple[float, Tensor]:
        gradient = torch.zeros_like(x)
        return kernel(view(x), *arrays, view(gradient)), gradient

    return _Loss.apply(compute, x)


def _uniformity(x: Tensor) -> tuple[float, Tensor]:
    n, width = x.shape
    scale = reciprocal_above(x.norm(dim=1, keepdim=True), MIN_NORM)
    unit = x * scale
    keys = tiles.padded(unit.numpy(), tiles.LANES, tiles.DEPTH)
    queries = tiles.panels(keys)
    parts = threads()
    scratch = np.empty((parts * tiles.KEYS_PER_TILE, tiles.LANES), np.float32)
    sums, pulls = np.empty(len(queries)), np.zeros_like(queries)
    tiles.potentials(
        parts, n, keys.shape[1], keys.reshape(-1), view(queries),
        scratch, view(scratch), sums, view(pulls),
    )  # fmt: skip
    potential = float(sums.sum())
    pull = torch.from_numpy(pulls.transpose(0, 2, 1).reshape(keys.shape)[:n, :width])
    gradient = torch.addcmul(pull, (pull * unit).sum(1, keepdim=True), unit, value=-1)
    return math.log(potential / (n * (n - 1))) - 4, gradient.mul_(scale * (8 / potential))


class NumbaKernels(TorchKernels):
    name = "numba"

    def linear_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor]:
        return layers.LinearLayer.apply(graph, x.contiguous(), rows, last)

    def sub_interest_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        return layers.SubInterestLayer.apply(graph, x.contiguous(), rows, last)

    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        out = x.new_empty(len(matrix.indptr) - 1, x.shape[1]) if add_to is None else add_to
        sparse.rectangular_product(
            threads(), matrix.blocks, matrix.indptr.numpy(), matrix.indices.numpy(),
            matrix.weights.numpy(), view(x.contiguous()), add_to is not None, view(out),
        )  # fmt: skip
        return out

    def times_relation(self, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        threads()
        return relational.TimesRelation.apply(x, z, relations)

    def normalise_and_activate(
        self, x: Tensor, norm: nn.BatchNorm1d, dropout: float, rectify: bool
    ) -> Tensor:
        if not norm.training:
            return super().normalise_and_activate(x, norm, dropout, rectify)
        threads()
        return relational.NormDropActivate.apply(x, norm.weight, norm.bias, norm, dropout, rectify)

    def dropped(self, x: Tensor, share: float) -> Tensor:
        threads()
        return Dropout.apply(x, share) if share else x

    def pooled(self, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        threads()
        return messages.Pooled.apply(edges, z, largest, dropout)

    def head_dots(self, edges: Edges, own: Tensor, other: Tensor) -> Tensor:
        threads()
        return messages.HeadDots.apply(edges, own, other)

    def edge_softmax(self, edges: Edges, scores: Tensor) -> Tensor:
        threads()
        return messages.EdgeSoftmax.apply(edges, scores)

    def head_sums(self, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        threads()
        return messages.HeadSums.apply(edges, weights, z)

    def with_square_sum(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return layers.WithSquareSum.apply(x)

    def row_square_sum(self, x: Tensor, rows: Tensor) -> Tensor:
        return _row_loss(batch.row_square_sum, x, rows)

    def bpr(self, x: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        return _row_loss(batch.bpr, x, users, positives, negatives)

    def mean_bpr(
        self, layers: list[Tensor], users: Tensor, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        return _MeanBpr.apply(torch.stack([users, positives, negatives], dim=1), *layers)

    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        x = x if keep is None else x[keep]
        return _Loss.apply(_uniformity, x) if len(x) > 1 else super().uniformity(x)

    def top_items(
        self, users: Tensor, items: Tensor, seen: sp.csr_array, k: int
    ) -> tuple[Tensor, Tensor]:
        if k > _LONGEST_INSERTED_LIST:
            return super().top_items(users, items, seen, k)
        seen = seen if seen.has_sorted_indices else seen.sorted_indices()
        keys = tiles.padded(items.detach().numpy(), tiles.DEPTH, 1)
        queries = tiles.panels(tiles.padded(users.detach().numpy(), tiles.LANES, 1))
        parts = threads()
        scratch = np.empty((parts * 2 * tiles.DEPTH, tiles.LANES), np.float32)
        best = np.full((len(users), k), -np.inf, np.float32)
        chosen = np.zeros((len(users), k), np.int64)
        tiles.top_items(
            parts, len(items), items.shape[1], keys.reshape(-1), view(queries),
            seen.indptr.astype(np.int64), seen.indices.astype(np.int32),
            scratch, view(scratch), best, chosen,
        )  # fmt: skip
        return torch.from_numpy(best), torch.from_numpy(chosen)
