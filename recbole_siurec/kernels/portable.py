"""Kernels for any device, from torch operations that never hold an edges x width tensor."""

import math
import warnings

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag
from typing_extensions import override

from recbole_siurec.kernels.composition import Spectrum, fold_inverse_transform, fold_relation
from recbole_siurec.kernels.csr import Csr, Sparse
from recbole_siurec.kernels.functional import AutogradContext, reciprocal_above, unit_rows
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM, Kernels
from recbole_siurec.kernels.relations import EdgeGroups, RelationGraph

_LOGITS_PER_BLOCK = 1 << 21
_MIN_QUERIES_PER_BLOCK = 64


def weighted_sums(indptr: Tensor, indices: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """Return the product of a CSR matrix and a table, shaped (rows, width), without gradients.

    Args:
        indptr: Where each row's entries start, and last the number of entries.
        indices: The column of each entry.
        weights: The value of each entry.
        x: The table, shaped (columns, width).
    """
    return embedding_bag(
        indices,
        x.detach().contiguous(),
        indptr,
        mode="sum",
        per_sample_weights=weights.detach().to(x.dtype),
        include_last_offset=True,
    )


def _edge_products(graph: Graph | Csr, left: Tensor, right: Tensor) -> Tensor:
    """Return left[r] · right[c] for each edge (r, c)."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        pattern = torch.sparse_csr_tensor(
            graph.indptr,
            graph.indices,
            left.new_zeros(len(graph.indices)),
            (len(left), len(right)),
            check_invariants=False,
        )
    return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()


class _Product(torch.autograd.Function):
    """Â x. Since Â is symmetric, the backward pass is the same product."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, kernels: "TorchKernels", graph: Graph, x: Tensor) -> Tensor:
        ctx.kernels = kernels
        ctx.graph = graph
        return kernels.neighbour_sums(graph, graph.weights, x)

    @staticmethod
    @override
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _Product.apply(ctx.kernels, ctx.graph, grad)


class _WeightedProduct(torch.autograd.Function):
    """`Kernels.weighted_product`. The reverse edges' values make up the transposed matrix."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext, kernels: "TorchKernels", graph: Graph, values: Tensor, x: Tensor
    ) -> Tensor:
        ctx.kernels = kernels
        ctx.graph = graph
        ctx.save_for_backward(values, x)
        return kernels.neighbour_sums(graph, values, x)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, x = ctx.saved_tensors
        transposed = values.index_select(0, ctx.graph.reverse)
        grad_values = _edge_products(ctx.graph, grad, x) if ctx.needs_input_grad[2] else None
        grad_x = ctx.kernels.neighbour_sums(ctx.graph, transposed, grad)
        return None, None, grad_values, grad_x


class _LogPartition(torch.autograd.Function):
    """`Kernels.log_partition`. One pass over blocks of queries also gives both gradients."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        queries: Tensor,
        keys: Tensor,
        skip_diagonal: bool,
        keep: Tensor | None,
    ) -> Tensor:
        counted = queries.new_ones(len(queries)) if keep is None else keep.to(queries)
        shares = counted[:, None] / counted.sum()
        total = queries.new_zeros(())
        ctx.grad_queries = torch.empty_like(queries)
        ctx.grad_keys = torch.zeros_like(keys)
        queries_per_block = max(_MIN_QUERIES_PER_BLOCK, _LOGITS_PER_BLOCK // len(keys))
        for start in range(0, len(queries), queries_per_block):
            block = slice(start, start + queries_per_block)
            block_queries = queries[block]
            block_shares = shares[block]
            logits = block_queries @ keys.T
            if keep is not None:
                logits.masked_fill_(~keep, -math.inf)
            if skip_diagonal:
                logits.diagonal(start).fill_(-math.inf)
            largest = logits.amax(1, keepdim=True)
            powers = logits.sub_(largest).mul_(math.log2(math.e)).exp2_()
            sums = powers.sum(1, keepdim=True)
            total += (block_shares * (largest + sums.log())).sum()
            scale = block_shares / sums
            ctx.grad_queries[block] = powers @ keys * scale
            if ctx.needs_input_grad[1]:
                ctx.grad_keys.addmm_(powers.T, block_queries * scale)
        return total

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return ctx.grad_queries * grad, ctx.grad_keys * grad, None, None


class _SimilarityMean(torch.autograd.Function):
    """`Kernels.similarity_mean` for a guide of unit rows. `cpu.interests` derives its passes."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext, kernels: "TorchKernels", graph: Graph, unit: Tensor, x: Tensor
    ) -> Tensor:
        similarity = (1 + _edge_products(graph, unit, unit)) / 2
        totals = kernels.neighbour_sums(graph, similarity, x.new_ones(len(x), 1))
        scale = reciprocal_above(totals, MIN_SIMILARITY_SUM)
        mean = kernels.neighbour_sums(graph, similarity, x) * scale
        ctx.kernels = kernels
        ctx.graph = graph
        ctx.save_for_backward(unit, x, similarity, scale, mean)
        return mean

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, None, Tensor, Tensor]:
        unit, x, similarity, scale, mean = ctx.saved_tensors
        scaled = grad * scale  # H
        shift = (scaled * mean).sum(1, keepdim=True)  # q
        ones = torch.ones_like(shift)
        # One sampled product gives H_r·X_c + X_r·H_c - q_r - q_c.
        left = torch.cat([scaled, x, -shift, ones], dim=1)
        right = torch.cat([x, scaled, ones, -shift], dim=1)
        grad_cosine = _edge_products(ctx.graph, left, right) / 2
        grad_unit = ctx.kernels.neighbour_sums(ctx.graph, grad_cosine, unit)
        grad_x = ctx.kernels.neighbour_sums(ctx.graph, similarity, scaled)
        return None, None, grad_unit, grad_x


class _SumOfProducts(torch.autograd.Function):
    """Σ matrices[k] tables[k], added up in one buffer."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext, kernels: "TorchKernels", matrices: list[Sparse], *tables: Tensor
    ) -> Tensor:
        ctx.kernels = kernels
        ctx.matrices = matrices
        total = kernels.csr_product(matrices[0].csr, tables[0])
        for matrix, table in zip(matrices[1:], tables[1:], strict=True):
            kernels.csr_product(matrix.csr, table, add_to=total)
        return total

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_tables = [ctx.kernels.csr_product(matrix.transposed, grad) for matrix in ctx.matrices]
        return None, None, *grad_tables


