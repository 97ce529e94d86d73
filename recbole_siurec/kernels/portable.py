"""Kernels for any device, from torch operations that never hold an edges x width tensor."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from recbole_siurec.kernels.composition import Spectrum, fold, from_spectrum
from recbole_siurec.kernels.csr import Csr, Sparse
from recbole_siurec.kernels.functional import reciprocal_above, unit_rows
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM, Kernels
from recbole_siurec.kernels.relations import EdgeGroups, RelationGraph

_LOGITS_PER_BLOCK = 1 << 21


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
    def forward(ctx: Any, kernels: "TorchKernels", graph: Graph, x: Tensor) -> Tensor:
        ctx.kernels, ctx.graph = kernels, graph
        return kernels.neighbour_sums(graph, graph.weights, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _Product.apply(ctx.kernels, ctx.graph, grad)  # Â is symmetric


class _WeightedProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: "TorchKernels", graph: Graph, values: Tensor, x: Tensor
    ) -> Tensor:
        ctx.kernels, ctx.graph = kernels, graph
        ctx.save_for_backward(values, x)
        return kernels.neighbour_sums(graph, values, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, (values, x) = ctx.graph, ctx.saved_tensors
        transposed = values.index_select(0, graph.reverse_on_device())
        grad_values = _edge_products(graph, grad, x) if ctx.needs_input_grad[2] else None
        return None, None, grad_values, ctx.kernels.neighbour_sums(graph, transposed, grad)


class _LogPartition(torch.autograd.Function):
    """The value and both gradients come from one pass over blocks of queries."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, skip_own: bool, keep: Tensor | None
    ) -> Tensor:
        total, step = queries.new_zeros(()), max(64, _LOGITS_PER_BLOCK // len(keys))
        shares = (queries.new_ones(len(queries)) if keep is None else keep.to(queries))[:, None]
        shares = shares / shares.sum()
        ctx.gradients = grad_queries, grad_keys = torch.empty_like(queries), torch.zeros_like(keys)
        for start in range(0, len(queries), step):
            block, share = queries[start : start + step], shares[start : start + step]
            logits = block @ keys.T
            if keep is not None:
                logits.masked_fill_(~keep, -math.inf)
            if skip_own:
                logits.diagonal(start).fill_(-math.inf)
            largest = logits.amax(1, keepdim=True)
            powers = logits.sub_(largest).mul_(math.log2(math.e)).exp2_()
            sums = powers.sum(1, keepdim=True)
            total += (share * (largest + sums.log())).sum()
            grad_queries[start : start + step] = powers @ keys * (share / sums)
            if ctx.needs_input_grad[1]:
                grad_keys.addmm_(powers.T, block * (share / sums))
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        grad_queries, grad_keys = ctx.gradients
        return grad_queries * grad, grad_keys * grad, None, None


class _SimilarityMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: "TorchKernels", graph: Graph, unit: Tensor, x: Tensor) -> Tensor:
        similarity = (1 + _edge_products(graph, unit, unit)) / 2
        totals = kernels.neighbour_sums(graph, similarity, x.new_ones(len(x), 1))
        scale = reciprocal_above(totals, MIN_SIMILARITY_SUM)
        mean = kernels.neighbour_sums(graph, similarity, x) * scale
        ctx.kernels, ctx.graph = kernels, graph
        ctx.save_for_backward(unit, x, similarity, scale, mean)
        return mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor, Tensor]:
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
            None,
            ctx.kernels.neighbour_sums(ctx.graph, grad_cosine, unit),
            ctx.kernels.neighbour_sums(ctx.graph, similarity, scaled),
        )


class _SumOfProducts(torch.autograd.Function):
    """Σ M_k x_k, added up in one buffer."""

    @staticmethod
    def forward(
        ctx: Any, kernels: "TorchKernels", matrices: list[Sparse], *tables: Tensor
    ) -> Tensor:
        ctx.kernels, ctx.matrices = kernels, matrices
        total = kernels.csr_product(matrices[0].plain, tables[0])
        for matrix, table in zip(matrices[1:], tables[1:], strict=True):
            kernels.csr_product(matrix.plain, table, add_to=total)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return (
            None,
            None,
            *(ctx.kernels.csr_product(matrix.transposed, grad) for matrix in ctx.matrices),
        )


