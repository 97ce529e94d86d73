"""A Numba type for one row of a float32 table, held in vector registers.

`rows(table)` views a table as a 1-D array whose element size is one row. Numba then compiles a
kernel once per width, and `load` knows that width at compile time. Rows support +, -, * and / with
one another and with scalars. A table of `halves` holds bfloat16: `store` rounds, `load` widens,
and all sums stay in float32.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.kernels.cpu.jit import LANES as _LANES

# A row is a list of whole vectors: LLVM would take a vector of odd length apart into scalars.
_INT = ir.IntType(32)
_WORDS = ir.VectorType(_INT, _LANES)
_CHUNK = ir.VectorType(ir.FloatType(), _LANES)
_MASK = ir.VectorType(ir.IntType(1), _LANES)
_ZERO = ir.Constant(_CHUNK, None)
_FUSE = ("contract",)
_NAME = f"v{_LANES}f32"
_CACHE_LINE = 64


@cache
def _row_type(name: str, floats: int) -> np.dtype[np.void]:
    """A record, because Numba's dispatcher looks up any other such type in Python on each call."""
    return np.dtype([(name, f"S{4 * floats}")])


def rows(table: Tensor | NDArray[np.float32]) -> NDArray[np.void]:
    """A contiguous float32 table as an array of whole rows, sharing its memory."""
    array = table.detach().numpy() if isinstance(table, Tensor) else table
    return array.reshape(-1).view(_row_type("row", array.shape[-1]))


def halves(empty: Callable[[int, int], Tensor], count: int, width: int) -> NDArray[np.void]:
    """A new table in bfloat16. The words of a vector hold one chunk below and the next above."""
    floats = -(-width // (2 * _LANES)) * _LANES
    return empty(count, floats).numpy().reshape(-1).view(_row_type(f"half{width}", floats))


class Row(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.chunks = -(-width // _LANES)
        super().__init__(f"Row({width})")

    def lanes_used(self, chunk: int) -> int:
        return min(_LANES, self.width - chunk * _LANES)

    def fills_pair(self, pair: int) -> bool:
        return self.width >= 2 * (pair + 1) * _LANES

    def mask(self, chunk: int) -> ir.Constant:
        return ir.Constant(_MASK, [lane < self.lanes_used(chunk) for lane in range(_LANES)])


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_CHUNK, row.chunks))


def _is_half(table: Any) -> bool:
    return "row" not in table.dtype.fields


def _row_of(table: Any) -> Row:
    (name,) = table.dtype.fields
    return Row(int(name.removeprefix("half")) if _is_half(table) else table.dtype.size // 4)


def _words(value: int) -> ir.Constant:
    return ir.Constant(_WORDS, [value] * _LANES)


def _floats(value: float) -> ir.Constant:
    return ir.Constant(_CHUNK, [value] * _LANES)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, _LANES), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _words(0))


def _widened(builder: Any, pair: Any, upper_is_full: bool) -> list[Any]:
    """Only a chunk with unused lanes is masked, since those would be slow denormals."""
    words = builder.bitcast(pair, _WORDS)
    upper = words if upper_is_full else builder.and_(words, _words(0xFFFF0000))
    return [builder.bitcast(chunk, _CHUNK) for chunk in (builder.shl(words, _words(16)), upper)]


