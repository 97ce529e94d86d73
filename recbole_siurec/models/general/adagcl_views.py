"""AdaGCL's two learned views of the graph."""

import math
from collections.abc import Callable, Iterator
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph

_ENTRIES_PER_BLOCK = 1 << 13
Values = Callable[[int, Tensor], Tensor]  # a layer's entries, from its number and its input


class LoopedGraph(nn.Module):
    """The entries of A + I: the graph's edges, then a self-loop for each node."""

    rows: Tensor
    columns: Tensor
    real: Tensor
    plain: Tensor

    def __init__(self, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.graph, nodes = graph, torch.arange(graph.n_nodes)
        self.register_buffer("rows", torch.cat([graph.edge_rows(), nodes]), persistent=False)
        self.register_buffer("columns", torch.cat([graph.indices, nodes]), persistent=False)
        real = (self.rows != 0) & (self.rows != n_users)  # all but the padding's loops
        self.register_buffer("real", real, persistent=False)
        self.register_buffer("plain", self.normalised(real.float()), persistent=False)

    def normalised(self, gates: Tensor) -> Tensor:
        sums = gates.new_zeros(self.graph.n_nodes).index_add(0, self.rows, gates)
        scale = (sums + 1e-6).rsqrt().clamp_max(10)
        return scale.index_select(0, self.rows) * gates * scale.index_select(0, self.columns)

    def layers(
        self, kernels: Kernels, x: Tensor, n_layers: int, values_of: Values
    ) -> Iterator[Tensor]:
        yield x
        for layer in range(n_layers):
            edges, loops = values_of(layer, x).split([len(self.graph.indices), len(x)])
            x = torch.addcmul(kernels.weighted_product(self.graph, edges, x), loops[:, None], x)
            yield x

    def encode(self, kernels: Kernels, x: Tensor, n_layers: int, values_of: Values) -> Tensor:
        return reduce(torch.add, self.layers(kernels, x, n_layers, values_of))


def _two_layers(width: int, out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, out))


class Autoencoder(nn.Module):
    """A variational autoencoder of the graph, with a table of its own."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        width = table.shape[1]
        self.table = nn.Parameter(table)
        self.mean, self.spread = _two_layers(width, width), _two_layers(width, width)
        self.decoder = _two_layers(width, 1)

    def sample(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """A draw for each node, and each node's divergence from the standard normal."""
        mean, spread = self.mean(encoded), softplus(self.spread(encoded))
        divergence = (mean.square() + spread.square() - 1 - 2 * spread.log()).sum(1) / 2
        return mean + spread * torch.randn_like(mean), divergence

    def logits(self, x: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return self.decoder((x.index_select(0, left) * x.index_select(0, right)).relu())[:, 0]

    @torch.no_grad()
    def view(self, looped: LoopedGraph, encoded: Tensor) -> Tensor:
        x = self.sample(encoded)[0]
        blocks = (ends.split(_ENTRIES_PER_BLOCK) for ends in (looped.rows, looped.columns))
        logits = torch.cat([self.logits(x, *ends) for ends in zip(*blocks, strict=True)])
        kept = (logits >= 0) & looped.real
        kept = kept.where(kept.any(), looped.real)
        return looped.plain * kept * (looped.real.sum() / kept.sum())

    def square_sum(self) -> Tensor:
        parameters = [self.table, *self.mean.parameters(), *self.spread.parameters()]
        return torch.stack([parameter.square().sum() for parameter in parameters]).sum()


class Gate(nn.Module):
    """One layer of the denoiser: a hard-concrete gate on each entry."""

    def __init__(self, width: int, low: float, high: float) -> None:
        super().__init__()
        self.low, self.high = low, high
        self.receiver, self.sender = nn.Linear(width, width), nn.Linear(width, width)
        self.score = nn.Linear(2 * width, 1)

    def logits(self, looped: LoopedGraph, x: Tensor) -> Tensor:
        # The score is linear in the two halves, so each is taken once a node, not once an entry.
        left, right = self.score.weight.view(2, -1)
        return (
            (self.receiver(x).relu() @ left).index_select(0, looped.rows)
            + (self.sender(x).relu() @ right).index_select(0, looped.columns)
            + self.score.bias
        )

    def forward(self, logits: Tensor, temperature: float | None = None) -> Tensor:
        """The gates; random ones when a `temperature` is given."""
        if temperature is not None:
            logits = (logits + torch.rand_like(logits).logit(1e-7)) / temperature
        return (logits.sigmoid() * (self.high - self.low) + self.low).clamp(0, 1)

    def chance_open(self, logits: Tensor, temperature: float) -> Tensor:
        return (logits - temperature * math.log(-self.low / self.high)).sigmoid()
