"""A request's `history` that is a file or a DataFrame, read as the run's data was."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import check_values
from recbole_siurec.data.events import POSITION, SIGNAL, WEIGHT, Events
from recbole_siurec.data.interactions.baskets import basket_settings
from recbole_siurec.data.interactions.filters import passes_filters
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.logs.foreign import check_leading_zeros
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.reading import Reading
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.history import ParsedHistory, date_after, group_by_person
from recbole_siurec.inference.requests.ids import Warn, as_id_texts, look_up_items
from recbole_siurec.inference.requests.query import History
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.io.databases.urls import DatabaseTable, require_table
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.values import match_spellings


def read_history_table(
    history: History,
    vocabulary: RunVocabulary,
    of_baskets: bool,
    reader: Mapping[str, object],
    warn: Warn,
) -> ParsedHistory:
    """Return what each person in a table liked, and what they rejected.

    Args:
        history: A file, a folder of shards, or a DataFrame.
        vocabulary: The run's ids, and the settings under which its data was read.
        of_baskets: Whether the run was trained on baskets, so that the table holds baskets too.
        reader: Settings of the reader that replace the run's.
        warn: Receives the reader's warnings, and is told of items that the run lacks.
    """
    log = read_rows(
        as_source(history, "history"), vocabulary, reader, "baskets" if of_baskets else "histories"
    )
    for warning in log.report.warnings:
        warn(warning)
    is_liked = log.likes() & passes_filters(log.frame, log.settings)

    # The reader has set some rejected pairs aside. In these arrays they follow the log's rows.
    n_rows = len(log.frame)
    people, person_ids = pd.factorize(np.concatenate([log.users, log.rejected["user"]]))
    items = item_indices(
        np.concatenate([log.items, log.rejected["item"]]), vocabulary.items, "history", warn
    )

    events = Events.from_arrays(people[:n_rows], items[:n_rows], log.times, log.frame.get(WEIGHT))
    order = np.lexsort((log.column(POSITION), events.times, events.users))
    events = events[order[(is_liked & (events.items > 0))[order]]]
    has_comparable_times = log.times is not None and vocabulary.calendar in (None, log.calendar)
    if not has_comparable_times:
        events = date_after(events, vocabulary.latest_time)

    rejected = np.append(find_rejected_rows(log, is_liked), np.arange(n_rows, len(people)))
    rejected = rejected[items[rejected] > 0]
    rejected = rejected[people[rejected].argsort()]
    return ParsedHistory(
        people=as_id_texts(person_ids, vocabulary.users),
        liked=group_by_person(events, len(person_ids)),
        rejected=UserHistories.from_sorted(
            people[rejected] + 1, len(person_ids) + 1, items[rejected]
        ),
    )


def as_source(history: History, field: str) -> DataSource:
    """Return the table that a request's `field` holds as `history`, as a source to read."""
    require_table(history, field)
    if isinstance(history, str | os.PathLike):
        return DataSource({"all": Path(history)}, None)
    if isinstance(history, pd.DataFrame | DatabaseTable):
        return DataSource({"all": history}, None)
    raise InputError(f"{field}: expected a file, a DataFrame, or {{person: [item, ...]}}.")


def read_rows(
    source: DataSource,
    vocabulary: RunVocabulary,
    reader: Mapping[str, object],
    holds: Literal["histories", "baskets", "sessions"],
) -> Log:
    """Return the table's rows, read as the run's data was.

    Args:
        source: The table.
        vocabulary: The run's ids, and the settings under which its data was read.
        reader: Settings of the reader that replace the run's.
        holds: What the table holds.
    """
    of_baskets = holds == "baskets"
    values = vocabulary.history_settings | check_values(DataSettings, reader, "settings")
    if of_baskets:
        values |= basket_settings(source, DataSettings.from_values(values))
    if holds == "sessions":  # an item that is seen again is a step too
        values |= {"repeatable": True, "rm_dup_inter": None}
    settings = DataSettings.from_values(values)
    reading = None if of_baskets else Reading.from_stored(values.get("reading"))
    # The reader asks for these only if the names of the columns leave it in doubt.
    known_items: Callable[[], pd.Index] = cache(lambda: pd.Index(vocabulary.items.all_texts))
    return read_interactions(
        source, settings, False, reading, known_items, of_sessions=holds == "sessions"
    )


def item_indices(
    item_ids: NDArray[np.object_], id_map: IdMap, field: str, warn: Warn
) -> NDArray[np.int64]:
    """Return the run's index of each row's item, or 0. The table may spell an id differently.

    Args:
        item_ids: Each row's item.
        id_map: The run's items.
        field: The request's field that holds the table, for messages.
        warn: Is told of items that the run lacks.
    """
    codes, distinct_ids = pd.factorize(item_ids)
    if not id_map.indices_of(distinct_ids).all():
        check_leading_zeros(field, "item", id_map.all_texts, distinct_ids)
        distinct_ids = match_spellings(id_map.all_texts, distinct_ids)
    return look_up_items(distinct_ids, id_map, field, warn)[codes]


def find_rejected_rows(log: Log, is_liked: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return one row of each pair in `log` that has a row against it, and none in `is_liked`."""
    is_against = ~is_liked & (log.column(SIGNAL) != Signal.NOTHING)
    return rejected_rows(pair_keys(log.users, log.items), is_against, is_liked)
