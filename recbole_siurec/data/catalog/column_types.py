"""What a catalogue's column holds: numbers, labels, free text, or nothing of use."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.catalog.labels import TRUTH_VALUES, holds_labels, is_label_name
from recbole_siurec.errors import InputError
from recbole_siurec.io.columns import Table, as_values
from recbole_siurec.io.nested.flattening import is_list_type, json_cells
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import read_numbers
from recbole_siurec.wording import pluralise

Kind = Literal["text", "category", "number", "unused"]
CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|code|no|key))$|[a-z](Id|ID|Code)$|^(?i:ean|gtin|upc|isbn)"
)
_LINK = r"^(https?://|www\.)\S+([,|] ?https?://\S+)*$|^\S+\.(jpe?g|png|webp|gif)$|^\[.*\"https?://"
_UNIT = (
    r"[A-Z]{0,3}\p{Sc}|%|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF"
    r"|ZAR|RUB|TRY|kr\.?|zł|Kč|Ft|Rs\.?|円|元"
)
_AMOUNT = (
    rf"^(?P<sign>[-+−]?)(?P<before>{_UNIT})?\pZ?"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,]|['\pZ]\d{3})*(?:[eE][-+]?\d+)?)"
    rf"\pZ?(?P<after>{_UNIT})?$"
)
_THOUSANDS = r"^[-+−]?(\d+|[1-9]\d{0,2}([.,]\d{3})+)$"
_LEAST_NUMBERS = 0.8  # their share among the filled cells of a column of numbers


def text_cells(column: pa.ChunkedArray) -> pa.Array:
    """Return a column as text, which is empty without a value. A plain list is joined by `|`."""
    if is_list_type(column.type) and not pa.types.is_nested(column.type.value_type):
        lists = column.combine_chunks()
        values = as_values(pa.chunked_array([lists.flatten()])).combine_chunks()
        rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0))
        lengths = np.bincount(rows[np.asarray(values.is_valid())], minlength=len(lists))
        offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
        joined = pc.binary_join(pa.ListArray.from_arrays(offsets, values.drop_null()), "|")
        column = pa.chunked_array([joined])
    elif pa.types.is_nested(column.type):
        column = json_cells(column)
    cells = as_values(column).fill_null("").cast(pa.large_string()).combine_chunks()
    return pc.if_else(pc.is_in(cells, pa.array(["[]", "{}"], cells.type)), "", cells)


def filled_cells(cells: pa.Array) -> pa.Array:
    return cells.filter(pc.not_equal(cells, ""))


def kind_of_column(
    table: Table, place: int, written: pa.Array, report: Report
) -> tuple[Kind, NDArray[np.float64] | None]:
    """Return a column's kind, and its values if they are numbers.

    `written` has its cells as the file has them, before variants repeat their product's.
    """
    name = table.name_of(place)
    cells = text_cells(table.column(place))
    filled = filled_cells(cells)
    distinct = len(filled.unique())
    if not distinct or (distinct == 1 and len(filled) == len(cells) > 1):
        return "unused", None
    if _share_matching(filled, _LINK) > 0.5:
        return "unused", None
    if CODE_NAME.search(name):
        return "category" if distinct < len(filled) else "unused", None
    is_flag = pa.types.is_boolean(table.column(place).type)
    if not is_label_name(name) and (is_flag or _share_matching(filled, _AMOUNT) > _LEAST_NUMBERS):
        try:
            return "number", read_amounts(table, place, report)
        except InputError as error:
            report.warnings.append(f"{error} So {name} is read as text, not as numbers.")
    return "category" if holds_labels(name, filled_cells(written).to_pylist()) else "text", None


def _share_matching(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern).cast(pa.int8())).as_py()


def read_more_amounts(table: Table, place: int) -> NDArray[np.float64]:
    """Return the cells that an update adds to a column of numbers. Most must be numbers too."""
    numbers = read_amounts(table, place, Report())
    cells = text_cells(table.column(place))
    strays = filled_cells(cells.filter(np.isnan(numbers)))
    if 2 * len(strays) > len(filled_cells(cells)):
        raise InputError(
            f"{table.source}: column {table.name_of(place)} is not a number, as it is in the "
            f"run's catalogue: {strays[0].as_py()[:40]!r}."
        )
    return numbers


def read_amounts(table: Table, place: int, report: Report) -> NDArray[np.float64]:
    """Return numbers, which may all have one currency, with NaN for a cell that holds none."""
    name = table.name_of(place)
    cells = text_cells(table.column(place))
    for word, digit in TRUTH_VALUES.items():
        cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), digit, cells)
    parts = pc.extract_regex(cells, _AMOUNT)
    sign, before, number, after = (part.cast(pa.string()) for part in parts.flatten())
    units = filled_cells(pc.binary_join_element_wise(before, after, "")).unique().to_pylist()
    if len(units) > 1:
        raise InputError(f"{table.source}: column {name} mixes {units[0]} and {units[1]}.")
    digits = pc.binary_join_element_wise(sign, number, "")
    is_money = units not in ([], ["%"])
    if is_money and pc.all(pc.match_substring_regex(digits, _THOUSANDS)).as_py():
        digits = pc.replace_substring_regex(digits, "[.,]", "")  # a price has no three decimals
    numbers = read_numbers(replace(table, column=lambda _: pa.chunked_array([digits])), place)
    strays = np.asarray(pc.and_(parts.is_null(), pc.not_equal(cells, "")))
    if strays.any():
        report.warnings.append(
            f"{table.label}: column {name} has no number in {pluralise(strays.sum(), 'row')}, such "
            f"as {cells[int(strays.argmax())].as_py()[:40]!r} ({table.at(strays)})."
        )
    return numbers
