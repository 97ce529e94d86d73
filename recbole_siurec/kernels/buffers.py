"""Reuse of table-sized CPU buffers: touching fresh pages costs as much as a kernel's own work."""

import math
import mmap
import sys
import weakref
from collections import defaultdict
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def _fresh(size: int) -> NDArray[np.uint8]:
    """On huge pages where there are any: a gather from small ones keeps missing the TLB."""
    if sys.platform != "linux" or size < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(size, np.uint8)
    pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(pages, np.uint8)
    return memory[-memory.ctypes.data % _HUGE_PAGE :][:size]


class BufferPool:
    """Hands out float32 tensors, and takes each one's memory back when its last user is gone."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)

    def __reduce__(self) -> tuple[type["BufferPool"], tuple[()]]:
        return BufferPool, ()

    def empty(self, *shape: int) -> Tensor:
        size = 4 * math.prod(shape)
        free = self._free[size]
        memory = free.pop() if free else _fresh(size + _CACHE_LINE)
        start = -memory.ctypes.data % _CACHE_LINE
        array = memory[start : start + size].view(np.float32).reshape(shape)
        weakref.finalize(array, free.append, memory).atexit = False
        return torch.from_numpy(array)