def _rounded(builder: Any, upper_is_full: bool, lower: Any, upper: Any = _ZERO) -> Any:
    """The upper half is chosen so that the word, read as it is, lies nearest to `upper`."""
    low, high = (builder.add(builder.bitcast(x, _WORDS), _words(0x8000)) for x in (lower, upper))
    low = builder.lshr(low, _words(16))
    if upper_is_full:
        size = builder.and_(high, _words(0x7FFFFFFF))
        high = builder.sub(high, _call(builder, f"llvm.umin.v{_LANES}i32", _WORDS, low, size))
    return builder.bitcast(builder.or_(low, builder.and_(high, _words(0xFFFF0000))), _CHUNK)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _chunk_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The address of each chunk of row `arguments[1]` of the table `arguments[0]`."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    start = builder.bitcast(builder.gep(table.data, [index]), _CHUNK.as_pointer())
    count = -(-signature.args[0].dtype.size // (4 * _LANES))
    return [builder.gep(start, [_INT(chunk)]) for chunk in range(count)]


def _chunks(context: Any, builder: Any, kind: Any, value: Any, row: Row) -> list[Any]:
    """The chunks of a row, or of a scalar repeated across one."""
    if isinstance(kind, Row):
        return cgutils.unpack_tuple(builder, value, row.chunks)
    return [_spread(builder, context.cast(builder, value, kind, types.float32))] * row.chunks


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
            if _is_half(table):
                chunks += _widened(builder, builder.load(pointer, align=4), row.fills_pair(chunk))
            elif row.lanes_used(chunk) == _LANES:
                chunks.append(builder.load(pointer, align=4))
            else:
                name = f"llvm.masked.load.{_NAME}.p0"
                chunks.append(
                    _call(builder, name, _CHUNK, pointer, _INT(4), row.mask(chunk), _ZERO)
                )
        return cgutils.pack_array(builder, chunks[: row.chunks])

    return row(table, index), generate


@intrinsic
def store(typing: Any, table: Any, index: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        chunks = _chunks(context, builder, row, arguments[2], row)
        for chunk, pointer in enumerate(_chunk_pointers(context, builder, signature, arguments)):
            value = chunks[chunk]
            if _is_half(table):
                pair = _rounded(builder, row.fills_pair(chunk), *chunks[2 * chunk : 2 * chunk + 2])
                builder.store(pair, pointer, align=4)
            elif row.lanes_used(chunk) == _LANES:
                builder.store(value, pointer, align=4)
            else:
                name = f"llvm.masked.store.{_NAME}.p0"
                _call(builder, name, ir.VoidType(), value, pointer, _INT(4), row.mask(chunk))

    return (types.void(table, index, row), generate) if row == _row_of(table) else None


@intrinsic
def prefetch(typing: Any, table: Any, index: Any) -> Any:
    """Ask for a row's cache lines ahead of its use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _chunk_pointers(context, builder, signature, arguments)
        for pointer in pointers[:: _CACHE_LINE // (4 * _LANES)]:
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
        for half in (x for x in (8, 4, 2, 1) if x < _LANES):
            order = ir.Constant(_WORDS, [at ^ half for at in range(_LANES)])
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


def _entry_wise(emit: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def apply(typing: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            chunks = _chunks(context, builder, row, arguments[0], row)
            return cgutils.pack_array(builder, [emit(builder, chunk) for chunk in chunks])

        return row(row), generate

    return apply


def _signs(builder: Any, chunk: Any) -> Any:
    ones = _call(builder, f"llvm.copysign.{_NAME}", _CHUNK, _floats(1), chunk)
    return builder.select(builder.fcmp_ordered("==", chunk, _ZERO), _ZERO, ones)


def _two_to_the(builder: Any, chunk: Any) -> Any:
    whole = builder.add(builder.fptosi(chunk, _WORDS), _words(127))
    return builder.bitcast(builder.shl(whole, _words(23)), _CHUNK)


roots = _entry_wise(lambda builder, chunk: _call(builder, f"llvm.sqrt.{_NAME}", _CHUNK, chunk))
nearest = _entry_wise(lambda builder, chunk: _call(builder, f"llvm.rint.{_NAME}", _CHUNK, chunk))
signs = _entry_wise(_signs)
two_to_the = _entry_wise(_two_to_the)  # of whole numbers from -126 to 127


@intrinsic
def uniform(typing: Any, table: Any, seed: Any, index: Any) -> Any:
    """A row of numbers in (0, 1), each a hash of the seed and of its place in the table."""
    row = _row_of(table)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, first = (_spread(builder, builder.trunc(x, _INT)) for x in arguments[1:])
        chunks = []
        for chunk in range(row.chunks):
            columns = ir.Constant(_WORDS, [chunk * _LANES + lane for lane in range(_LANES)])
            bits = builder.add(builder.mul(first, _words(row.width)), columns)
            bits = builder.add(builder.mul(bits, _words(0x9E3779B1)), start)
            for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
                mixed = builder.xor(bits, builder.lshr(bits, _words(shift)))
                bits = builder.mul(mixed, _words(factor))
            odd = builder.sitofp(builder.or_(builder.lshr(bits, _words(8)), _words(1)), _CHUNK)
            chunks.append(builder.fmul(odd, _floats(2**-24)))
        return cgutils.pack_array(builder, chunks)

    return row(table, types.int64, types.int64), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Lowered directly: an `overload` would be compiled apart for each pair of types."""

    @type_callable(operation)
    def result(typing: Any) -> Any:
        return lambda left, right: next((x for x in (left, right) if isinstance(x, Row)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (
            _chunks(context, builder, kind, value, signature.return_type)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        emit = getattr(builder, instruction)
        return cgutils.pack_array(
            builder, [emit(*x, flags=_FUSE) for x in zip(*sides, strict=True)]
        )

    for kinds in ((Row, Row), (Row, types.Number), (types.Number, Row)):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
