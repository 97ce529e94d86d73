"""A Numba type for one row of a float32 table, held in vector registers.

`as_rows(table)` views a table as a 1-D array whose element is one whole row. Numba then compiles a
kernel once for each width, and `load` knows that width at compile time. Rows support +, -, * and /
with one another and with scalars. In a `bfloat16_table`, `store` rounds and `load` widens, and all
sums stay in float32.

A row is a list of chunks, each one whole vector of `LANES` floats, because LLVM would take a vector
of odd length apart into scalars. The last chunk may have unused lanes.

The functions marked `@intrinsic` are called in kernels, without their first argument. Their
docstrings say what they do there. Here they get the types of their arguments, and return a
signature with a function that emits the LLVM code.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.kernels.buffers import CACHE_LINE_BYTES, FLOAT_BYTES, BufferPool
from recbole_siurec.kernels.cpu.hashing import (
    FIRST_MIX,
    FIRST_SHIFT,
    GOLDEN_RATIO,
    SECOND_MIX,
    SECOND_SHIFT,
)
from recbole_siurec.kernels.cpu.jit import LANES, Floats

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Context, Signature

    Values = Sequence[ir.Value]
    Lowering = tuple[Signature, Callable[..., ir.Value | None]]

Table = NDArray[np.void]  # A 1-D array of whole rows, from `as_rows` or `bfloat16_table`.

_INT32 = ir.IntType(32)
_WORDS = ir.VectorType(_INT32, LANES)
_CHUNK = ir.VectorType(ir.FloatType(), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_ZERO = ir.Constant(_CHUNK, None)
_MAY_FUSE = ("contract",)  # It allows a product and a sum to become one instruction.
_CHUNK_NAME = f"v{LANES}f32"
_CHUNK_BYTES = FLOAT_BYTES * LANES

# The bits of a float32. Its upper half is a bfloat16.
_HALF_BITS = 16
_UPPER_HALF = 0xFFFF0000
_ROUNDING_BIT = 0x8000
_WITHOUT_SIGN = 0x7FFFFFFF
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_RANDOM_BITS = 24  # A float32 holds whole numbers of so many bits exactly.


# Tables, as Python sees them


@cache
def _row_dtype(name: str, n_floats: int) -> np.dtype[np.void]:
    """Return a record type: Numba's dispatcher would look up any other in Python on each call."""
    return np.dtype([(name, f"S{FLOAT_BYTES * n_floats}")])


def as_rows(table: Tensor | Floats) -> Table:
    """Return a contiguous float32 `table` as an array of whole rows that shares its memory."""
    array = table.detach().numpy() if isinstance(table, Tensor) else table
    return array.reshape(-1).view(_row_dtype("row", array.shape[-1]))


def bfloat16_table(pool: BufferPool, n_rows: int, width: int) -> Table:
    """Return an uninitialised table in bfloat16.

    Each vector of it holds a pair of chunks: the first in the lower halves of its words, and the
    second in the upper halves.

    Args:
        pool: Where the memory comes from.
        n_rows: The number of rows.
        width: The number of entries in a row.
    """
    n_floats = math.ceil(width / (2 * LANES)) * LANES
    memory = pool.empty(n_rows, n_floats).numpy()
    return memory.reshape(-1).view(_row_dtype(f"half{width}", n_floats))


# The type of a row


