"""NAC's 13 ways for a node to gather its neighbours. Each maps a width to the same width."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize
from typing_extensions import override

from recbole_siurec.node_search.neighbourhoods import Neighbourhoods

HEADS = 8
_MESSAGE_DROPOUT = 0.5
_CHEBYSHEV_TERMS = 5
_LEAKY_SLOPE = 0.2


class Aggregator(nn.Module):
    """One layer of a graph network."""

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        """Return new states for the graph's nodes from `h`. Both are shaped (nodes, width)."""
        raise NotImplementedError


class LinearPooling(Aggregator):
    """One matrix, and then a way to pool: `mlp`, `gcn`, `sage_sum` and `sage_max`."""

    def __init__(self, width: int, pooling: Literal["none", "gcn", "sum", "max"]) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        self.pooling = pooling

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h)
        # A sum without dropout is a plain sparse product.
        if self.pooling == "max" or (self.pooling == "sum" and self.training):
            dropout = _MESSAGE_DROPOUT if self.training else 0
            z = graph.kernels(z).pool_messages(graph, z, self.pooling == "max", dropout)
        elif self.pooling != "none":
            z = graph.multiply(self.pooling, z)
        return z + self.bias


class Sage(Aggregator):
    """GraphSAGE: a node's own state plus its neighbourhood's mean, at unit length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = nn.Linear(width, width)
        self.neighbours = nn.Linear(width, width, bias=False)

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        return normalize(self.node(h) + self.neighbours(graph.multiply("mean", h)))


class Gin(Aggregator):
    """GIN: a two-layer network on a node's state plus its neighbourhood's sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, width)

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        return self.second(self.first(h + graph.multiply("sum", h)).relu())


class Chebyshev(Aggregator):
    """ChebNet: the sum over m of T_m(L) h W_m, with the Chebyshev polynomials T_m."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.terms = nn.ModuleList(
            nn.Linear(width, width, bias=order == 0) for order in range(_CHEBYSHEV_TERMS)
        )

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        filtered = [h, graph.multiply("laplacian", h)]
        while len(filtered) < len(self.terms):
            filtered.append(2 * graph.multiply("laplacian", filtered[-1]) - filtered[-2])
        first, *rest = (term(x) for term, x in zip(self.terms, filtered, strict=True))
        return sum(rest, first)


def _dot_by_head(z: Tensor, vectors: Tensor) -> Tensor:
    """Return each head's slice of a row times that head's vector, shaped (rows, heads)."""
    identity = torch.eye(len(vectors), dtype=z.dtype, device=z.device)
    block_diagonal = (vectors[..., None] * identity[:, None]).flatten(0, 1)
    return z.flatten(1) @ block_diagonal


class Attention(Aggregator):
    """Graph attention. Its five variants differ in the score of an edge from j to i.

    With z = hW, and learned vectors a, b and g for each head:

    - `gat`: LeakyReLU(a . z_i + b . z_j)
    - `gat_sym`: that, plus the same for the edge from i to j
    - `gat_linear`: tanh((a + b) . z_j)
    - `gat_cos`: (a * z_i) . (b * z_j)
    - `gat_gen_linear`: g . tanh(a * z_i + b * z_j)
    """

    def __init__(self, width: int, variant: str, heads: int = HEADS) -> None:
        super().__init__()
        self.variant = variant
        self.heads = heads
        self.linear = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        n_vectors = 3 if variant == "gat_gen_linear" else 2
        self.vectors = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(heads, width // heads)) for _ in range(n_vectors)
        )

    def _score_edges(self, graph: Neighbourhoods, z: Tensor) -> Tensor:
        """Return the scores, shaped (edges, heads), for `z` shaped (nodes, heads, head width)."""
        a = self.vectors[0]
        b = self.vectors[1]
        if self.variant == "gat_cos":
            return graph.kernels(z).head_dots(graph, a * b * z, z)
        if self.variant == "gat_gen_linear":
            sums = graph.add_ends((a * z).flatten(1), (b * z).flatten(1))
            return _dot_by_head(sums.tanh_(), self.vectors[2])
        if self.variant == "gat_linear":
            return _dot_by_head(z, a + b).tanh().index_select(0, graph.senders)
        scores = leaky_relu(graph.add_ends(_dot_by_head(z, a), _dot_by_head(z, b)), _LEAKY_SLOPE)
        if self.variant == "gat_sym":
            return scores + scores.index_select(0, graph.reverse)
        return scores

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h).unflatten(1, (self.heads, -1))
        kernels = graph.kernels(z)
        scores = self._score_edges(graph, z)
        if graph.softmax_over == "sender" and self.variant != "gat":
            mirrored = kernels.edge_softmax(graph, scores.index_select(0, graph.reverse))
            attention = mirrored.index_select(0, graph.reverse)
        else:
            attention = kernels.edge_softmax(graph, scores)
        attention = graph.dropout(attention, _MESSAGE_DROPOUT, self.training)
        return kernels.head_sums(graph, attention, z).flatten(1) + self.bias


class GeniePath(Aggregator):
    """GeniePath: attention with one head, and then one step of an LSTM from an empty state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width, "gat", heads=1)
        self.gates = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(3))

    @override
    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        gathered = self.attention(graph, h).tanh()
        output_gate, input_gate, cell = (gate(gathered) for gate in self.gates)
        return output_gate.sigmoid() * (input_gate.sigmoid() * cell.tanh()).tanh()


# What builds each aggregator from a width.
AGGREGATORS: dict[str, Callable[[int], Aggregator]] = {
    "mlp": partial(LinearPooling, pooling="none"),
    "gcn": partial(LinearPooling, pooling="gcn"),
    "sage": Sage,
    "sage_sum": partial(LinearPooling, pooling="sum"),
    "sage_max": partial(LinearPooling, pooling="max"),
    "gin": Gin,
    "cheb": Chebyshev,
    "geniepath": GeniePath,
    "gat": partial(Attention, variant="gat"),
    "gat_sym": partial(Attention, variant="gat_sym"),
    "gat_linear": partial(Attention, variant="gat_linear"),
    "gat_cos": partial(Attention, variant="gat_cos"),
    "gat_gen_linear": partial(Attention, variant="gat_gen_linear"),
}
