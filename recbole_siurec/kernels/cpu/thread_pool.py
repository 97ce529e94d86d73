"""Kernels on several threads. They compile several times as fast as with Numba's `prange`.

The first argument of a `parallel` kernel is `thread`, and its body is one loop over
`round_robin(thread, n)` or `even_share(thread, n)`. Every thread runs the whole kernel with its
own value of `thread`, so whatever stands outside the loop must have no effect.

There are two ways to start the threads:

- Numba's pool. The calling thread enters the kernel. At the loop it has each thread of the pool
  enter the kernel anew, waits for them, and skips the loop itself. This needs
  `numba_parallel_for`, which is private to Numba.
- Python's threads, if that function is missing. Kernels release the GIL, so the results are the
  same, but each call takes longer to start.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, wraps
from typing import TYPE_CHECKING

import numba
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recbole_siurec.kernels.cpu.jit import Kernel, serial

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Context, Signature

    from recbole_siurec.kernels.cpu.vectors import Lowering

    # Takes the builder, a thread's index, the number of threads and the loop's length. Gives the
    # start, the stop and the step of that thread's range.
    Bounds = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], tuple[ir.Value, ...]]

# Torch runs on OpenMP. Sharing its pool keeps two sets of spinning threads off the same cores.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# `thread` packs two numbers: it is the number of threads times _RADIX, plus the thread's index.
_RADIX = 1 << 16
_CALLER = _RADIX - 1  # The index of the thread that starts Numba's pool.
_THREAD_ARGUMENT = 2  # A compiled function first takes pointers for its result and its error.
_POOL_ENTRY = "numba_parallel_for"
_INT64 = ir.IntType(64)


@cache
def _start_numba_pool() -> int:
    """Start Numba's pool, and return how many threads it has."""
    torch_threads = torch.get_num_threads()
    numba_threads = numba.get_num_threads()
    torch.set_num_threads(torch_threads)  # Starting the pool resets OpenMP's shared thread count.
    return numba_threads


@cache
def _has_pool_entry() -> bool:
    """Return whether compiled code can call into Numba's pool.

    That depends on Numba's version, which is part of the key of every cached kernel.
    """
    _start_numba_pool()  # This registers the pool's functions with LLVM.
    return binding.address_of_symbol(_POOL_ENTRY) is not None


def thread_count() -> int:
    """Return how many threads a kernel runs on: as many as torch uses, if Numba has so many."""
    return min(_start_numba_pool(), torch.get_num_threads())


def parallel(function: Callable[..., None]) -> Kernel:
    """Return `function` as a kernel that runs on all threads, and is called without `thread`.

    The result's attribute `kernel` is Numba's dispatcher.
    """
    kernel = serial(function)

    @wraps(function)
    def call(*arguments: object) -> None:
        n_threads = thread_count()
        if n_threads == 1:
            kernel(_RADIX, *arguments)
        elif _has_pool_entry():
            kernel(n_threads * _RADIX + _CALLER, *arguments)
        else:
            _run_on_python_threads(kernel, n_threads, arguments)

    call.kernel = kernel  # type: ignore[attr-defined]
    return call


@cache
def _python_threads(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process. A forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(_start_numba_pool(), thread_name_prefix="kernel")


def _run_on_python_threads(kernel: Kernel, n_threads: int, arguments: Sequence[object]) -> None:
    pool = _python_threads(os.getpid())
    first_thread = n_threads * _RADIX
    others = [
        pool.submit(kernel, first_thread + index, *arguments) for index in range(1, n_threads)
    ]
    try:
        kernel(first_thread, *arguments)
    finally:
        wait(others)  # They write to the caller's arrays.
    for future in others:
        future.result()


def _emit_pool_task(kernel: ir.Function, frame_type: ir.Type) -> ir.Function:
    """Emit the function that Numba's pool calls, as it would call a ufunc's inner loop.

    The pool gives each thread a slice of one "array", as an address and a length. Here the address
    is a value of `thread`. The last argument points to the kernel's other arguments.
    """
    task_type = ir.FunctionType(ir.VoidType(), [_INT64.as_pointer()] * 3 + [frame_type])
    task = ir.Function(kernel.module, task_type, kernel.module.get_unique_name("entry"))
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    first_thread, length, _steps, frame = task.args
    arguments = cgutils.unpack_tuple(builder, builder.load(frame), len(kernel.args))
    with cgutils.for_range(builder, builder.load(length)) as loop:
        arguments[_THREAD_ARGUMENT] = builder.add(builder.load(first_thread), loop.index)
        builder.call(kernel, arguments, attrs=["noinline"])
    builder.ret_void()
    return task


def _emit_pool_start(builder: ir.IRBuilder, n_threads: ir.Value) -> None:
    """Emit a call that runs the present kernel on each thread of Numba's pool, and waits."""
    kernel = builder.function
    frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, kernel.args))
    first_thread = builder.mul(n_threads, _INT64(_RADIX))
    task = _emit_pool_task(kernel, frame.type)
    address = cgutils.alloca_once_value(builder, first_thread)
    length = cgutils.alloca_once_value(builder, n_threads)
    step = cgutils.alloca_once_value(builder, _INT64(1))
    entry_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 5 + [_INT64] * 3)
    entry = cgutils.get_or_insert_function(builder.module, entry_type, _POOL_ENTRY)
    pointers = [builder.bitcast(x, cgutils.voidptr_t) for x in (task, address, length, step, frame)]
    n_inner_dimensions = _INT64(0)
    n_arrays = _INT64(1)
    builder.call(entry, [*pointers, n_inner_dimensions, n_arrays, n_threads])


def _lower_shared_range(bounds: Bounds) -> Lowering:
    """Return the code for one thread's share of `range(n)`. The caller's share is empty."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        thread, n = arguments
        n_threads = builder.udiv(thread, _INT64(_RADIX))
        index = builder.urem(thread, _INT64(_RADIX))
        is_caller = builder.icmp_unsigned("==", index, _INT64(_CALLER))
        if _has_pool_entry():
            with builder.if_then(is_caller):
                _emit_pool_start(builder, n_threads)
        share = context.make_helper(builder, types.range_state64_type)
        length = builder.select(is_caller, _INT64(0), n)
        share.start, share.stop, share.step = bounds(builder, index, n_threads, length)
        return share._getvalue()

    return types.range_state64_type(types.int64, types.int64), generate


@intrinsic
def round_robin(_typing: Context, thread: types.Type, n: types.Type) -> Lowering:
    """Return the range of this `thread` when the numbers below `n` are dealt out in turn."""

    def bounds(
        _: ir.IRBuilder, index: ir.Value, n_threads: ir.Value, length: ir.Value
    ) -> tuple[ir.Value, ...]:
        return index, length, n_threads

    return _lower_shared_range(bounds)


@intrinsic
def even_share(_typing: Context, thread: types.Type, n: types.Type) -> Lowering:
    """Return the range of this `thread` when the numbers below `n` are cut into equal runs."""

    def bounds(
        builder: ir.IRBuilder, index: ir.Value, n_threads: ir.Value, length: ir.Value
    ) -> tuple[ir.Value, ...]:
        next_index = builder.add(index, _INT64(1))
        start = builder.udiv(builder.mul(length, index), n_threads)
        stop = builder.udiv(builder.mul(length, next_index), n_threads)
        return start, stop, _INT64(1)

    return _lower_shared_range(bounds)


@intrinsic
def thread_index(_typing: Context, thread: types.Type) -> Lowering:
    """Return the index of this `thread`, which selects its share of a scratch array."""

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.urem(arguments[0], _INT64(_RADIX))

    return thread(thread), generate
