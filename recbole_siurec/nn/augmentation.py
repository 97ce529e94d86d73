"""Random views for contrastive learning."""

import numpy as np
import scipy.sparse as sp
import torch

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels.graph import Graph


def _kept(count: int, drop_ratio: float) -> np.ndarray:
    return (torch.randperm(count) < int((1 - drop_ratio) * count)).numpy()


def subgraph(interactions: sp.csr_array, drop_ratio: float, drop_nodes: bool) -> Graph:
    """The graph without a share of its pairs or nodes, normalised by its own degrees."""
    users, items = interactions.nonzero()
    if drop_nodes:  # the padding ids are not drawn
        kept_users, kept_items = (_kept(count - 1, drop_ratio) for count in interactions.shape)
        kept = kept_users[users - 1] & kept_items[items - 1]
    else:
        kept = _kept(len(users), drop_ratio)
    return Graph(pair_matrix(users[kept], items[kept], interactions.shape))
