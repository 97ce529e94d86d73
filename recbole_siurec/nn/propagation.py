"""Stacks of graph layers, evaluated for the rows that a batch reads, and ways to pool them."""

from torch import Tensor

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph, Rows


def linear_layers(
    kernels: Kernels, graph: Graph, table: Tensor, rows: Rows, n_layers: int
) -> list[Tensor]:
    """Return LightGCN's layers E, ÂE, …, Â^L E, each shaped (len(rows.nodes), width).

    Args:
        kernels: The model's kernels.
        graph: Â.
        table: E, with a row for every node.
        rows: The nodes whose vectors are wanted.
        n_layers: L.
    """
    return kernels.linear_layers([graph] * n_layers, table, rows)


def layer_sum(layers: list[Tensor]) -> Tensor:
    """Return the sum of one layer or more, without stacking them."""
    return sum(layers[1:], layers[0])


def layer_mean(layers: list[Tensor]) -> Tensor:
    """Return the mean of one layer or more, without stacking them."""
    return layer_sum(layers) / len(layers)
