"""The sparse structures that kernels work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recbole_siurec.kernels.buffers import BufferPool

_BLOCKS = 256
_ROW_COST_IN_EDGES = 4


def balanced_blocks(indptr: NDArray[np.integer]) -> NDArray[np.int64]:
    """Row bounds of blocks of about equal work, so that popular items do not stall one thread."""
    cost = indptr + _ROW_COST_IN_EDGES * np.arange(len(indptr))
    return np.searchsorted(cost, np.linspace(0, cost[-1], _BLOCKS + 1))


class Graph(nn.Module):
    """The symmetrically normalised user-item graph as CSR; users come first, then items."""

    indptr: Tensor
    indices: Tensor
    weights: Tensor
    _reverse: Tensor | None

    def __init__(self, interactions: sp.csr_array) -> None:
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
        self.n_nodes = len(degrees)
        self.max_degree = int(degrees.max())
        self.blocks = balanced_blocks(indptr)
        self.pool = BufferPool()

    @cached_property
    def reverse(self) -> NDArray[np.int32]:
        """For each entry (r, c), the place of the entry (c, r)."""
        places = np.arange(len(self.indices), dtype=np.int32)
        arrays = places, self.indices.numpy(force=True), self.indptr.numpy(force=True)
        return sp.csr_array(arrays, shape=(self.n_nodes,) * 2).T.tocsr().data

    def reverse_on_device(self) -> Tensor:
        if self._reverse is None:
            self._reverse = torch.from_numpy(self.reverse).to(self.indices.device)
        return self._reverse

    def edge_rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.indptr.diff().long(), output_size=len(self.indices))


@dataclass(frozen=True)
class Rows:
    """The distinct nodes that a batch reads. `slot[node]` is a node's place among them, or -1."""

    nodes: Tensor
    slot: Tensor

    @classmethod
    def of(cls, nodes: Tensor, n_nodes: int) -> "Rows":
        slot = torch.full((n_nodes,), -1, dtype=torch.int32, device=nodes.device)
        distinct = slot.index_fill_(0, nodes, 0).eq(0).nonzero().squeeze(1)
        slot[distinct] = torch.arange(len(distinct), dtype=torch.int32, device=nodes.device)
        return cls(distinct, slot)

    @classmethod
    def everything(cls, table: Tensor) -> "Rows":
        nodes = torch.arange(len(table), device=table.device)
        return cls(nodes, nodes.int())

    def places(self, nodes: Tensor) -> Tensor:
        return self.slot.index_select(0, nodes).long()
