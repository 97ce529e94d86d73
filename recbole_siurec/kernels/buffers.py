"""Reuse of table-sized CPU buffers: touching fresh pages costs as much as a kernel's own work."""

import ctypes
import math
import platform
import weakref
from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_LINE = 64
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options


def keep_freed_pages() -> None:
    """Have glibc keep freed blocks of up to 32 MB for torch's next step, in this whole process."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 1 << 30)


class BufferPool:
    """Hands out float32 tensors, and takes each one's memory back when its last user is gone."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)

    def __reduce__(self) -> tuple[type["BufferPool"], tuple[()]]:
        return BufferPool, ()

    def empty(self, *shape: int) -> Tensor:
        size = 4 * math.prod(shape)
        free = self._free[size]
        memory = free.pop() if free else np.empty(size + _CACHE_LINE, dtype=np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        array = memory[start : start + size].view(np.float32).reshape(shape)
        weakref.finalize(array, free.append, memory).atexit = False
        return torch.from_numpy(array)
