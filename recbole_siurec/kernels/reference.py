"""Every operation written plainly, by gather and scatter under autograd."""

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

MIN_SIMILARITY_SUM = 1e-6  # A node whose similarities add up to no more has a mean of zero.
UNIFORMITY_SCALE = 4  # For unit rows, -2 |a - b|² is 4 (a · b - 1).
MIN_RESIDUAL = 1e-12  # Conjugate gradients stop at this square, before rounding takes over.
PAIRS_PER_GROUP = 32  # So many pairs share their candidates, which then stay in the cache.
_SCORES_PER_BLOCK = 1 << 22


def _scattered_product(matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
    row_lengths = matrix.indptr.diff().long()
    out = x.new_zeros(len(row_lengths), x.shape[1]) if add_to is None else add_to
    messages = matrix.weights[:, None] * x.index_select(0, matrix.indices)
    rows = torch.repeat_interleave(row_lengths, output_size=len(messages))
    return out.index_add_(0, rows, messages)


class Kernels:
    """The interface of all backends. The faster ones subclass it, and are tested against it.

    Â is a `Graph`'s normalised adjacency matrix. A table has a row for each node, and a table "at
    the batch" has only the rows of a `Rows`.

    A layer also returns its input at the batch. The input table then has one consumer, so a fused
    backend never has to add two table-sized gradients.

    Attributes:
        name: The value of the setting `backend` that stands for these kernels.
    """

    name = "reference"

    # What a backend allows

    def keeps_shapes(self, x: Tensor) -> bool:
        """Return whether, where `x` is, no shape may depend on values: a GPU would stall on it."""
        return x.device.type != "cpu"

    def with_low_precision(self) -> "Kernels":
        """Return a form of these kernels that is free to keep only two or three digits."""
        return self

    def stepping(self, optimizer: torch.optim.Optimizer) -> AbstractContextManager[None]:
        """Return a context for a backward pass that the step of `optimizer` follows at once.

        A backend may make a table's step itself, and then leaves that table without a gradient.
        """
        return nullcontext()

    # Sparse products

    def product(self, graph: Graph, x: Tensor) -> Tensor:
        """Return Â x for this `graph` and the table `x`, shaped (n_nodes, width)."""
        return self.weighted_product(graph, graph.weights, x)

    def weighted_product(self, graph: Graph, values: Tensor, x: Tensor) -> Tensor:
        """Return M x, shaped (n_nodes, width), with gradients for both M and x.

        Args:
            graph: Says where M has entries.
            values: M's value on each edge. M need not be symmetric.
            x: The table.
        """
        messages = values[:, None] * x.index_select(0, graph.indices)
        return torch.zeros_like(x).index_add(0, graph.edge_rows(), messages)

    def sparse_product(self, matrix: Sparse, x: Tensor) -> Tensor:
        """Return the product of any constant sparse `matrix` and `x`, with a gradient for `x`."""
        return _scattered_product(matrix.csr, x)

    def csr_product(self, matrix: Csr, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """Return M x, shaped (rows, width), without a gradient.

        Args:
            matrix: M, shaped (rows, columns).
            x: A table shaped (columns, width).
            add_to: A table to which the product is added in place. It is then the result.
        """
        return _scattered_product(matrix, x.detach(), add_to)

    def chebyshev_series(self, inner: Csr, outer: Csr, x: Tensor, terms: list[float]) -> Tensor:
        """Return terms[0] x + 2 Σ terms[k] T_k(I + outer inner / 2) x, without a gradient.

        T_k is the Chebyshev polynomial of degree k. The sum is taken by Clenshaw's recurrence.

        Args:
            inner: The matrix that is applied first, shaped (m, n).
            outer: The matrix that is applied second, shaped (n, m).
            x: A dense or sparse table, shaped (n, width).
            terms: The coefficients, from degree 0 up.
        """
        newer = torch.zeros(x.shape, device=x.device)
        older = torch.zeros(x.shape, device=x.device)
        newer.add_(x, alpha=terms[-1])
        for term in reversed(terms[1:-1]):
            older.lerp_(newer, 2).add_(x, alpha=term)  # 2 newer - older + term x
            newest = self.csr_product(outer, self.csr_product(inner, newer), older)
            older = newer
            newer = newest
        older.sub_(newer).mul_(-2).add_(x, alpha=terms[0])
        return self.csr_product(outer, self.csr_product(inner, newer), older)

    # Least squares

    def gram_product(self, pairs: Csr, fixed: Tensor, x: Tensor) -> Tensor:
        """Return Σ_c (x_r · y_c) y_c for each row r, over its columns c, without a gradient.

        Args:
            pairs: Says which columns each row has. Its values are ignored.
            fixed: The columns' vectors y, shaped (columns, width).
            x: The rows' vectors, shaped (rows, width).
        """
        rows = torch.repeat_interleave(pairs.indptr.diff().long(), output_size=len(pairs.indices))
        neighbours = fixed.index_select(0, pairs.indices)
        products = torch.linalg.vecdot(x.index_select(0, rows), neighbours)
        return torch.zeros_like(x).index_add_(0, rows, products[:, None] * neighbours)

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
        """Take steps of preconditioned conjugate gradients, each row on a loss of its own.

            loss_r = Σ_c (x_r · y_c − 1)² + Σ_k (weight_k + penalty_r) x_rk²

        Args:
            pairs: A 0/1 matrix that says which columns c each row r has.
            fixed: The columns' vectors y, shaped (columns, width).
            x: The rows' start values, shaped (rows, width). They may be overwritten.
            weights: The weight of each coordinate's square, shaped (width,).
            mean_squares: About the mean square of each coordinate of y, for the preconditioner.
            penalties: Each row's further weight on all of its squares, shaped (rows,).
            n_steps: The most steps for a row.

        Returns:
            The rows' new vectors.
        """
        diagonal = weights + penalties[:, None]
        preconditioner = 1 / (diagonal + pairs.indptr.diff()[:, None] * mean_squares)
        residual = self.csr_product(pairs, fixed) - self.gram_product(pairs, fixed, x)
        residual -= diagonal * x
        direction = preconditioner * residual
        size = (residual * direction).sum(1, keepdim=True)
        for _ in range(n_steps):
            is_unsolved = size > MIN_RESIDUAL
            product = diagonal * direction + self.gram_product(pairs, fixed, direction)
            step = (size / (direction * product).sum(1, keepdim=True)).where(is_unsolved, 0)
            x = x + step * direction
            residual = residual - step * product
            next_size = (residual * residual * preconditioner).sum(1, keepdim=True)
            momentum = (next_size / size).where(is_unsolved, 0)
            direction = preconditioner * residual + momentum * direction
            size = next_size
        return x

    # Layers on the user-item graph

    def linear_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor]:
        """Return Â x, and x at the batch.

        Args:
            graph: Â.
            x: The layer's input table.
            rows: The batch's rows.
            last: Whether this is the last layer, whose output is needed only at the batch.
        """
        out = self.product(graph, x)
        if last:
            out = out.index_select(0, rows.nodes)
        return out, x.index_select(0, rows.nodes)

    def linear_layers(
        self, graphs: Sequence[Graph], x: Tensor, rows: Rows, noise: float = 0.0
    ) -> list[Tensor]:
        """Return x and its product with each graph in turn, all at the batch.

        Args:
            graphs: One graph for each layer.
            x: The first layer's input table.
            rows: The batch's rows.
            noise: The length by which `with_noise` moves the rows of each product.
        """
        if not graphs:
            return [x.index_select(0, rows.nodes)]
        layers = []
        for depth, graph in enumerate(graphs, 1):
            x, layer = self.linear_layer(graph, x, rows, last=depth == len(graphs))
            if noise:
                x = with_noise(x, noise)
            layers.append(layer)
        return [*layers, x]

    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        """Return a weighted mean over each node's neighbours, shaped (n_nodes, width).

        Args:
            graph: Says who the neighbours are.
            guide: A table in which a neighbour at cosine c from the node weighs (1 + c) / 2.
            x: The table that is averaged.
        """
        rows = graph.edge_rows()
        unit = unit_rows(guide)
        cosine = (unit.index_select(0, rows) * unit.index_select(0, graph.indices)).sum(1)
        similarity = (1 + cosine[:, None]) / 2
        totals = x.new_zeros(len(x), 1).index_add(0, rows, similarity)
        sums = torch.zeros_like(x).index_add(0, rows, similarity * x.index_select(0, graph.indices))
        return sums * reciprocal_above(totals, MIN_SIMILARITY_SUM)

    def sub_interest_layer(
        self, graph: Graph, x: Tensor, rows: Rows, last: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Apply one layer of SIURec.

        Its coarse part is Z = Â x, and its fine part F is the `similarity_mean` of x guided by Z.

        Args:
            graph: Â.
            x: The layer's input table.
            rows: The batch's rows.
            last: Whether this is the last layer, whose output is needed only at the batch.

        Returns:
            The output Z + F, x at the batch, and F at the batch.
        """
        coarse = self.product(graph, x)
        fine = self.similarity_mean(graph, coarse, x)
        out = coarse + fine
        if last:
            out = out.index_select(0, rows.nodes)
        return out, x.index_select(0, rows.nodes), fine.index_select(0, rows.nodes)

    def sub_interest_sum(
        self, graph: Graph, x: Tensor, rows: Rows, n_layers: int, fine_idx: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Apply all layers of SIURec.

        Args:
            graph: Â.
            x: The first layer's input table.
            rows: The batch's rows.
            n_layers: The number of layers.
            fine_idx: The indices, among the batch's rows, at which the fine parts are wanted.
                None of them may repeat, unless `keeps_shapes`.

        Returns:
            The sum of x and all layers' outputs at the batch, the sum of squares of the whole of
            x, and each layer's fine part, shaped (len(fine_idx), width).
        """
        x, square_sum = self.with_square_sum(x)
        layers = []
        fine_parts = []
        for depth in range(1, n_layers + 1):
            x, layer, fine = self.sub_interest_layer(graph, x, rows, last=depth == n_layers)
            layers.append(layer)
            fine_parts.append(fine.index_select(0, fine_idx))
        return sum(layers, x), square_sum, fine_parts

    # Layers on a knowledge graph

    def relational_sums(
        self, graph: RelationGraph, x: Tensor, z: Tensor, weights: Tensor, operator: str
    ) -> Tensor:
        """Return CompGCN's normalised sum of messages at each entity, shaped (entities, width).

        Args:
            graph: The knowledge graph, with R relations.
            x: The entities' table.
            z: The relations' table, shaped (2R + 1, width).
            weights: The matrices for outward edges, inward edges and self-loops, shaped
                (3, width, width).
            operator: How an entity is composed with a relation, as for `compose`.
        """
        heads, relations, tails = graph.triples
        entities = torch.arange(len(x), device=x.device)
        directions = (
            (heads, relations, tails),
            (tails, relations + graph.n_relations, heads),
            (entities, torch.full_like(entities, 2 * graph.n_relations), entities),
        )
        sums = torch.zeros_like(x)
        for weight, (source, relation, target) in zip(weights, directions, strict=True):
            messages = compose(operator, x.index_select(0, source), z.index_select(0, relation))
            scale = (graph.degrees[source] * graph.degrees[target]).rsqrt()
            sums = sums.index_add(0, target, scale[:, None] * (messages @ weight))
        return sums

    def normalise_and_activate(
        self, x: Tensor, norm: nn.BatchNorm1d, dropout: float, rectify: bool
    ) -> Tensor:
        """Return a table after batch norm, dropout and ReLU.

        Args:
            x: The table.
            norm: The batch norm. There is dropout only while it is training.
            dropout: The share of entries to drop.
            rectify: Whether to apply the ReLU.
        """
        x = nn.functional.dropout(norm(x), dropout, norm.training)
        return x.relu() if rectify else x

    # Message passing with a value on each edge

    def dropout(self, x: Tensor, share: float) -> Tensor:
        """Return `x` after dropout of this `share` of its entries."""
        return nn.functional.dropout(x, share)

    def pool_messages(self, edges: Edges, z: Tensor, largest: bool, dropout: float) -> Tensor:
        """Return the pool of the messages that each node receives, shaped (n_nodes, width).

        Args:
            edges: The graph.
            z: The message that each node sends, shaped (n_nodes, width).
            largest: Whether the pool is the entry-wise maximum. Otherwise it is the sum.
            dropout: The share of entries to drop, drawn anew for each edge.
        """
        messages = self.dropout(z.index_select(0, edges.senders), dropout)
        if largest:
            return edges.max_at_receivers(messages)
        return edges.sum_at_receivers(messages)

    def head_dots(self, edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
        """Return the receiver's query times the sender's key, shaped (edges, heads).

        Args:
            edges: The graph.
            queries: The nodes' vectors as receivers, shaped (n_nodes, heads, width).
            keys: The nodes' vectors as senders, in the same shape.
        """
        return torch.linalg.vecdot(
            queries.index_select(0, edges.receivers), keys.index_select(0, edges.senders)
        )

    def edge_softmax(self, edges: Edges, scores: Tensor) -> Tensor:
        """Return the softmax of `scores`, shaped (edges, heads), over each receiver's `edges`."""
        largest = edges.max_at_receivers(scores.detach())
        powers = (scores - largest.index_select(0, edges.receivers)).exp()
        return powers / edges.sum_at_receivers(powers).index_select(0, edges.receivers)

    def head_sums(self, edges: Edges, weights: Tensor, z: Tensor) -> Tensor:
        """Return each node's weighted sum of messages, shaped (n_nodes, heads, width).

        Args:
            edges: The graph.
            weights: The weight of each message, shaped (edges, heads).
            z: The message that each node sends, shaped (n_nodes, heads, width).
        """
        return edges.sum_at_receivers(weights[..., None] * z.index_select(0, edges.senders))

    # Losses

    def unit_rows(self, x: Tensor) -> Tensor:
        """Return the rows of `x` scaled to unit length. A zero row stays zero."""
        return unit_rows(x)

    def with_square_sum(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return a table to use instead of `x` from here on, and the sum of its squares."""
        return x, x.square().sum()

    def row_square_sum(self, x: Tensor, rows: Tensor) -> Tensor:
        """Return the sum of squares of these `rows` of `x`. A repeated row counts each time."""
        return x.index_select(0, rows).square().sum()

    def bpr(self, x: Tensor, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        """Return the mean over triples of softplus(negative's score - positive's score).

        Args:
            x: A table of users' and items' vectors. A score is an inner product of its rows.
            users: The row of each triple's user.
            positives: The row of each triple's positive item.
            negatives: The row of each triple's negative item.
        """
        gap = x.index_select(0, negatives) - x.index_select(0, positives)
        return softplus((x.index_select(0, users) * gap).sum(1)).mean()

    def hardest_negatives(
        self,
        graph: Graph,
        x: Tensor,
        rows: Rows,
        users: Tensor,
        negatives: Tensor,
        candidates: Tensor,
    ) -> Tensor:
        """Return for each pair whichever scores highest: its negative, or one of some candidates.

        Args:
            graph: The training pairs. A candidate that the user has taken is passed over.
            x: The vectors at the batch. A score is an inner product of two rows.
            rows: The batch's rows.
            users: The row of each pair's user.
            negatives: The row of an item that each pair's user has not taken.
            candidates: Rows of items, shaped (groups, candidates). Each `PAIRS_PER_GROUP`
                consecutive pairs share one group's.

        Returns:
            The row of each pair's hardest negative.
        """
        x = x.detach()
        hardest = []
        groups_per_block = max(1, _SCORES_PER_BLOCK // (PAIRS_PER_GROUP * candidates.shape[1]))
        for first_group in range(0, len(candidates), groups_per_block):
            groups = candidates[first_group : first_group + groups_per_block]
            first_pair = first_group * PAIRS_PER_GROUP
            block = slice(first_pair, first_pair + len(groups) * PAIRS_PER_GROUP)
            user_vectors = x[users[block]]
            n_pairs = len(user_vectors)
            padded = nn.functional.pad(user_vectors, (0, 0, 0, -n_pairs % PAIRS_PER_GROUP))
            scores = padded.unflatten(0, (-1, PAIRS_PER_GROUP)) @ x[groups].mT
            items = groups.repeat_interleave(PAIRS_PER_GROUP, dim=0)[:n_pairs]
            is_taken = graph.find_edges(rows.nodes[users[block], None], rows.nodes[items]) >= 0
            best, choice = scores.flatten(0, 1)[:n_pairs].masked_fill(is_taken, -math.inf).max(1)
            is_harder = best > torch.linalg.vecdot(user_vectors, x[negatives[block]])
            hardest.append(
                items.gather(1, choice[:, None])[:, 0].where(is_harder, negatives[block])
            )
        return torch.cat(hardest)

    def mean_bpr(
        self, layers: list[Tensor], users: Tensor, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `bpr` of the layers' mean, and the first layer's sum of squares at the triples.

        Args:
            layers: Tables of one shape.
            users: The row of each triple's user.
            positives: The row of each triple's positive item.
            negatives: The row of each triple's negative item.
        """
        mean = sum(layers[1:], layers[0]) / len(layers)
        loss = self.bpr(mean, users, positives, negatives)
        return loss, self.row_square_sum(layers[0], torch.cat([users, positives, negatives]))

    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """Return log mean exp(-2 |a - b|²) over all pairs of rows, or 0 if there is no pair.

        Args:
            x: The rows. They are scaled to unit length first.
            keep: A mask of the rows that count. Without it, all do.
        """
        is_pair = ~torch.eye(len(x), dtype=torch.bool, device=x.device)
        if keep is not None:
            is_pair = is_pair & keep & keep[:, None]
        unit = unit_rows(x)
        potential = torch.exp(UNIFORMITY_SCALE * (unit @ unit.T - 1)).where(is_pair, 0).sum()
        # Adding the flag gives log(1 / 1) without a branch, at which a GPU would stall.
        has_no_pair = is_pair.sum() == 0
        return torch.log((potential + has_no_pair) / (is_pair.sum() + has_no_pair))

    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_diagonal: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        """Return InfoNCE's denominator: the mean over a of log Σ_b exp(query_a · key_b).

        Args:
            queries: A table shaped (queries, width).
            keys: A table shaped (keys, width).
            skip_diagonal: Whether to leave out the terms with b = a.
            keep: A mask of the rows that count, as queries and as keys alike.
        """
        logits = queries @ keys.T
        if skip_diagonal:
            logits = logits.diagonal_scatter(logits.new_full([len(queries)], -math.inf))
        if keep is not None:
            logits = logits.where(keep, -math.inf)
        return mean_of_kept(logits.logsumexp(1), keep)

    def log_partition_at(self, queries: Tensor, ids: Tensor, keys: Tensor) -> Tensor:
        """Return the `log_partition` of some rows of a table of queries.

        Args:
            queries: A table shaped (rows, width).
            ids: The rows that are the queries. A backend may score a repeated row just once.
            keys: A table shaped (keys, width).
        """
        return self.log_partition(queries.index_select(0, ids), keys)

    # Ranking

    def top_items(
        self, users: Tensor, items: Tensor, seen: sp.csr_array, k: int
    ) -> tuple[Tensor, Tensor]:
        """Find each user's best unseen items by inner product, without holding all the scores.

        Args:
            users: The users' vectors, shaped (users, width).
            items: All items' vectors, shaped (n_items, width).
            seen: The items to leave out, shaped (users, n_items).
            k: The length of each list.

        Returns:
            The best scores and their items, as from `top_unseen`.
        """
        users_per_block = max(1, _SCORES_PER_BLOCK // len(items))
        best_scores = []
        best_items = []
        for start in range(0, len(users), users_per_block):
            block = slice(start, start + users_per_block)
            block_scores, block_items = top_unseen(users[block] @ items.T, seen[block], k)
            best_scores.append(block_scores)
            best_items.append(block_items)
        return torch.cat(best_scores), torch.cat(best_items)
