"""A run's memory, estimated before anything large is allocated."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset

from recbole_siurec.config.recbole_models import ITEM_BY_ITEM_MATRICES
from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available_bytes
from recbole_siurec.training.batches import batch_size

_CODE_BYTES = 350_000_000  # The compiler, its kernels and the plotting library are loaded later.
_FLOAT_BYTES = 4
_COPIES_OF_A_TABLE = 4  # They are the table, its gradient and Adam's two moments.


def _estimate_plugin_model(config: Config, train: Dataset) -> int:
    """Return the bytes that the model declares, beyond the loaded data."""
    needed = config.model_class.memory(config, train, batch_size(config, len(train)))
    if config["device"].type == "cpu":
        needed += _CODE_BYTES
    return needed


def _estimate_recbole_model(config: Config, train: Dataset) -> int:
    """Return a lower bound on the bytes that a RecBole model needs beyond the loaded data."""
    n_nodes = train.user_num + getattr(train, "entity_num", train.item_num)
    width = config["embedding_size"] if isinstance(config["embedding_size"], int) else 0
    table_floats = _COPIES_OF_A_TABLE * n_nodes * width
    matrix_floats = ITEM_BY_ITEM_MATRICES.get(config["model"], 0) * train.item_num**2
    return _FLOAT_BYTES * (table_floats + matrix_floats)


def _available_on(gpu: torch.device) -> int:
    """Return the GPU's free bytes. What torch has reserved and does not use is free to it."""
    free, _total = torch.cuda.mem_get_info(gpu)
    return free + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def require_room(config: Config, train: Dataset, is_plugin: bool) -> None:
    """Refuse a run that would not fit the memory of its device, unless `check_memory` is off.

    Args:
        config: RecBole's configuration of the run.
        train: The training split.
        is_plugin: Whether the model is built on this package's base classes.

    Raises:
        InputError: If the run needs more memory than is free.
    """
    if not config["check_memory"]:
        return
    estimate = _estimate_plugin_model if is_plugin else _estimate_recbole_model
    needed = estimate(config, train)
    on_gpu = config["device"].type == "cuda"
    free = _available_on(config["device"]) if on_gpu else available_bytes()
    if needed > free:
        memory = "the GPU's memory" if on_gpu else "memory"
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB of {memory}, and {free / 1e9:,.1f} GB "
            "is free. Lower embedding_size or n_layers, filter the data, or try regardless "
            "with --check_memory=False."
        )
