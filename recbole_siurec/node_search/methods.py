"""The published ways to find an architecture."""

import logging
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.nn.architecture_search import Coefficients, search
from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.networks import Architecture, Supernet
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.task import NodeTask, classification_loss
from recbole_siurec.node_search.training import CosineDescent, train_network

logger = logging.getLogger(__name__)
_START_SCALE = 1e-3
_WEIGHT_RATE = 0.025
_WEIGHT_DECAY = 5e-4


class ArchitectureTrial(TypedDict):
    """An architecture that was trained for a comparison, as `result.json` lists it."""

    architecture: list[str]
    valid_accuracy: float
    epochs: NotRequired[int]


@dataclass(frozen=True)
class SearchResult:
    """What a search found.

    Attributes:
        architecture: Its choice.
        mixtures: The coefficients after each step, shaped (steps, layers, aggregators), if the
            search learned any.
        trials: The architectures that it trained, if any.
    """

    architecture: Architecture
    mixtures: NDArray[np.float32] | None = None
    trials: list[ArchitectureTrial] = field(default_factory=list)


def search_mixture(
    task: NodeTask, supernet: Supernet, method: str, settings: NasSettings
) -> SearchResult:
    """Learn the coefficients of a supernet's aggregators, and keep each layer's largest.

    Args:
        task: The graph and its split.
        supernet: The network that mixes all aggregators.
        method: `LNAC` leaves the network's weights alone, and `XNAC` trains them. `SANE` trains
            them on other nodes than the coefficients, which it puts through a softmax.
        settings: The search's settings.
    """
    shape = (settings.n_layers, len(AGGREGATORS))
    start = _START_SCALE * (torch.randn(shape) if method == "SANE" else torch.ones(shape))
    coefficients = Coefficients(start.to(task.labels.device), softmax=method == "SANE")
    if method == "SANE" or settings.search_on_valid:
        mixture_labels = task.labels_of("valid")
        weight_labels = task.labels_of("train")
    else:
        mixture_labels = weight_labels = task.labels_of("train", "valid")
    optimizer = torch.optim.SGD(supernet.parameters(), _WEIGHT_RATE, weight_decay=_WEIGHT_DECAY)
    descent = CosineDescent(supernet, optimizer, settings.search_steps)

    def mixture_loss(mixture: Tensor) -> Tensor:
        supernet.train(not settings.search_on_valid)
        return classification_loss(supernet(task, mixture), mixture_labels)

    def train_weights(mixture: Tensor) -> None:
        supernet.train()
        descent.step(classification_loss(supernet(task, mixture), weight_labels))

    is_frozen = method == "LNAC"
    if is_frozen:
        supernet.freeze(task)
    mixtures = search(
        coefficients,
        mixture_loss,
        steps=settings.search_steps,
        rate=settings.search_rate,
        sparsity=settings.sparsity,
        weight_decay=settings.search_weight_decay,
        weight_step=None if is_frozen else train_weights,
        # While weights are trained, a candidate that has fallen behind can still catch up.
        settled=settings.settled if is_frozen else 0,
    )
    architecture = tuple(coefficients.architecture(list(AGGREGATORS)))
    return SearchResult(architecture, mixtures.cpu().numpy())


def search_randomly(task: NodeTask, settings: NasSettings) -> SearchResult:
    """Train on the task as many random architectures as the settings ask for, and keep the best."""
    generator = np.random.default_rng(settings.seed)
    shape = (settings.random_trials, settings.n_layers)
    drawn = generator.choice(list(AGGREGATORS), shape).tolist()
    if len(drawn) == 1:  # There is nothing to compare it with.
        return SearchResult(tuple(drawn[0]))
    trials = []
    for number, names in enumerate(drawn, 1):
        accuracy = train_network(task, tuple(names), settings, settings.trial_epochs).valid_accuracy
        logger.info("trial %d of %d, %s: %.2f%%", number, len(drawn), names, accuracy)
        trials.append(ArchitectureTrial(architecture=names, valid_accuracy=accuracy))
    best = max(trials, key=lambda trial: trial["valid_accuracy"])
    return SearchResult(tuple(best["architecture"]), trials=trials)
