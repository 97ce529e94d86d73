"""Events that list their items, as GA4's `items` and an order's `line_items` do."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, are_event_roles
from recbole_siurec.io.nested.flattening import BLOCK_RECORDS, RecordColumns, is_list_type
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, vocabulary
from recbole_siurec.wording import pluralise

_OPENS_LIST_OF_OBJECTS = r"^\s*\[\s*\{"


def is_item_list(name: str) -> bool:
    """Say whether a column of this name would list an event's items."""
    return name_key(name.rpartition(".")[2]) in vocabulary().layouts["item_lists"]


def expand_line_items(table: Table, roles: Sequence[Role], report: ReadReport) -> Table:
    """Return a table of events with a row for each item that an event lists as a record.

    Args:
        table: Any table. One that lists no items comes back as it is.
        roles: The columns to look for. An item column such as `items.sku` names its list.
        report: Is told which column was expanded.
    """
    if not are_event_roles(roles):
        return table
    item_role = next(role for role in roles if role.name == "item")
    item_column = str(item_role.column or item_role.field)
    if item_column in table.names:
        return table
    chosen = [index for index, name in enumerate(table.names) if item_column.startswith(f"{name}.")]
    usual = [index for index, name in enumerate(table.names) if is_item_list(name)]
    for index in chosen + usual:
        if holds_records(table.column(index)):
            expanded, n_empty = expand_records(table, index)
            decision = f"{table.label}: a row for each of {table.names[index]}"
            if n_empty:
                decision += f"; {pluralise(n_empty, 'event')} without any left out"
            report.decisions.append(decision)
            return expanded
    return table


def holds_records(column: pa.ChunkedArray) -> bool:
    """Say whether a column's cells are lists of records, in Arrow's types or as JSON text."""
    if is_list_type(column.type):
        return pa.types.is_struct(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return False
    return bool(pc.any(pc.match_substring_regex(column, _OPENS_LIST_OF_OBJECTS)).as_py())


def expand_records(table: Table, index: int) -> tuple[Table, int]:
    """Give each record in the lists of one column a row of its own.

    Args:
        table: The table.
        index: Its column of lists.

    Returns:
        A table with the other columns and then the records' fields, and the number of rows that
        were left out because their list was empty.
    """
    column = table.column(index)
    if is_list_type(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        fields = pa.table({table.names[index]: pc.list_flatten(column)})
    else:
        lengths, fields = _parse_records(table, index)
    records = Table.from_arrow(table.source, fields)
    parent_rows = np.repeat(np.arange(len(lengths)), lengths)
    other_columns = [other for other in range(len(table.names)) if other != index]

    @cache
    def get_column(position: int) -> pa.ChunkedArray:
        if position < len(other_columns):
            return table.column(other_columns[position]).take(parent_rows)
        return records.column(position - len(other_columns))

    expanded = replace(
        table,
        names=[table.names[other] for other in other_columns] + records.names,
        column=get_column,
        lines=table.lines[parent_rows],
        shards=None if table.shards is None else table.shards[parent_rows],
    )
    return expanded, int((lengths == 0).sum())


def _parse_records(table: Table, index: int) -> tuple[NDArray[np.int64], pa.Table]:
    """Return the length of each cell's JSON list, and the fields of all their records."""
    name = table.names[index]
    column = table.column(index)
    fields = RecordColumns(f"{name}.")
    lengths: list[int] = []
    for start in range(0, len(column), BLOCK_RECORDS):
        block: list[dict[str, Any]] = []
        for cell in column[start : start + BLOCK_RECORDS].to_pylist():
            records = _parse_cell(cell or "[]")
            if records is None:
                raise InputError(
                    f"{table.source}, {table.describe_rows([len(lengths)])}: column {name} is "
                    f"not a JSON list of objects, as on other rows: {cell[:40]!r}."
                )
            lengths.append(len(records))
            block += records
        fields.add_records(block)
    return np.array(lengths, np.int64), pa.table(fields.columns())


def _parse_cell(cell: str) -> list[dict[str, Any]] | None:
    """Return the records that a cell lists as JSON, or None if it holds anything else."""
    try:
        value = json.loads(cell, parse_int=str, parse_float=str) or []
    except (ValueError, RecursionError):
        return None
    if isinstance(value, list) and all(isinstance(record, dict) for record in value):
        return value
    return None
