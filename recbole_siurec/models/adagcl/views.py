"""AdaGCL's graph with self-loops, and the two generators that reweight its entries."""

import math
from collections.abc import Callable, Iterator
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph

_ENTRIES_PER_BLOCK = 1 << 13
_MAX_DEGREE_SCALE = 10  # for a node whose gates are all nearly closed

# Gives the values of the graph's entries for one layer, from the layer's index and its input.
LayerWeights = Callable[[int, Tensor], Tensor]


class LoopedGraph(nn.Module):
    """The entries of A + I: the graph's edges in both directions, then a self-loop for each node.

    Attributes:
        graph: The graph without the loops.
        rows: The receiving node of each entry.
        columns: The sending node of each entry.
        is_real: A mask of the entries that count, which are all but the padding's two loops.
        plain_weights: The values of the symmetrically normalised A + I.
    """

    rows: Tensor
    columns: Tensor
    is_real: Tensor
    plain_weights: Tensor

    def __init__(self, graph: Graph, n_users: int) -> None:
        """Add the loops.

        Args:
            graph: The graph of the training pairs.
            n_users: The number of users, which is also the node of the items' padding.
        """
        super().__init__()
        self.graph = graph
        nodes = torch.arange(graph.n_nodes)
        self.register_buffer("rows", torch.cat([graph.edge_rows(), nodes]), persistent=False)
        self.register_buffer("columns", torch.cat([graph.indices, nodes]), persistent=False)
        is_real = (self.rows != 0) & (self.rows != n_users)
        self.register_buffer("is_real", is_real, persistent=False)
        self.register_buffer("plain_weights", self.normalise(is_real.float()), persistent=False)

    def normalise(self, gates: Tensor) -> Tensor:
        """Divide each entry's gate by the roots of the sums of gates that its two nodes receive."""
        degrees = gates.new_zeros(self.graph.n_nodes).index_add(0, self.rows, gates)
        scale = (degrees + 1e-6).rsqrt().clamp_max(_MAX_DEGREE_SCALE)
        return scale.index_select(0, self.rows) * gates * scale.index_select(0, self.columns)

    def layers(
        self, kernels: Kernels, x: Tensor, n_layers: int, weights: Tensor | LayerWeights
    ) -> Iterator[Tensor]:
        """Yield `x` and each of its propagated layers, for all nodes.

        Args:
            kernels: The model's kernels.
            x: A table of all nodes.
            n_layers: How often it is propagated.
            weights: The values of the entries, or a function that gives them for each layer.
        """
        yield x
        for layer in range(n_layers):
            values = weights if isinstance(weights, Tensor) else weights(layer, x)
            edge_values, loop_values = values.split([len(self.graph.indices), len(x)])
            neighbour_sums = kernels.weighted_product(self.graph, edge_values, x)
            x = torch.addcmul(neighbour_sums, loop_values[:, None], x)
            yield x

    def encode(
        self, kernels: Kernels, x: Tensor, n_layers: int, weights: Tensor | LayerWeights
    ) -> Tensor:
        """Return the sum of what `layers` yields for the same arguments."""
        return reduce(torch.add, self.layers(kernels, x, n_layers, weights))


def _two_layer_network(width: int, n_outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, n_outputs))


class Autoencoder(nn.Module):
    """The first generator: a variational autoencoder of the graph.

    Attributes:
        table: Its input vectors, which are not the model's.
        mean: Gives the mean of a node's latent vector.
        spread: Gives its standard deviation, before a softplus.
        decoder: Gives an edge's logit from the product of its nodes' latent vectors.
    """

    def __init__(self, table: Tensor) -> None:
        """Build the networks around the start values `table`, shaped (nodes, width)."""
        super().__init__()
        width = table.shape[1]
        self.table = nn.Parameter(table)
        self.mean = _two_layer_network(width, width)
        self.spread = _two_layer_network(width, width)
        self.decoder = _two_layer_network(width, 1)

    def sample(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Draw each node's latent vector from `encoded`, which is the propagated `table`.

        Returns:
            The vectors, and each node's KL divergence from the standard normal.
        """
        mean = self.mean(encoded)
        deviation = softplus(self.spread(encoded))
        divergence = (mean.square() + deviation.square() - 1 - 2 * deviation.log()).sum(1) / 2
        return mean + deviation * torch.randn_like(mean), divergence

    def edge_logits(self, latents: Tensor, receivers: Tensor, senders: Tensor) -> Tensor:
        """Return the logit that each of some edges exists.

        Args:
            latents: The latent vectors of all nodes.
            receivers: One node of each edge.
            senders: The other node of each edge.
        """
        products = latents.index_select(0, receivers) * latents.index_select(0, senders)
        return self.decoder(products.relu())[:, 0]

    @torch.no_grad()
    def draw_weights(self, graph: LoopedGraph, encoded: Tensor) -> Tensor:
        """Draw a view of the graph, which keeps the entries that the decoder finds likely.

        Args:
            graph: The entries to choose from. If none is likely, all are kept.
            encoded: The propagated `table`.

        Returns:
            A value for each entry. Those that are kept are scaled up to make good the others.
        """
        latents, _ = self.sample(encoded)
        receivers = graph.rows.split(_ENTRIES_PER_BLOCK)
        senders = graph.columns.split(_ENTRIES_PER_BLOCK)
        blocks = zip(receivers, senders, strict=True)
        logits = torch.cat([self.edge_logits(latents, *block) for block in blocks])
        is_kept = (logits >= 0) & graph.is_real
        is_kept = is_kept.where(is_kept.any(), graph.is_real)
        return graph.plain_weights * is_kept * (graph.is_real.sum() / is_kept.sum())

    def square_sum(self) -> Tensor:
        """Return the sum of squares of all parameters but the decoder's."""
        parameters = [self.table, *self.mean.parameters(), *self.spread.parameters()]
        return torch.stack([parameter.square().sum() for parameter in parameters]).sum()


class Gate(nn.Module):
    """One layer of the second generator, the denoiser: a hard-concrete gate on each entry."""

    def __init__(self, width: int, low: float, high: float) -> None:
        """Build the network that scores an entry from its two nodes.

        Args:
            width: The width of a node's vector.
            low: The lower end, below 0, of the interval that a sigmoid is stretched to.
            high: Its upper end, above 1. So a gate can be exactly closed or exactly open.
        """
        super().__init__()
        self.low = low
        self.high = high
        self.receiver = nn.Linear(width, width)
        self.sender = nn.Linear(width, width)
        self.score = nn.Linear(2 * width, 1)

    def logits(self, graph: LoopedGraph, x: Tensor) -> Tensor:
        """Return a logit for each entry of `graph`, from the layer's input `x`."""
        # The score is linear in the two halves, so each is taken once a node, not once an entry.
        receiver_weights, sender_weights = self.score.weight.view(2, -1)
        return (
            (self.receiver(x).relu() @ receiver_weights).index_select(0, graph.rows)
            + (self.sender(x).relu() @ sender_weights).index_select(0, graph.columns)
            + self.score.bias
        )

    def forward(self, logits: Tensor, temperature: float | None = None) -> Tensor:
        """Return a gate from 0 to 1 for each of `logits`. With a `temperature` it is random."""
        if temperature is not None:
            logits = (logits + torch.rand_like(logits).logit(1e-7)) / temperature
        return (logits.sigmoid() * (self.high - self.low) + self.low).clamp(0, 1)

    def chance_open(self, logits: Tensor, temperature: float) -> Tensor:
        """Return, for each of `logits`, the chance that its gate at `temperature` is above 0."""
        return (logits - temperature * math.log(-self.low / self.high)).sigmoid()
