"""Tuning the C allocator, for processes that this package owns."""

import ctypes
import platform

# glibc's numbers for these options of `mallopt`.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_LARGEST_KEPT_BLOCK = 32 << 20  # bytes; glibc allows no more
_MOST_KEPT_BYTES = 1 << 30


def keep_freed_pages() -> None:
    """Have glibc keep freed blocks of up to 32 MB, so that the next training step reuses them.

    This changes the whole process for good. Only the command line and the workers that this
    package starts may call it, never a library function.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        mallopt(_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
