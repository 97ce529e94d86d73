"""Kernels on several threads. They compile several times as fast as with Numba's `prange`.

A `parallel` kernel's first argument is `team`, and its body is one loop over `in_turn(team, n)`
or `stretch(team, n)`. There the caller has each thread of Numba's pool enter the kernel anew,
waits for them, and skips the loop itself. What stands outside the loop must have no effect.
"""

import os
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recbole_siurec.kernels.cpu.jit import serial

# torch runs on OpenMP. Sharing its pool keeps two sets of spinning threads off the same cores.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# `team` is the number of threads times _SIZE, plus this thread's place or else _CALLER.
_SIZE = 1 << 16
_CALLER = _SIZE - 1
_TEAM_AT = 2  # among a compiled function's arguments, after those for its result and its error
_LONG, _ADDRESS = ir.IntType(64), cgutils.voidptr_t


@cache
def _most_threads() -> int:
    wanted = torch.get_num_threads()
    most = numba.get_num_threads()
    torch.set_num_threads(wanted)  # starting Numba's pool resets the shared OpenMP thread count
    return most


def threads() -> int:
    """As many as torch has."""
    return min(_most_threads(), torch.get_num_threads())


def parallel(function: Callable[..., None]) -> Any:
    """The result is called without `team`."""
    kernel = serial(function)

    @wraps(function)
    def call(*arguments: Any) -> None:
        count = threads()
        kernel(count * _SIZE + (_CALLER if count > 1 else 0), *arguments)

    call.kernel = kernel  # type: ignore[attr-defined]
    return call


def _entry(kernel: ir.Function, frame: ir.Type) -> ir.Function:
    """What the pool calls, as it would a ufunc's loop: its one "array" counts from a `team`."""
    kind = ir.FunctionType(ir.VoidType(), [_LONG.as_pointer()] * 3 + [frame])
    entry = ir.Function(kernel.module, kind, kernel.module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder, (first, count, _, stored) = ir.IRBuilder(entry.append_basic_block()), entry.args
    arguments = cgutils.unpack_tuple(builder, builder.load(stored), len(kernel.args))
    with cgutils.for_range(builder, builder.load(count)) as loop:
        arguments[_TEAM_AT] = builder.add(builder.load(first), loop.index)
        builder.call(kernel, arguments, attrs=["noinline"])
    builder.ret_void()
    return entry


def _launch(builder: Any, count: Any) -> None:
    kernel = builder.function
    frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, kernel.args))
    loop = (builder.mul(count, _LONG(_SIZE)), count, _LONG(1))
    pointers = _entry(kernel, frame.type), *(cgutils.alloca_once_value(builder, x) for x in loop)
    kind = ir.FunctionType(ir.VoidType(), [_ADDRESS] * 5 + [_LONG] * 3)
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "numba_parallel_for"),
        [*(builder.bitcast(x, _ADDRESS) for x in (*pointers, frame)), _LONG(0), _LONG(1), count],
    )


def _share(bounds: Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]) -> Any:
    @intrinsic
    def share(typing: Any, team: Any, n: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            count, place = (do(arguments[0], _LONG(_SIZE)) for do in (builder.udiv, builder.urem))
            with builder.if_then(is_caller := builder.icmp_unsigned("==", place, _LONG(_CALLER))):
                _launch(builder, count)
            own = context.make_helper(builder, types.range_state64_type)
            total = builder.select(is_caller, _LONG(0), arguments[1])
            own.start, own.stop, own.step = bounds(builder, place, count, total)
            return own._getvalue()

        return types.range_state64_type(types.int64, types.int64), generate

    return share


def _even_stretch(builder: Any, place: Any, count: Any, n: Any) -> tuple[Any, Any, Any]:
    ends = place, builder.add(place, _LONG(1))
    start, stop = (builder.udiv(builder.mul(n, end), count) for end in ends)
    return start, stop, _LONG(1)


in_turn = _share(lambda _, place, count, n: (place, n, count))
stretch = _share(_even_stretch)


@intrinsic
def own_place(typing: Any, team: Any) -> Any:
    """This thread's number, for its part of a scratch array."""
    return team(team), lambda _c, builder, _s, arguments: builder.urem(arguments[0], _LONG(_SIZE))
