"""The Numba kernels behind the common interface."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.kernels.cpu import (
    attention,
    batch,
    batch_norm,
    interest_layers,
    layers,
    least_squares,
    pooling,
    relational,
    series,
    softmax,
    sparse,
    tiles,
    update,
)
from recbole_siurec.kernels.cpu.dropout import Dropout
from recbole_siurec.kernels.cpu.negatives import hardest_negatives
from recbole_siurec.kernels.cpu.thread_pool import thread_count
from recbole_siurec.kernels.cpu.vectors import as_rows
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.edges import Edges
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import PAIRS_PER_GROUP

_MAX_LIST_LENGTH = 256  # The kernel keeps a list sorted by insertion, which is slow for long ones.


class NumbaKernels(TorchKernels):
    """The backend for float32 on a CPU. What it has no kernel for takes the portable path."""

    name = "numba"

    def __init__(self, half: bool = False) -> None:
        """With `half`, stacks of layers and Chebyshev series gather from tables in bfloat16."""
        self.half = half

    @override
    def with_low_precision(self) -> "NumbaKernels":
        return NumbaKernels(half=True)

    @override
    def stepping(self, optimizer: torch.optim.Optimizer) -> AbstractContextManager[None]:
        if type(optimizer) is torch.optim.Adam:  # A subclass, such as AdamW, has another rule.
            return update.fuse_adam_step(optimizer)
        return super().stepping(optimizer)

    @override
    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        out = x.new_empty(len(matrix.indptr) - 1, x.shape[1]) if add_to is None else add_to
        sparse.rectangular_product(
            *series.csr_arguments(matrix), as_rows(x.contiguous()), add_to is not None, as_rows(out)
        )
        return out

    @override
    def chebyshev_series(self, inner: Csr, outer: Csr, x: Tensor, terms: list[float]) -> Tensor:
        return series.chebyshev_series(inner, outer, x, terms, self.half)

    @override
    def refine_least_squares(
        self,
        pairs: Csr,
        fixed: Tensor,
        x: Tensor,
        weights: Tensor,
        mean_squares: Tensor,
        penalties: Tensor,
        n_steps: int,
    ) -> Tensor:
        x = x.contiguous()
        least_squares.refine_rows(
            pairs.blocks,
            pairs.indptr.numpy(),
            pairs.indices.numpy(),
            as_rows(fixed.contiguous()),
            as_rows(torch.stack([weights, mean_squares])),
            penalties.contiguous().numpy(),
            n_steps,
            as_rows(x),
        )
        return x

    @override
    def linear_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor]:
        if not last:
            return layers.LinearLayer.apply(graph, x.contiguous(), rows)
        noise = 0.0
        half = False
        x_at_batch, out = layers.LinearLayers.apply([graph], x.contiguous(), rows, noise, half)
        return out, x_at_batch

    @override
    def linear_layers(
        self, graphs: Sequence[Graph], x: Tensor, rows: Rows, noise: float = 0.0
    ) -> list[Tensor]:
        # In float32 the noise is torch's, so that a seed gives the same run on every backend.
        if not graphs or (noise and not self.half):
            return super().linear_layers(graphs, x, rows, noise)
        return list(
            layers.LinearLayers.apply(graphs, x.contiguous(), rows, float(noise), self.half)
        )

    @override
    def sub_interest_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        return interest_layers.SubInterestLayer.apply(graph, x.contiguous(), rows, last)

    @override
    def sub_interest_sum(
        self, graph: Graph, x: Tensor, rows: Rows, n_layers: int, fine_idx: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        sums, square_sum, *fine_parts = interest_layers.SubInterestSum.apply(
            graph, x.contiguous(), rows, n_layers, fine_idx, self.half
        )
        return sums, square_sum, fine_parts

    @override
    def times_relation(self, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        return relational.TimesRelation.apply(x, z, relations)

    @override
    def normalise_and_activate(
        self, x: Tensor, norm: nn.BatchNorm1d, dropout: float, rectify: bool
    ) -> Tensor:
        if not norm.training:
            return super().normalise_and_activate(x, norm, dropout, rectify)
        return batch_norm.NormDropActivate.apply(x, norm.weight, norm.bias, norm, dropout, rectify)

    @override
    def dropout(self, x: Tensor, share: float) -> Tensor:
        return Dropout.apply(x, share) if share else x

    @override
    def pool_messages(self, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        if largest:
            return pooling.MaxPool.apply(edges, z, dropout)
        return pooling.SumPool.apply(edges, z, dropout)

    @override
    def head_dots(self, edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
        return attention.HeadDots.apply(edges, queries, keys)

    @override
    def edge_softmax(self, edges: Edges, scores: Tensor) -> Tensor:
        return attention.EdgeSoftmax.apply(edges, scores)

    @override
    def head_sums(self, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        return attention.HeadSums.apply(edges, weights, z)

    @override
    def unit_rows(self, x: Tensor) -> Tensor:
        return softmax.UnitRows.apply(x)

    @override
    def with_square_sum(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return layers.WithSquareSum.apply(x)

    @override
    def row_square_sum(self, x: Tensor, rows: Tensor) -> Tensor:
        return batch.RowSquareSum.apply(x, rows)

    @override
    def bpr(self, x: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        loss, _ = self.mean_bpr([x], users, positives, negatives)
        return loss

    @override
    def hardest_negatives(
        self,
        graph: Graph,
        x: Tensor,
        rows: Rows,
        users: Tensor,
        negatives: Tensor,
        candidates: Tensor,
    ) -> Tensor:
        hardest = negatives.clone()
        hardest_negatives(
            graph.indptr.numpy(),
            graph.indices.numpy(),
            rows.nodes.numpy(),
            as_rows(x.contiguous()),
            users.contiguous().numpy(),
            candidates.contiguous().numpy(),
            PAIRS_PER_GROUP,
            hardest.numpy(),
        )
        return hardest

    @override
    def mean_bpr(
        self, layers: list[Tensor], users: Tensor, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        return batch.MeanBpr.apply(torch.stack([users, positives, negatives], dim=1), *layers)

    @override
    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        if keep is not None:
            x = x[keep]
        if len(x) < 2:
            return super().uniformity(x)
        return softmax.Uniformity.apply(x)

    @override
    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_diagonal: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        if keep is not None or not softmax.kernel_applies(queries, keys):
            return super().log_partition(queries, keys, skip_diagonal, keep)
        shares = queries.new_full((len(queries),), 1 / len(queries))
        return softmax.LogPartition.apply(queries, keys, skip_diagonal, shares)

    @override
    def log_partition_at(self, queries: Tensor, ids: Tensor, keys: Tensor) -> Tensor:
        distinct_ids, counts = ids.unique(return_counts=True)
        distinct_queries = queries.index_select(0, distinct_ids)
        if not softmax.kernel_applies(distinct_queries, keys):
            return super().log_partition_at(queries, ids, keys)
        shares = counts.float() / len(ids)
        return softmax.LogPartition.apply(distinct_queries, keys, False, shares)

    @override
    def top_items(
        self, users: Tensor, items: Tensor, seen: sp.csr_array, k: int
    ) -> tuple[Tensor, Tensor]:
        if k > _MAX_LIST_LENGTH:
            return super().top_items(users, items, seen, k)
        if not seen.has_sorted_indices:
            seen = seen.sorted_indices()
        n_items, width = items.shape
        padded_items = tiles.pad(items.detach().numpy(), tiles.TILE_DEPTH, 1)
        user_panels = tiles.to_panels(users.detach().numpy())
        scratch = np.empty((thread_count() * 2 * tiles.TILE_DEPTH, tiles.PANEL_ROWS), np.float32)
        cursors = np.empty((thread_count(), tiles.PANEL_ROWS), np.int64)
        best_scores = np.full((len(users), k), -np.inf, np.float32)
        best_items = np.zeros((len(users), k), np.int64)
        tiles.top_items(
            n_items,
            width,
            padded_items.reshape(-1),
            as_rows(user_panels),
            seen.indptr.astype(np.int64),
            seen.indices.astype(np.int32),
            scratch,
            as_rows(scratch),
            cursors,
            best_scores,
            best_items,
        )
        return torch.from_numpy(best_scores), torch.from_numpy(best_items)
