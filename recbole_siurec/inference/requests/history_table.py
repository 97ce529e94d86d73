"""A table of people's histories, as `--history` names it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import check
from recbole_siurec.data.events import SIGNAL, WEIGHT, Events
from recbole_siurec.data.interactions.baskets import basket_settings
from recbole_siurec.data.interactions.filters import kept_rows
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.logs.foreign import check_leading_zeros
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.reading import Reading
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.resolving import Histories, Warn, as_ids, known_places
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.values import spelt_as_in


def read_history_table(
    history: Any, names: RunVocabulary, of_baskets: bool, reader: Mapping[str, Any], warn: Warn
) -> Histories:
    if not isinstance(history, pd.DataFrame | str) and not hasattr(history, "__fspath__"):
        raise InputError("history: expected a file, a DataFrame, or {person: [item, ...]}.")
    values = names.reader | check(DataSettings, reader, "settings")
    source = Source({"all": history if isinstance(history, pd.DataFrame) else Path(history)}, None)
    if of_baskets:
        values |= basket_settings(source, DataSettings.of(values))
    settings = DataSettings.of(values)
    reading = None if of_baskets else Reading.from_stored(values.get("reading"))
    known_items = cache(lambda: pd.Index(names.items.every))
    data = read_interactions(source, settings, False, reading, known_items)
    for warning in data.report.warnings:
        warn(warning)
    log = Log(data.frame, settings, data.calendar)
    is_liked = log.likes() & kept_rows(log.frame, settings)
    is_against = ~is_liked & (log.column(SIGNAL) != Signal.NOTHING)
    rejected = rejected_rows(pair_keys(log.users, log.items), is_against, is_liked)
    # The rejected pairs follow the table's own rows.
    rows, people = pd.factorize(np.concatenate([log.users, data.rejected["user"]]))
    codes, items = pd.factorize(np.concatenate([log.items, data.rejected["item"]]))
    if not names.items.places(items).all():
        check_leading_zeros("history", "item", known_items().to_numpy(), items)
        items = spelt_as_in(known_items().to_numpy(), items)
    places = known_places(items, names.items, "history", warn)[codes]

    count = len(log.frame)
    events = Events.of(rows[:count], places[:count], log.times, log.frame.get(WEIGHT))
    events = events[is_liked & (events.items > 0)]
    dated = log.times is not None and names.calendar in (None, data.calendar)
    found = Histories.of(
        as_ids(people, names.users), events[np.lexsort((events.times, events.users))], names, dated
    )
    rejected = np.append(rejected, np.arange(count, len(rows)))
    rejected = rejected[places[rejected] > 0]
    rejected = rejected[rows[rejected].argsort()]
    return found._replace(
        rejected=UserHistories.of(rows[rejected] + 1, len(people) + 1, places[rejected])
    )
