"""The device that training runs on."""

import torch

from recbole_siurec.errors import InputError


def training_device(use_gpu: bool, number: int | None) -> torch.device:
    """`number` counts among the GPUs that CUDA_VISIBLE_DEVICES leaves visible."""
    if not (use_gpu and number is not None and torch.cuda.is_available()):
        return torch.device("cpu")
    if number >= torch.cuda.device_count():
        raise InputError(f"gpu_id is {number}, but {torch.cuda.device_count()} GPUs are visible.")
    return torch.device("cuda", number)
