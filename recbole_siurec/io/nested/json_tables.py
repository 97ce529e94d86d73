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
from recbole_siurec.io.column_names import Role, key_of, names_all, rank_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.folders import suffix_of
from recbole_siurec.io.nested.flattening import BLOCK_RECORDS, RecordColumns
from recbole_siurec.io.nested.line_items import is_item_list
from recbole_siurec.io.text.cells import Cells, cells_of

MAX_KEYS = 1000
_GAP = re.compile(r"[\s,]*")


def _without_zero_fraction(number: str) -> str:
    whole, _, fraction = number.partition(".")
    return whole if not fraction.strip("0") else number


_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=_without_zero_fraction, parse_constant=lambda _: None
)


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line. A list of objects is taken apart, never held whole."""
    opening = re.match(r"\s*\[(?=\s*\{)", text)
    at, line, counted = opening.end() if opening else 0, 1, 0
    while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if opening and text[at] == "]":
            at, opening = at + 1, None
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}.") from None
        yield line, value
    if opening:
        raise InputError(f"{path} is cut short: its list has no closing bracket.")


def _is_one_record(path: Path, value: dict[str, Any], roles: Sequence[Role]) -> bool:
    """Say whether an object that has lists of objects is one event or item, not their wrapper."""
    lists = {key: part for key, part in value.items() if _is_list_of_objects(part)}
    plain = [key for key, part in value.items() if isinstance(part, str)]
    if not any(role.required for role in roles):  # a catalogue
        return any(key_of(key) == "id" or rank_of(role, key) for role in roles for key in plain)
    if any(names_all(roles, part[0]) for part in lists.values()):
        return False
    in_lines = suffix_of(path) in (".jsonl", ".ndjson")
    return bool(plain) and (in_lines or any(map(is_item_list, lists)))


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _rows_of(path: Path, value: Any, roles: Sequence[Role]) -> list[Any]:
    """The rows of a file that is one value, as pandas and web services lay them out."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if all(isinstance(value.get(key), list) for key in ("columns", "data")):
        return [value["columns"], *value["data"]]
    if _is_one_record(path, value, roles):
        return [value]
    lists = list(filter(_is_list_of_objects, parts))
    if len(lists) == 1 and not any(role.required for role in roles):
        return lists[0]
    if names_all(roles, value):
        if all(isinstance(part, list) for part in parts) and len(set(map(len, parts))) == 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
        if all(isinstance(part, dict) for part in parts):
            index = dict.fromkeys(chain.from_iterable(parts))
            return [{name: part.get(row) for name, part in value.items()} for row in index]
        return [value]
    if all(isinstance(part, dict) for part in parts) and all(
        names_all(roles, p) for p in parts[:1]
    ):
        return parts
    if len(lists) == 1:
        return lists[0]
    nested = [part for part in parts if isinstance(part, dict)]
    if not lists and len(nested) == 1:
        return _rows_of(path, nested[0], roles)
    raise InputError(
        f"{path}: no table in this JSON object. Write a list of objects such as "
        '{"user": "anna", "item": "tea"}, or one such object a line.'
    )


def _table(path: Path, records: Iterator[tuple[int, Any]], unit: str) -> Table:
    columns = RecordColumns()
    places = []
    keys: set[str] = set()
    while block := list(islice(records, BLOCK_RECORDS)):
        for place, record in block:
            if not isinstance(record, dict):
                raise InputError(f"{path}, {unit} {place}: not an object, as the others are.")
            keys.update(record)
        if len(keys) > MAX_KEYS:
            raise InputError(f"{path}: its objects have more than {MAX_KEYS:,} different keys.")
        columns.add_records([record for _, record in block])
        places.append(np.array([place for place, _ in block], np.uint32))
    table = Table.of_arrow(path, pa.table(columns.columns()))
    return replace(table, lines=np.concatenate(places), unit=unit)


def read_json(path: Path, text: str, roles: Sequence[Role]) -> Cells | Table:
    try:
        values, unit = _values(path, text), "line"
        first = list(islice(values, 2))
        if len(first) == 1 and not re.match(r"\s*\[\s*\{", text):
            values, unit = enumerate(_rows_of(path, first[0][1], roles), 1), "record"
            first = list(islice(values, 2))
        elif len(first) == 2 and first[0][0] == first[1][0]:
            first = [(1, first[0][1]), (2, first[1][1])]  # all on one line
            values, unit = enumerate((value for _, value in values), 3), "record"
        if not first:
            raise EmptyFileError(f"{path}: the file is empty.")
        if isinstance(first[0][1], list):
            rows = (row if isinstance(row, list) else [row] for _, row in chain(first, values))
            return cells_of(path, rows)
        return _table(path, chain(first, values), unit)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply.") from None
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: {error.object[:40]!r} holds half a character.") from None
