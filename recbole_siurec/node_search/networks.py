"""The network that mixes all aggregators for the search, and the one that is trained after it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, layer_norm

from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.task import NodeTask

# The name of each layer's aggregator.
Architecture = tuple[str, ...]

_INITIALISERS = {
    "orthogonal": nn.init.orthogonal_,
    "normal": nn.init.xavier_normal_,
    "uniform": nn.init.xavier_uniform_,
}


def _input_weight(task: NodeTask, width: int) -> nn.Parameter:
    """Return the matrix that embeds the features, drawn as `nn.Linear` draws its own."""
    bound = task.n_features**-0.5
    return nn.Parameter(torch.empty(task.n_features, width).uniform_(-bound, bound))


class Supernet(nn.Module):
    """A network in which each layer is a weighted sum of all the aggregators."""

    def __init__(self, task: NodeTask, settings: NasSettings) -> None:
        """Draw random weights of the shapes that the task and the search's settings ask for."""
        super().__init__()
        width = settings.search_width
        self.dropout = settings.search_dropout
        self.input = _input_weight(task, width)
        self.layers = nn.ModuleList(
            nn.ModuleList(build(width) for build in AGGREGATORS.values())
            for _ in range(settings.n_layers)
        )
        self.middle = nn.Linear(width, width)
        self.output = nn.Linear(width, task.n_classes)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                _INITIALISERS[settings.init](parameter)
            else:
                nn.init.zeros_(parameter)
        self._frozen_first_outputs: Tensor | None = None
        self.to(task.labels.device)

    def _apply_all(self, layer: int, task: NodeTask, h: Tensor) -> Tensor:
        """Return the outputs of a layer's aggregators, shaped (aggregators, nodes, width)."""
        outputs = [aggregator(task.graph, h) for aggregator in self.layers[layer].children()]
        return elu(torch.stack(outputs), inplace=True)

    def freeze(self, task: NodeTask) -> None:
        """Fix the weights, and compute the first layer's outputs on the task once and for all."""
        self.requires_grad_(False).eval()
        self._frozen_first_outputs = self._apply_all(0, task, task.embed(self.input))
        self.train()

    def forward(self, task: NodeTask, mixture: Tensor) -> Tensor:
        """Return the logits of the task's nodes, under a mixture shaped (layers, aggregators)."""

        def dropout(x: Tensor) -> Tensor:
            return task.graph.dropout(x, self.dropout, self.training)

        outputs = self._frozen_first_outputs
        if outputs is None:
            outputs = self._apply_all(0, task, dropout(task.embed(self.input)))
        for next_layer, weights in enumerate(mixture, 1):
            h = dropout(torch.tensordot(weights, outputs, 1))
            if next_layer < len(mixture):
                outputs = self._apply_all(next_layer, task, h)
        return self.output(dropout(self.middle(h.relu()).relu()))


class Network(nn.Module):
    """A network with one aggregator in each layer."""

    def __init__(self, task: NodeTask, architecture: Architecture, settings: NasSettings) -> None:
        """Draw fresh weights for an architecture, with the task's and the settings' shapes."""
        super().__init__()
        width = settings.width
        self.dropout = settings.dropout
        self.standardise = settings.standardise
        self.input = _input_weight(task, width)
        self.input_bias = nn.Parameter(torch.zeros(width))
        self.layers = nn.ModuleList(AGGREGATORS[name](width) for name in architecture)
        self.output = nn.Linear(width, task.n_classes)
        self.to(task.labels.device)

    def forward(self, task: NodeTask) -> Tensor:
        """Return the logits of the task's nodes, shaped (nodes, n_classes)."""
        h = task.embed(self.input) + self.input_bias
        for layer in self.layers:
            h = layer(task.graph, task.graph.dropout(h, self.dropout, self.training)).relu()
            if self.standardise:
                h = layer_norm(h, h.shape)
        return self.output(task.graph.dropout(h, self.dropout, self.training))
