"""A graph on a device, with its labelled nodes split for training, validation and test."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.node_search.graph import UNLABELLED, NodeGraph
from recbole_siurec.node_search.neighbourhoods import Neighbourhoods

_FOLDS_OF_SPLIT = {"train": range(6), "valid": range(6, 8), "test": range(8, 10)}


class NodeTask(nn.Module):
    """A graph whose labelled nodes are cut 6:2:2. It is a module so that `to(device)` moves it.

    Attributes:
        graph: The edges.
        features: The nodes' features, shaped (nodes, n_features).
        labels: Each node's class, or -1.
        folds: Each node's fold from 0 to 9, or -1 for a node without a label.
    """

    labels: Tensor
    folds: Tensor

    def __init__(
        self, data: NodeGraph, seed: int, backend: str, softmax_over: str = "receiver"
    ) -> None:
        """Split the nodes.

        Args:
            data: The graph as it was read.
            seed: Draws the split.
            backend: Which kernels compute, as the setting `backend` names them.
            softmax_over: Whose edges attention is normalised over: `receiver` or `sender`.
        """
        super().__init__()
        self.graph = Neighbourhoods(data.adjacency, backend, softmax_over)
        features = data.features.tocoo()
        self.features = Sparse(features.data, features.row, features.col, features.shape)
        self.n_features = features.shape[1]
        self.n_classes = int(data.labels.max()) + 1
        self.register_buffer("labels", torch.from_numpy(data.labels))
        self.register_buffer("folds", torch.from_numpy(data.draw_folds(seed)))

    def labels_of(self, *splits: str) -> Tensor:
        """Return the labels of the nodes in these splits, and -1 for every other node."""
        folds = np.concatenate([_FOLDS_OF_SPLIT[split] for split in splits])
        is_wanted = torch.isin(self.folds, self.folds.new_tensor(folds))
        return self.labels.where(is_wanted, UNLABELLED)

    def embed(self, weight: Tensor) -> Tensor:
        """Return the features times a `weight` that is shaped (n_features, width)."""
        return self.graph.kernels(weight).sparse_product(self.features, weight)


def classification_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of the logits, over the nodes whose labels are known."""
    return cross_entropy(logits, labels, ignore_index=UNLABELLED)


def accuracy_percent(predictions: Tensor, labels: Tensor) -> float:
    """Return the percentage of right predictions, over the nodes whose labels are known."""
    return (100 * (predictions == labels).sum() / (labels != UNLABELLED).sum()).item()
