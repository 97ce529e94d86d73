"""NAC's 13 ways for a node to gather its neighbours. Each maps a width to the same width."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from recbole_siurec.kernels import Kernels, choose, for_width
from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.kernels.edges import Edges

HEADS = 8
_MESSAGE_DROPOUT = 0.5
_CHEBYSHEV_TERMS = 5


class Neighbourhoods(Edges):
    """An undirected graph. Its edges give each node its neighbours and itself."""

    def __init__(
        self, adjacency: sp.csr_array, backend: str = "auto", softmax_over: str = "receiver"
    ) -> None:
        looped = (adjacency + sp.eye_array(adjacency.shape[0], dtype=bool)).tocsr()
        super().__init__(looped)
        self.backend, self.softmax_over = backend, softmax_over
        rows, columns = self.receivers.numpy(), self.senders.numpy()
        sizes = np.bincount(rows).astype(float)
        degrees = (sizes - 1).clip(1)
        values = {
            "sum": np.ones(len(rows)),
            "mean": 1 / sizes[rows],
            "gcn": (sizes[rows] * sizes[columns]) ** -0.5,
            "laplacian": (rows != columns) * -((degrees[rows] * degrees[columns]) ** -0.5),
        }
        self.matrices = nn.ModuleDict(
            {name: Sparse(value, rows, columns, looped.shape) for name, value in values.items()}
        )

    def kernels(self, x: Tensor) -> Kernels:
        return choose(for_width(self.backend, x.shape[1:].numel()), x.device, x.dtype)

    def times(self, name: str, x: Tensor) -> Tensor:
        return self.kernels(x).sparse_product(self.matrices[name], x)  # type: ignore[arg-type]

    def ends_added(self, own: Tensor, other: Tensor) -> Tensor:
        """own[receiver] + other[sender] for each edge."""
        return self.kernels(own).sparse_product(self.ends, torch.cat([own, other]))

    def dropped(self, x: Tensor, share: float, training: bool) -> Tensor:
        return self.kernels(x).dropped(x, share) if training else x


class Linear(nn.Module):
    """mlp, gcn, sage_sum and sage_max: one matrix, and then a way to pool."""

    def __init__(self, width: int, pooling: str) -> None:
        super().__init__()
        self.linear, self.pooling = nn.Linear(width, width, bias=False), pooling
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h)
        if self.pooling == "max" or (self.pooling == "sum" and self.training):
            dropout = _MESSAGE_DROPOUT if self.training else 0
            z = graph.kernels(z).pooled(graph, z, self.pooling == "max", dropout)
        elif self.pooling != "none":
            z = graph.times(self.pooling, z)
        return z + self.bias


class Sage(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.others = nn.Linear(width, width), nn.Linear(width, width, bias=False)

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        return normalize(self.own(h) + self.others(graph.times("mean", h)))


class Gin(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        return self.second(self.first(h + graph.times("sum", h)).relu())


class Chebyshev(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.terms = nn.ModuleList(
            nn.Linear(width, width, bias=order == 0) for order in range(_CHEBYSHEV_TERMS)
        )

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        powers = [h, graph.times("laplacian", h)]
        while len(powers) < len(self.terms):
            powers.append(2 * graph.times("laplacian", powers[-1]) - powers[-2])
        first, *rest = (term(power) for term, power in zip(self.terms, powers, strict=True))
        return sum(rest, first)


def _by_head(z: Tensor, vectors: Tensor) -> Tensor:
    """Each head's part of a row times that head's vector, as one matrix product."""
    identity = torch.eye(len(vectors), dtype=z.dtype, device=z.device)
    return z.flatten(1) @ (vectors[..., None] * identity[:, None]).flatten(0, 1)


class Attention(nn.Module):
    def __init__(self, width: int, kind: str, heads: int = HEADS) -> None:
        super().__init__()
        self.kind, self.heads = kind, heads
        self.linear = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        self.vectors = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(heads, width // heads))
            for _ in range(3 if kind == "gat_gen_linear" else 2)
        )

    def _scores(self, graph: Neighbourhoods, z: Tensor) -> Tensor:
        a, b, *g = self.vectors
        if self.kind == "gat_cos":
            return graph.kernels(z).head_dots(graph, a * b * z, z)
        if self.kind == "gat_gen_linear":
            return _by_head(graph.ends_added((a * z).flatten(1), (b * z).flatten(1)).tanh_(), g[0])
        if self.kind == "gat_linear":
            return _by_head(z, a + b).tanh().index_select(0, graph.senders)
        scores = leaky_relu(graph.ends_added(_by_head(z, a), _by_head(z, b)), 0.2)
        return scores + scores.index_select(0, graph.reverse) if self.kind == "gat_sym" else scores

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h).unflatten(1, (self.heads, -1))
        kernels, scores = graph.kernels(z), self._scores(graph, z)
        if graph.softmax_over == "sender" and self.kind != "gat":
            mirrored = kernels.edge_softmax(graph, scores.index_select(0, graph.reverse))
            shares = mirrored.index_select(0, graph.reverse)
        else:
            shares = kernels.edge_softmax(graph, scores)
        weights = graph.dropped(shares, _MESSAGE_DROPOUT, self.training)
        return kernels.head_sums(graph, weights, z).flatten(1) + self.bias


class GeniePath(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width, "gat", heads=1)
        self.gates = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(3))

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        u = self.attention(graph, h).tanh()
        out, entry, cell = (gate(u) for gate in self.gates)
        return out.sigmoid() * (entry.sigmoid() * cell.tanh()).tanh()


AGGREGATORS: dict[str, Callable[[int], nn.Module]] = {
    "mlp": partial(Linear, pooling="none"),
    "gcn": partial(Linear, pooling="gcn"),
    "sage": Sage,
    "sage_sum": partial(Linear, pooling="sum"),
    "sage_max": partial(Linear, pooling="max"),
    "gin": Gin,
    "cheb": Chebyshev,
    "geniepath": GeniePath,
    **{
        kind: partial(Attention, kind=kind)
        for kind in ("gat", "gat_sym", "gat_linear", "gat_cos", "gat_gen_linear")
    },
}
