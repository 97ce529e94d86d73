"""Events that came after a run, read as the run's own were and joined to its log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import SIGNAL, WEIGHT, Events
from recbole_siurec.data.interactions.filters import kept_rows
from recbole_siurec.data.interactions.reader import Interactions, read_interactions
from recbole_siurec.data.logs.foreign import check_belongs
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log, Selection, select_events, time_text
from recbole_siurec.data.logs.overlap import known_rows
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.run_files import RunFiles
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import spelt_as_in
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

_FEWEST_USERS = 5  # so many are no slip of one clock


@dataclass(frozen=True)
class Joined:
    """A run's log with a later file's rows at its end, and the events among them all."""

    log: Log
    selection: Selection
    is_later: NDArray[np.bool_]  # for each row
    n_overlapping: int  # the file's rows that the run had already
    report: Report


def stored_log(run: RunFiles, settings: DataSettings) -> Log:
    """Return the rows that the run was made from.

    A run that kept no log has its events, and the pairs that were rejected.
    """
    if run.data.log:
        return Log.from_stored(run.data.log, settings)
    user, item, time = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, settings.TIME_FIELD
    events = Events.joined(*map(run.events_of, SPLITS))
    columns: dict[str, Any] = {user: run.user_ids[events.users], item: run.item_ids[events.items]}
    columns |= {time: events.times} if time and run.latest_time else {}
    frame = pd.DataFrame(columns | {WEIGHT: events.weights, SIGNAL: Signal.LIKE})
    if stored := run.data.rejected:
        rows, items = stored["items"].nonzero()
        pairs = {user: stored["users"][rows].astype(object), item: run.item_ids[items]}
        frame = pd.concat([frame, _filtered(pd.DataFrame(pairs))], ignore_index=True)
    return Log(frame.assign(**{FILE: -1}), settings, bool(run.reading.calendar))


def _filtered(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(**{WEIGHT: 1.0, SIGNAL: Signal.FILTERED})


def join_later(
    run: RunFiles,
    settings: DataSettings,
    source: Source | None,
    reader: Mapping[str, Any],
    new_items: NDArray[np.object_] | None = None,
) -> Joined:
    """Read a later file, check that it belongs to the run, and choose the events anew.

    `reader` holds the flags for this file. `new_items` are those of a catalogue that came with it.
    """
    log, report = stored_log(run, settings), Report()
    known = np.concatenate([log.items, run.item_ids[1:], [] if new_items is None else new_items])
    later = _read(run, log, source, reader, pd.unique(known), report) if source else None
    n_before, n_overlapping = len(log.frame), 0
    if later is not None:
        is_known = known_rows(log, later)
        if n_overlapping := int(is_known.sum()):
            report.warnings.append(f"Left out {pluralise(n_overlapping, 'row')} that the run has.")
        log = log.followed_by(later[~is_known])
    is_later = np.arange(len(log.frame)) >= n_before
    selection = select_events(log, report, is_later)
    misdated = log[selection.is_misdated & is_later]
    if len(set(misdated.users)) >= _FEWEST_USERS and not selection.is_event[is_later].any():
        assert misdated.times is not None
        raise InputError(
            f"events: they are dated around {time_text(np.median(misdated.times), log.calendar)}, "
            f"far from the run's, which end at {time_text(run.latest_time, log.calendar)}. Check "
            "their times. If those are right, run fit on the events that count now."
        )
    return Joined(log, selection, is_later, n_overlapping, report)


def _read(
    run: RunFiles,
    log: Log,
    source: Source,
    reader: Mapping[str, Any],
    known_items: NDArray[np.object_],
    report: Report,
) -> Log | None:
    """Return the file's rows, with ids spelt as in the run; or None if it has no rows."""
    if source.is_split:
        raise InputError("events: give one file, not a split into train, valid and test.")
    flags = run.settings.updated(reader, "settings").data
    settings = flags.model_copy(update={"dislikes": log.settings.dislikes})
    try:
        data = read_interactions(
            source, settings, True, run.reading, partial(pd.Index, known_items)
        )
    except EmptyFileError as error:
        report.warnings.append(f"{error} There are no new events.")
        return None
    report.decisions += data.report.decisions
    report.warnings += data.report.warnings
    name = getattr(source.parts["all"], "name", "events")
    _check_times(name, data, run, told_format="time_format" in reader)
    later = replace(log, frame=_rows_of(data, settings))
    ids = {settings.USER_ID_FIELD: pd.unique(log.users), settings.ITEM_ID_FIELD: known_items}
    for field, known in ids.items():
        codes, distinct = pd.factorize(later.frame[field])
        later.frame[field] = spelt_as_in(known, np.asarray(distinct))[codes]
    check_belongs(name, later, log, known_items)
    return later


def _rows_of(data: Interactions, settings: DataSettings) -> pd.DataFrame:
    """Return the rows as a log has them, also where the reader has applied their signals."""
    if settings.split_dates:
        return data.frame
    signals = np.where(kept_rows(data.frame, settings), Signal.LIKE, Signal.FILTERED)
    frame = data.frame.assign(**{SIGNAL: signals, WEIGHT: data.frame.get(WEIGHT, 1.0)})
    rejected = data.rejected.set_axis([settings.USER_ID_FIELD, settings.ITEM_ID_FIELD], axis=1)
    return pd.concat([frame, _filtered(rejected)], ignore_index=True) if len(rejected) else frame


def _check_times(name: str, data: Interactions, run: RunFiles, told_format: bool) -> None:
    if not run.latest_time:
        return
    if run.settings.data.TIME_FIELD not in data.frame:
        raise InputError(f"{name} has no times, and the run's events have. See --time_column.")
    if run.timeline and data.calendar != run.timeline.calendar:
        kinds = ["plain numbers", "dates"]
        raise InputError(
            f"{name}: its times are {kinds[data.calendar]}, and the run's are "
            f"{kinds[run.timeline.calendar]}."
        )
    zones = [data.reading.zones, run.reading.zones]
    if set(zones) == {"none", "offsets"} and not told_format:
        said = {"none": "no zone", "offsets": "a zone"}
        raise InputError(
            f"{name}: its times have {said[str(zones[0])]}, and the run's have "
            f"{said[str(zones[1])]}, so they may be hours apart. Export them alike, or give "
            "--time_format if those without a zone are in UTC."
        )
