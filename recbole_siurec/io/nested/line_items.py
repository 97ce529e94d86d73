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
from recbole_siurec.io.column_names import Role, key_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.nested.flattening import BLOCK_RECORDS, RecordColumns, is_list_type
from recbole_siurec.io.report import Report
from recbole_siurec.io.vocabulary import vocabulary
from recbole_siurec.wording import pluralise

_STARTS_RECORDS = r"^\s*\[\s*\{"


def is_item_list(name: str) -> bool:
    """Say whether a column of this name would list an event's items."""
    return key_of(name.rpartition(".")[2]) in vocabulary().layouts["item_lists"]


def give_items_rows(table: Table, roles: Sequence[Role], report: Report) -> Table:
    """Return a table of events with a row for each item that an event lists as a record.

    Any other table comes back as it is.
    """
    by_name = {role.name: role for role in roles}
    if not {"user", "item"} <= by_name.keys():
        return table
    chosen = str(by_name["item"].column or by_name["item"].field)
    if chosen in table.names:
        return table
    places = [place for place, name in enumerate(table.names) if chosen.startswith(f"{name}.")]
    places += [place for place, name in enumerate(table.names) if is_item_list(name)]
    place = next((place for place in places if holds_records(table.column(place))), None)
    if place is None:
        return table
    expanded, n_without = expand_records(table, place)
    left_out = f"; {pluralise(n_without, 'event')} without any left out" if n_without else ""
    report.decisions.append(f"{table.label}: a row for each of {table.names[place]}{left_out}")
    return expanded


def holds_records(column: pa.ChunkedArray) -> bool:
    """Say whether the cells are lists of records, in Arrow's types or as JSON text."""
    if is_list_type(column.type):
        return pa.types.is_struct(column.type.value_type)
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return is_text and bool(pc.any(pc.match_substring_regex(column, _STARTS_RECORDS)).as_py())


def expand_records(table: Table, place: int) -> tuple[Table, int]:
    """Return a row for each record in a column's lists, and the number of rows without any."""
    name = table.names[place]
    column = table.column(place)
    if is_list_type(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        fields = pa.table({name: pc.list_flatten(column)})
    else:
        lengths, fields = _parse_records(table, place)
    inner = Table.of_arrow(table.source, fields)
    parents = np.repeat(np.arange(len(lengths)), lengths)
    outer = [other for other in range(len(table.names)) if other != place]

    @cache
    def column_at(at: int) -> pa.ChunkedArray:
        if at < len(outer):
            return table.column(outer[at]).take(parents)
        return inner.column(at - len(outer))

    expanded = replace(
        table,
        names=[table.names[other] for other in outer] + inner.names,
        column=column_at,
        lines=table.lines[parents],
        shards=None if table.shards is None else table.shards[parents],
    )
    return expanded, int((lengths == 0).sum())


def _parse_records(table: Table, place: int) -> tuple[NDArray[np.int64], pa.Table]:
    """Return the length of each cell's JSON list, and the fields of all their records."""
    column = table.column(place)
    fields = RecordColumns(f"{table.names[place]}.")
    lengths: list[int] = []
    for start in range(0, len(column), BLOCK_RECORDS):
        block: list[dict[str, Any]] = []
        for cell in column[start : start + BLOCK_RECORDS].to_pylist():
            records = _records_in(cell or "[]")
            if records is None:
                raise InputError(
                    f"{table.source}, {table.at([len(lengths)])}: column {table.names[place]} is "
                    f"not a JSON list of objects, as on other rows: {cell[:40]!r}."
                )
            lengths.append(len(records))
            block += records
        fields.add_records(block)
    return np.array(lengths, np.int64), pa.table(fields.columns())


def _records_in(cell: str) -> list[dict[str, Any]] | None:
    try:
        value = json.loads(cell, parse_int=str, parse_float=str) or []
    except (ValueError, RecursionError):
        return None
    is_records = isinstance(value, list) and all(isinstance(each, dict) for each in value)
    return value if is_records else None
