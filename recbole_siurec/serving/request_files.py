"""The files that a request may name: a list of ids, or a table of people's histories."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import check
from recbole_siurec.data.baskets import basket_settings
from recbole_siurec.data.events import WEIGHT, Events
from recbole_siurec.data.filters import kept_rows
from recbole_siurec.data.interactions import read_interactions
from recbole_siurec.data.report import Report
from recbole_siurec.data.roles import Role, is_name_of
from recbole_siurec.data.source import Source
from recbole_siurec.data.table import HEADER_SEARCH_ROWS, Dialect, is_plain_text, read_table
from recbole_siurec.data.text import read_utf8
from recbole_siurec.data.values import read_ids
from recbole_siurec.errors import InputError
from recbole_siurec.serving.pack import Names
from recbole_siurec.serving.records import Records
from recbole_siurec.serving.requests import Histories, Warn, known_places


def read_ids_file(path: Path, role: str, column: str, is_known: Callable[[str], bool]) -> list[str]:
    """One id a line, or the role's column of a table with a header."""
    report, roles = Report(), [Role(role, column)]

    def from_table(dialect: Dialect) -> list[str]:
        table = read_table(path, roles, dialect, report)
        return read_ids(table, table.roles[role], report).tolist()

    if role == "item" and path.is_file() and not path.stat().st_size:  # nothing is sold out
        return []
    if is_plain_text(path):
        lines = filter(None, map(str.strip, read_utf8(path, None, report).decode().split("\n")))
        ids = [line if is_known(line) else _as_one_cell(line) for line in lines]
        # A header, and any title above it, come before the first known id.
        for place, text in enumerate(ids[:HEADER_SEARCH_ROWS]):
            if is_known(text):
                break
            if is_name_of(roles, text):
                ids = ids[place + 1 :]
                break
            if any(is_name_of(roles, cell) for cell in re.split("[\t;,]", text)):
                ids = from_table(Dialect(header=True)) if ids[place + 1 :] else []
                break
    else:
        ids = from_table(Dialect())
    if not (ids := list(dict.fromkeys(filter(None, ids)))) and role == "user":
        raise InputError(f"{path} lists no user.")
    if role == "item" and ids and not any(map(is_known, ids)) and re.search("[\t;,]", ids[0]):
        raise InputError(
            f"{path}: expected one item a line, or a table with a column such as {column}, but it "
            f"starts with {ids[0][:80]!r}."
        )
    return ids


def _as_one_cell(line: str) -> str:
    """A line without what saving it as CSV added."""
    line = line.rstrip(",;").strip()
    quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if quoted else line


def read_history_table(
    history: Any, names: Names, of_baskets: bool, reader: Mapping[str, Any], warn: Warn
) -> Histories:
    if not isinstance(history, pd.DataFrame | str) and not hasattr(history, "__fspath__"):
        raise InputError("history: expected a file, a DataFrame, or {person: [item, ...]}.")
    values = names.reader | check(DataSettings, reader, "settings")
    source = Source({"all": history if isinstance(history, pd.DataFrame) else Path(history)}, None)
    if of_baskets:
        values |= basket_settings(source, DataSettings.of(values))
    data = read_interactions(source, settings := DataSettings.of(values), require_fields=False)
    for warning in data.report.warnings:
        warn(warning)
    frame = data.frame
    rows, people = pd.factorize(frame[settings.USER_ID_FIELD].to_numpy())
    codes, items = pd.factorize(frame[settings.ITEM_ID_FIELD].to_numpy())
    places = known_places(items, names.items, "history", warn)[codes]
    events = Events.of(rows, places, frame.get(settings.TIME_FIELD), frame.get(WEIGHT))
    order = np.lexsort((events.times, events.users))
    events, kept = events[order], kept_rows(frame, settings)[order]
    liked, rejected = (events[(events.items > 0) & rows] for rows in (kept, ~kept))
    dated = settings.TIME_FIELD in frame and names.calendar in (None, data.calendar)
    found = Histories.of(people.tolist(), liked, names, dated)
    return found._replace(rejected=Records.of(rejected.users + 1, len(people) + 1, rejected.items))
