"""A log: rows as they were read, with their ids as text."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers, Mask, Numbers, TextIds
from recbole_siurec.data.events import AMOUNT, ORDER, ORIGIN, POSITION, SESSION, SIGNAL, WEIGHT
from recbole_siurec.data.logs.likes import Signal, pair_keys, standing_likes
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.time_units import UNIX_UNITS, to_seconds
from recbole_siurec.io.report import ReadReport

# The column of the number of a row's file: 0 for the first, and -1 for a run that kept no log.
FILE = "event_file"
_MAX_DATE_SECONDS = 1e14  # larger times are shown as numbers, since no date is meant


class Origin(IntEnum):
    """Where a row came from. Run folders store these numbers."""

    EXPORT = 0  # a file or a table
    LIVE = 1  # the store of live events
    BOTH = 2  # an export's row that took the place of a live event


class _OptionalColumn(NamedTuple):
    """A column beside the ids and the time: its key in a run folder, and its value if absent."""

    stored_key: str
    default: np.generic


_OPTIONAL_COLUMNS = {
    WEIGHT: _OptionalColumn("weights", np.float32(1)),
    ORDER: _OptionalColumn("orders", np.int64(-1)),
    SESSION: _OptionalColumn("sessions", np.int64(-1)),
    POSITION: _OptionalColumn("positions", np.float64(0)),
    SIGNAL: _OptionalColumn("signals", np.int8(Signal.LIKE)),
    AMOUNT: _OptionalColumn("amounts", np.float32(1)),
    FILE: _OptionalColumn("files", np.int32(0)),
    ORIGIN: _OptionalColumn("origins", np.int8(Origin.EXPORT)),
}


def no_pairs() -> pd.DataFrame:
    """Return an empty table with the columns `user` and `item`."""
    return pd.DataFrame({"user": [], "item": []}, dtype=object)


@dataclass(frozen=True)
class Log:
    """Rows as they were read, with their ids as text, and what the reader learned about them.

    Unlike `Events`, a log needs no numbering of the ids, so rows of several files can be joined.
    Under `split_dates` the reader keeps every row with its `SIGNAL`, returns and dislikes included,
    and `select_events` chooses among them. Otherwise the reader has already left those out.

    A run stores only the rows and `calendar`. The attributes after those have defaults.

    Attributes:
        frame: The rows, under RecBole's field names. Only the user and the item are always there.
        settings: The settings that the rows were read under, which name the fields.
        calendar: Whether the times are dates, in seconds since 1970.
        report: What was decided, repaired or dropped on the way.
        reading: Which column of the file was what.
        rejected: The `user` and `item` of pairs that were left out as disliked or returned, and
            that are never to be recommended.
        feature_types: RecBole's type of each further column that the settings asked for.
        split_sizes: The number of rows in train, valid and test, if the data came split.
    """

    frame: pd.DataFrame
    settings: DataSettings
    calendar: bool
    report: ReadReport = field(default_factory=ReadReport)
    reading: Reading = field(default_factory=lambda: Reading(columns={}))
    rejected: pd.DataFrame = field(default_factory=no_pairs)
    feature_types: dict[str, str] = field(default_factory=dict)
    split_sizes: list[int] | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.frame)

    @property
    def users(self) -> TextIds:
        """Each row's user."""
        return self.frame[self.settings.USER_ID_FIELD].to_numpy()

    @property
    def items(self) -> TextIds:
        """Each row's item."""
        return self.frame[self.settings.ITEM_ID_FIELD].to_numpy()

    @property
    def times(self) -> Numbers | None:
        """Each row's time, with NaN for a missing one; or None in a log without times."""
        time_field = self.settings.TIME_FIELD
        return self.frame[time_field].to_numpy() if time_field in self.frame else None

    @property
    def dates(self) -> Numbers | None:
        """The `times` in seconds since 1970, or None unless they are dates or Unix times."""
        times = self.times
        if times is None or self.calendar:
            return times
        if self.settings.split_dates:  # the reader has looked, and found plain numbers
            return None
        seconds, unit = to_seconds(times)
        return seconds if unit in UNIX_UNITS else None

    @property
    def is_live(self) -> Mask:
        """Whether the store of live events had each row."""
        return self.column(ORIGIN) != Origin.EXPORT

    @property
    def field_types(self) -> dict[str, str]:
        """RecBole's type of each column of the frame, such as `token` or `float`."""
        types = dict.fromkeys(self.frame, "float") | self.feature_types
        types[self.settings.USER_ID_FIELD] = "token"
        types[self.settings.ITEM_ID_FIELD] = "token"
        return types

    def column(self, name: str) -> Numbers:
        """Return an optional column, filled with its default if the log lacks it.

        Args:
            name: `WEIGHT`, `ORDER`, `SESSION`, `POSITION`, `SIGNAL`, `AMOUNT`, `FILE` or `ORIGIN`.
        """
        default = _OPTIONAL_COLUMNS[name].default
        if name not in self.frame:
            return np.full(self.n_rows, default)
        return self.frame[name].to_numpy(default.dtype)

    def __getitem__(self, rows: Mask | Integers) -> "Log":
        return self._with_frame(self.frame.iloc[rows].reset_index(drop=True))

    def concatenate(self, later: "Log") -> "Log":
        """Return a log with these rows and then those of a `later` file, without any features."""
        if not later.n_rows:
            return self
        settings = self.settings
        columns = {}
        for name in (settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, settings.TIME_FIELD):
            if name in self.frame:
                columns[name] = np.concatenate([self.frame[name], later.frame[name]])
        for name in _OPTIONAL_COLUMNS:
            if name in self.frame or name in later.frame:
                columns[name] = np.concatenate([self.column(name), later.column(name)])
        files = self.column(FILE)
        columns[FILE] = np.append(files, np.full(later.n_rows, files.max() + 1, np.int32))
        return self._with_frame(pd.DataFrame(columns, copy=False))

    def _with_frame(self, frame: pd.DataFrame) -> "Log":
        return replace(self, frame=frame, split_sizes=None)

    def has_ids_among(self, user_ids: TextIds, item_ids: TextIds) -> Mask:
        """Return which rows have one of the `user_ids` and one of the `item_ids`."""
        return pd.Index(self.users).isin(user_ids) & pd.Index(self.items).isin(item_ids)

    def likes(self) -> Mask:
        """Return which rows are likes that no other row takes back."""
        pairs = pair_keys(self.users, self.items)
        return standing_likes(
            pairs, self.column(SIGNAL), self.times, self.column(AMOUNT), self.column(ORDER)
        )

    def to_stored(self) -> dict[str, Any]:
        """Return arrays, under the keys that run folders hold. Those keys never change."""
        stored: dict[str, Any] = {"calendar": self.calendar, "times": self.times}
        for role, ids in (("user", self.users), ("item", self.items)):
            codes, distinct = pd.factorize(ids)
            stored[f"{role}s"] = codes.astype(np.int32)
            stored[f"{role}_ids"] = pa.array(distinct, pa.large_string())
        for name, (stored_key, default) in _OPTIONAL_COLUMNS.items():
            values = self.column(name)
            if (values != default).any():
                stored[stored_key] = values
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any], settings: DataSettings) -> "Log":
        """Return the log whose `to_stored` gave `stored`, under the field names of `settings`."""
        columns = {}
        for role, name in (("user", settings.USER_ID_FIELD), ("item", settings.ITEM_ID_FIELD)):
            distinct = stored[f"{role}_ids"].to_numpy(zero_copy_only=False)
            columns[name] = distinct[stored[f"{role}s"]]
        if stored["times"] is not None and settings.TIME_FIELD:
            columns[settings.TIME_FIELD] = stored["times"]
        for name, (stored_key, _) in _OPTIONAL_COLUMNS.items():
            if stored_key in stored:
                columns[name] = stored[stored_key]
        return cls(pd.DataFrame(columns), settings, stored["calendar"])


def format_time(time: float, calendar: bool) -> str:
    """Return a `time` for a message: as a day if the log has a `calendar`, or else as a number."""
    if not calendar or abs(time) > _MAX_DATE_SECONDS:
        return f"{time:.10g}"
    return str(np.datetime64(int(time), "s").astype("datetime64[D]"))
