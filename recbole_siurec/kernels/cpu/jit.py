"""How kernels are compiled and cached."""

import hashlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch
from numba.core.codegen import get_host_cpu_features

from recbole_siurec.errors import InputError

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,  # no kernel allocates, and counting references would slow its loops
    "no_cfunc_wrapper": True,
}


def _lanes() -> int:
    """Floats in the processor's widest vector. Arm takes a vector of 8 as two of its own."""
    features = numba.config.CPU_FEATURES
    widest = "+avx512f" in (get_host_cpu_features() if features is None else features)
    lanes = os.environ.get("RECBOLE_SIUREC_LANES") or ("16" if widest else "8")
    if lanes not in ("8", "16"):
        raise InputError(f"RECBOLE_SIUREC_LANES: expected 8 or 16, not {lanes!r}.")
    return int(lanes)


LANES = _lanes()


def _digest() -> str:
    """Of all that a kernel can inline. Numba's cache looks only at the kernel's own file."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]


_KEY = f"{_digest()}x{LANES}"


def serial(function: Callable[..., Any]) -> Any:
    function.__qualname__ += f"_{_KEY}"  # which names its files in the cache
    try:
        # Numba caches beside the source, or in the user's cache folder if that is read-only.
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        warnings.warn(
            "No folder is writable for compiled kernels, so each run compiles them again. "
            "Set NUMBA_CACHE_DIR to keep them.",
            stacklevel=1,
        )
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def array(tensor: torch.Tensor) -> Any:
    return tensor.detach().resolve_conj().contiguous().numpy()
