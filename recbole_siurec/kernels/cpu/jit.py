"""How kernels are compiled and cached."""

import hashlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.errors import InputError

Floats = NDArray[np.float32]
Indices = NDArray[np.integer]
Kernel = Callable[..., Any]

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,  # No kernel allocates, and counting references would slow its loops.
    "no_cfunc_wrapper": True,
}
_DIGEST_CHARACTERS = 12


def _choose_lanes() -> int:
    """Return how many floats the widest vector holds. Arm takes a vector of 8 as two of its own."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    widest = "16" if "+avx512f" in features else "8"
    lanes = os.environ.get("RECBOLE_SIUREC_LANES") or widest
    if lanes not in ("8", "16"):
        raise InputError(f"RECBOLE_SIUREC_LANES: expected 8 or 16, not {lanes!r}.")
    return int(lanes)


def _hash_sources() -> str:
    """Return a digest of all that a kernel can inline. Numba looks only at the kernel's file."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    content = b"".join(source.read_bytes() for source in sources)
    return hashlib.sha256(content).hexdigest()[:_DIGEST_CHARACTERS]


LANES = _choose_lanes()
_CACHE_KEY = f"{_hash_sources()}x{LANES}"


def serial(function: Kernel) -> Kernel:
    """Return `function` as a kernel that is compiled at its first call, and cached on disk."""
    function.__qualname__ += f"_{_CACHE_KEY}"  # Numba names the cache's files after it.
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


def inlined(function: Kernel) -> Kernel:
    """Return `function` as a helper that only kernels can call, and that is inlined into them."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def as_array(tensor: Tensor) -> np.ndarray:
    """Return `tensor` as a contiguous array, which shares its memory where it can."""
    return tensor.detach().resolve_conj().contiguous().numpy()
