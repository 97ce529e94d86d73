"""A log: every row that was read, and the events among them that a model learns from.

`fit` and `update` choose the events by the same function, from all the rows so far. So a return
finds its purchase in an earlier file, and a row that is left out today is not lost.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import AMOUNT, GUEST_PREFIX, ORDER, SIGNAL, WEIGHT
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows, standing_likes
from recbole_siurec.data.logs.orders import last_for_days, order_starts
from recbole_siurec.data.logs.outliers import day_length, robot_rows, trusted_span
from recbole_siurec.errors import InputError
from recbole_siurec.io.report import Report
from recbole_siurec.wording import pluralise, preview

Mask = NDArray[np.bool_]
FILE = "event_file"  # the number of a row's file: 0 for the first, -1 for a run that kept no log
# Each column beside the ids and the time, with its key in a run folder and its default.
_OPTIONAL: dict[str, tuple[str, np.generic]] = {
    WEIGHT: ("weights", np.float32(1)),
    ORDER: ("orders", np.int64(-1)),
    SIGNAL: ("signals", np.int8(Signal.LIKE)),
    AMOUNT: ("amounts", np.float32(1)),
    FILE: ("files", np.int32(0)),
}
_COMMON_REPEATS = 0.2
_MOST_UNDONE = 2 / 3
_FEWEST_ROWS = 30  # fewer show no pattern
_UNWANTED_BY = 3  # users


@dataclass(frozen=True)
class Selection:
    """The events of a log. Its arrays have an entry for each of the log's rows."""

    is_event: Mask
    is_misdated: Mask
    times: NDArray[np.float64] | None  # at which the events count
    repeats: Literal["never", "allow"]  # whether lists may hold a user's own items
    rejected: NDArray[np.int64]  # a row for each pair that is never to be recommended
    unwanted_items: NDArray[np.object_]  # those that the catalogue may not bring back


@dataclass(frozen=True)
class Log:
    frame: pd.DataFrame  # ids are text; the other columns may be absent
    settings: DataSettings
    calendar: bool  # whether the times are seconds since 1970

    @property
    def users(self) -> NDArray[np.object_]:
        return self.frame[self.settings.USER_ID_FIELD].to_numpy()

    @property
    def items(self) -> NDArray[np.object_]:
        return self.frame[self.settings.ITEM_ID_FIELD].to_numpy()

    @property
    def times(self) -> NDArray[Any] | None:
        field = self.settings.TIME_FIELD
        return self.frame[field].to_numpy() if field in self.frame else None

    def column(self, name: str) -> NDArray[Any]:
        """Return one of the optional columns, filled with its default if it is absent."""
        default = _OPTIONAL[name][1]
        if name not in self.frame:
            return np.full(len(self.frame), default)
        return self.frame[name].to_numpy(default.dtype)

    def __getitem__(self, rows: NDArray[Any]) -> "Log":
        return Log(self.frame.iloc[rows].reset_index(drop=True), self.settings, self.calendar)

    def followed_by(self, later: "Log") -> "Log":
        """Return a log with these rows and then the later file's."""
        if not len(later.frame):
            return self
        fields = self.settings.USER_ID_FIELD, self.settings.ITEM_ID_FIELD, self.settings.TIME_FIELD
        columns = {
            field: np.concatenate([self.frame[field], later.frame[field]])
            for field in fields
            if field in self.frame
        }
        for name in _OPTIONAL.keys() & {*self.frame, *later.frame}:
            columns[name] = np.concatenate([self.column(name), later.column(name)])
        files = self.column(FILE)
        columns[FILE] = np.append(files, np.full(len(later.frame), files.max() + 1, np.int32))
        return Log(pd.DataFrame(columns, copy=False), self.settings, self.calendar)

    def likes(self) -> Mask:
        """Return which rows are likes that no other row takes back."""
        columns = self.column(SIGNAL), self.times, self.column(AMOUNT), self.column(ORDER)
        return standing_likes(pair_keys(self.users, self.items), *columns)

    def to_stored(self) -> dict[str, Any]:
        """Return arrays, under the keys of the run folder's format."""
        stored: dict[str, Any] = {"calendar": self.calendar, "times": self.times}
        for key, ids in (("user", self.users), ("item", self.items)):
            codes, distinct = pd.factorize(ids)
            stored[f"{key}s"] = codes.astype(np.int32)
            stored[f"{key}_ids"] = pa.array(distinct, pa.large_string())
        for name, (key, default) in _OPTIONAL.items():
            if ((values := self.column(name)) != default).any():
                stored[key] = values
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any], settings: DataSettings) -> "Log":
        columns = {
            field: stored[f"{key}_ids"].to_numpy(zero_copy_only=False)[stored[f"{key}s"]]
            for key, field in (("user", settings.USER_ID_FIELD), ("item", settings.ITEM_ID_FIELD))
        }
        if stored["times"] is not None and settings.TIME_FIELD:
            columns[settings.TIME_FIELD] = stored["times"]
        columns |= {name: stored[key] for name, (key, _) in _OPTIONAL.items() if key in stored}
        return cls(pd.DataFrame(columns), settings, stored["calendar"])


