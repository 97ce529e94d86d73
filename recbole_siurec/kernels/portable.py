"""Kernels for any device, from torch operations that never hold an edges x width tensor."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.reference import (
    MIN_SIMILARITY_SUM,
    Kernels,
    reciprocal_above,
    unit_rows,
)


def weighted_sums(indptr: Tensor, indices: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """The product of a CSR matrix and `x`, without gradients."""
    return embedding_bag(
        indices,
        x.detach().contiguous(),
        indptr,
        mode="sum",
        per_sample_weights=weights.detach().to(x.dtype),
        include_last_offset=True,
    )


def _neighbour_sums(graph: Graph, weights: Tensor, x: Tensor) -> Tensor:
    return weighted_sums(graph.indptr, graph.indices, weights, x)


def _edge_products(graph: Graph, left: Tensor, right: Tensor) -> Tensor:
    """left[row] · right[column] for each entry."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        pattern = torch.sparse_csr_tensor(
            graph.indptr,
            graph.indices,
            left.new_zeros(len(graph.indices)),
            (graph.n_nodes, graph.n_nodes),
            check_invariants=False,
        )
    return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, x: Tensor) -> Tensor:
        ctx.graph = graph
        return _neighbour_sums(graph, graph.weights, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _Product.apply(ctx.graph, grad)  # Â is symmetric


class _SimilarityMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, unit: Tensor, x: Tensor) -> Tensor:
        similarity = (1 + _edge_products(graph, unit, unit)) / 2
        totals = _neighbour_sums(graph, similarity, x.new_ones(len(x), 1))
        scale = reciprocal_above(totals, MIN_SIMILARITY_SUM)
        mean = _neighbour_sums(graph, similarity, x) * scale
        ctx.graph = graph
        ctx.save_for_backward(unit, x, similarity, scale, mean)
        return mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        unit, x, similarity, scale, mean = ctx.saved_tensors
        scaled = grad * scale
        shift = (scaled * mean).sum(1, keepdim=True)
        ones = torch.ones_like(shift)
        # One sampled product gives H_r·X_c + X_r·H_c - q_r - q_c (docs/performance.md).
        left = torch.cat([scaled, x, -shift, ones], dim=1)
        right = torch.cat([x, scaled, ones, -shift], dim=1)
        grad_cosine = _edge_products(ctx.graph, left, right) / 2
        return (
            None,
            _neighbour_sums(ctx.graph, grad_cosine, unit),
            _neighbour_sums(ctx.graph, similarity, scaled),
        )


class TorchKernels(Kernels):
    name = "torch"

    def product(self, graph: Graph, x: Tensor) -> Tensor:
        return _Product.apply(graph, x)

    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        return _SimilarityMean.apply(graph, unit_rows(guide), x)
