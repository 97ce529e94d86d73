"""The heavy operations, each as a plain reference, in portable torch and in Numba."""

from functools import cache

import torch

from recbole_siurec.errors import InputError
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import Kernels

__all__ = ["Kernels", "choose"]


@cache
def choose(backend: str, device: torch.device, dtype: torch.dtype = torch.float32) -> Kernels:
    """The kernels that the setting `backend` stands for, on tensors of this device and type."""
    numba_fits = device.type == "cpu" and dtype == torch.float32
    if backend == "reference":
        return Kernels()
    if backend == "torch" or (backend == "auto" and not numba_fits):
        return TorchKernels()
    if backend not in ("auto", "numba"):
        raise InputError(f"backend: {backend!r} is not auto, reference, torch or numba.")
    if not numba_fits:
        raise InputError(
            f"backend: numba needs float32 on the CPU, not {dtype} on {device}. "
            "Use --backend=auto, or --use_gpu=False."
        )
    from recbole_siurec.kernels.cpu.backend import NumbaKernels

    return NumbaKernels()
