"""The network that mixes all aggregators for the search, and the one that is trained after it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, elu

from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.node_search.aggregators import AGGREGATORS, Neighbourhoods
from recbole_siurec.node_search.graph import NodeGraph

_INITS = {
    "orthogonal": nn.init.orthogonal_,
    "normal": nn.init.xavier_normal_,
    "uniform": nn.init.xavier_uniform_,
}


class Task(nn.Module):
    """A graph on a device, with its nodes cut 6:2:2 into train, valid and test."""

    labels: Tensor
    folds: Tensor

    def __init__(
        self, data: NodeGraph, seed: int, backend: str, softmax_over: str = "receiver"
    ) -> None:
        super().__init__()
        self.graph = Neighbourhoods(data.adjacency, backend, softmax_over)
        features = data.features.tocoo()
        self.features = Sparse(features.data, features.row, features.col, features.shape)
        self.n_features, self.n_classes = features.shape[1], int(data.labels.max()) + 1
        self.register_buffer("labels", torch.from_numpy(data.labels))
        self.register_buffer("folds", torch.from_numpy(data.folds(seed)))

    def labels_of(self, *parts: str) -> Tensor:
        """The labels of these parts' nodes, and -1 for every other node."""
        folds = {"train": range(6), "valid": (6, 7), "test": (8, 9)}
        wanted = self.folds.new_tensor(np.concatenate([folds[part] for part in parts]))
        return self.labels.where(torch.isin(self.folds, wanted), -1)

    def embed(self, weight: Tensor) -> Tensor:
        return self.graph.kernels(weight).sparse_product(self.features, weight)


def loss_on(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels, ignore_index=-1)


def _input_weights(task: Task, width: int) -> nn.Parameter:
    bound = task.n_features**-0.5  # as nn.Linear starts
    return nn.Parameter(torch.empty(task.n_features, width).uniform_(-bound, bound))


class Supernet(nn.Module):
    def __init__(self, task: Task, width: int, n_layers: int, dropout: float, init: str) -> None:
        super().__init__()
        self.dropout, self.input = dropout, _input_weights(task, width)
        self.layers = nn.ModuleList(
            nn.ModuleList(build(width) for build in AGGREGATORS.values()) for _ in range(n_layers)
        )
        self.middle, self.output = nn.Linear(width, width), nn.Linear(width, task.n_classes)
        for parameter in self.parameters():
            (_INITS[init] if parameter.dim() == 2 else nn.init.zeros_)(parameter)
        self._first_outputs: Tensor | None = None

    def _outputs(self, layer: nn.Module, task: Task, h: Tensor) -> Tensor:
        return elu(torch.stack([each(task.graph, h) for each in layer.children()]), inplace=True)

    def freeze(self, task: Task) -> None:
        """No weight changes from here on, so the first layer's outputs are computed just once."""
        self.requires_grad_(False).eval()
        self._first_outputs = self._outputs(self.layers[0], task, task.embed(self.input))
        self.train()

    def forward(self, task: Task, mixture: Tensor) -> Tensor:
        outputs = self._first_outputs
        if outputs is None:
            h = task.graph.dropped(task.embed(self.input), self.dropout, self.training)
            outputs = self._outputs(self.layers[0], task, h)
        for depth, weights in enumerate(mixture, 1):
            h = task.graph.dropped(
                torch.tensordot(weights, outputs, 1), self.dropout, self.training
            )
            if depth < len(mixture):
                outputs = self._outputs(self.layers[depth], task, h)
        return self.output(
            task.graph.dropped(self.middle(h.relu()).relu(), self.dropout, self.training)
        )


class Network(nn.Module):
    def __init__(
        self, task: Task, architecture: Sequence[str], width: int, dropout: float, standardise: bool
    ) -> None:
        super().__init__()
        self.dropout, self.standardise = dropout, standardise
        self.input, self.input_bias = _input_weights(task, width), nn.Parameter(torch.zeros(width))
        self.layers = nn.ModuleList(AGGREGATORS[name](width) for name in architecture)
        self.output = nn.Linear(width, task.n_classes)

    def forward(self, task: Task) -> Tensor:
        h = task.embed(self.input) + self.input_bias
        for layer in self.layers:
            h = layer(task.graph, task.graph.dropped(h, self.dropout, self.training)).relu()
            if self.standardise:
                h = nn.functional.layer_norm(h, h.shape)
        return self.output(task.graph.dropped(h, self.dropout, self.training))
