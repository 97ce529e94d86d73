"""Who is to be served: a list of users, or histories of new ones."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.settings import Settings, resolve
from recbole_siurec.data.baskets import basket_settings
from recbole_siurec.data.events import WEIGHT, Events
from recbole_siurec.data.filters import kept_rows
from recbole_siurec.data.interactions import read_interactions
from recbole_siurec.data.matrices import history_matrix, pair_matrix
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, is_name_of
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.table import HEADER_SEARCH_ROWS, Dialect, is_plain_text, read_table
from recbole_siurec.data.text import read_utf8
from recbole_siurec.data.values import read_ids, whole_number_twins
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.serving.run_files import RunFiles

logger = logging.getLogger(__name__)
Ids = NDArray[np.object_]
_FIELD_KEYS = {
    "user": "USER_ID_FIELD",
    "item": "ITEM_ID_FIELD",
    "rating": "RATING_FIELD",
    "time": "TIME_FIELD",
}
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
    if not is_plain_text(path):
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
    return chosen if isinstance(chosen, str) else getattr(settings.data, _FIELD_KEYS[role])


class Histories(NamedTuple):
    people: Ids
    items: sp.csr_array  # a row of known items for each, counted from the latest
    rejected: sp.csr_array  # and of those that the run's filters leave out
    events: Events  # the same as `items`, with their times and weights, `by_user`


def _reader_settings(run: RunFiles, reader: Mapping[str, Any]) -> Settings:
    """The run's names for the columns, and its filters on rows."""
    data, columns = run.settings.data, run.data.columns
    names = {key: _named_column(run.settings, role) for role, key in _FIELD_KEYS.items()}
    renamed = {getattr(data, key): name for key, name in names.items()}
    filters = {
        renamed.get(field, field): wanted
        for field, wanted in (data.val_interval or {}).items()
        if field not in columns or columns[field]["source"] == "interaction"
    }
    own: dict[str, Any] = {"val_interval": filters or None, "rm_dup_inter": data.rm_dup_inter}
    own |= {key: getattr(data, key) for key in ("weight_column", "event_column", "order_column")}
    own = {key: value for key, value in own.items() if not isinstance(value, int)}
    own |= {"event_weights": data.event_weights, "split_dates": data.split_dates and "auto"}
    return resolve(None, "history", flags=names | own | dict(reader))[0]


def read_history(history: History, run: RunFiles, reader: Mapping[str, Any]) -> Histories:
    for key in reader.keys() - READER_KEYS:
        raise InputError(f"recommend has no option {key}.{suggestion(key, READER_KEYS)}")
    if reader and (history is None or isinstance(history, Mapping)):
        logger.warning("%s has no effect: it is for reading a history's table.", ", ".join(reader))
    if history is None:
        nobody = sp.csr_array((0, len(run.item_ids)), dtype=bool)
        return Histories(np.array([], object), nobody, nobody, Events.of())
    times, weights, calendar = None, None, None
    if isinstance(history, Mapping):
        lists = [
            [str(item).strip() for item in ([given] if isinstance(given, str) else given)]
            for given in history.values()
        ]
        people = np.array([str(person) for person in history], object)
        rows = np.repeat(np.arange(len(people)), [len(items) for items in lists])
        items = np.array([item for items in lists for item in items], object)
        kept = np.ones(len(items), bool)
    else:
        plain = _reader_settings(run, reader)
        table = history if isinstance(history, pd.DataFrame) else Path(history)
        source = Source({"all": table}, None)
        if "baskets" in run.result:
            plain = plain.updated(basket_settings(source, plain.data), "history")
        data = read_interactions(source, plain.data, require_fields=False)
        for warning in data.report.warnings:
            logger.warning(warning)
        rows, people = pd.factorize(data.frame[plain.data.USER_ID_FIELD].to_numpy())
        items, kept = (
            data.frame[plain.data.ITEM_ID_FIELD].to_numpy(),
            kept_rows(data.frame, plain.data),
        )
        times, weights = (data.frame.get(field) for field in (plain.data.TIME_FIELD, WEIGHT))
        calendar = data.calendar
    places = places_of(items, run.item_ids)
    if len(unknown := pd.unique(items[places == 0])):
        logger.warning(
            "history: ignored %s that the run does not know: %s.",
            counted(len(unknown), "item"),
            some(unknown),
        )
    liked, rejected = (places > 0) & kept, (places > 0) & ~kept
    times, shape = None if times is None else times[liked], (len(people), len(run.item_ids))
    events = Events.of(
        rows[liked], places[liked], times, None if weights is None else weights[liked]
    )
    if len(events) and (times is None or (run.timeline and calendar != run.timeline.calendar)):
        events = replace(events, times=_just_now(run, len(events)))
    return Histories(
        people,
        history_matrix(rows[liked], places[liked], shape, times),
        pair_matrix(rows[rejected], places[rejected], shape),
        events.by_user(),
    )


def _just_now(run: RunFiles, count: int) -> NDArray[np.float64]:
    """Times for events without any: in their order, right after the run's last."""
    if not run.latest_time:
        return np.zeros(count)
    return run.latest_time + np.spacing(run.latest_time) * np.arange(1, count + 1)


def rows_for(ids: Ids, owners: Any, matrix: sp.csr_array) -> sp.csr_array:
    """The row of each id that is among the matrix's `owners`, and an empty one for the others."""
    nobody = sp.csr_array((1, matrix.shape[1]), dtype=matrix.dtype)
    return sp.vstack([nobody, matrix], format="csr")[pd.Index(owners).get_indexer(ids) + 1]
