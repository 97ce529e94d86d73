"""The published ways to find an architecture."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_siurec.nn.architecture_search import Coefficients, search
from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.networks import Supernet, Task, loss_on
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.training import Training, descent

logger = logging.getLogger(__name__)
_START = 1e-3


def build_supernet(task: Task, settings: NasSettings) -> Supernet:
    return Supernet(
        task, settings.search_width, settings.n_layers, settings.search_dropout, settings.init
    ).to(task.labels.device)


def search_mixture(task: Task, net: Supernet, method: str, settings: NasSettings) -> dict[str, Any]:
    """LNAC leaves the weights alone, XNAC trains them, and SANE does so on other nodes."""
    sane, shape = method == "SANE", (settings.n_layers, len(AGGREGATORS))
    start = _START * (torch.randn(shape) if sane else torch.ones(shape))
    coefficients = Coefficients(start.to(task.labels.device), softmax=sane)
    apart = sane or settings.search_on_valid
    for_mixture = task.labels_of("valid") if apart else task.labels_of("train", "valid")
    for_weights = task.labels_of("train") if apart else for_mixture
    optimizer = torch.optim.SGD(net.parameters(), 0.025, weight_decay=5e-4)
    descend = descent(net, optimizer, settings.search_steps)

    def train_weights(mixture: Tensor) -> None:
        descend(loss_on(net.train()(task, mixture), for_weights))

    if method == "LNAC":
        net.freeze(task)
    path = search(
        coefficients,
        lambda mixture: loss_on(
            net.train(not settings.search_on_valid)(task, mixture), for_mixture
        ),
        steps=settings.search_steps,
        rate=settings.search_rate,
        sparsity=settings.sparsity,
        weight_decay=settings.search_weight_decay,
        weight_step=None if method == "LNAC" else train_weights,
        # While weights are trained, a candidate that has fallen behind can still catch up.
        settled=settings.settled if method == "LNAC" else 0,
    )
    return {
        "architecture": coefficients.architecture(list(AGGREGATORS)),
        "search_steps": len(path),
        "path": path.cpu().numpy(),
    }


def random_architectures(count: int, n_layers: int, seed: int) -> list[list[str]]:
    return np.random.default_rng(seed).choice(list(AGGREGATORS), (count, n_layers)).tolist()


def search_randomly(task: Task, settings: NasSettings) -> dict[str, Any]:
    drawn = random_architectures(settings.random_trials, settings.n_layers, settings.seed)
    if len(drawn) == 1:  # there is nothing to compare it with
        return {"architecture": drawn[0]}
    trials: list[dict[str, Any]] = []
    for number, architecture in enumerate(drawn, 1):
        accuracy = retrain(task, architecture, settings, settings.trial_epochs)["valid_accuracy"]
        logger.info("trial %d of %d, %s: %.2f%%", number, len(drawn), architecture, accuracy)
        trials.append({"architecture": architecture, "valid_accuracy": accuracy})
    best = max(trials, key=lambda trial: trial["valid_accuracy"])
    return {"architecture": best["architecture"], "trials": trials}


def retrain(
    task: Task, architecture: Sequence[str], settings: NasSettings, epochs: int
) -> dict[str, Any]:
    """The best validation epoch, its accuracy and its predictions."""
    return Training(task, architecture, settings, epochs).until(epochs)
