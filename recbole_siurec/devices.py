"""The device that training runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from recbole_siurec.errors import InputError

logger = logging.getLogger(__name__)
# The three ways in which torch reports a failure to start CUDA or to launch a kernel.
_CUDA_ERRORS = (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError)


def training_device(use_gpu: bool, number: int | None) -> torch.device:
    """Return the GPU that is asked for if it works, and otherwise the CPU.

    Args:
        use_gpu: Whether a GPU is wanted at all.
        number: The GPU, counted among those that CUDA_VISIBLE_DEVICES leaves visible. `None` asks
            for the CPU.

    Raises:
        InputError: There are GPUs, but none with this number.
    """
    if not (use_gpu and number is not None and torch.cuda.is_available()):
        return torch.device("cpu")
    if number >= torch.cuda.device_count():
        raise InputError(f"gpu_id is {number}, but {torch.cuda.device_count()} GPUs are visible.")
    gpu = torch.device("cuda", number)
    return gpu if _works(gpu) else torch.device("cpu")


@cache
def _works(gpu: torch.device) -> bool:
    """Return whether the GPU computes. It is tried once.

    `is_available` is true also for a card that torch has no kernels for, or that is taken. Torch
    then at most warns, and fails at the first launch.
    """
    try:
        _compute_on(gpu)
    except _CUDA_ERRORS as error:
        reason = str(error).strip().partition("\n")[0]
        logger.warning("GPU %d cannot be used, so the CPU takes over: %s", gpu.index, reason)
        _hide_cuda_if_it_cannot_start()
        return False
    return True


def _compute_on(gpu: torch.device) -> None:
    """Run kernels of torch's own and of cuBLAS, and wait for them. No random number is drawn."""
    ones = torch.ones(8, 8, device=gpu)
    (ones @ ones).sum().item()


def _hide_cuda_if_it_cannot_start() -> None:
    """Have torch deny that CUDA is available, if even its stream cannot be had.

    Otherwise torch's optimisers ask for that stream, even on the CPU.
    """
    try:
        torch.cuda.current_stream().query()
    except _CUDA_ERRORS:
        vars(torch.cuda).update(is_available=lambda: False, device_count=lambda: 0)


@contextmanager
def in_fixed_order(device: torch.device, wanted: bool = True) -> Iterator[None]:
    """Have a GPU add up a row's gradients in a fixed order inside this context, as a CPU does.

    Args:
        device: The device that computes. Nothing changes for a CPU.
        wanted: Whether to do so, as the setting `reproducibility` says.
    """
    if not wanted or device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # Deterministic mode would also fill every new tensor, which only costs time here.
    options: Any = torch.utils.deterministic  # its option is a property that has no type
    filled_before = options.fill_uninitialized_memory
    options.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        options.fill_uninitialized_memory = filled_before
