"""Vectors for linked items without interactions, from the items that the graph puts near them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix


class Kin:
    """Training sees such an item only as a negative, which pushes all of them the same way."""

    def __init__(
        self,
        heads: NDArray[Any],
        tails: NDArray[Any],
        trained: NDArray[Any],
        n_items: int,
        n_entities: int,
    ) -> None:
        is_warm = np.bincount(trained, minlength=n_entities) > 0
        edges = pair_matrix(np.append(heads, tails), np.append(tails, heads), (n_entities,) * 2)
        members = (edges + sp.eye_array(n_entities, dtype=bool)).multiply(is_warm).tocsr()
        members = members[:, :n_items].astype(np.float32)
        sizes = members.sum(1)
        # An entity stands for the mean of its items, and says the more the fewer they are.
        rarity = np.log1p(is_warm.sum() / sizes.clip(1)) ** 2 * (sizes > 0)
        cold = np.flatnonzero(~is_warm[:n_items])
        links = edges[cold].multiply(rarity).tocsr()
        reached = links.sum(1) > 0
        self.items, links = cold[reached], links[reached]
        self.links = links.multiply(1 / links.sum(1)[:, None]).tocsr()
        self.means = members.multiply(1 / sizes.clip(1)[:, None]).tocsr() if reached.any() else None

    def filled(self, items: Tensor) -> Tensor:
        if self.means is None or items.is_meta:
            return items
        found = self.links @ (self.means @ items.numpy(force=True))
        places = torch.from_numpy(self.items).to(items.device)
        return items.index_copy(0, places, torch.from_numpy(found).to(items))
