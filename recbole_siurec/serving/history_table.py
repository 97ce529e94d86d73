"""A table of people's histories, as `--history` names it."""

from collections.abc import Mapping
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
from recbole_siurec.data.source import Source
from recbole_siurec.errors import InputError
from recbole_siurec.serving.pack import Names
from recbole_siurec.serving.records import Records
from recbole_siurec.serving.requests import Histories, Warn, known_places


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
