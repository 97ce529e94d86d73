"""One `nas` job: search, keep what was found, then train it from the start and test it."""

import logging
import time
from pathlib import Path
from typing import Any

import torch

from recbole_siurec.devices import in_fixed_order, training_device
from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.node_search.drawing import draw_coefficients, draw_trials
from recbole_siurec.node_search.graph import NodeGraph
from recbole_siurec.node_search.halving import search_by_halving
from recbole_siurec.node_search.methods import SearchResult, search_mixture, search_randomly
from recbole_siurec.node_search.networks import Supernet
from recbole_siurec.node_search.settings import NasSettings
from recbole_siurec.node_search.task import NodeTask, accuracy_percent
from recbole_siurec.node_search.training import train_network
from recbole_siurec.storage.atomic import read_json, write_json

logger = logging.getLogger(__name__)


def search_and_retrain(
    folder: Path, data: NodeGraph, method: str, settings: NasSettings, title: str
) -> dict[str, Any]:
    """Find an architecture, unless the folder holds one already, and train and test it.

    Args:
        folder: Where the search is kept, as `search.json`, and drawn.
        data: The graph.
        method: One of `METHODS`.
        settings: The job's settings.
        title: The pictures' title.

    Returns:
        The entries of `result.json`.
    """
    device = training_device(settings.use_gpu, settings.gpu_id)
    search_file = folder / "search.json"
    with in_fixed_order(device):
        task = NodeTask(data, settings.seed, settings.backend, settings.softmax_over).to(device)
        torch.manual_seed(settings.seed)
        if not search_file.is_file():
            started = time.perf_counter()
            result = _search(task, method, settings)
            _save_search(search_file, result, time.perf_counter() - started, title)
        search = read_json(search_file)

        architecture = tuple(search["architecture"])
        logger.info("Training %s for %d epochs", ", ".join(architecture), settings.epochs)
        started = time.perf_counter()
        best = train_network(task, architecture, settings, settings.epochs)
        return search | {
            "valid_accuracy": best.valid_accuracy,
            "best_epoch": best.epoch,
            "test_accuracy": accuracy_percent(best.predictions, task.labels_of("test")),
            "seconds": {"search": search["seconds"], "retrain": time.perf_counter() - started},
        }


def _search(task: NodeTask, method: str, settings: NasSettings) -> SearchResult:
    if settings.architecture:
        return SearchResult(tuple(settings.architecture))
    if method == "random":
        return search_randomly(task, settings)
    if method == "halving":
        return search_by_halving(task, settings)
    return search_mixture(task, Supernet(task, settings), method, settings)


def _save_search(path: Path, result: SearchResult, seconds: float, title: str) -> None:
    """Draw the search, and then write the file whose presence says that it is finished."""
    stored: dict[str, Any] = {"architecture": list(result.architecture), "seconds": seconds}
    if result.trials:
        stored["trials"] = result.trials
        accuracies = [trial["valid_accuracy"] for trial in result.trials]
        draw_trials(path.with_name("trials.png"), title, accuracies)
    if result.mixtures is not None:
        last_mixture = result.mixtures[-1].tolist()
        stored["search_steps"] = len(result.mixtures)
        stored["coefficients"] = [dict(zip(AGGREGATORS, row, strict=True)) for row in last_mixture]
        draw_coefficients(path.with_name("coefficients.png"), title, result.mixtures)
    write_json(path, stored)
