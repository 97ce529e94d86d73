"""Events that came after a run: read as the run's were, and joined to its log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import ORIGIN, SIGNAL, WEIGHT, Events
from recbole_siurec.data.interactions.filters import passes_filters
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.logs.foreign import check_belongs
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.live_overlap import remove_overlap
from recbole_siurec.data.logs.log import FILE, Log, Origin, format_time
from recbole_siurec.data.logs.selection import Selection, select_events
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.values import match_spellings
from recbole_siurec.live.bulk import StoreEvents
from recbole_siurec.live.forgotten_people import ForgottenPeople
from recbole_siurec.live.log_rows import to_log_rows
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

# Misdated rows of so many users are a fault of the file, and not of one device's clock.
_MIN_MISDATED_USERS = 5
_UNKNOWN_FILE = -1  # in a log's column `FILE`


@dataclass(frozen=True)
class JoinedLog:
    """A run's log with a later file's rows at its end.

    Attributes:
        log: All the rows.
        selection: Which of them are events, chosen over the whole log.
        is_later: For each row, whether it came from the later file.
        n_overlapping: How many of the file's rows were left out because the run had them.
        report: What was decided while reading the file, and the warnings.
    """

    log: Log
    selection: Selection
    is_later: NDArray[np.bool_]
    n_overlapping: int
    report: ReadReport


def join_later_events(
    run: RunArrays,
    settings: DataSettings,
    source: DataSource | StoreEvents | None,
    reader_flags: Mapping[str, Any],
    new_items: NDArray[np.object_] | None = None,
    forgotten: ForgottenPeople | None = None,
) -> JoinedLog:
    """Read a later file, check that it belongs to the run, and choose the events anew.

    Args:
        run: The run that the file follows.
        settings: The data settings under which the events are chosen.
        source: The file, or a store's events. Without either, the result has only the run's rows.
        reader_flags: The reader's settings for this file, where they differ from the run's.
        new_items: The ids of a catalogue that came with the file, which count as known items.
        forgotten: The people whose rows are left out. The default is those whom the run forgot.

    Raises:
        InputError: If the file's ids or times show that it does not belong to the run.
    """
    forgotten = forgotten or ForgottenPeople(run.data.forgotten, {}, run.reading)
    report = ReadReport()
    log = replace(_restore_log(run, settings), reading=run.reading)
    is_forgotten = forgotten.find_in_run(log)
    if is_forgotten.all():
        raise InputError("forget: the run would have no events left.")
    if is_forgotten.any():
        log = log[~is_forgotten]

    later = None
    if source:
        known_items = np.concatenate([log.items, run.item_ids[1:]])
        if new_items is not None:
            known_items = np.concatenate([known_items, new_items])
        known_items = pd.unique(known_items)
        if isinstance(source, StoreEvents):
            later = to_log_rows(source, log, known_items, forgotten, report)
        else:
            later = _read_later_file(run, log, source, reader_flags, known_items, forgotten, report)
    is_appended = np.zeros(log.n_rows, bool)
    n_given = 0
    if later is not None:
        n_given = later.n_rows
        log, later = remove_overlap(log, later)
        is_appended = np.repeat([False, True], [log.n_rows, later.n_rows])
        log = log.concatenate(later)
    is_later = is_appended & (log.column(ORIGIN) != Origin.BOTH)
    n_overlapping = n_given - int(is_later.sum())
    if n_overlapping:
        report.warnings.append(f"Left out {pluralise(n_overlapping, 'row')} that the run has.")
    selection = select_events(log, report, is_appended)
    joined = JoinedLog(log, selection, is_later, n_overlapping, report)
    _refuse_misdated_file(joined, run.latest_time)
    return joined


def _restore_log(run: RunArrays, settings: DataSettings) -> Log:
    """Return the rows that the run was made from.

    A run that kept no log has only its events and its rejected pairs to give.
    """
    if run.data.log:
        return Log.from_stored(run.data.log, settings)
    user_field = settings.USER_ID_FIELD
    item_field = settings.ITEM_ID_FIELD
    events = Events.concatenate(*map(run.split_events, SPLITS))
    frame = pd.DataFrame(
        {user_field: run.user_ids[events.users], item_field: run.item_ids[events.items]}
    )
    if settings.TIME_FIELD and run.latest_time:
        frame[settings.TIME_FIELD] = events.times
    frame[WEIGHT] = events.weights
    frame[SIGNAL] = Signal.LIKE
    if rejected := run.data.rejected:
        rows, items = rejected["items"].nonzero()
        users = rejected["users"][rows].astype(object)
        pairs = pd.DataFrame({user_field: users, item_field: run.item_ids[items]})
        frame = _append_rejected(frame, pairs)
    frame[FILE] = _UNKNOWN_FILE
    return Log(frame, settings, bool(run.reading.calendar))


def _append_rejected(frame: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a log's rows, followed by a filtered row for each pair of user and item."""
    filtered_rows = pairs.assign(**{WEIGHT: 1.0, SIGNAL: Signal.FILTERED})
    return pd.concat([frame, filtered_rows], ignore_index=True)


