"""A run's memory, estimated before anything large is allocated."""

from pathlib import Path

import psutil
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.utils import ModelType

from recbole_siurec.errors import InputError
from recbole_siurec.nn.item_item import BLOCK, solves_densely
from recbole_siurec.training.batches import batch_size

# A parameter, its gradient, Adam's two moments, the best copy, and the encoded vectors.
_TABLES = 6
_TABLES_PER_LAYER = {
    "SIURec": 5,
    "SIURecPlus": 7,
    "CompGCN": 10,
    "DCCF": 16,
    "AdaGCL": 12,
    "SimGCL": 5,
    "SGL": 5,
}
_BYTES_PER_INTERACTION = 100  # the graph, the sampler, an epoch's order and negatives
_DENSE_ITEM_MODELS = {"EASE": 4, "ADMMSLIM": 7}


def estimate(config: Config, train: Dataset, ours: bool) -> int:
    """Bytes beyond the loaded data. For a stock model it is a lower bound."""
    knowledge = config["MODEL_TYPE"] == ModelType.KNOWLEDGE
    nodes = train.user_num + (train.entity_num if knowledge else train.item_num)
    row = 4 * config["embedding_size"] if isinstance(config["embedding_size"], int) else 0
    if not ours:
        return 4 * nodes * row + 4 * _DENSE_ITEM_MODELS.get(config["model"], 0) * train.item_num**2
    layers = config["n_layers"] or 0
    tables = _TABLES + layers * _TABLES_PER_LAYER.get(config["model"], 2)
    batch_rows = min(nodes, 3 * batch_size(config, len(train)))
    total = (tables * nodes + (6 + 3 * layers) * batch_rows) * row + _BYTES_PER_INTERACTION * len(
        train
    )
    if solver := config["item_solver"]:
        dense = solves_densely(solver, train.user_num, train.item_num, len(train))
        total += 4 * train.item_num * (3 * train.item_num if dense else 8 * BLOCK)
    if config["backend"] == "reference":
        total += 6 * layers * 2 * len(train) * row
    return total


def available() -> int:
    """The machine's free memory, or what is left of a container's limit if that is less."""
    free = psutil.virtual_memory().available
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limit = Path("/sys/fs/cgroup", name)
        if limit.is_file() and (text := limit.read_text().strip()).isdigit():
            free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def require_room(config: Config, train: Dataset, ours: bool) -> None:
    if config["check_memory"] and config["device"].type == "cpu":
        needed, free = estimate(config, train, ours), available()
        if needed > free:
            raise InputError(
                f"This run needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
                "is free. Lower embedding_size or n_layers, filter the data, or try regardless "
                "with --check_memory=False."
            )
