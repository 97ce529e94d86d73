"""A Numba type for one row of a float32 table, held in vector registers.

`rows(table)` views a table as a 1-D array whose element size is one row. Numba then compiles a
kernel once per width, and `load` knows that width at compile time. Rows support +, - and * with
one another and with scalars.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray
from torch import Tensor

# A row is a list of 8-float chunks: LLVM would take a vector of odd length apart into scalars.
_LANES = 8
_INT = ir.IntType(32)
_CHUNK = ir.VectorType(ir.FloatType(), _LANES)
_MASK = ir.VectorType(ir.IntType(1), _LANES)
_ZERO = ir.Constant(_CHUNK, None)
_FUSE = ("contract",)


@cache
def _row_type(width: int) -> np.dtype[np.void]:
    """A record, because Numba's dispatcher looks up any other such type in Python on each call."""
    return np.dtype([("row", f"S{4 * width}")])


def rows(table: Tensor | NDArray[np.float32]) -> NDArray[np.void]:
    """A contiguous float32 table as an array of whole rows, sharing its memory."""
    array = table.detach().numpy() if isinstance(table, Tensor) else table
    return array.reshape(-1).view(_row_type(array.shape[-1]))


class Row(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.chunks = -(-width // _LANES)
        super().__init__(f"Row({width})")

    def lanes_used(self, chunk: int) -> int:
        return min(_LANES, self.width - chunk * _LANES)

    def mask(self, chunk: int) -> ir.Constant:
        return ir.Constant(_MASK, [lane < self.lanes_used(chunk) for lane in range(_LANES)])


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_CHUNK, row.chunks))


def _row_of(table: Any) -> Row:
    return Row(table.dtype.size // 4)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _chunk_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The address of each chunk of row `arguments[1]` of the table `arguments[0]`."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    start = builder.bitcast(builder.gep(table.data, [index]), _CHUNK.as_pointer())
    return [builder.gep(start, [_INT(chunk)]) for chunk in range(_row_of(signature.args[0]).chunks)]


def _chunks(context: Any, builder: Any, kind: Any, value: Any, row: Row) -> list[Any]:
    """The chunks of a row, or of a scalar repeated across one."""
    if isinstance(kind, Row):
        return cgutils.unpack_tuple(builder, value, row.chunks)
    first = builder.insert_element(
        _ZERO, context.cast(builder, value, kind, types.float32), _INT(0)
    )
    spread = builder.shuffle_vector(first, _ZERO, ir.Constant(ir.VectorType(_INT, _LANES), None))
    return [spread] * row.chunks


@intrinsic
def zeros(typing: Any, table: Any) -> Any:
    """A zero row as wide as the table's."""
    row = _row_of(table)
    return row(table), lambda _c, builder, *_: cgutils.pack_array(builder, [_ZERO] * row.chunks)


@intrinsic
def load(typing: Any, table: Any, index: Any) -> Any:
    row = _row_of(table)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chunks = []
        for chunk, pointer in enumerate(_chunk_pointers(context, builder, signature, arguments)):
            if row.lanes_used(chunk) == _LANES:
                chunks.append(builder.load(pointer, align=4))
            else:
                name = "llvm.masked.load.v8f32.p0"
                chunks.append(
                    _call(builder, name, _CHUNK, pointer, _INT(4), row.mask(chunk), _ZERO)
                )
        return cgutils.pack_array(builder, chunks)

    return row(table, index), generate


@intrinsic
def store(typing: Any, table: Any, index: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for chunk, pointer in enumerate(_chunk_pointers(context, builder, signature, arguments)):
            value = builder.extract_value(arguments[2], chunk)
            if row.lanes_used(chunk) == _LANES:
                builder.store(value, pointer, align=4)
            else:
                name = "llvm.masked.store.v8f32.p0"
                _call(builder, name, ir.VoidType(), value, pointer, _INT(4), row.mask(chunk))

    return (types.void(table, index, row), generate) if row == _row_of(table) else None


@intrinsic
def prefetch(typing: Any, table: Any, index: Any) -> Any:
    """Ask for a row's cache lines ahead of its use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for pointer in _chunk_pointers(context, builder, signature, arguments)[::2]:
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(table, index), generate


@intrinsic
def total(typing: Any, row: Any) -> Any:
    """The sum of a row's entries."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chunks = _chunks(context, builder, row, arguments[0], row)
        chunks[-1] = builder.select(row.mask(row.chunks - 1), chunks[-1], _ZERO)
        chains = chunks[:2]  # two chains halve the latency and still fuse with a product
        for at, chunk in enumerate(chunks[2:]):
            chains[at % 2] = builder.fadd(chains[at % 2], chunk, flags=_FUSE)
        lanes = builder.fadd(*chains, flags=_FUSE) if len(chains) == 2 else chains[0]
        for half in (4, 2, 1):
            order = ir.Constant(ir.VectorType(_INT, _LANES), [at ^ half for at in range(_LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, _ZERO, order))
        return builder.extract_element(lanes, _INT(0))

    return types.float32(row), generate


@intrinsic
def above(typing: Any, row: Any, bar: Any) -> Any:
    """A bit for each entry of a row (of at most 56) that is greater than the bar's."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(64)(0)
        for chunk in range(row.chunks):
            left, right = (builder.extract_value(argument, chunk) for argument in arguments)
            greater = builder.and_(builder.fcmp_ordered(">", left, right), row.mask(chunk))
            part = builder.zext(builder.bitcast(greater, ir.IntType(_LANES)), bits.type)
            bits = builder.or_(bits, builder.shl(part, bits.type(chunk * _LANES)))
        return bits

    return types.int64(row, bar), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda _c, builder, _s, arguments: builder.cttz(
        arguments[0], cgutils.true_bit
    )


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        row = left if isinstance(left, Row) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lefts = _chunks(context, builder, left, arguments[0], row)
            rights = _chunks(context, builder, right, arguments[1], row)
            emit = getattr(builder, instruction)
            results = [emit(a, b, flags=_FUSE) for a, b in zip(lefts, rights, strict=True)]
            return cgutils.pack_array(builder, results)

        return row(left, right), generate

    @overload(operation, jit_options={"forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        def applied(left: Any, right: Any) -> Any:
            return apply(left, right)

        return applied if isinstance(left, Row) or isinstance(right, Row) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