def select_events(log: Log, report: Report, is_new: Mask | None = None) -> Selection:
    """Choose the rows that a model learns from, and tell the `report` of those left out.

    `is_new` marks a later file's rows. The others have been told of before.
    """
    settings = log.settings
    users, user_ids = pd.factorize(log.users)
    items, item_ids = pd.factorize(log.items)
    pairs = users.astype(np.int64) * len(item_ids) + items
    signals = log.column(SIGNAL)
    is_like = standing_likes(pairs, signals, log.times, log.column(AMOUNT), log.column(ORDER))
    if is_new is None:
        is_new = np.ones(len(users), bool)
        _refuse_mostly_undone(signals, is_like)
    is_touched = pd.Index(pairs).isin(pairs[is_new & (signals >= Signal.REMOVAL)])
    if count := ((signals <= Signal.LOOK) & ~is_like & is_touched).sum():
        report.warnings.append(
            f"Left out {pluralise(count, 'event')} that a return, a removal or a dislike took back."
        )

    is_event = is_like.copy()
    is_misdated = np.zeros(len(users), bool)
    times = None if log.times is None else log.times.astype(np.float64)
    if times is not None:
        is_event &= ~np.isnan(times)
    if settings.outliers == "drop" and is_event.any():
        # The rows that RecBole's protocol trained on stay as they are.
        is_judged = is_new | bool(settings.split_dates)
        is_robot = _robots(log, users, items, is_event) & is_judged
        _tell_of_robots(log[is_robot & is_new], report)
        is_event &= ~is_robot
        if times is not None:
            first, last, end = _span(log, users, times, is_event)
            is_misdated = is_event & is_judged & ((times < first) | (times > last))
            is_event &= ~is_misdated
            is_late = is_event & is_judged & (times > end)
            _tell_of_dates(log[is_misdated & is_new], (is_late & is_new).sum(), first, end, report)
            times[is_late] = end
    if times is not None and ORDER in log.frame and is_event.any():
        times[is_event] = _times_of_orders(log, users, times, is_event, report)

    if settings.repeats != "auto":
        repeats = settings.repeats
    else:
        is_known = ~pd.Index(user_ids).str.startswith(GUEST_PREFIX)[users]
        moments = log.column(ORDER) if times is None else times
        repeats = _usual_repeats(pairs, moments, is_event & is_known, report)
    # A like that was left out still says that the user has the item.
    is_against = (signals >= Signal.FILTERED) | (is_like & (repeats == "never"))
    rejected = rejected_rows(pairs, is_against, is_event if repeats == "never" else is_like)
    against = rejected[signals[rejected] >= Signal.UNDONE]
    is_unwanted = np.bincount(items[against], minlength=len(item_ids)) >= _UNWANTED_BY
    is_unwanted[items[signals == Signal.FILTERED]] = True
    return Selection(is_event, is_misdated, times, repeats, rejected, item_ids[is_unwanted])


