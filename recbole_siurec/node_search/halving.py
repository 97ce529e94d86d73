"""LNAC's ranking makes a shortlist, and successive halving on validation picks from it."""

import logging
import math

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.methods import ArchitectureTrial, SearchResult, search_mixture
from recbole_siurec.node_search.networks import Architecture, Supernet
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.task import NodeTask
from recbole_siurec.node_search.training import NetworkTraining

logger = logging.getLogger(__name__)


def search_by_halving(task: NodeTask, settings: NasSettings) -> SearchResult:
    """Race LNAC's shortlist on the task. Each round drops half and doubles the others' epochs.

    Plain GCN is never dropped. The race ends with two architectures, or at the settings' `epochs`.
    """
    mixtures = search_mixture(task, Supernet(task, settings), "LNAC", settings).mixtures
    assert mixtures is not None
    shortlist = _make_shortlist(mixtures, settings.shortlist)
    plain_gcn = shortlist[0]
    racing = {names: NetworkTraining(task, names, settings, settings.epochs) for names in shortlist}
    trials: dict[Architecture, ArchitectureTrial] = {}
    epochs = settings.halving_epochs
    while True:
        for names, training in racing.items():
            accuracy = training.train_until(epochs).valid_accuracy
            trials[names] = ArchitectureTrial(
                architecture=list(names), valid_accuracy=accuracy, epochs=training.epoch
            )
            logger.debug("%s after %d epochs: %.2f%%", ", ".join(names), training.epoch, accuracy)
        best_first = sorted(racing, key=lambda names: -trials[names]["valid_accuracy"])
        if len(racing) <= 2 or epochs >= settings.epochs:
            return SearchResult(best_first[0], mixtures, list(trials.values()))
        survivors = [plain_gcn, *(names for names in best_first if names != plain_gcn)]
        racing = {names: racing[names] for names in survivors[: math.ceil(len(racing) / 2)]}
        epochs *= 2


def _make_shortlist(mixtures: NDArray[np.float32], size: int) -> list[Architecture]:
    """Return plain GCN, LNAC's choice, and then each layer's first aggregator, its second, ...

    `mixtures` is shaped (steps, layers, aggregators). The ranking is by their mean over the steps,
    since the coefficients of all the losers end at 0.
    """
    names = np.array(list(AGGREGATORS))
    plain_gcn = ("gcn",) * mixtures.shape[1]
    choice = tuple(names[mixtures[-1].argmax(1)].tolist())
    order = np.argsort(-mixtures.mean(0), axis=1, kind="stable")
    by_rank = map(tuple, names[order].T.tolist())
    return list(dict.fromkeys([plain_gcn, choice, *by_rank]))[:size]
