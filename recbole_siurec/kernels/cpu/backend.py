"""The Numba kernels behind the common interface."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu import (
    batch,
    interest_layers,
    layers,
    messages,
    relational,
    series,
    softmax,
    sparse,
    tiles,
    update,
)
from recbole_siurec.kernels.cpu.dropout import Dropout
from recbole_siurec.kernels.cpu.team import threads
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.edges import Edges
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
        ctx.set_materialize_grads(False)
        batch.mean_bpr(tables, ctx.arrays[1], terms, ctx.arrays[2])
        return first.new_tensor(terms[0].mean()), first.new_tensor(terms[1].sum())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        first, triples, _ = ctx.arrays
        scale, decay = (0.0 if grad is None else grad.item() for grad in grads)
        grad, grad_first = (
            torch.empty(count, ctx.width, dtype=torch.float32, device="cpu")
            for count in (len(first), len(first) if decay else 0)
        )
        batch.mean_bpr_backward(
            threads(), *ctx.arrays, scale / len(triples), 2 * decay, view(grad), view(grad_first)
        )
        return None, grad_first if decay else grad, *[grad] * (ctx.count - 1)


def _inside(index: Tensor, x: Tensor) -> Any:
    """The index as an array. The kernels check no bounds."""
    array = index.contiguous().numpy()
    if array.min() < 0 or array.max() >= len(x):
        raise IndexError(f"a row index is outside a table of {len(x)} rows")
    return array


def _row_square_sum(rows: Tensor, x: Tensor) -> tuple[float, Tensor]:
    gradient = torch.zeros_like(x)
    return batch.row_square_sum(view(x), _inside(rows, x), view(gradient)), gradient


class NumbaKernels(TorchKernels):
    name = "numba"

    def __init__(self, half: bool = False) -> None:
        """With `half`, stacks of layers and series gather from tables in bfloat16."""
        self.half = half

    def stepping(self, optimizer: torch.optim.Optimizer) -> AbstractContextManager[None]:
        if type(optimizer) is torch.optim.Adam:
            return update.stepping(optimizer)
        return super().stepping(optimizer)

    def linear_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor]:
        if not last:
            return layers.LinearLayer.apply(graph, x.contiguous(), rows)
        return layers.LinearLayers.apply([graph], x.contiguous(), rows, 0.0, False)[::-1]

    def linear_layers(
        self, graphs: Sequence[Graph], x: Tensor, rows: Rows, noise: float = 0.0
    ) -> list[Tensor]:
        # In float32 the noise is torch's, so that a seed gives the same run on every backend.
        if not graphs or (noise and not self.half):
            return super().linear_layers(graphs, x, rows, noise)
        return [*layers.LinearLayers.apply(graphs, x.contiguous(), rows, float(noise), self.half)]

    def sub_interest_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        return interest_layers.SubInterestLayer.apply(graph, x.contiguous(), rows, last)

    def sub_interest_sum(
        self, graph: Graph, x: Tensor, rows: Rows, n_layers: int, places: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        sums, squares, *interests = interest_layers.SubInterestSum.apply(
            graph, x.contiguous(), rows, n_layers, places, self.half
        )
        return sums, squares, interests

    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        out = x.new_empty(len(matrix.indptr) - 1, x.shape[1]) if add_to is None else add_to
        sparse.rectangular_product(
            *series.arrays(matrix), view(x.contiguous()), add_to is not None, view(out)
        )
        return out

    def chebyshev_series(self, inner: Csr, outer: Csr, x: Tensor, terms: list[float]) -> Tensor:
        return series.chebyshev_series(inner, outer, x, terms, self.half)

    def rough(self) -> "NumbaKernels":
        return NumbaKernels(half=True)

    def times_relation(self, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        return relational.TimesRelation.apply(x, z, relations)

    def normalise_and_activate(
        self, x: Tensor, norm: nn.BatchNorm1d, dropout: float, rectify: bool
    ) -> Tensor:
        if not norm.training:
            return super().normalise_and_activate(x, norm, dropout, rectify)
        return relational.NormDropActivate.apply(x, norm.weight, norm.bias, norm, dropout, rectify)

    def dropped(self, x: Tensor, share: float) -> Tensor:
        return Dropout.apply(x, share) if share else x

    def pooled(self, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        return messages.Pooled.apply(edges, z, largest, dropout)

    def head_dots(self, edges: Edges, own: Tensor, other: Tensor) -> Tensor:
        return messages.HeadDots.apply(edges, own, other)

    def edge_softmax(self, edges: Edges, scores: Tensor) -> Tensor:
        return messages.EdgeSoftmax.apply(edges, scores)

    def head_sums(self, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        return messages.HeadSums.apply(edges, weights, z)

    def with_square_sum(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return layers.WithSquareSum.apply(x)

    def row_square_sum(self, x: Tensor, rows: Tensor) -> Tensor:
        return _Loss.apply(partial(_row_square_sum, rows), x)

    def bpr(self, x: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        return self.mean_bpr([x], users, positives, negatives)[0]

    def mean_bpr(
        self, layers: list[Tensor], users: Tensor, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        return _MeanBpr.apply(torch.stack([users, positives, negatives], dim=1), *layers)

    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        x = x if keep is None else x[keep]
        return softmax.Uniformity.apply(x) if len(x) > 1 else super().uniformity(x)

    def unit_rows(self, x: Tensor) -> Tensor:
        return softmax.UnitRows.apply(x)

    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_own: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        if keep is not None or not softmax.fits(queries, keys):
            return super().log_partition(queries, keys, skip_own, keep)
        shares = queries.new_full((len(queries),), 1 / len(queries))
        return softmax.LogPartition.apply(queries, keys, skip_own, shares)

    def log_partition_at(self, queries: Tensor, ids: Tensor, keys: Tensor) -> Tensor:
        distinct, counts = ids.unique(return_counts=True)
        if not softmax.fits(asking := queries.index_select(0, distinct), keys):
            return super().log_partition_at(queries, ids, keys)
        return softmax.LogPartition.apply(asking, keys, False, counts.float() / len(ids))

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
            len(items), items.shape[1], keys.reshape(-1), view(queries),
            seen.indptr.astype(np.int64), seen.indices.astype(np.int32),
            scratch, view(scratch), np.empty((parts, tiles.LANES), np.int64), best, chosen,
        )  # fmt: skip
        return torch.from_numpy(best), torch.from_numpy(chosen)
