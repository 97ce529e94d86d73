"""Choosing the rows of a log that a model learns from.

`fit` and `update` choose by the same function, from all the rows so far. So a return finds its
purchase in an earlier file, and a row that is left out today is not lost.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, Mask, Numbers, TextIds
from recbole_siurec.data.events import AMOUNT, GUEST_PREFIX, ORDER, SIGNAL, encode_pairs
from recbole_siurec.data.logs.likes import Signal, rejected_rows, standing_likes
from recbole_siurec.data.logs.log import FILE, Log, format_time
from recbole_siurec.data.logs.orders import order_starts, orders_last_for_days
from recbole_siurec.data.logs.outliers import TrustedSpan, day_length, robot_rows, trusted_span
from recbole_siurec.data.logs.pauses import close_pauses
from recbole_siurec.data.reading import Repeats
from recbole_siurec.errors import InputError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.wording import pluralise, preview

_MIN_REPEAT_SHARE = 0.2  # of the events, from which lists may hold items that the user has
_MAX_UNDONE_SHARE = 2 / 3  # of the purchases, beyond which returns are hardly complaints
_MIN_ROWS = 30  # fewer show no pattern
_MIN_REJECTING_USERS = 3  # so many make an item unwanted


@dataclass(frozen=True)
class Selection:
    """Which rows of a `Log` are events. It points into the log, and holds no rows itself.

    Attributes:
        is_event: For each row, whether a model learns from it.
        is_misdated: For each row, whether it was left out for its date.
        times: For each row, the time at which it counts. None in a log without times.
        repeats: Whether lists may hold items that the user already has.
        rejected: The index of one row of each pair that is never to be recommended.
        unwanted_items: The items that a catalogue may not bring back.
    """

    is_event: Mask
    is_misdated: Mask
    times: Floats | None
    repeats: Repeats
    rejected: Integers
    unwanted_items: TextIds


def select_events(log: Log, report: ReadReport, is_new: Mask | None = None) -> Selection:
    """Choose the events: likes that nothing takes back, without robots and misdated rows.

    Args:
        log: All the rows so far.
        report: Is told of the rows that are left out.
        is_new: Marks the rows of a later file. The others have been told of before. None means
            that this is the first file.
    """
    settings = log.settings
    users, user_ids = pd.factorize(log.users)
    items, item_ids = pd.factorize(log.items)
    pairs = encode_pairs(users, items, len(item_ids))
    signals = log.column(SIGNAL)
    is_like = standing_likes(pairs, signals, log.times, log.column(AMOUNT), log.column(ORDER))
    if is_new is None:
        is_new = np.ones(log.n_rows, bool)
        _refuse_mostly_undone(signals, is_like)
    _warn_of_taken_back(pairs, signals, is_like, is_new, report)

    is_event = is_like.copy()
    is_misdated = np.zeros(log.n_rows, bool)
    times = None
    if log.times is not None:
        is_event &= ~np.isnan(log.times)
        times = close_pauses(log, is_event)

    if settings.outliers == "drop" and is_event.any():
        # The rows that a run trained on under RecBole's protocol stay as they are.
        may_drop = is_new | bool(settings.split_dates)
        is_robot = _find_robots(log, users, items, is_event) & may_drop
        _warn_of_robots(log[is_robot & is_new], report)
        is_event &= ~is_robot
        if times is not None:
            span = _find_span(log, users, times, is_event)
            is_misdated = is_event & may_drop & ((times < span.first) | (times > span.last))
            is_misdated &= ~log.is_live  # their times were checked against the server's clock
            is_event &= ~is_misdated
            is_straggler = is_event & may_drop & (times > span.end)
            times[is_straggler] = span.end
            n_stragglers = (is_straggler & is_new).sum()
            _report_dates(log[is_misdated & is_new], n_stragglers, span, report)
    if times is not None and ORDER in log.frame and is_event.any():
        times[is_event] = _times_by_order(log, users, times, is_event, report)

    if settings.repeats == "auto":
        is_guest = pd.Index(user_ids).str.startswith(GUEST_PREFIX)[users]
        moments = log.column(ORDER) if times is None else times
        # The lists of the next item decide this for themselves, and tell of it.
        told = ReadReport() if settings.predicts_next_item_only else report
        repeats = _choose_repeats(pairs, moments, is_event & ~is_guest, told)
    else:
        repeats = settings.repeats

    is_against = signals >= Signal.FILTERED
    if repeats == "never":
        # A like that was left out still says that the user has the item.
        rejected = rejected_rows(pairs, is_against | is_like, is_event)
    else:
        rejected = rejected_rows(pairs, is_against, is_like)
    unwanted_items = item_ids[_find_unwanted(items, len(item_ids), signals, rejected)]
    return Selection(is_event, is_misdated, times, repeats, rejected, unwanted_items)


def _refuse_mostly_undone(signals: Integers, is_like: Mask) -> None:
    n_undone = np.isin(signals, (Signal.UNDONE, Signal.RETURN)).sum()
    if len(signals) >= _MIN_ROWS and n_undone > _MAX_UNDONE_SHARE * (n_undone + is_like.sum()):
        raise InputError(
            "Most of the events are returned or cancelled, which would leave few likes. If giving "
            "an item back is no complaint here, as with loans, pass --dislikes=keep."
        )


def _warn_of_taken_back(
    pairs: Integers, signals: Integers, is_like: Mask, is_new: Mask, report: ReadReport
) -> None:
    """Warn of the likes that fall because of a new row."""
    has_new_negative = pd.Index(pairs).isin(pairs[is_new & (signals >= Signal.REMOVAL)])
    n_events = ((signals <= Signal.LOOK) & ~is_like & has_new_negative).sum()
    if n_events:
        report.warnings.append(
            f"Left out {pluralise(n_events, 'event')} that a return, a removal or a dislike "
            "took back."
        )


def _find_robots(log: Log, users: Integers, items: Integers, is_event: Mask) -> Mask:
    """Return which of the log's rows are a robot's events."""
    days = None
    if log.times is not None:
        times = log.times[is_event]
        days = pd.factorize(times // day_length(times, log.calendar))[0]
    is_robot = np.zeros(log.n_rows, bool)
    is_robot[is_event] = robot_rows(users[is_event], items[is_event], days)
    return is_robot


def _warn_of_robots(robots: Log, report: ReadReport) -> None:
    accounts = pd.unique(robots.users)
    if len(accounts):
        report.warnings.append(
            f"Left out {pluralise(robots.n_rows, 'event')} of "
            f"{pluralise(len(accounts), 'account')} far busier than any other, as a robot or a "
            f"shared login is: {preview(accounts)}."
        )


def _find_span(log: Log, users: Integers, times: Floats, is_event: Mask) -> TrustedSpan:
    """Return the span of time in which the events can be right."""
    files = log.column(FILE)[is_event]
    is_newest = (files == files.max()) & (files > files.min())
    event_times = times[is_event]
    day = day_length(event_times, log.calendar)
    return trusted_span(users[is_event], event_times, is_newest, day)


def _report_dates(misdated: Log, n_stragglers: int, span: TrustedSpan, report: ReadReport) -> None:
    """Tell of the events outside the span, and of those that were moved back to its end."""
    start = format_time(span.first, misdated.calendar)
    end = format_time(span.end, misdated.calendar)
    if misdated.times is not None and misdated.n_rows:
        dates = [format_time(time, misdated.calendar) for time in np.unique(misdated.times)]
        report.warnings.append(
            f"Left out {pluralise(misdated.n_rows, 'event')} dated far from the others, which "
            f"run from {start} to {end}: {preview(list(dict.fromkeys(dates)))}."
        )
    if n_stragglers:
        report.decisions.append(
            f"After {end} the log is all but empty, with {pluralise(n_stragglers, 'event')}. "
            "Those count as of that time."
        )


def _times_by_order(
    log: Log, users: Integers, times: Floats, is_event: Mask, report: ReadReport
) -> Floats:
    """Return for each event the time at which its order began, if they really are orders."""
    event_times = times[is_event]
    starts = order_starts(users[is_event], log.column(ORDER)[is_event], event_times)
    is_guessed = log.settings.order_column is None
    if is_guessed and orders_last_for_days(event_times, starts, log.calendar):
        report.decisions.append(
            "The orders last for days, so each row keeps its own time. If they are orders all the "
            "same, name their column with --order_column."
        )
        return event_times
    return starts


def _choose_repeats(
    pairs: Integers, moments: Numbers, is_counted: Mask, report: ReadReport
) -> Repeats:
    """Allow repeats in lists if they are common among the counted rows.

    `moments` are times, or else orders. An item on two lines of one moment is taken once. A row
    with neither has -1, and always counts.
    """
    taken = pd.DataFrame({"pair": pairs[is_counted], "moment": moments[is_counted]})
    taken = taken[~taken.duplicated() | (taken["moment"] == -1)]
    share = taken["pair"].duplicated().mean() if len(taken) else 0.0
    repeats: Repeats = "allow" if share >= _MIN_REPEAT_SHARE else "never"
    report.notices.append(
        f"{share:.0%} of the events are of an item that the user already had, so lists "
        f"{'may hold' if repeats == 'allow' else 'leave out'} such items (--repeats={repeats})."
    )
    return repeats


def _find_unwanted(items: Integers, n_items: int, signals: Integers, rejected: Integers) -> Mask:
    """Return for each item whether several users rejected it, or a filter removed a row of it."""
    regretted = rejected[signals[rejected] >= Signal.UNDONE]
    is_unwanted = np.bincount(items[regretted], minlength=n_items) >= _MIN_REJECTING_USERS
    is_unwanted[items[signals == Signal.FILTERED]] = True
    return is_unwanted