class _LoopsAndGroups(torch.autograd.Function):
    """All that a CompGCN layer reads of x: `x @ weight + bias`, and each matrix times x.

    They are one function so that the gradient of x is added up in one buffer.
    """

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        kernels: "TorchKernels",
        matrices: list[Sparse],
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, ...]:
        ctx.kernels = kernels
        ctx.matrices = matrices
        ctx.save_for_backward(x, weight)
        loops = torch.addmm(bias, x, weight)
        groups = [kernels.csr_product(matrix.csr, x) for matrix in matrices]
        return loops, *groups

    @staticmethod
    @override
    @once_differentiable
    def backward(
        ctx: AutogradContext, grad_loops: Tensor, *grad_groups: Tensor
    ) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_x = grad_loops @ weight.T
        for matrix, grad in zip(ctx.matrices, grad_groups, strict=True):
            ctx.kernels.csr_product(matrix.transposed, grad, add_to=grad_x)
        return None, None, grad_x, x.T @ grad_loops, grad_loops.sum(0, keepdim=True)


class TorchKernels(Kernels):
    """The portable backend. Numba's and Triton's extend it, and fall back on it."""

    name = "torch"

    def neighbour_sums(self, matrix: Graph | Csr, weights: Tensor, x: Tensor) -> Tensor:
        """Return M x, shaped (rows, width), without gradients.

        Args:
            matrix: Says where M has entries.
            weights: M's value at each entry.
            x: A table shaped (columns, width).
        """
        return weighted_sums(matrix.indptr, matrix.indices, weights, x)

    def times_relation(self, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        """Return each row times the complex conjugate of its relation's row, entry by entry.

        Args:
            x: The rows, real or complex.
            z: The relations' table.
            relations: The relation of each row of `x`, in ascending order.
        """
        return x * z.conj().index_select(0, relations)

    @override
    def product(self, graph: Graph, x: Tensor) -> Tensor:
        return _Product.apply(self, graph, x)

    @override
    def weighted_product(self, graph: Graph, values: Tensor, x: Tensor) -> Tensor:
        return _WeightedProduct.apply(self, graph, values, x)

    @override
    def sparse_product(self, matrix: Sparse, x: Tensor) -> Tensor:
        return _SumOfProducts.apply(self, [matrix], x)

    @override
    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        product = self.neighbour_sums(matrix, matrix.weights, x)
        return product if add_to is None else add_to.add_(product)

    @override
    def gram_product(self, pairs: Csr, fixed: Tensor, x: Tensor) -> Tensor:
        return self.neighbour_sums(pairs, _edge_products(pairs, x, fixed), fixed)

    @override
    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        return _SimilarityMean.apply(self, graph, unit_rows(guide), x)

    @override
    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_diagonal: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        return _LogPartition.apply(queries, keys, skip_diagonal, keep)

    @override
    def relational_sums(
        self, graph: RelationGraph, x: Tensor, z: Tensor, weights: Tensor, operator: str
    ) -> Tensor:
        is_additive = operator in ("add", "sub")
        if is_additive:
            directions = [graph.additive_outward, graph.additive_inward]
        else:
            directions = [graph.outward, graph.inward]

        # All self-loops share one relation, so their composition folds into their matrix.
        loop_weight, loop_bias = fold_relation(operator, z[-1:], weights[2])
        gathers = [edges.gather for edges in directions]
        loops, *groups = _LoopsAndGroups.apply(self, gathers, x, loop_weight, loop_bias)

        spreads = [graph.loops]
        tables = [loops]
        for edges, messages, weight in zip(directions, groups, weights, strict=False):
            if not is_additive:
                messages, weight = self._compose_groups(edges, messages, z, weight, operator)
            if edges.merge is not None:
                messages = _SumOfProducts.apply(self, [edges.merge], messages)
            spreads.append(edges.spread)
            tables.append(messages @ weight)
        if is_additive:
            offsets = (z[:-1].unflatten(0, (2, -1)) @ weights[:2]).flatten(0, 1)
            spreads.append(graph.relation_weights)
            tables.append(offsets if operator == "add" else -offsets)
        return _SumOfProducts.apply(self, spreads, *tables)

    def _compose_groups(
        self, edges: EdgeGroups, x: Tensor, z: Tensor, weight: Tensor, operator: str
    ) -> tuple[Tensor, Tensor]:
        """Return each group's message, and the matrix that is still to be applied to it."""
        if operator == "mult":
            return self.times_relation(x, z, edges.relations), weight
        spectra = self.times_relation(Spectrum.apply(x), torch.fft.rfft(z), edges.relations)
        return torch.view_as_real(spectra).flatten(1), fold_inverse_transform(weight)
