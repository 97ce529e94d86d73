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

FLOAT_BYTES = 4
CACHE_LINE_BYTES = 64
_HUGE_PAGE_BYTES = 2 << 20


def _align(memory: NDArray[np.uint8], boundary: int, size: int) -> NDArray[np.uint8]:
    """Return the first `size` bytes of `memory` that start at a multiple of `boundary`."""
    start = -memory.ctypes.data % boundary
    return memory[start : start + size]


def _allocate(size: int) -> NDArray[np.uint8]:
    """Return new bytes, on huge pages if possible: gathers from small pages miss the TLB."""
    is_small = size < _HUGE_PAGE_BYTES // 2
    if sys.platform != "linux" or is_small or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(size, np.uint8)
    pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return _align(np.frombuffer(pages, np.uint8), _HUGE_PAGE_BYTES, size)


class BufferPool:
    """Hands out float32 tensors, and takes a tensor's memory back when its last view is gone."""

    def __init__(self) -> None:
        self._free_by_size: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)

    def __reduce__(self) -> tuple[type["BufferPool"], tuple[()]]:
        """Make every copy of a pool start empty."""
        return BufferPool, ()

    def empty(self, *shape: int) -> Tensor:
        """Return an uninitialised tensor of this `shape` that starts at a cache line."""
        size = FLOAT_BYTES * math.prod(shape)
        free = self._free_by_size[size]
        memory = free.pop() if free else _allocate(size + CACHE_LINE_BYTES)
        array = _align(memory, CACHE_LINE_BYTES, size).view(np.float32).reshape(shape)
        give_back = weakref.finalize(array, free.append, memory)
        give_back.atexit = False
        return torch.from_numpy(array)
