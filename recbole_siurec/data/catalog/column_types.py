"""What a catalogue's column holds: numbers, labels, free text, or nothing of use."""

import re
from typing import Literal

import pyarrow as pa

from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.catalog.amounts import AMOUNT_PATTERN, read_amounts
from recbole_siurec.data.catalog.cells import filled_cells, text_cells
from recbole_siurec.data.catalog.labels import holds_labels, is_label_name
from recbole_siurec.data.table_helpers import match_texts
from recbole_siurec.errors import InputError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table

ColumnType = Literal["text", "category", "number", "vector", "unused"]  # as run folders store it
# The name of a column of ids of any sort, such as brand_id or EAN.
CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|code|no|key))$|[a-z](Id|ID|Code)$|^(?i:ean|gtin|upc|isbn)"
)
_LINK = r"^(https?://|www\.)\S+([,|] ?https?://\S+)*$|^\S+\.(jpe?g|png|webp|gif)$|^\[.*\"https?://"
_MIN_NUMBER_SHARE = 0.8  # of the filled cells, in a column of numbers


def infer_column_type(
    table: Table, index: int, written_cells: pa.Array, report: ReadReport, may_change: bool = False
) -> tuple[ColumnType, Floats | None]:
    """Return what a column holds, and its values if they are numbers.

    Args:
        table: The catalogue, in which variants have their product's cells.
        index: The column's index.
        written_cells: Its cells as the file has them. Those that variants repeat would make any
            text look like a label.
        report: Is warned of numbers that cannot be read.
        may_change: Whether it is kept for rules, so that it is of use even if all cells are alike.
    """
    name = table.name_of(index)
    cells = text_cells(table.column(index))
    filled = filled_cells(cells)
    n_distinct = len(filled.unique())
    is_constant = n_distinct == 1 and len(filled) == len(cells) > 1 and not may_change
    if not n_distinct or is_constant or match_texts(filled, _LINK).mean() > 0.5:
        return "unused", None
    if CODE_NAME.search(name):  # a code says something only if items share it
        return ("category" if n_distinct < len(filled) else "unused"), None

    if not is_label_name(name):
        is_flag = pa.types.is_boolean(table.column(index).type)
        if is_flag or match_texts(filled, AMOUNT_PATTERN).mean() > _MIN_NUMBER_SHARE:
            try:
                return "number", read_amounts(table, index, report)
            except InputError as error:
                report.warnings.append(f"{error} So {name} is read as text, not as numbers.")
    if holds_labels(name, filled_cells(written_cells).to_pylist()):
        return "category", None
    return "text", None
