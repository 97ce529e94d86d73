"""Stacks of graph layers, evaluated for the rows that a batch reads."""

from collections.abc import Callable, Sequence

from torch import Tensor

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph, Rows


def layers_on(
    kernels: Kernels,
    graphs: Sequence[Graph],
    table: Tensor,
    rows: Rows,
    perturb: Callable[[Tensor], Tensor] | None = None,
) -> list[Tensor]:
    """The table and its product with each graph in turn, at `rows`."""
    if perturb is None or not graphs:
        return kernels.linear_layers(graphs, table, rows)
    layers = []
    for depth, graph in enumerate(graphs, 1):
        table, layer = kernels.linear_layer(graph, table, rows, last=depth == len(graphs))
        table = perturb(table)
        layers.append(layer)
    return [*layers, table]


def linear_layers(
    kernels: Kernels, graph: Graph, table: Tensor, rows: Rows, n_layers: int
) -> list[Tensor]:
    """E, ÂE, ..., Â^L E at `rows`."""
    return layers_on(kernels, [graph] * n_layers, table, rows)


def sub_interest_layers(
    kernels: Kernels, graph: Graph, table: Tensor, rows: Rows, n_layers: int
) -> tuple[list[Tensor], list[Tensor]]:
    """SIURec's X⁰ ... Xᴸ and its fine sub-interests F⁰ ... Fᴸ⁻¹, at `rows`."""
    layers, interests = [], []
    for depth in range(1, n_layers + 1):
        table, layer, fine = kernels.sub_interest_layer(graph, table, rows, last=depth == n_layers)
        layers.append(layer)
        interests.append(fine)
    return [*layers, table], interests


def layer_sum(layers: list[Tensor]) -> Tensor:
    return sum(layers[1:], layers[0])


def layer_mean(layers: list[Tensor]) -> Tensor:
    return layer_sum(layers) / len(layers)