class Row(types.Type):
    """Numba's type for a row in registers.

    Attributes:
        width: The number of entries.
        n_chunks: The number of vectors that hold them.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.n_chunks = math.ceil(width / LANES)
        super().__init__(f"Row({width})")

    def fills_chunk(self, chunk: int) -> bool:
        """Return whether the row uses every lane of this `chunk`."""
        return self.width >= (chunk + 1) * LANES

    def fills_pair(self, pair: int) -> bool:
        """Return whether the row uses every lane of both chunks of this `pair`."""
        return self.fills_chunk(2 * pair + 1)

    def mask(self, chunk: int) -> ir.Constant:
        """Return the mask of the lanes of this `chunk` that the row uses."""
        return ir.Constant(_MASK, [chunk * LANES + lane < self.width for lane in range(LANES)])


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    """Tells Numba that a row is an LLVM array of vectors."""

    def __init__(self, manager: DataModelManager, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_CHUNK, row.n_chunks))


def _is_bfloat16(table: types.Array) -> bool:
    return "row" not in table.dtype.fields


def _row_of(table: types.Array) -> Row:
    if _is_bfloat16(table):
        (name,) = table.dtype.fields
        return Row(int(name.removeprefix("half")))
    return Row(table.dtype.size // FLOAT_BYTES)


# Helpers that emit LLVM code


def _words(value: int) -> ir.Constant:
    return ir.Constant(_WORDS, [value] * LANES)


def _floats(value: float) -> ir.Constant:
    return ir.Constant(_CHUNK, [value] * LANES)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of one of LLVM's built-in functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return a vector with this scalar in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    in_first_lane = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(in_first_lane, empty, _words(0))


def _unpack_pair(builder: ir.IRBuilder, pair: ir.Value, upper_is_full: bool) -> list[ir.Value]:
    """Return the two chunks that a vector of a bfloat16 table holds.

    The upper chunk is read as it is, with the lower one as its last bits. It is masked only if it
    has unused lanes, since those would be denormal numbers, which are slow.
    """
    words = builder.bitcast(pair, _WORDS)
    upper = words if upper_is_full else builder.and_(words, _words(_UPPER_HALF))
    lower = builder.shl(words, _words(_HALF_BITS))
    return [builder.bitcast(lower, _CHUNK), builder.bitcast(upper, _CHUNK)]


def _pack_pair(
    builder: ir.IRBuilder, upper_is_full: bool, lower: ir.Value, upper: ir.Value = _ZERO
) -> ir.Value:
    """Return two chunks rounded into one vector of a bfloat16 table.

    The upper half is chosen so that the whole word, read as it is, lies nearest to `upper`.
    """
    low = builder.add(builder.bitcast(lower, _WORDS), _words(_ROUNDING_BIT))
    high = builder.add(builder.bitcast(upper, _WORDS), _words(_ROUNDING_BIT))
    low = builder.lshr(low, _words(_HALF_BITS))
    if upper_is_full:
        magnitude = builder.and_(high, _words(_WITHOUT_SIGN))
        high = builder.sub(high, _call(builder, f"llvm.umin.v{LANES}i32", _WORDS, low, magnitude))
    high = builder.and_(high, _words(_UPPER_HALF))
    return builder.bitcast(builder.or_(low, high), _CHUNK)


def _vector_pointers(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> list[ir.Value]:
    """Return the address of each vector of a row. The arguments start with the table and index."""
    table_type, index_type = signature.args[:2]
    table = context.make_array(table_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], index_type, types.intp)
    start = builder.bitcast(builder.gep(table.data, [index]), _CHUNK.as_pointer())
    n_vectors = math.ceil(table_type.dtype.size / _CHUNK_BYTES)
    return [builder.gep(start, [_INT32(vector)]) for vector in range(n_vectors)]


def _chunks_of(
    context: BaseContext, builder: ir.IRBuilder, value_type: types.Type, value: ir.Value, row: Row
) -> list[ir.Value]:
    """Return the chunks of a row, or of a scalar that is repeated across one."""
    if isinstance(value_type, Row):
        return cgutils.unpack_tuple(builder, value, row.n_chunks)
    scalar = context.cast(builder, value, value_type, types.float32)
    return [_broadcast(builder, scalar)] * row.n_chunks


# Reading and writing rows


@intrinsic
def zeros(_typing: Context, table: types.Array) -> Lowering:
    """Return a zero row that is as wide as the rows of `table`."""
    row = _row_of(table)

    def generate(_context: BaseContext, builder: ir.IRBuilder, *_: object) -> ir.Value:
        return cgutils.pack_array(builder, [_ZERO] * row.n_chunks)

    return row(table), generate


@intrinsic
def load(_typing: Context, table: types.Array, index: types.Integer) -> Lowering:
    """Return the row of `table` at this `index`."""
    row = _row_of(table)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        chunks = []
        for vector, pointer in enumerate(_vector_pointers(context, builder, signature, arguments)):
            if _is_bfloat16(table):
                pair = builder.load(pointer, align=FLOAT_BYTES)
                chunks += _unpack_pair(builder, pair, row.fills_pair(vector))
            elif row.fills_chunk(vector):
                chunks.append(builder.load(pointer, align=FLOAT_BYTES))
            else:
                name = f"llvm.masked.load.{_CHUNK_NAME}.p0"
                mask = row.mask(vector)
                chunks.append(
                    _call(builder, name, _CHUNK, pointer, _INT32(FLOAT_BYTES), mask, _ZERO)
                )
        return cgutils.pack_array(builder, chunks[: row.n_chunks])

    return row(table, index), generate


@intrinsic
def store(_typing: Context, table: types.Array, index: types.Integer, row: Row) -> Lowering | None:
    """Write a row.

    Args:
        table: The table to write to.
        index: The index of the row in it.
        row: The new row, which must have the table's width.
    """
    if row != _row_of(table):
        return None

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        chunks = _chunks_of(context, builder, row, arguments[2], row)
        for vector, pointer in enumerate(_vector_pointers(context, builder, signature, arguments)):
            if _is_bfloat16(table):
                pair = chunks[2 * vector : 2 * vector + 2]
                packed = _pack_pair(builder, row.fills_pair(vector), *pair)
                builder.store(packed, pointer, align=FLOAT_BYTES)
            elif row.fills_chunk(vector):
                builder.store(chunks[vector], pointer, align=FLOAT_BYTES)
            else:
                name = f"llvm.masked.store.{_CHUNK_NAME}.p0"
                mask = row.mask(vector)
                _call(
                    builder, name, ir.VoidType(), chunks[vector], pointer, _INT32(FLOAT_BYTES), mask
                )

    return types.void(table, index, row), generate


@intrinsic
def prefetch(_typing: Context, table: types.Array, index: types.Integer) -> Lowering:
    """Ask for the cache lines of the row of `table` at this `index`, ahead of its use."""
    for_reading = _INT32(0)
    into_all_caches = _INT32(3)
    as_data = _INT32(1)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        pointers = _vector_pointers(context, builder, signature, arguments)
        for pointer in pointers[:: CACHE_LINE_BYTES // _CHUNK_BYTES]:
            _call(
                builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                pointer,
                for_reading,
                into_all_caches,
                as_data,
            )

    return types.void(table, index), generate


@intrinsic
def uniform_row(
    _typing: Context, table: types.Array, seed: types.Integer, index: types.Integer
) -> Lowering:
    """Return a row of numbers in (0, 1), each a hash of the seed and of its position in a table.

    Args:
        table: Gives the row's width.
        seed: Selects the numbers.
        index: The index of the row in the table.
    """
    row = _row_of(table)

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Values
    ) -> ir.Value:
        seeds = _broadcast(builder, builder.trunc(arguments[1], _INT32))
        row_index = _broadcast(builder, builder.trunc(arguments[2], _INT32))
        chunks = []
        for chunk in range(row.n_chunks):
            columns = ir.Constant(_WORDS, [chunk * LANES + lane for lane in range(LANES)])
            positions = builder.add(builder.mul(row_index, _words(row.width)), columns)
            bits = builder.add(builder.mul(positions, _words(GOLDEN_RATIO)), seeds)
            for shift, factor in ((FIRST_SHIFT, FIRST_MIX), (SECOND_SHIFT, SECOND_MIX)):
                mixed = builder.xor(bits, builder.lshr(bits, _words(shift)))
                bits = builder.mul(mixed, _words(factor))
            top_bits = builder.lshr(bits, _words(_INT32.width - _RANDOM_BITS))
            never_zero = builder.sitofp(builder.or_(top_bits, _words(1)), _CHUNK)
            chunks.append(builder.fmul(never_zero, _floats(2**-_RANDOM_BITS)))
        return cgutils.pack_array(builder, chunks)

    return row(table, types.int64, types.int64), generate


# From a row to a number


@intrinsic
def row_sum(_typing: Context, row: Row) -> Lowering:
    """Return the sum of the entries of `row`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Values
    ) -> ir.Value:
        chunks = _chunks_of(context, builder, row, arguments[0], row)
        chunks[-1] = builder.select(row.mask(row.n_chunks - 1), chunks[-1], _ZERO)
        chains = chunks[:2]  # Two chains halve the latency, and still fuse with a product.
        for index, chunk in enumerate(chunks[2:]):
            chains[index % 2] = builder.fadd(chains[index % 2], chunk, flags=_MAY_FUSE)
        sums = builder.fadd(*chains, flags=_MAY_FUSE) if len(chains) == 2 else chains[0]
        distance = LANES // 2
        while distance:
            partners = ir.Constant(_WORDS, [lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, _ZERO, partners))
            distance //= 2
        return builder.extract_element(sums, _INT32(0))

    return types.float32(row), generate


