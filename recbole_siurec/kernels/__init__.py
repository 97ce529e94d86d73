"""The heavy operations, each as a plain reference, in portable torch, in Numba and in Triton.

`reference.Kernels` is the interface, and `choose` picks the backend that implements it.
"""

import logging
from functools import cache

import torch

from recbole_siurec.errors import InputError
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import Kernels

__all__ = ["Kernels", "choose", "for_width"]

logger = logging.getLogger(__name__)

# Fused kernels are unrolled over a row, and at this width they take minutes to compile.
MAX_FUSED_WIDTH = 4096


@cache
def backend_for_width(backend: str, width: int) -> str:
    """Return `backend`, or "torch" if rows of this `width` are too wide for its fused kernels."""
    if width <= MAX_FUSED_WIDTH or backend not in ("auto", "numba", "triton"):
        return backend
    logger.warning("Rows wider than %d take the portable torch path.", MAX_FUSED_WIDTH)
    return "torch"


@cache
def choose(
    backend: str, device: torch.device, dtype: torch.dtype = torch.float32, half: bool = False
) -> Kernels:
    """Return the kernels that the setting `backend` stands for.

    Args:
        backend: One of auto, reference, torch, numba and triton.
        device: Where the tensors are.
        dtype: The type of the tensors. Numba and Triton take only float32.
        half: Whether the kernels may gather from tables in bfloat16. Only Numba's do.

    Raises:
        InputError: If the backend is unknown, or cannot run on such tensors.
    """
    if backend == "auto":
        return _fastest_kernels(device, dtype, half)
    if backend == "reference":
        return Kernels()
    if backend == "torch":
        return TorchKernels()
    if backend == "numba":
        return _numba_kernels(device, dtype, half)
    if backend == "triton":
        return _triton_kernels(device, dtype)
    raise InputError(f"backend: {backend!r} is not auto, reference, torch, numba or triton.")


def _fastest_kernels(device: torch.device, dtype: torch.dtype, half: bool) -> Kernels:
    if dtype == torch.float32 and device.type == "cpu":
        return _numba_kernels(device, dtype, half)
    if dtype == torch.float32 and device.type == "cuda":
        try:
            return _triton_kernels(device, dtype)
        except InputError as error:
            logger.warning("%s Using the portable torch path.", error)
    return TorchKernels()


def _numba_kernels(device: torch.device, dtype: torch.dtype, half: bool) -> Kernels:
    if dtype != torch.float32 or device.type != "cpu":
        raise InputError(
            f"backend: numba needs float32 on the CPU, not {dtype} on {device}. "
            "Use --backend=auto, or --use_gpu=False."
        )
    from recbole_siurec.kernels.cpu.backend import NumbaKernels

    return NumbaKernels(half)


def _triton_kernels(device: torch.device, dtype: torch.dtype) -> Kernels:
    try:
        from recbole_siurec.kernels.gpu.backend import INTERPRETED
        from recbole_siurec.kernels.gpu.checked import CheckedKernels
    except Exception as error:  # Triton is absent, or its version cannot load these kernels.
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
