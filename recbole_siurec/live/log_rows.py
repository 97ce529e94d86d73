"""The store's events as rows of a run's log, whatever columns and times that log has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, TextIds
from recbole_siurec.data.events import (
    GUEST_PREFIX,
    ORDER,
    ORIGIN,
    POSITION,
    SESSION,
    SIGNAL,
    USER_IS_SESSION,
    WEIGHT,
)
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import Log, Origin
from recbole_siurec.data.logs.orders import hash_orders
from recbole_siurec.data.logs.visits import has_order
from recbole_siurec.data.ordered_events import run_starts
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.placeholders import ZEROS, blank_out, find_placeholders
from recbole_siurec.data.time_units import MINUTE
from recbole_siurec.io.column_names import names_session
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.values import PADDING, match_spellings
from recbole_siurec.live.bulk import StoreEvents
from recbole_siurec.live.event_kinds import EventKinds
from recbole_siurec.live.forgotten_people import ForgottenPeople
from recbole_siurec.wording import pluralise

_LONGEST_CHECKOUT = MINUTE  # a person's purchases that follow one another so soon are one order
_OUTER_QUANTILES = (0.01, 0.99)  # of a log's times, which stand for its ends if a few are wrong


def to_log_rows(
    events: StoreEvents,
    log: Log,
    known_items: TextIds,
    forgotten: ForgottenPeople,
    report: ReadReport,
) -> Log | None:
    """Return the store's events as rows that can follow the log's, or None if there are none.

    Args:
        events: The events.
        log: The run's rows, with its reading.
        known_items: The ids of the run's items, whose spelling the events get.
        forgotten: The people whose earlier events are left out.
        report: Is told of the events that do not count.
    """
    frame = events.frame
    if len(frame):
        frame = _name_people(frame, log.reading, report)
        frame = frame[~(frame["time"] <= forgotten.request_times(frame["person"].to_numpy()))]
    if not len(frame):
        return None
    frame = frame.assign(time=_correct_clocks(frame, log)).sort_values("time", kind="stable")

    settings = log.settings
    kinds = EventKinds(log, events.kinds)
    rows = pd.DataFrame(
        {
            settings.USER_ID_FIELD: _respell(frame["person"], pd.unique(log.users)),
            settings.ITEM_ID_FIELD: _respell(frame["item_id"], known_items),
            ORIGIN: Origin.LIVE,
        }
    )
    rows[SIGNAL], rows[WEIGHT] = kinds.read(frame["event"].to_numpy(), report)
    if log.times is not None:
        rows[settings.TIME_FIELD] = _to_log_times(frame["time"].to_numpy(), log)
    sessions = hash_orders(pd.Categorical(frame["session_id"]))
    if SESSION in log.frame:
        rows[SESSION] = np.where(frame["person"] == frame["session_id"], USER_IS_SESSION, sessions)
    if ORDER in log.frame:
        is_by_session = names_session(str(log.reading.columns.get("order")))
        rows[ORDER] = sessions if is_by_session else _find_orders(frame, rows[SIGNAL].to_numpy())
    if has_order(log) and not kinds.has_only_purchases:  # the lines of an order have no order
        rows[POSITION] = frame["number"].to_numpy()
    if not (settings.split_dates or settings.repeatable):  # such a run has a pair once
        rows = rows.drop_duplicates([settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, SIGNAL])
    return replace(log, frame=rows.reset_index(drop=True))


def _name_people(events: pd.DataFrame, reading: Reading, report: ReadReport) -> pd.DataFrame:
    """Return the events that name an item and someone, with the id of that `person` in a run.

    An event without a user is of whoever signs in next in its session, or else did so last. If
    nobody does, it is a guest's. No `time` is later than the event's arrival.

    Args:
        events: The frame of `StoreEvents`.
        reading: The run's reading. It says whether 0 is an id, and whether users are sessions.
        report: Is told of the other events.
    """
    users = _blank_placeholders(events["user_id"], "user", reading)
    sessions = _blank_placeholders(events["session_id"], "session", reading)
    items = _blank_placeholders(events["item_id"], "item", reading)
    has_session = sessions != ""
    signed_in = pd.Series(pd.Categorical(users)).where(users != "")[has_session]
    session_codes = pd.factorize(sessions[has_session])[0]
    signed_in = signed_in.groupby(session_codes).bfill().groupby(session_codes).ffill()
    guests = ("" if reading.users_are_sessions else GUEST_PREFIX) + sessions[has_session]
    users[has_session] = np.where(signed_in.isna(), guests, signed_in)

    is_named = (users != "") & (items != "")
    if not is_named.all():
        report.warnings.append(
            f"Left out {pluralise((~is_named).sum(), 'live event')} with a placeholder, such as "
            "null, for the item or for the person."
        )
    times = np.minimum(events["time"], events["received"])
    return events.assign(person=users, session_id=sessions, time=times)[is_named]


def _blank_placeholders(column: pd.Series, role: str, reading: Reading) -> TextIds:
    """Return the ids, with the empty text for one that a client sent in place of none."""
    ids = pd.Categorical.from_codes(*pd.factorize(column.to_numpy()))
    is_missing = find_placeholders(ids, role, reading.real_zeros.get(role, ZEROS))
    return np.array(blank_out(ids, is_missing | (ids.categories == PADDING)), object)


def _respell(ids: pd.Series, known: TextIds) -> TextIds:
    codes, distinct = pd.factorize(ids.to_numpy())
    return match_spellings(known, distinct)[codes]


def _correct_clocks(events: pd.DataFrame, log: Log) -> Floats:
    """Return each event's time. One that is dated before the log began happened as it arrived."""
    dates = log.dates
    if dates is None:
        return events["time"].to_numpy()
    log_start = np.nanquantile(dates, _OUTER_QUANTILES[0])
    return np.where(events["time"] < log_start, events["received"], events["time"])


def _to_log_times(seconds: Floats, log: Log) -> Floats:
    """Return ascending times in the log's unit. Without dates, they go on at the log's pace."""
    assert log.times is not None
    times = log.times[~np.isnan(log.times)].astype(np.float64)
    if log.dates is not None:
        units_per_second = np.median(times) / np.nanmedian(log.dates)
        return seconds * units_per_second
    first, last = np.quantile(times, _OUTER_QUANTILES)
    length = (last - first) or 1.0
    end = times[times <= last + length].max()
    return end + length / len(times) * np.arange(1, len(seconds) + 1)


def _find_orders(events: pd.DataFrame, signals: Integers) -> Integers:
    """Return the number of each purchase's order, and -1 for any other of the sorted events."""
    people = pd.factorize(events["person"].to_numpy())[0]
    rows = np.flatnonzero(signals == Signal.LIKE)
    rows = rows[people[rows].argsort(kind="stable")]
    is_after_pause = np.diff(events["time"].to_numpy()[rows], prepend=0) > _LONGEST_CHECKOUT
    opens_order = run_starts(people[rows]) | is_after_pause
    first_lines = events.iloc[rows[opens_order]]
    names = first_lines["person"] + first_lines["time"].astype(str)
    orders = np.full(len(events), -1)
    orders[rows] = hash_orders(pd.Categorical(names))[opens_order.cumsum() - 1]
    return orders
