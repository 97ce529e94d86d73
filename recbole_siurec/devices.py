"""The device that training runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from recbole_siurec.errors import InputError


def training_device(use_gpu: bool, number: int | None) -> torch.device:
    """`number` counts among the GPUs that CUDA_VISIBLE_DEVICES leaves visible."""
    if not (use_gpu and number is not None and torch.cuda.is_available()):
        return torch.device("cpu")
    if number >= torch.cuda.device_count():
        raise InputError(f"gpu_id is {number}, but {torch.cuda.device_count()} GPUs are visible.")
    return torch.device("cuda", number)


@contextmanager
def in_fixed_order(device: torch.device, wanted: bool = True) -> Iterator[None]:
    """Inside, a GPU adds up a row's gradients in a fixed order, as a CPU always does."""
    if not wanted or device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    options: Any = torch.utils.deterministic
    fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        options.fill_uninitialized_memory = fills
