"""LNAC's ranking makes a shortlist, and successive halving on validation picks from it."""

import logging
import math
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.networks import Task
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.training import Training

logger = logging.getLogger(__name__)
Architecture = tuple[str, ...]


def shortlist(weights: NDArray[np.float32], size: int) -> list[Architecture]:
    """Plain GCN, and then each layer's first aggregator, each layer's second, and so on.

    `weights` is steps x layers x aggregators. Their means rank the losers too, which all end at 0.
    """
    names, plain = np.array(list(AGGREGATORS)), ("gcn",) * weights.shape[1]
    found = tuple(names[weights[-1].argmax(1)].tolist())
    ranked = map(tuple, names[np.argsort(-weights.mean(0), axis=1, kind="stable")].T.tolist())
    return list(islice(dict.fromkeys(chain([plain, found], ranked)), size))


def halve(task: Task, listed: list[Architecture], settings: NasSettings) -> dict[str, Any]:
    """Each round doubles the survivors' epochs. The first on the list is never dropped."""
    racing = {each: Training(task, each, settings, settings.epochs) for each in listed}
    trials, epochs = {}, settings.halving_epochs
    while True:
        for each, training in racing.items():
            accuracy = training.until(epochs)["valid_accuracy"]
            trials[each] = {"valid_accuracy": accuracy, "epochs": training.epoch}
            logger.info("%s after %d epochs: %.2f%%", ", ".join(each), training.epoch, accuracy)
        ranked = sorted(racing, key=lambda each: -trials[each]["valid_accuracy"])
        if len(racing) <= 2 or epochs >= settings.epochs:
            break
        others = [each for each in ranked if each != listed[0]][: math.ceil(len(racing) / 2) - 1]
        racing, epochs = {each: racing[each] for each in (listed[0], *others)}, 2 * epochs
    return {
        "architecture": list(ranked[0]),
        "trials": [{"architecture": list(each)} | trial for each, trial in trials.items()],
    }
