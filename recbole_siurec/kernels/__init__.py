"""The heavy operations, each as a plain reference, in portable torch, Numba and Triton."""

import logging
from functools import cache

import torch

from recbole_siurec.errors import InputError
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import Kernels

__all__ = ["Kernels", "choose", "for_width"]
logger = logging.getLogger(__name__)
WIDEST_FUSED = 4096  # they are unrolled over a row, and this one takes minutes to compile


@cache
def for_width(backend: str, width: int) -> str:
    if width <= WIDEST_FUSED or backend not in ("auto", "numba", "triton"):
        return backend
    logger.warning("Rows wider than %d take the portable torch path.", WIDEST_FUSED)
    return "torch"


@cache
def choose(
    backend: str, device: torch.device, dtype: torch.dtype = torch.float32, half: bool = False
) -> Kernels:
    """The kernels that the setting `backend` stands for, on tensors of this device and type.

    `half` allows them to gather from bfloat16, which only Numba's do.
    """
    fused = {"cpu": "numba", "cuda": "triton"}.get(device.type) if dtype == torch.float32 else None
    if backend == "reference":
        return Kernels()
    if backend == "torch" or (backend == "auto" and not fused):
        return TorchKernels()
    if backend == "triton":
        return _triton(device, dtype)
    if backend == "auto" and fused == "triton":
        try:
            return _triton(device, dtype)
        except InputError as error:
            logger.warning("%s Using the portable torch path.", error)
            return TorchKernels()
    if backend not in ("auto", "numba"):
        raise InputError(f"backend: {backend!r} is not auto, reference, torch, numba or triton.")
    if fused != "numba":
        raise InputError(
            f"backend: numba needs float32 on the CPU, not {dtype} on {device}. "
            "Use --backend=auto, or --use_gpu=False."
        )
    from recbole_siurec.kernels.cpu.backend import NumbaKernels

    return NumbaKernels(half)


def _triton(device: torch.device, dtype: torch.dtype) -> Kernels:
    try:
        from recbole_siurec.kernels.gpu.backend import INTERPRETED
        from recbole_siurec.kernels.gpu.checked import CheckedKernels
    except Exception as error:  # absent, or a version that cannot load these kernels
        raise InputError(
            f"backend: Triton cannot be loaded ({error}). Install this package with its extra: "
            "pip install '.[triton]'."
        ) from None
    if dtype != torch.float32 or not (device.type == "cuda" or INTERPRETED):
        raise InputError(
            f"backend: triton needs float32 on a GPU, not {dtype} on {device}. To try it slowly on "
            "the CPU, set TRITON_INTERPRET=1."
        )
    return CheckedKernels()
