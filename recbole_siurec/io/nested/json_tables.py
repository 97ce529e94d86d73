"""JSON and JSON Lines as a table. Numbers stay text, since they may be long ids."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, names_all_roles, rank_name
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.folders import plain_suffix
from recbole_siurec.io.nested.flattening import BLOCK_RECORDS, RecordColumns
from recbole_siurec.io.nested.line_items import is_item_list
from recbole_siurec.io.table import Table
from recbole_siurec.io.text.cells import Cells, cells_from_rows
from recbole_siurec.io.vocabulary import name_key

# Parsed JSON values, each with the number of its line or record.
NumberedValues = Iterator[tuple[int, Any]]

MAX_KEYS = 1000
_NEXT_VALUE = re.compile(r"[^\s,]")
_OPENS_LIST_OF_OBJECTS = re.compile(r"\s*\[(?=\s*\{)")


def _without_zero_fraction(number: str) -> str:
    integer, _, fraction = number.partition(".")
    return number if fraction.strip("0") else integer


_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=_without_zero_fraction, parse_constant=lambda _: None
)


def read_json(path: Path, text: str, roles: Sequence[Role]) -> Cells | Table:
    """Read a JSON or JSON Lines file.

    Args:
        path: The file, for messages.
        text: Its content.
        roles: The columns to look for, which help to find the rows inside a wrapping object.

    Returns:
        A table if the rows are objects. If they are lists, cells whose header is still to be found.
    """
    try:
        rows, unit = _find_rows(path, text, roles)
        first = next(rows, None)
        if first is None:
            raise EmptyFileError(f"{path}: the file is empty.")
        rows = chain([first], rows)
        if isinstance(first[1], list):
            return cells_from_rows(
                path, (row if isinstance(row, list) else [row] for _, row in rows)
            )
        return _table_from_records(path, rows, unit)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply.") from None
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: {error.object[:40]!r} holds half a character.") from None


def _find_rows(path: Path, text: str, roles: Sequence[Role]) -> tuple[NumberedValues, str]:
    """Return a file's rows, and whether their numbers count each `line` or each `record`."""
    values = _parse_values(path, text)
    first_two = list(islice(values, 2))
    if len(first_two) == 1 and not _OPENS_LIST_OF_OBJECTS.match(text):
        return enumerate(_unwrap_rows(path, first_two[0][1], roles), 1), "record"
    rows = chain(first_two, values)
    is_on_one_line = len(first_two) == 2 and first_two[0][0] == first_two[1][0]
    if is_on_one_line:
        return enumerate((value for _, value in rows), 1), "record"
    return rows, "line"


def _parse_values(path: Path, text: str) -> NumberedValues:
    """Yield each value with its line. A list of objects is taken apart, never held whole."""
    opening = _OPENS_LIST_OF_OBJECTS.match(text)
    is_in_list = opening is not None
    position = opening.end() if opening else 0
    line = 1
    previous_start = 0
    while match := _NEXT_VALUE.search(text, position):
        start = match.start()
        line += text.count("\n", previous_start, start)
        previous_start = start
        if is_in_list and text[start] == "]":
            is_in_list = False
            position = start + 1
            continue
        try:
            value, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}.") from None
        yield line, value
    if is_in_list:
        raise InputError(f"{path} is cut short: its list has no closing bracket.")


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _are_catalog_roles(roles: Sequence[Role]) -> bool:
    return not any(role.required for role in roles)


def _is_one_record(path: Path, value: dict[str, Any], roles: Sequence[Role]) -> bool:
    """Say whether an object that has lists of objects is one event or item, not their wrapper."""
    lists = {key: member for key, member in value.items() if _is_list_of_objects(member)}
    text_keys = [key for key, member in value.items() if isinstance(member, str)]
    if _are_catalog_roles(roles):
        return any(
            name_key(key) == "id" or rank_name(role, key) for role in roles for key in text_keys
        )
    if any(names_all_roles(roles, objects[0]) for objects in lists.values()):
        return False
    is_json_lines = plain_suffix(path) in (".jsonl", ".ndjson")
    return bool(text_keys) and (is_json_lines or any(map(is_item_list, lists)))


def _unwrap_rows(path: Path, value: object, roles: Sequence[Role]) -> list[Any]:
    """Return the rows of a file that is one value, as pandas and web services lay them out."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]
    if _is_one_record(path, value, roles):
        return [value]

    members = list(value.values())
    lists = [member for member in members if _is_list_of_objects(member)]
    objects = [member for member in members if isinstance(member, dict)]
    if len(lists) == 1 and _are_catalog_roles(roles):
        return lists[0]
    if names_all_roles(roles, value):
        return _columns_to_rows(value)
    is_keyed_by_row = len(objects) == len(members)
    if is_keyed_by_row and (not objects or names_all_roles(roles, objects[0])):
        return objects
    if len(lists) == 1:
        return lists[0]
    if not lists and len(objects) == 1:
        return _unwrap_rows(path, objects[0], roles)
    raise InputError(
        f"{path}: no table in this JSON object. Write a list of objects such as "
        '{"user": "anna", "item": "tea"}, or one such object a line.'
    )


def _columns_to_rows(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of an object whose keys name the columns. It may also be a single row."""
    columns = list(value.values())
    if all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if all(isinstance(column, dict) for column in columns):
        row_keys = dict.fromkeys(chain.from_iterable(columns))
        return [{name: column.get(key) for name, column in value.items()} for key in row_keys]
    return [value]


def _table_from_records(path: Path, records: NumberedValues, unit: str) -> Table:
    columns = RecordColumns()
    numbers = []
    keys: set[str] = set()
    while block := list(islice(records, BLOCK_RECORDS)):
        for number, record in block:
            if not isinstance(record, dict):
                raise InputError(f"{path}, {unit} {number}: not an object, as the others are.")
            keys.update(record)
        if len(keys) > MAX_KEYS:
            raise InputError(f"{path}: its objects have more than {MAX_KEYS:,} different keys.")
        columns.add_records([record for _, record in block])
        numbers.append(np.array([number for number, _ in block], np.uint32))
    table = Table.from_arrow(path, pa.table(columns.columns()))
    return replace(table, lines=np.concatenate(numbers), unit=unit)
