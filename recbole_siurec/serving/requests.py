"""Who is to be served: a list of users, or histories of new ones."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.settings import Settings, resolve
from recbole_siurec.data.baskets import basket_settings
from recbole_siurec.data.interactions import read_interactions
from recbole_siurec.data.matrices import history_matrix
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, is_name_of
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.table import HEADER_SEARCH_ROWS, Dialect, is_parquet, read_table
from recbole_siurec.data.text import read_utf8
from recbole_siurec.data.values import read_ids, whole_number_twins
from recbole_siurec.errors import InputError, suggestion

logger = logging.getLogger(__name__)
Ids = NDArray[np.object_]
Users = str | os.PathLike[str] | Iterable[object] | None
History: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[Any, Iterable[object]] | None


def places_of(ids: Ids, known: Ids) -> NDArray[np.int64]:
    """Each id's place among the `known`, or the padding's 0. `101.0` finds `101`."""
    index = pd.Index(known)
    places = index.get_indexer(ids).clip(0)
    missing = np.flatnonzero(places == 0)
    if len(missing):
        twins = whole_number_twins(np.concatenate([ids[missing], known]))
        twins |= {plain: dotted for dotted, plain in twins.items()}
        places[missing] = index.get_indexer([twins.get(text, text) for text in ids[missing]]).clip(
            0
        )
    return places


def parse_exclude(exclude: str | Iterable[str]) -> tuple[str, ...]:
    words = exclude.split(",") if isinstance(exclude, str) else exclude
    parts = tuple(word.strip() for word in words if word.strip() not in ("", "none"))
    for part in set(parts) - set(PARTS):
        raise InputError(
            f"exclude: {part!r} is not train, valid, test or none.{suggestion(part, PARTS)}"
        )
    return parts


def read_users(
    users: str | os.PathLike[str] | Iterable[object], known: Ids, settings: Settings
) -> Ids:
    """Ids as given, or from a file: one a line, or the user column of a table with a header."""
    if not isinstance(users, str | os.PathLike):
        return pd.unique(np.array([str(user).strip() for user in users], object))
    path, report = Path(users), Report()
    roles = [Role("user", _named_column(settings, "user"))]
    if is_parquet(path):
        table = read_table(path, roles, Dialect(), report)
        return pd.unique(read_ids(table, table.roles["user"], report))
    text = read_utf8(path, None, report).decode()
    lines = [stripped for line in text.split("\n") if (stripped := line.strip())]
    ids = np.array(lines, object)
    unknown = places_of(ids, known) == 0
    ids[unknown] = [_as_one_cell(line) for line in ids[unknown]]
    # A header, and any title above it, come before the first known id.
    for place in takewhile(unknown.__getitem__, range(min(len(ids), HEADER_SEARCH_ROWS))):
        if is_name_of(roles, ids[place]):
            ids = ids[place + 1 :]
            break
        if any(is_name_of(roles, cell) for cell in re.split("[\t;,]", ids[place])):
            table = read_table(path, roles, Dialect(header=True), report)
            ids = read_ids(table, table.roles["user"], report)
            break
    if not len(ids := ids[ids != ""]):
        raise InputError(f"{path} lists no user.")
    return pd.unique(ids)


def _as_one_cell(line: str) -> str:
    """A line without what saving it as CSV added."""
    line = line.rstrip(",;").strip()
    quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if quoted else line


def _named_column(settings: Settings, role: str) -> str:
    chosen = getattr(settings.data, f"{role}_column")
    return chosen if isinstance(chosen, str) else getattr(settings.data, f"{role.upper()}_ID_FIELD")


def read_history(
    history: History,
    item_ids: Ids,
    settings: Settings,
    reader: Mapping[str, Any],
    of_baskets: bool = False,
) -> tuple[Ids, sp.csr_array]:
    """The people in `history`, and a row of known items for each, counted from the latest."""
    for key in reader.keys() - READER_KEYS:
        raise InputError(f"recommend has no option {key}.{suggestion(key, READER_KEYS)}")
    if history is None:
        return np.array([], object), sp.csr_array((0, len(item_ids)), dtype=bool)
    times = None
    if isinstance(history, Mapping):
        lists = [
            [str(item).strip() for item in ([given] if isinstance(given, str) else given)]
            for given in history.values()
        ]
        people = np.array([str(person) for person in history], object)
        rows = np.repeat(np.arange(len(people)), [len(items) for items in lists])
        items = np.array([item for items in lists for item in items], object)
    else:
        fields = {
            f"{role.upper()}_ID_FIELD": _named_column(settings, role) for role in ("user", "item")
        }
        plain, _ = resolve(None, "history", flags=fields | dict(reader))
        source = Source(
            {"all": history if isinstance(history, pd.DataFrame) else Path(history)}, None
        )
        if of_baskets:
            plain = plain.updated(basket_settings(source, plain.data), "history")
        data = read_interactions(source, plain.data)
        for warning in data.report.warnings:
            logger.warning(warning)
        rows, people = pd.factorize(data.frame[plain.data.USER_ID_FIELD].to_numpy())
        items = data.frame[plain.data.ITEM_ID_FIELD].to_numpy()
        times = data.frame.get(plain.data.TIME_FIELD)
    places = places_of(items, item_ids)
    if len(unknown := pd.unique(items[places == 0])):
        logger.warning(
            "history: ignored %s that the run does not know: %s.",
            counted(len(unknown), "item"),
            some(unknown),
        )
    known, shape = places > 0, (len(people), len(item_ids))
    times = None if times is None else times[known]
    return people, history_matrix(rows[known], places[known], shape, times)
