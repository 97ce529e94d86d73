"""A catalogue's columns of numbers, which may be prices with a currency, or true and false."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.catalog.cells import filled_cells, text_cells
from recbole_siurec.data.catalog.labels import TRUTH_VALUES
from recbole_siurec.errors import InputError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import read_numbers
from recbole_siurec.wording import pluralise

# These patterns are in the syntax of Arrow's RE2.
_UNIT = (
    r"[A-Z]{0,3}\p{Sc}|%|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF"
    r"|ZAR|RUB|TRY|kr\.?|zł|Kč|Ft|Rs\.?|円|元"
)
AMOUNT_PATTERN = (
    rf"^(?P<sign>[-+−]?)(?P<before>{_UNIT})?\pZ?"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,]|['\pZ]\d{3})*(?:[eE][-+]?\d+)?)"
    rf"\pZ?(?P<after>{_UNIT})?$"
)
_WHOLE_WITH_THOUSANDS = r"^[-+−]?(\d+|[1-9]\d{0,2}([.,]\d{3})+)$"


def read_amounts(table: Table, index: int, report: ReadReport) -> Floats:
    """Return a column's numbers, with NaN for a cell that holds none. Two currencies are an error.

    Args:
        table: The catalogue.
        index: The column's index.
        report: Is warned of cells that are filled, but hold no number.
    """
    name = table.name_of(index)
    cells = text_cells(table.column(index))
    for word, digit in TRUTH_VALUES.items():
        cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), digit, cells)
    matches = pc.extract_regex(cells, AMOUNT_PATTERN)
    sign, unit_before, number, unit_after = (group.cast(pa.string()) for group in matches.flatten())

    cell_units = pc.binary_join_element_wise(unit_before, unit_after, "")
    units = filled_cells(cell_units).unique().to_pylist()
    if len(units) > 1:
        raise InputError(f"{table.source}: column {name} mixes {units[0]} and {units[1]}.")
    digits = pc.binary_join_element_wise(sign, number, "")
    is_money = units not in ([], ["%"])
    if is_money and pc.all(pc.match_substring_regex(digits, _WHOLE_WITH_THOUSANDS)).as_py():
        digits = pc.replace_substring_regex(digits, "[.,]", "")  # a price has no three decimals
    numbers = read_numbers(replace(table, column=lambda _: pa.chunked_array([digits])), index)

    is_stray = np.asarray(pc.and_(matches.is_null(), pc.not_equal(cells, "")))
    if is_stray.any():
        example = cells[int(is_stray.argmax())].as_py()
        report.warnings.append(
            f"{table.label}: column {name} has no number in {pluralise(is_stray.sum(), 'row')}, "
            f"such as {example[:40]!r} ({table.describe_rows(is_stray)})."
        )
    return numbers


def read_added_amounts(table: Table, index: int, noun: str) -> Floats:
    """Return the numbers in a column of a later table. Most of its cells must be numbers.

    Args:
        table: Rows for a table of a run, which has numbers in that column.
        index: The column's index.
        noun: What the error calls the run's table.
    """
    numbers = read_amounts(table, index, ReadReport())
    cells = text_cells(table.column(index))
    strays = filled_cells(cells.filter(np.isnan(numbers)))
    if 2 * len(strays) > len(filled_cells(cells)):
        raise InputError(
            f"{table.source}: column {table.name_of(index)} is not a number, as it is in the "
            f"run's {noun}: {strays[0].as_py()[:40]!r}."
        )
    return numbers