@intrinsic
def greater_bits(_typing: Context, row: Row, thresholds: Row) -> Lowering:
    """Return a bit for each entry of `row` above its entry in `thresholds`, for up to 56."""

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Values
    ) -> ir.Value:
        bits = ir.IntType(64)(0)
        for chunk in range(row.n_chunks):
            left = builder.extract_value(arguments[0], chunk)
            right = builder.extract_value(arguments[1], chunk)
            greater = builder.and_(builder.fcmp_ordered(">", left, right), row.mask(chunk))
            chunk_bits = builder.zext(builder.bitcast(greater, ir.IntType(LANES)), bits.type)
            bits = builder.or_(bits, builder.shl(chunk_bits, bits.type(chunk * LANES)))
        return bits

    return types.int64(row, thresholds), generate


@intrinsic
def lowest_bit(_typing: Context, bits: types.Integer) -> Lowering:
    """Return the index of the lowest bit that is set in `bits`, which must not be zero."""

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Values
    ) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return bits(bits), generate


# Functions of each entry


def _lower_entry_wise(row: Row, emit: Callable[[ir.IRBuilder, ir.Value], ir.Value]) -> Lowering:
    """Return the code that applies `emit` to each chunk of a row."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Values
    ) -> ir.Value:
        chunks = _chunks_of(context, builder, row, arguments[0], row)
        return cgutils.pack_array(builder, [emit(builder, chunk) for chunk in chunks])

    return row(row), generate


@intrinsic
def square_roots(_typing: Context, row: Row) -> Lowering:
    """Return the square root of each entry of `row`."""
    name = f"llvm.sqrt.{_CHUNK_NAME}"
    return _lower_entry_wise(row, lambda builder, chunk: _call(builder, name, _CHUNK, chunk))


@intrinsic
def nearest_integers(_typing: Context, row: Row) -> Lowering:
    """Return each entry of `row` rounded to a whole number."""
    name = f"llvm.rint.{_CHUNK_NAME}"
    return _lower_entry_wise(row, lambda builder, chunk: _call(builder, name, _CHUNK, chunk))


@intrinsic
def signs(_typing: Context, row: Row) -> Lowering:
    """Return -1, 0 or 1 for each entry of `row`."""

    def emit(builder: ir.IRBuilder, chunk: ir.Value) -> ir.Value:
        ones = _call(builder, f"llvm.copysign.{_CHUNK_NAME}", _CHUNK, _floats(1), chunk)
        return builder.select(builder.fcmp_ordered("==", chunk, _ZERO), _ZERO, ones)

    return _lower_entry_wise(row, emit)


@intrinsic
def powers_of_two(_typing: Context, row: Row) -> Lowering:
    """Return 2 to the power of each entry of `row`, which are whole numbers from -126 to 127."""

    def emit(builder: ir.IRBuilder, chunk: ir.Value) -> ir.Value:
        exponents = builder.add(builder.fptosi(chunk, _WORDS), _words(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(exponents, _words(_MANTISSA_BITS)), _CHUNK)

    return _lower_entry_wise(row, emit)


# Arithmetic


def _define_operator(operation: Callable[..., object], instruction: str) -> None:
    """Make an operator work on rows, with another row or a scalar on either side.

    It is lowered directly, since an `overload` would be compiled apart for each pair of types.
    """

    def result_type(left: types.Type, right: types.Type) -> Row | None:
        if isinstance(left, Row):
            return left
        return right if isinstance(right, Row) else None

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        row = signature.return_type
        lefts = _chunks_of(context, builder, signature.args[0], arguments[0], row)
        rights = _chunks_of(context, builder, signature.args[1], arguments[1], row)
        emit = getattr(builder, instruction)
        chunks = [
            emit(left, right, flags=_MAY_FUSE) for left, right in zip(lefts, rights, strict=True)
        ]
        return cgutils.pack_array(builder, chunks)

    type_callable(operation)(lambda _typing: result_type)
    for operand_types in ((Row, Row), (Row, types.Number), (types.Number, Row)):
        lower_builtin(operation, *operand_types)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
