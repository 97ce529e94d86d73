"""The four ways to find an architecture, and its training from fresh weights."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recbole_siurec.errors import TrainingError
from recbole_siurec.nn.aggregators import AGGREGATORS
from recbole_siurec.nn.coefficients import Coefficients, search
from recbole_siurec.node_search.networks import Network, Supernet, Task, loss_on
from recbole_siurec.node_search.settings import NasSettings

logger = logging.getLogger(__name__)
_MOST_GRADIENT_NORM = 5
_START = 1e-3


def _descent(network: nn.Module, optimizer: Any, steps: int) -> Callable[[Tensor], None]:
    """A function that takes one clipped step on a loss, at a rate that decays as a cosine."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def descend(loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MOST_GRADIENT_NORM)
        optimizer.step()
        schedule.step()

    return descend


def build_supernet(task: Task, settings: NasSettings) -> Supernet:
    return Supernet(
        task, settings.search_width, settings.n_layers, settings.search_dropout, settings.init
    ).to(task.labels.device)


def search_mixture(task: Task, net: Supernet, method: str, settings: NasSettings) -> dict[str, Any]:
    """LNAC leaves the weights alone, XNAC trains them, and SANE does so on other nodes."""
    sane, shape = method == "SANE", (settings.n_layers, len(AGGREGATORS))
    start = _START * (torch.randn(shape) if sane else torch.ones(shape))
    coefficients = Coefficients(start.to(task.labels.device), softmax=sane)
    for_mixture = task.labels_of("valid") if sane else task.labels_of("train", "valid")
    for_weights = task.labels_of("train") if sane else for_mixture
    optimizer = torch.optim.SGD(net.parameters(), 0.025, weight_decay=5e-4)
    descend = _descent(net, optimizer, settings.search_steps)

    def train_weights(mixture: Tensor) -> None:
        descend(loss_on(net(task, mixture), for_weights))

    if method == "LNAC":
        net.freeze(task)
    path = search(
        coefficients,
        lambda mixture: loss_on(net(task, mixture), for_mixture),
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


def accuracy_on(predictions: Tensor, labels: Tensor) -> Tensor:
    return 100 * (predictions == labels).sum() / (labels >= 0).sum()


def retrain(
    task: Task, architecture: Sequence[str], settings: NasSettings, epochs: int
) -> dict[str, Any]:
    """The best validation epoch, its accuracy and its predictions. No test label is read."""
    torch.manual_seed(settings.seed)
    net = Network(task, architecture, settings.width, settings.dropout, settings.standardise)
    net.to(task.labels.device)
    optimizer = torch.optim.Adam(
        net.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    descend, train, valid = (
        _descent(net, optimizer, epochs),
        *map(task.labels_of, ("train", "valid")),
    )
    best: dict[str, Any] = {"valid_accuracy": -1.0}
    for epoch in range(1, epochs + 1):
        descend(loss_on(net.train()(task), train))
        with torch.no_grad():
            logits = net.eval()(task)
        if not logits.isfinite().all():
            raise TrainingError(f"Epoch {epoch}: the scores are not finite. Lower learning_rate.")
        accuracy = accuracy_on(logits.argmax(1), valid).item()
        if accuracy > best["valid_accuracy"]:
            best = {
                "valid_accuracy": accuracy,
                "best_epoch": epoch,
                "predictions": logits.argmax(1),
            }
        if settings.stopping_step and epoch - best["best_epoch"] >= settings.stopping_step:
            break
    return best
