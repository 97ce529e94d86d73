"""NAC's 13 ways for a node to gather its neighbours. Each maps a width to the same width."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from recbole_siurec.kernels import Kernels, choose
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.relations import Sparse

HEADS = 8
_MESSAGE_DROPOUT = 0.5
_CHEBYSHEV_TERMS = 5


def dropped(x: Tensor, share: float, training: bool) -> Tensor:
    """Dropout. On a CPU, torch's own spends most of its time drawing the mask."""
    if not (training and share):
        return x
    # One random 64-bit number decides four entries.
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device).random_(
        -(2**63), None
    )
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= round((share - 0.5) * 2**16)
    return x * kept.to(x.dtype).mul_(1 / (1 - share))


class Neighbourhoods(nn.Module):
    """An undirected graph. Its edge lists give each node its neighbours and itself."""

    receivers: Tensor
    senders: Tensor
    reverse: Tensor

    def __init__(self, adjacency: sp.csr_array, backend: str = "auto") -> None:
        super().__init__()
        self.n_nodes, self.backend = adjacency.shape[0], backend
        looped = (adjacency + sp.eye_array(self.n_nodes, dtype=bool)).tocsr().sorted_indices()
        rows, columns = (ids.astype(np.int64) for ids in looped.nonzero())
        sizes = np.diff(looped.indptr).astype(float)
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
        edges = {"receivers": rows, "senders": columns, "reverse": np.lexsort((rows, columns))}
        # One copy of the graph for each head, as attention gives each its own weights.
        self.by_heads = nn.ModuleDict(
            {str(n): Graph.symmetric(sp.block_diag([looped] * n, "csr")) for n in (1, HEADS)}
        )
        for name, ids in edges.items():
            self.register_buffer(name, torch.from_numpy(ids), persistent=False)

    def kernels(self, x: Tensor) -> Kernels:
        return choose(self.backend, x.device, x.dtype)

    def times(self, name: str, x: Tensor) -> Tensor:
        return self.kernels(x).sparse_product(self.matrices[name], x)  # type: ignore[arg-type]

    def attended(self, weights: Tensor, z: Tensor) -> Tensor:
        """The sums of z (nodes x heads x width) under these weights (edges x heads)."""
        graph, table = self.by_heads[str(z.shape[1])], z.transpose(0, 1).flatten(0, 1)
        sums = self.kernels(z).weighted_product(graph, weights.T.flatten(), table)  # type: ignore[arg-type]
        return sums.unflatten(0, (z.shape[1], -1)).transpose(0, 1).flatten(1)

    def sum_at_receivers(self, messages: Tensor) -> Tensor:
        sums = messages.new_zeros(self.n_nodes, *messages.shape[1:])
        return sums.index_add_(0, self.receivers, messages)

    def max_at_receivers(self, messages: Tensor) -> Tensor:
        places = self.receivers[:, None].expand_as(messages)
        lowest = messages.new_full((self.n_nodes, messages.shape[1]), -torch.inf)
        return lowest.scatter_reduce(0, places, messages, "amax")

    def softmax(self, scores: Tensor) -> Tensor:
        """Over each receiver's edges."""
        largest = self.max_at_receivers(scores.detach())
        powers = (scores - largest.index_select(0, self.receivers)).exp()
        return powers / self.sum_at_receivers(powers).index_select(0, self.receivers)


class Linear(nn.Module):
    """mlp, gcn, sage_sum and sage_max: one matrix, and then a way to pool."""

    def __init__(self, width: int, pooling: str) -> None:
        super().__init__()
        self.linear, self.pooling = nn.Linear(width, width, bias=False), pooling
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h)
        if self.pooling in ("sum", "max") and (self.training or self.pooling == "max"):
            messages = dropped(z.index_select(0, graph.senders), _MESSAGE_DROPOUT, self.training)
            z = (graph.max_at_receivers if self.pooling == "max" else graph.sum_at_receivers)(
                messages
            )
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
        if self.kind == "gat_linear":
            return ((a + b) * z).sum(2).tanh().index_select(0, graph.senders)
        if self.kind in ("gat_cos", "gat_gen_linear"):
            own, other = (
                (a * z).index_select(0, graph.receivers),
                (b * z).index_select(0, graph.senders),
            )
            if self.kind == "gat_cos":
                return torch.linalg.vecdot(own, other)
            return own.add_(other).tanh_().flatten(1) @ torch.block_diag(*g[0]).T
        own, other = (a * z).sum(2), (b * z).sum(2)
        scores = leaky_relu(
            own.index_select(0, graph.receivers) + other.index_select(0, graph.senders), 0.2
        )
        return scores + scores.index_select(0, graph.reverse) if self.kind == "gat_sym" else scores

    def forward(self, graph: Neighbourhoods, h: Tensor) -> Tensor:
        z = self.linear(h).unflatten(1, (self.heads, -1))
        weights = dropped(graph.softmax(self._scores(graph, z)), _MESSAGE_DROPOUT, self.training)
        return graph.attended(weights, z) + self.bias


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
