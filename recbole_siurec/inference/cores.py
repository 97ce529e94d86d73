"""Blocks of users on all cores. Apart from its matrix products, NumPy takes only one."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_in_use = threading.Lock()


def on_all_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """With as many threads as BLAS has. A caller who finds them taken works alone."""
    if not _in_use.acquire(blocking=False):
        return list(map(work, jobs))
    try:
        from threadpoolctl import ThreadpoolController

        blas = ThreadpoolController().select(user_api="blas")
        count = max((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=1), ThreadPoolExecutor(count) as pool:
            return list(pool.map(work, jobs))
    finally:
        _in_use.release()