def _refuse_mostly_undone(signals: NDArray[np.int8], is_like: Mask) -> None:
    n_undone = np.isin(signals, (Signal.UNDONE, Signal.RETURN)).sum()
    if len(signals) >= _FEWEST_ROWS and n_undone > _MOST_UNDONE * (n_undone + is_like.sum()):
        raise InputError(
            "Most of the events are returned or cancelled, which would leave few likes. If giving "
            "an item back is no complaint here, as with loans, pass --dislikes=keep."
        )


def _robots(log: Log, users: NDArray[Any], items: NDArray[Any], rows: Mask) -> Mask:
    days = None
    if log.times is not None:
        times = log.times[rows]
        days = pd.factorize(times // day_length(times, log.calendar))[0]
    is_robot = np.zeros(len(rows), bool)
    is_robot[rows] = robot_rows(users[rows], items[rows], days)
    return is_robot


def _tell_of_robots(robots: Log, report: Report) -> None:
    if len(accounts := pd.unique(robots.users)):
        report.warnings.append(
            f"Left out {pluralise(len(robots.frame), 'event')} of "
            f"{pluralise(len(accounts), 'account')} far busier than any other, as a robot or a "
            f"shared login is: {preview(accounts)}."
        )


def _span(
    log: Log, users: NDArray[Any], times: NDArray[np.float64], rows: Mask
) -> tuple[float, float, float]:
    files = log.column(FILE)[rows]
    is_newest = (files == files.max()) & (files > files.min())
    return trusted_span(users[rows], times[rows], is_newest, day_length(times[rows], log.calendar))


def _tell_of_dates(misdated: Log, n_late: int, first: float, end: float, report: Report) -> None:
    start, stop = (time_text(time, misdated.calendar) for time in (first, end))
    if misdated.times is not None and len(misdated.times):
        dates = [time_text(time, misdated.calendar) for time in np.unique(misdated.times)]
        report.warnings.append(
            f"Left out {pluralise(len(misdated.times), 'event')} dated far from the others, which "
            f"run from {start} to {stop}: {preview(list(dict.fromkeys(dates)))}."
        )
    if n_late:
        report.decisions.append(
            f"After {stop} the log is all but empty, with {pluralise(n_late, 'event')}. Those count "
            "as of that time."
        )


def time_text(time: float, calendar: bool) -> str:
    """Return a time as a date, or as the plain number that it is."""
    if not calendar or abs(time) > 1e14:
        return f"{time:.10g}"
    return str(np.datetime64(int(time), "s").astype("datetime64[D]"))


def _times_of_orders(
    log: Log, users: NDArray[Any], times: NDArray[np.float64], rows: Mask, report: Report
) -> NDArray[np.float64]:
    starts = order_starts(users[rows], log.column(ORDER)[rows], times[rows])
    if log.settings.order_column is None and last_for_days(times[rows], starts, log.calendar):
        report.decisions.append(
            "The orders last for days, so each row keeps its own time. If they are orders all the "
            "same, name their column with --order_column."
        )
        return times[rows]
    return starts


def _usual_repeats(
    pairs: NDArray[np.int64], moments: NDArray[Any], rows: Mask, report: Report
) -> Literal["never", "allow"]:
    """An item on two lines of one order is taken once. Without either times or orders it is not."""
    taken = pd.DataFrame({"pair": pairs[rows], "moment": moments[rows]})
    taken = taken[~taken.duplicated() | (taken["moment"] == -1)]
    share = taken["pair"].duplicated().mean() if len(taken) else 0.0
    repeats: Literal["never", "allow"] = "allow" if share >= _COMMON_REPEATS else "never"
    report.decisions.append(
        f"{share:.0%} of the events are of an item that the user already had, so lists "
        f"{'may hold' if repeats == 'allow' else 'leave out'} such items (--repeats={repeats})."
    )
    return repeats