class _Sources(torch.autograd.Function):
    """All that a CompGCN layer reads of x, so that its gradient is added up in one buffer."""

    @staticmethod
    def forward(
        ctx: Any,
        kernels: "TorchKernels",
        matrices: list[Sparse],
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, ...]:
        ctx.kernels, ctx.matrices = kernels, matrices
        ctx.save_for_backward(x, weight)
        return torch.addmm(bias, x, weight), *(
            kernels.csr_product(matrix.plain, x) for matrix in matrices
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, *grad_groups: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_x = grad @ weight.T
        for matrix, groups in zip(ctx.matrices, grad_groups, strict=True):
            ctx.kernels.csr_product(matrix.transposed, groups, add_to=grad_x)
        return None, None, grad_x, x.T @ grad, grad.sum(0, keepdim=True)


class TorchKernels(Kernels):
    name = "torch"

    def neighbour_sums(self, matrix: Graph | Csr, weights: Tensor, x: Tensor) -> Tensor:
        """M x without gradients, where M has these values at the matrix's entries."""
        return weighted_sums(matrix.indptr, matrix.indices, weights, x)

    def product(self, graph: Graph, x: Tensor) -> Tensor:
        return _Product.apply(self, graph, x)

    def weighted_product(self, graph: Graph, values: Tensor, x: Tensor) -> Tensor:
        return _WeightedProduct.apply(self, graph, values, x)

    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_own: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        return _LogPartition.apply(queries, keys, skip_own, keep)

    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        return _SimilarityMean.apply(self, graph, unit_rows(guide), x)

    def sparse_product(self, matrix: Sparse, x: Tensor) -> Tensor:
        return _SumOfProducts.apply(self, [matrix], x)

    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        product = self.neighbour_sums(matrix, matrix.weights, x)
        return product if add_to is None else add_to.add_(product)

    def times_relation(self, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        """Each row times the conjugate of its relation's row; `relations` is sorted."""
        return x * z.conj().index_select(0, relations)

    def relational_sums(
        self, graph: RelationGraph, x: Tensor, z: Tensor, weights: Tensor, operator: str
    ) -> Tensor:
        additive = operator in ("add", "sub")
        directions = (
            (graph.plain_outward, graph.plain_inward) if additive else (graph.outward, graph.inward)
        )
        gathers = [edges.gather for edges in directions]
        # All self-loops share one relation, so their composition folds into W.
        loops, *groups = _Sources.apply(self, gathers, x, *fold(operator, z[-1:], weights[2]))
        spreads, tables = [graph.loops, *(edges.spread for edges in directions)], [loops]
        for edges, entities, weight in zip(directions, groups, weights, strict=False):
            if not additive:
                entities, weight = self._composed(edges, entities, z, weight, operator)
            if edges.merge is not None:
                entities = _SumOfProducts.apply(self, [edges.merge], entities)
            tables.append(entities @ weight)
        if additive:
            moves = (z[:-1].unflatten(0, (2, -1)) @ weights[:2]).flatten(0, 1)
            spreads.append(graph.relation_weights)
            tables.append(moves if operator == "add" else -moves)
        return _SumOfProducts.apply(self, spreads, *tables)

    def _composed(
        self, edges: EdgeGroups, x: Tensor, z: Tensor, weight: Tensor, operator: str
    ) -> tuple[Tensor, Tensor]:
        """Each group's message, and the matrix that is still to be applied to it."""
        if operator == "mult":
            return self.times_relation(x, z, edges.relations), weight
        spectra = self.times_relation(Spectrum.apply(x), torch.fft.rfft(z), edges.relations)
        return torch.view_as_real(spectra).flatten(1), from_spectrum(weight)
