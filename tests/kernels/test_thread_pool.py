"""Kernels on several threads: in Numba's pool, and on Python's threads if its entry is missing."""

import numba
import numpy as np
import pytest
import torch

from recbole_siurec.kernels.cpu import jit, sparse, thread_pool
from recbole_siurec.kernels.cpu.vectors import as_rows
from recbole_siurec.kernels.graph import Graph
from tests.kernels.parity import (
    N_NODES,
    NUMBA,
    SOME_ROWS,
    normal,
    random_pairs,
    values_and_gradient,
)

pytestmark = pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def restore_threads():
    n_threads = torch.get_num_threads()
    yield
    torch.set_num_threads(n_threads)


@pytest.fixture
def hide_pool_entry(monkeypatch):
    """Give a function that makes Numba seem to lack its private entry."""

    def hide():
        monkeypatch.setattr(thread_pool, "_POOL_ENTRY", "numba_has_no_such_function")
        thread_pool._has_pool_entry.cache_clear()
        assert not thread_pool._has_pool_entry()

    yield hide
    thread_pool._has_pool_entry.cache_clear()


def results_on(n_threads):
    """Run kernels that share their loops in both ways, and that use a scratch for each thread."""
    graph = Graph(random_pairs())

    def step(x):
        hidden = NUMBA.sub_interest_layer(graph, x, SOME_ROWS, last=False)[0]
        return NUMBA.sub_interest_layer(graph, hidden, SOME_ROWS, last=True)[0], NUMBA.uniformity(
            hidden
        )

    torch.set_num_threads(n_threads)
    assert thread_pool.thread_count() == n_threads
    return values_and_gradient(step, normal(N_NODES, 16))


def test_this_numba_has_the_private_entry():
    """Without it the results are right, but every call of a kernel takes longer to start."""
    assert thread_pool._has_pool_entry()


def test_neither_the_number_of_threads_nor_their_pool_changes_a_bit(hide_pool_entry):
    alone = results_on(1)  # This compiles all that follows, so the cache gets the usual code.
    in_numbas_pool = results_on(2)
    hide_pool_entry()
    on_python_threads = results_on(2)
    torch.testing.assert_close(in_numbas_pool, alone, rtol=0, atol=0)
    torch.testing.assert_close(on_python_threads, alone, rtol=0, atol=0)


def test_without_the_entry_a_kernel_compiles_with_no_call_of_it(hide_pool_entry, monkeypatch):
    hide_pool_entry()
    monkeypatch.setattr(thread_pool, "serial", numba.njit(**jit._OPTIONS))  # It is not cached.
    copy = thread_pool.parallel(sparse.copy.__wrapped__)
    x = normal(5, 16).numpy()
    out = np.zeros_like(x)
    torch.set_num_threads(2)
    copy(as_rows(x), as_rows(out))
    np.testing.assert_array_equal(out, x)
    (code,) = copy.kernel.inspect_llvm().values()
    assert "numba_parallel_for" not in code
    assert thread_pool._POOL_ENTRY not in code
