"""Events that came after a run, read as the run's own were."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.data.events import WEIGHT
from recbole_siurec.data.filters import kept_rows
from recbole_siurec.data.interactions import Interactions, read_interactions
from recbole_siurec.data.source import Source
from recbole_siurec.data.values import spelt_as_in
from recbole_siurec.errors import InputError
from recbole_siurec.serving.run_files import RunFiles

logger = logging.getLogger(__name__)


def read_later(
    run: RunFiles, source: Source, reader: Mapping[str, Any]
) -> tuple[Interactions, pd.DataFrame]:
    """Those that pass the run's filters, with ids spelt as in the run, and those that do not."""
    settings = run.settings.updated(reader, "settings").data
    user, item, time = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, settings.TIME_FIELD
    if source.is_split:
        raise InputError("events: give one file, not a split into train, valid and test.")
    data = read_interactions(source, settings)
    frame, name = data.frame, getattr(source.parts["all"], "name", "events")
    if run.latest_time and time not in frame:
        raise InputError(f"{name} has no times, and the run's events have. See --time_column.")
    if run.timeline and data.calendar != run.timeline.calendar:
        kinds = ["plain numbers", "dates"]
        raise InputError(
            f"{name}: its times are {kinds[data.calendar]}, and the run's are "
            f"{kinds[run.timeline.calendar]}."
        )
    for field, known in ((user, run.user_ids), (item, run.item_ids)):
        codes, ids = pd.factorize(frame[field])
        frame[field] = spelt_as_in(known, np.asarray(ids))[codes]
    if not frame[item].isin(run.item_ids).any():
        logger.warning("%s: none of its items is known to the run.", name)
    kept = kept_rows(frame, settings)
    fields = [user, item, *([time] if run.latest_time else []), WEIGHT]
    data.frame = frame.loc[kept, [field for field in fields if field in frame]]
    return data, frame.loc[~kept, [user, item]]
