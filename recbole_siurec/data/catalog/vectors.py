"""A catalogue's columns of vectors, such as embeddings of the items' texts or pictures.

A cell is a list of numbers, or its text as JSON, Python, NumPy or PostgreSQL writes it.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.catalog.cells import text_cells
from recbole_siurec.data.catalog.labels import is_label_name
from recbole_siurec.errors import InputError
from recbole_siurec.io.nested.flattening import is_list_type
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, name_words

Vectors = NDArray[np.float16]  # a row of length 1 for each cell, or of zeros for a blank one

_VECTOR_WORD = re.compile(r"(embedding|embed|emb|vector|vec)s?\d*")
# All that may stand between two numbers, as in `array([np.float32(0.1), "0.2"], dtype=float32)`.
_BETWEEN_NUMBERS = r"""np\.\w+|array|tensor|dtype=[\w.]+|[\[\](){}"',;|]"""
_ELLIPSES = ("...", "…")
_BLOCK_ROWS = 2048
_SAMPLE_ROWS = 64
_SAMPLE_CHARACTERS = 40  # of a cell, which show whether it can be a list of numbers at all
_LIST_START = r"^(array|tensor)?[\[({\s\"']*(np\.\w+\()?([-+]?\.?\d|(?i:nan|null))"
# Without a telling name or brackets, fewer numbers may be sizes, and fewer whole ones ids.
_FEWEST_BARE_NUMBERS = 8
_FEWEST_WHOLE_NUMBERS = 16
_SAME_WIDTH_SHARE = 0.75


def take_out_vectors(
    table: Table, widths: Mapping[str, int] | None
) -> tuple[Table, dict[str, Vectors]]:
    """Read a table's columns of vectors, and leave a short mark in each of their filled cells.

    The marks travel through the joining of rows and variants, and `look_up_vectors` resolves them.

    Args:
        table: The catalogue as it is written.
        widths: The width of each column of vectors in a run's catalogue, if this one will update
            it. Otherwise the columns are found by their cells.

    Returns:
        The table with the marks, and each column's vectors by its name.
    """
    width_by_key = {name_key(name): width for name, width in (widths or {}).items()}
    vectors: dict[str, Vectors] = {}
    marks = {}
    for index in range(len(table.names)):
        name = table.name_of(index)
        is_wanted = (
            _holds_vectors(table, index) if widths is None else name_key(name) in width_by_key
        )
        if is_wanted and name not in vectors:
            vectors[name] = _read_vectors(table, index, width_by_key.get(name_key(name)))
            is_filled = np.count_nonzero(vectors[name], axis=1) > 0
            cells = [f"#{row}" if filled else "" for row, filled in enumerate(is_filled)]
            marks[index] = pa.chunked_array([cells], pa.string())

    def get_column(index: int) -> pa.ChunkedArray:
        return marks[index] if index in marks else table.column(index)

    return replace(table, column=get_column), vectors


def look_up_vectors(vectors: Vectors, marks: pa.Array) -> Vectors:
    """Return the one of these `vectors` that each of the `marks` stands for, or zeros."""
    rows = np.array([int(mark[1:]) if mark else -1 for mark in marks.to_pylist()], np.int64)
    return np.where(rows[:, None] >= 0, vectors[rows], np.float16(0))


def _is_number_list(dtype: pa.DataType) -> bool:
    if not is_list_type(dtype):
        return False
    return pa.types.is_floating(dtype.value_type) or pa.types.is_integer(dtype.value_type)


def _split_cells(column: pa.ChunkedArray) -> tuple[NDArray[np.int64], pa.Array]:
    """Return how many values each cell has, and all values, which may still be text."""
    if _is_number_list(column.type):
        lists = column.combine_chunks()
    else:
        spaced = pc.replace_substring_regex(text_cells(column), _BETWEEN_NUMBERS, " ")
        texts = pc.utf8_trim_whitespace(spaced)
        lists = pc.utf8_split_whitespace(pc.if_else(pc.equal(texts, ""), None, texts))
    return pc.list_value_length(lists).fill_null(0).to_numpy(), lists.flatten()


def _as_number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _holds_vectors(table: Table, index: int) -> bool:
    """Return whether a column holds vectors, by its name and a sample of its filled cells."""
    column = table.column(index)
    is_bracketed = True
    if is_list_type(column.type):
        is_filled = pc.greater(pc.list_value_length(column), 0)
    elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        starts = text_cells(pc.utf8_slice_codeunits(column, 0, _SAMPLE_CHARACTERS))
        is_filled = pc.not_equal(starts, "")
        starts = starts.filter(is_filled)
        if not _mostly(pc.match_substring_regex(starts, _LIST_START)):
            return False
        is_bracketed = _mostly(pc.match_substring_regex(starts, r"[\[({]"))
    else:
        return False
    rows = np.flatnonzero(np.asarray(is_filled.fill_null(False)))
    sample = pa.chunked_array(
        [column[row : row + 1].combine_chunks() for row in rows[:: 1 + len(rows) // _SAMPLE_ROWS]],
        column.type,
    )
    widths, values = _split_cells(sample)
    written = [value for value in values.to_pylist() if value not in _ELLIPSES]
    numbers = np.array(list(map(_as_number, written)))
    if not _mostly(np.isfinite(numbers)):
        return False

    ((width, n_of_width),) = Counter(widths.tolist()).most_common(1)
    name = table.name_of(index)
    if any(map(_VECTOR_WORD.fullmatch, name_words(name))):
        return width > 1
    if is_label_name(name) or n_of_width < _SAME_WIDTH_SHARE * len(widths):
        return False
    if (numbers == numbers.round())[np.isfinite(numbers)].all():
        return width >= _FEWEST_WHOLE_NUMBERS
    return width > 1 if is_bracketed else width >= _FEWEST_BARE_NUMBERS


def _mostly(conditions: pa.Array | NDArray[np.bool_]) -> bool:
    return bool(2 * np.asarray(conditions).sum() > len(conditions))


def _read_vectors(table: Table, index: int, run_width: int | None) -> Vectors:
    """Return a column's vectors, scaled to length 1. All must be as wide as the run's, if any."""
    column = table.column(index)
    width_blocks = []
    value_blocks = []
    for start in range(0, len(column), _BLOCK_ROWS):
        widths, values = _split_cells(column[start : start + _BLOCK_ROWS])
        rows = np.repeat(np.arange(len(widths)), widths)
        numbers = _parse_numbers(table, index, values, start + rows)
        # Squares of the raw numbers might leave the range of a float.
        largest = np.zeros(len(widths))
        largest[widths > 0] = np.maximum.reduceat(
            np.abs(numbers), (widths.cumsum() - widths)[widths > 0]
        )
        numbers = numbers / np.where(largest > 0, largest, 1)[rows]
        lengths = np.sqrt(np.bincount(rows, numbers**2, len(widths))).clip(1)
        width_blocks.append(widths)
        value_blocks.append((numbers / lengths[rows]).astype(np.float16))

    widths = np.concatenate(width_blocks)
    width = run_width or int(np.bincount(widths[widths > 0]).argmax())
    odd_rows = np.flatnonzero((widths > 0) & (widths != width))
    if len(odd_rows):
        others = "the run's catalogue has" if run_width else "most rows have"
        problem = f"has {widths[odd_rows[0]]:,} numbers, where {others} {width:,}."
        _refuse(table, index, odd_rows[0], f"{problem} All vectors must come from one model.")
    vectors = np.zeros((len(widths), width), np.float16)
    vectors[widths > 0] = np.concatenate(value_blocks).reshape(-1, width)
    return vectors


def _parse_numbers(
    table: Table, index: int, values: pa.Array, rows: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the values as numbers, or stop at the row of the first that is none."""
    try:
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        numbers = np.array(list(map(_as_number, values.to_pylist())))
    faults = np.flatnonzero(~np.isfinite(numbers))
    if not len(faults):
        return numbers
    value = values[int(faults[0])].as_py()
    if any(ellipsis in str(value) for ellipsis in _ELLIPSES):
        problem = (
            'is cut short by "...", as NumPy prints a long array. Write the vectors with '
            ".tolist(), or save the table as Parquet."
        )
    else:
        text = "nan" if value is None else str(value)[:40]
        problem = (
            f"holds {text}, which is no finite number. Leave the cell blank if it has no vector."
        )
    _refuse(table, index, rows[faults[0]], problem)


def _refuse(table: Table, index: int, row: int, problem: str) -> NoReturn:
    where = f"{table.source}, {table.describe_rows([row])}"
    raise InputError(f"{where}: the vector in column {table.name_of(index)} {problem}")
