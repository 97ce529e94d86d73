"""A run's memory, estimated before anything large is allocated."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset

from recbole_siurec.config.recbole_models import ITEM_BY_ITEM_MATRICES
from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available
from recbole_siurec.training.batches import batch_size

_CODE_BYTES = 350_000_000  # the compiler, its kernels and the plotting library are loaded later


def estimate(config: Config, train: Dataset, ours: bool) -> int:
    """Bytes beyond the loaded data. For a plain RecBole model it is a lower bound."""
    if ours:
        own = config.model_class.memory(config, train, batch_size(config, len(train)))
        return own + _CODE_BYTES * (config["device"].type == "cpu")
    nodes = train.user_num + getattr(train, "entity_num", train.item_num)
    row = 4 * config["embedding_size"] if isinstance(config["embedding_size"], int) else 0
    return 4 * nodes * row + 4 * ITEM_BY_ITEM_MATRICES.get(config["model"], 0) * train.item_num**2


def _available_on(gpu: torch.device) -> int:
    """What torch has reserved and does not use is free to it."""
    spare = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + spare


def require_room(config: Config, train: Dataset, ours: bool) -> None:
    if not config["check_memory"]:
        return
    needed, on_gpu = estimate(config, train, ours), config["device"].type == "cuda"
    free = _available_on(config["device"]) if on_gpu else available()
    if needed > free:
        memory = "the GPU's memory" if on_gpu else "memory"
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB of {memory}, and {free / 1e9:,.1f} GB "
            "is free. Lower embedding_size or n_layers, filter the data, or try regardless "
            "with --check_memory=False."
        )
