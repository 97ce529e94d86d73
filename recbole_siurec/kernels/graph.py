"""The user-item graph, and the rows of it that a batch reads."""

import copy
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recbole_siurec.kernels.buffers import BufferPool

_N_BLOCKS = 256
_ROW_COST_IN_EDGES = 4


def balanced_blocks(indptr: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the row bounds of blocks of about equal work, for a CSR matrix with this `indptr`.

    With blocks of equal length, the popular items would stall one thread.
    """
    cumulative_cost = indptr + _ROW_COST_IN_EDGES * np.arange(len(indptr))
    return np.searchsorted(cumulative_cost, np.linspace(0, cumulative_cost[-1], _N_BLOCKS + 1))


class Graph(nn.Module):
    """The symmetrically normalised adjacency matrix Â of users and items, as CSR.

    Users come first among the nodes, then items. The arrays stay out of the `state_dict`.

    Attributes:
        indptr: Where each node's edges start, and last the number of edges.
        indices: The neighbour at each edge.
        weights: For each edge, one over the root of the product of its ends' degrees.
        n_nodes: The number of users and items together.
        max_degree: No node has more edges than this.
        max_edges: The graph has no more edges than this.
        blocks: The bounds of blocks of nodes that take about equal work.
        pool: Memory for the tables that the CPU's kernels compute on this graph.
    """

    indptr: Tensor
    indices: Tensor
    weights: Tensor
    _reverse: Tensor | None
    _keys: Tensor | None  # For each edge, its row times `n_nodes` plus its column.

    def __init__(self, interactions: sp.csr_array) -> None:
        """Link each user to their items in `interactions`, which is shaped (n_users, n_items)."""
        super().__init__()
        n_users = interactions.shape[0]
        by_item = interactions.T.tocsr()
        degrees = np.concatenate([np.diff(interactions.indptr), np.diff(by_item.indptr)])
        indices = np.concatenate([interactions.indices + n_users, by_item.indices])
        indptr = np.concatenate([[0], np.cumsum(degrees)])
        scale = (np.maximum(degrees, 1) ** -0.5).astype(np.float32)
        arrays = {
            "indptr": indptr.astype(np.int32),
            "indices": indices.astype(np.int32),
            "weights": np.repeat(scale, degrees) * scale[indices],
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)
        self.register_buffer("_reverse", None, persistent=False)
        self.register_buffer("_keys", None, persistent=False)
        self.n_nodes = len(degrees)
        self.max_degree = int(degrees.max())
        self.max_edges = len(indices)
        self.blocks = balanced_blocks(indptr)
        self.pool = BufferPool()

    @property
    def reverse(self) -> Tensor:
        """For each edge (r, c), the index of the edge (c, r)."""
        if self._reverse is None:
            edge_idx = np.arange(len(self.indices), dtype=np.int32)
            numbered = sp.csr_array(
                (edge_idx, self.indices.numpy(force=True), self.indptr.numpy(force=True)),
                shape=(self.n_nodes, self.n_nodes),
            )
            self._reverse = torch.from_numpy(numbered.T.tocsr().data).to(self.indices.device)
        return self._reverse

    def edge_rows(self) -> Tensor:
        """Return the row of each edge, shaped (edges,)."""
        return torch.repeat_interleave(self.indptr.diff().long(), output_size=len(self.indices))

    def find_edges(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return the index of the edge from each of `rows` to its node in `columns`, or else -1."""
        if self._keys is None:
            self._keys = self.edge_rows() * self.n_nodes + self.indices
        wanted = rows * self.n_nodes + columns
        edge_idx = torch.searchsorted(self._keys, wanted).clamp_max(len(self._keys) - 1)
        return edge_idx.where(self._keys[edge_idx] == wanted, -1)

    def without(self, users: Tensor, items: Tensor) -> "Graph":
        """Return the graph without some pairs, normalised by the degrees that are left.

        Args:
            users: The node of each pair's user.
            items: The node of each pair's item. A pair that is no edge is ignored.
        """
        reverse = self.reverse
        users, order = users.sort()  # Neighbouring searches then stay in the cache.
        dropped = self.find_edges(users, items[order])
        dropped = dropped[dropped >= 0]
        is_kept = torch.ones_like(self.indices, dtype=torch.bool)
        is_kept[dropped] = False
        is_kept[reverse[dropped]] = False
        kept = is_kept.nonzero().squeeze(1)
        n_kept_before = nn.functional.pad(is_kept.cumsum(0, dtype=torch.int32), (1, 0))

        indptr = n_kept_before.index_select(0, self.indptr)
        indices = self.indices.index_select(0, kept)
        degrees = indptr.diff()
        scale = degrees.clamp_min(1).to(self.weights).rsqrt()
        weights = scale.repeat_interleave(degrees, output_size=len(indices))
        weights *= scale.index_select(0, indices)

        graph = copy.copy(self)  # It shares the pool, the blocks and the bounds.
        graph._buffers = {
            "indptr": indptr,
            "indices": indices,
            "weights": weights,
            "_reverse": n_kept_before.index_select(0, reverse.index_select(0, kept)),
            "_keys": None,
        }
        return graph


@dataclass(frozen=True)
class Rows:
    """The distinct nodes that a batch reads. A table "at the batch" has one row for each.

    Attributes:
        nodes: The nodes, in ascending order.
        slot: For every node of the graph, its index in `nodes`, or -1 if it is not there.
    """

    nodes: Tensor
    slot: Tensor

    @classmethod
    def from_nodes(cls, nodes: Tensor, n_nodes: int) -> "Rows":
        """Return the rows for these `nodes`, which may repeat, in a graph of `n_nodes`."""
        slot = torch.full((n_nodes,), -1, dtype=torch.int32, device=nodes.device)
        slot.index_fill_(0, nodes, 0)
        distinct = slot.eq(0).nonzero().squeeze(1)
        slot[distinct] = torch.arange(len(distinct), dtype=torch.int32, device=nodes.device)
        return cls(distinct, slot)

    @classmethod
    def everything(cls, table: Tensor) -> "Rows":
        """Return all the rows of `table`."""
        nodes = torch.arange(len(table), device=table.device)
        return cls(nodes, nodes.int())

    def indices_of(self, nodes: Tensor) -> Tensor:
        """Return the index of each of these `nodes` in a table at the batch."""
        return self.slot.index_select(0, nodes).long()