def _read_later_file(
    run: RunArrays,
    log: Log,
    source: DataSource,
    reader_flags: Mapping[str, Any],
    known_items: NDArray[np.object_],
    forgotten: ForgottenPeople,
    report: ReadReport,
) -> Log | None:
    """Return the file's rows, with ids spelt as in the run; or None if it has no rows."""
    if source.is_split:
        raise InputError("events: give one file, not a split into train, valid and test.")
    settings = run.settings.with_layer(reader_flags, "settings").data
    settings = settings.model_copy(update={"dislikes": log.settings.dislikes})
    expected_items = partial(pd.Index, known_items)
    try:
        interactions = read_interactions(source, settings, True, run.reading, expected_items)
    except EmptyFileError as error:
        report.warnings.append(f"{error} There are no new events.")
        return None
    report.add_choices_of(interactions.report)
    report.warnings += interactions.report.warnings

    file_name = getattr(source.splits["all"], "name", "events")  # a DataFrame has no name
    _check_times(file_name, interactions, run, has_time_format="time_format" in reader_flags)
    later = replace(log, frame=_to_log_rows(interactions, settings))
    has_zone = interactions.reading.zones in ("utc", "offsets")
    is_forgotten = forgotten.find_in_file(later, has_zone)
    if is_forgotten.any():
        n_rows = pluralise(is_forgotten.sum(), "row")
        report.notices.append(f"Left out {n_rows} of people who asked to be forgotten.")
        later = later[~is_forgotten]
    if not later.n_rows:
        return None
    known_ids = {settings.USER_ID_FIELD: pd.unique(log.users), settings.ITEM_ID_FIELD: known_items}
    for field, ids in known_ids.items():
        codes, distinct_ids = pd.factorize(later.frame[field])
        later.frame[field] = match_spellings(ids, np.asarray(distinct_ids))[codes]
    check_belongs(file_name, later, log, known_items)
    return later


def _to_log_rows(interactions: Log, settings: DataSettings) -> pd.DataFrame:
    """Return the rows as a log has them: with signals, and with the rejected pairs."""
    frame = interactions.frame
    if settings.split_dates:  # otherwise the reader has applied the signals, and dropped them
        return frame
    signals = np.where(passes_filters(frame, settings), Signal.LIKE, Signal.FILTERED)
    frame = frame.assign(**{SIGNAL: signals, WEIGHT: frame.get(WEIGHT, 1.0)})
    if not len(interactions.rejected):
        return frame
    fields = [settings.USER_ID_FIELD, settings.ITEM_ID_FIELD]
    return _append_rejected(frame, interactions.rejected.set_axis(fields, axis=1))


def _check_times(file_name: str, interactions: Log, run: RunArrays, has_time_format: bool) -> None:
    """Refuse a file whose times cannot be compared with the run's."""
    if not run.latest_time:
        return
    if run.settings.data.TIME_FIELD not in interactions.frame:
        raise InputError(f"{file_name} has no times, and the run's events have. See --time_column.")
    calendar = run.reading.calendar
    if calendar is not None and interactions.calendar != calendar:
        words = {False: "plain numbers", True: "dates"}
        raise InputError(
            f"{file_name}: its times are {words[interactions.calendar]}, and the run's are "
            f"{words[calendar]}."
        )
    file_zones = str(interactions.reading.zones)
    run_zones = str(run.reading.zones)
    if {file_zones, run_zones} == {"none", "offsets"} and not has_time_format:
        phrases = {"none": "no zone", "offsets": "a zone"}
        raise InputError(
            f"{file_name}: its times have {phrases[file_zones]}, and the run's have "
            f"{phrases[run_zones]}, so they may be hours apart. Export them alike, or give "
            "--time_format if those without a zone are in UTC."
        )


def _refuse_misdated_file(joined: JoinedLog, run_end: float) -> None:
    """Refuse a file that gives no event because many users' rows lie far from the run's times."""
    misdated = joined.log[joined.selection.is_misdated & joined.is_later]
    has_events = joined.selection.is_event[joined.is_later].any()
    if has_events or len(set(misdated.users)) < _MIN_MISDATED_USERS:
        return
    assert misdated.times is not None
    calendar = joined.log.calendar
    raise InputError(
        f"events: they are dated around {format_time(np.median(misdated.times), calendar)}, "
        f"far from the run's, which end at {format_time(run_end, calendar)}. Check "
        "their times. If those are right, run fit on the events that count now."
    )
