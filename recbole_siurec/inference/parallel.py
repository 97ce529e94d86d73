"""Work on all cores. NumPy uses only one, apart from its matrix products."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_cores_in_use = threading.Lock()


def map_on_all_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return the result of `work` for each of the `jobs`, in their order.

    It takes as many threads as BLAS has, and limits BLAS to one meanwhile. That limit holds for
    the whole process, so a second caller at the same time works through its jobs alone.
    """
    if not _cores_in_use.acquire(blocking=False):
        return list(map(work, jobs))
    try:
        from threadpoolctl import ThreadpoolController

        blas = ThreadpoolController().select(user_api="blas")
        n_threads = max((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
            return list(pool.map(work, jobs))
    finally:
        _cores_in_use.release()
