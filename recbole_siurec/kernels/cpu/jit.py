"""How kernels are compiled, cached and given their threads."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch

# torch runs on OpenMP. Sharing its pool keeps two sets of spinning threads off the same cores.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    try:
        # Numba caches beside the source, or in the user's cache folder if that is read-only.
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:
        warnings.warn(
            "No folder is writable for compiled kernels, so each run compiles them again. "
            "Set NUMBA_CACHE_DIR to keep them.",
            stacklevel=1,
        )
        return numba.njit(**_OPTIONS, **options)(function)


def serial(function: Callable[..., Any]) -> Any:
    return _compile(function)


def parallel(function: Callable[..., Any]) -> Any:
    return _compile(function, parallel=True)


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function)


def array(tensor: torch.Tensor) -> Any:
    return tensor.detach().resolve_conj().contiguous().numpy()


@cache
def _most_threads() -> int:
    wanted = torch.get_num_threads()
    most = numba.get_num_threads()
    torch.set_num_threads(wanted)  # starting Numba's pool resets the shared OpenMP thread count
    return most


def threads() -> int:
    """Give Numba as many threads as torch has, and return that number."""
    count = min(_most_threads(), torch.get_num_threads())
    numba.set_num_threads(count)
    return count
