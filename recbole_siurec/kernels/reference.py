"""Every operation written plainly, by gather and scatter under autograd.

This class is the interface: the faster backends subclass it and are tested against it.
A layer also returns its input at the batch's rows. The table then has one consumer, so a fused
backend never has to add two table-sized gradients.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.kernels.composition import compose
from recbole_siurec.kernels.csr import Csr, Sparse
from recbole_siurec.kernels.edges import Edges
from recbole_siurec.kernels.functional import (
    mean_of_kept,
    reciprocal_above,
    top_unseen,
    unit_rows,
    with_noise,
)
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.kernels.relations import RelationGraph

MIN_SIMILARITY_SUM = 1e-6
SCORES_PER_BLOCK = 1 << 22


def _scattered_product(matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
    counts = matrix.indptr.diff().long()
    out = x.new_zeros(len(counts), x.shape[1]) if add_to is None else add_to
    messages = matrix.weights[:, None] * x.index_select(0, matrix.indices)
    return out.index_add_(0, torch.repeat_interleave(counts, output_size=len(messages)), messages)


class Kernels:
    name = "reference"

    def keeps_shapes(self, x: Tensor) -> bool:
        """Whether no shape may depend on a tensor's values: a GPU would stall to report them."""
        return x.device.type != "cpu"

    def product(self, graph: Graph, x: Tensor) -> Tensor:
        """Â x."""
        return self.weighted_product(graph, graph.weights, x)

    def weighted_product(self, graph: Graph, values: Tensor, x: Tensor) -> Tensor:
        """M x, where M has these values on the graph's edges and need not be symmetric."""
        messages = values[:, None] * x.index_select(0, graph.indices)
        return torch.zeros_like(x).index_add(0, graph.edge_rows(), messages)

    def sparse_product(self, matrix: Sparse, x: Tensor) -> Tensor:
        """M x for any constant sparse M."""
        return _scattered_product(matrix.plain, x)

    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """M x for any sparse M, added in place to `add_to` if given. It has no gradient."""
        return _scattered_product(matrix, x.detach(), add_to)

    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        """The mean of `x` over each node's neighbours, weighted by (1 + cos)/2 in `guide`."""
        rows, unit = graph.edge_rows(), unit_rows(guide)
        cosine = (unit.index_select(0, rows) * unit.index_select(0, graph.indices)).sum(1)
        similarity = (1 + cosine[:, None]) / 2
        totals = x.new_zeros(len(x), 1).index_add(0, rows, similarity)
        sums = torch.zeros_like(x).index_add(0, rows, similarity * x.index_select(0, graph.indices))
        return sums * reciprocal_above(totals, MIN_SIMILARITY_SUM)

    def linear_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor]:
        """Â x (only at `rows` in the last layer), and x at `rows`."""
        out = self.product(graph, x)
        return out.index_select(0, rows.nodes) if last else out, x.index_select(0, rows.nodes)

    def linear_layers(
        self, graphs: Sequence[Graph], x: Tensor, rows: Rows, noise: float = 0.0
    ) -> list[Tensor]:
        """x and its product with each graph in turn, at `rows`. Each product gets `with_noise`."""
        layers = []
        for depth, graph in enumerate(graphs, 1):
            x, layer = self.linear_layer(graph, x, rows, last=depth == len(graphs))
            x = with_noise(x, noise) if noise else x
            layers.append(layer)
        return [*layers, x if graphs else x.index_select(0, rows.nodes)]

    def sub_interest_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """SIURec's Z + F (only at `rows` in the last layer), x at `rows`, and F at `rows`."""
        coarse = self.product(graph, x)
        fine = self.similarity_mean(graph, coarse, x)
        out = coarse + fine
        return (
            out.index_select(0, rows.nodes) if last else out,
            x.index_select(0, rows.nodes),
            fine.index_select(0, rows.nodes),
        )

    def sub_interest_sum(
        self, graph: Graph, x: Tensor, rows: Rows, n_layers: int, places: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The sum of SIURec's layers at `rows`, x's sum of squares, and each F at `places`.

        These are places among the rows, each given once unless `keeps_shapes`.
        """
        (x, squares), layers, interests = self.with_square_sum(x), [], []
        for depth in range(1, n_layers + 1):
            x, layer, fine = self.sub_interest_layer(graph, x, rows, last=depth == n_layers)
            layers.append(layer)
            interests.append(fine.index_select(0, places))
        return sum(layers, x), squares, interests

    def chebyshev_series(self, inner: Csr, outer: Csr, x: Tensor, terms: list[float]) -> Tensor:
        """terms[0] x + 2 Σ terms[k] T_k(I + outer inner / 2) x, by Clenshaw's recurrence.

        There is no gradient, and x may be sparse.
        """
        newer, older = (torch.zeros(x.shape, device=x.device) for _ in range(2))
        newer.add_(x, alpha=terms[-1])
        for term in terms[-2:0:-1]:
            older.lerp_(newer, 2).add_(x, alpha=term)
            newer, older = self.csr_product(outer, self.csr_product(inner, newer), older), newer
        older.sub_(newer).mul_(-2).add_(x, alpha=terms[0])
        return self.csr_product(outer, self.csr_product(inner, newer), older)

    def rough(self) -> "Kernels":
        """These kernels, free to keep only two or three digits."""
        return self

    def unit_rows(self, x: Tensor) -> Tensor:
        return unit_rows(x)

    def log_partition_at(self, queries: Tensor, ids: Tensor, keys: Tensor) -> Tensor:
        """`log_partition` of these queries. A backend may score a repeated one just once."""
        return self.log_partition(queries.index_select(0, ids), keys)

    def stepping(self, optimizer: torch.optim.Optimizer) -> AbstractContextManager[None]:
        """Around a backward pass that `optimizer.step()` follows at once.

        A backend may make a table's step itself, and then leaves that table without a gradient.
        """
        return nullcontext()

    def relational_sums(
        self, graph: RelationGraph, x: Tensor, z: Tensor, weights: Tensor, operator: str
    ) -> Tensor:
        """CompGCN's normalised sum of messages. `weights` stacks W for out, in and loop edges."""
        heads, relations, tails = graph.triples
        nodes = torch.arange(len(x), device=x.device)
        kinds = (
            (heads, relations, tails),
            (tails, relations + graph.n_relations, heads),
            (nodes, torch.full_like(nodes, 2 * graph.n_relations), nodes),
        )
        sums = torch.zeros_like(x)
        for weight, (source, relation, target) in zip(weights, kinds, strict=True):
            messages = compose(operator, x.index_select(0, source), z.index_select(0, relation))
            scale = (graph.degrees[source] * graph.degrees[target]).rsqrt()
            sums = sums.index_add(0, target, scale[:, None] * (messages @ weight))
        return sums

    def normalise_and_activate(
        self, x: Tensor, norm: nn.BatchNorm1d, dropout: float, rectify: bool
    ) -> Tensor:
        """Batch norm, dropout while `norm` is training, and ReLU if `rectify`."""
        x = nn.functional.dropout(norm(x), dropout, norm.training)
        return x.relu() if rectify else x

    def dropped(self, x: Tensor, share: float) -> Tensor:
        return nn.functional.dropout(x, share)

    def pooled(self, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        """The sum or the entry-wise maximum of each node's messages, after dropout on them."""
        messages = self.dropped(z.index_select(0, edges.senders), dropout)
        return (edges.max_at_receivers if largest else edges.sum_at_receivers)(messages)

    def head_dots(self, edges: Edges, own: Tensor, other: Tensor) -> Tensor:
        """own[receiver] · other[sender], as edges x heads. Tables are nodes x heads x width."""
        return torch.linalg.vecdot(
            own.index_select(0, edges.receivers), other.index_select(0, edges.senders)
        )

    def edge_softmax(self, edges: Edges, scores: Tensor) -> Tensor:
        """The softmax of each column over each receiver's edges."""
        largest = edges.max_at_receivers(scores.detach())
        powers = (scores - largest.index_select(0, edges.receivers)).exp()
        return powers / edges.sum_at_receivers(powers).index_select(0, edges.receivers)

    def head_sums(self, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        """The sums of z (nodes x heads x width) under these weights (edges x heads)."""
        return edges.sum_at_receivers(weights[..., None] * z.index_select(0, edges.senders))

    def with_square_sum(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`x`, to be used in its place from here on, and the sum of its squares."""
        return x, x.square().sum()

    def row_square_sum(self, x: Tensor, rows: Tensor) -> Tensor:
        """The sum of squares of x[rows], repeats kept."""
        return x.index_select(0, rows).square().sum()

    def bpr(self, x: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        """The mean of softplus(negative score - positive score) over triples of rows of `x`."""
        gap = x.index_select(0, negatives) - x.index_select(0, positives)
        return softplus((x.index_select(0, users) * gap).sum(1)).mean()

    def mean_bpr(
        self, layers: list[Tensor], users: Tensor, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`bpr` of the layers' mean, and the sum of squares of the triples' rows of the first."""
        mean, rows = sum(layers[1:], layers[0]) / len(layers), (users, positives, negatives)
        return self.bpr(mean, *rows), self.row_square_sum(layers[0], torch.cat(rows))

    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """log mean exp(-2 |a - b|²) over the pairs of unit rows; 0 with fewer than two rows.

        Only the rows marked in `keep` count, if it is given.
        """
        pairs, unit = ~torch.eye(len(x), dtype=torch.bool, device=x.device), unit_rows(x)
        pairs = pairs if keep is None else pairs & keep & keep[:, None]
        potential = torch.exp(4 * (unit @ unit.T - 1)).where(pairs, 0).sum()
        none = pairs.sum() == 0
        return torch.log((potential + none) / (pairs.sum() + none))

    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_own: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        """The mean over a of log Σ_b exp(query_a · key_b); without b = a if `skip_own`.

        `keep` marks the rows that count, as queries and as keys alike.
        """
        logits = queries @ keys.T
        if skip_own:
            logits = logits.diagonal_scatter(logits.new_full([len(queries)], -math.inf))
        logits = logits if keep is None else logits.where(keep, -math.inf)
        return mean_of_kept(logits.logsumexp(1), keep)

    def top_items(
        self, users: Tensor, items: Tensor, seen: sp.csr_array, k: int
    ) -> tuple[Tensor, Tensor]:
        """`top_unseen` of the inner products, which are never all held at once."""
        step = max(1, SCORES_PER_BLOCK // len(items))
        blocks = [
            top_unseen(users[start : start + step] @ items.T, seen[start : start + step], k)
            for start in range(0, len(users), step)
        ]
        return torch.cat([block[0] for block in blocks]), torch.cat([block[1] for block in blocks])
