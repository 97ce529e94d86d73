"""Vectors for linked items without interactions, from the items that the graph puts near them."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix


class ColdItemVectors:
    """Replaces a cold item's vector by a mean of the trained items that share its entities.

    An item is cold if it has no training interaction. Training sees such an item only as a
    negative, which pushes all of them the same way, so their learned vectors say nothing.

    Attributes:
        items: The cold items that the graph connects with a trained one.
    """

    def __init__(
        self,
        heads: NDArray[np.int64],
        tails: NDArray[np.int64],
        trained_items: NDArray[np.int64],
        n_items: int,
        n_entities: int,
    ) -> None:
        """Work out which trained items stand in for each cold one.

        Args:
            heads: The head entity of each triple.
            tails: The tail entity of each triple.
            trained_items: The item of each training pair.
            n_items: The number of items, which are the first entities, with the padding.
            n_entities: The number of entities, with the padding.
        """
        is_trained = np.bincount(trained_items, minlength=n_entities) > 0
        shape = (n_entities, n_entities)
        edges = pair_matrix(np.append(heads, tails), np.append(tails, heads), shape)

        # An entity stands for the mean of its trained items, and says the more the fewer they are.
        entity_items = (edges + sp.eye_array(n_entities, dtype=bool)).multiply(is_trained).tocsr()
        entity_items = entity_items[:, :n_items].astype(np.float32)
        item_counts = entity_items.sum(1)
        rarity = np.log1p(is_trained.sum() / item_counts.clip(1)) ** 2 * (item_counts > 0)

        cold_items = np.flatnonzero(~is_trained[:n_items])
        entity_weights = edges[cold_items].multiply(rarity).tocsr()
        is_connected = entity_weights.sum(1) > 0
        entity_weights = entity_weights[is_connected]

        self.items = cold_items[is_connected]
        self._entity_weights = entity_weights.multiply(1 / entity_weights.sum(1)[:, None]).tocsr()
        self._entity_means = None
        if is_connected.any():
            self._entity_means = entity_items.multiply(1 / item_counts.clip(1)[:, None]).tocsr()

    def fill_in(self, item_vectors: Tensor) -> Tensor:
        """Return the table of all items, shaped (n_items, width), with the cold rows replaced."""
        if self._entity_means is None or item_vectors.is_meta:
            return item_vectors
        entity_vectors = self._entity_means @ item_vectors.numpy(force=True)
        cold_vectors = torch.from_numpy(self._entity_weights @ entity_vectors).to(item_vectors)
        item_idx = torch.from_numpy(self.items).to(item_vectors.device)
        return item_vectors.index_copy(0, item_idx, cold_vectors)
