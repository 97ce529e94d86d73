"""One table's cells as columns under RecBole's field names, and the reading that gave them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Floats, Integers, Numbers
from recbole_siurec.data.events import AMOUNT, ORDER, POSITION, SESSION, SIGNAL, WEIGHT
from recbole_siurec.data.interactions.dates import TimeColumn
from recbole_siurec.data.interactions.features import find_feature_columns, infer_field_type
from recbole_siurec.data.interactions.ids import (
    OrderColumn,
    add_guests,
    find_real_zeros,
    read_orders,
    read_sessions,
    read_user_and_item,
)
from recbole_siurec.data.interactions.times import read_times
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.orders import rows_to_fill_from
from recbole_siurec.data.logs.ratings import find_dislikes, infer_rating_scale
from recbole_siurec.data.logs.signals import (
    SignalReader,
    find_signal_columns,
    warn_of_negative_rows,
)
from recbole_siurec.data.logs.weights import read_weights
from recbole_siurec.data.reading import ColumnName, Meaning, RatingScale, Reading
from recbole_siurec.data.roles.event_types import holds_answers
from recbole_siurec.data.roles.infer_roles import find_stored_column
from recbole_siurec.data.roles.position_role import find_position
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import infer_cell_type
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import read_field, read_numbers
from recbole_siurec.io.vocabulary import split_type

# The columns of a `Log` in the making. The user and the item are categoricals, the rest arrays.
LogColumns = dict[str, Any]
# For each role, what stands in for a missing value: in words, and as a function of the others.
_STAND_INS: dict[str, tuple[str, Callable[[Numbers], float]]] = {
    "rating": ("the mean", np.nanmean),
    "time": ("the earliest", np.nanmin),
    "position": ("the first", np.nanmin),
}


@dataclass(frozen=True)
class Requirements:
    """What the job needs of a table.

    Attributes:
        fields: The fields that filters, the split and the evaluation use.
        needs_flagged_columns: Whether a column that a flag names must be there.
        needs_time: Whether a row without a time is of no use.
        needs_order: Whether a column of positions stands in for a missing time.
        reads_signals: Whether dislikes and returns are looked for.
        reads_visits: Whether sessions and positions are read, from which the next item is learned.
        keeps_guests: Whether rows without a user become anonymous visits.
    """

    fields: frozenset[str]
    needs_flagged_columns: bool
    needs_time: bool
    needs_order: bool
    reads_signals: bool
    reads_visits: bool
    keeps_guests: bool


class TableReader:
    """Reads one table whose roles are settled. Call `read`, and then `reading`.

    Attributes:
        columns: The columns that have been read, with an entry for each of the table's rows.
        feature_types: RecBole's type of each further column that the settings asked for.
    """

    def __init__(
        self,
        table: Table,
        settings: DataSettings,
        requirements: Requirements,
        earlier: Reading | None,
        report: ReadReport,
    ) -> None:
        """Prepare to read a table.

        Args:
            table: The interactions, with their roles.
            settings: How to read them.
            requirements: What the job needs of them.
            earlier: A run's reading of its first file, which this one follows.
            report: Takes the decisions and warnings.
        """
        self._table = table
        self._settings = settings
        self._requirements = requirements
        self._earlier = earlier
        self._report = report
        # RecBole's protocol takes every row of its own files as it stands.
        self._is_literal = _has_typed_ids(table) and not settings.split_dates
        self.columns: LogColumns = {}
        self.feature_types: dict[str, str] = {}
        self._orders: Integers | None = None
        # What the steps work out, for `reading`.
        self._role_indices = dict(table.roles)
        self._real_zeros: dict[str, list[str]] = {}
        self._meanings: dict[int, Meaning] = {}
        self._rating_scale: RatingScale | None = None
        self._times = TimeColumn(np.zeros(0))

    def read(self) -> LogColumns:
        """Read every column that the job uses, and return `columns`."""
        self._read_ids()
        ratings = self._read_ratings()
        self._read_times()
        if self._requirements.reads_visits:
            self._read_steps()
        self._read_features()
        meanings = self._find_meanings()
        self._read_weights(meanings)
        if self._requirements.reads_signals:
            self._read_signals(meanings, ratings)
        if self._orders is not None and self._settings.split_dates:
            self.columns[ORDER] = self._orders
        return self.columns

    def reading(self) -> Reading:
        """Return what `read` worked out about the table."""
        return Reading(
            columns={role: self._name_of(index) for role, index in self._role_indices.items()},
            signals=[(self._name_of(index), meaning) for index, meaning in self._meanings.items()],
            real_zeros=self._real_zeros,
            rating_scale=self._rating_scale,
            day_first=self._times.day_first,
            zones=self._times.zones,
        )

    def _name_of(self, index: int) -> ColumnName:
        return self._table.name_of(index) if self._table.named else index + 1

    def _read_ids(self) -> None:
        """Read the users, the items, the orders and the sessions."""
        settings = self._settings
        ids = read_user_and_item(self._table, settings, self._earlier, self._report)
        self._real_zeros = {role: find_real_zeros(role_ids) for role, role_ids in ids.items()}
        users = ids["user"]
        required = self._requirements.needs_flagged_columns
        sessions = None
        if self._requirements.reads_visits:
            sessions = read_sessions(self._table, settings, required, self._report)
        if sessions:
            self._role_indices["session"] = sessions.column_index
            self.columns[SESSION] = sessions.numbers
        if not self._is_literal:
            orders = read_orders(self._table, settings, required, self._report)
            if orders:
                self._role_indices["order"] = orders.column_index
                self._orders = orders.numbers
            users = self._fill_blank_users(users, orders, sessions)
        self.columns[settings.USER_ID_FIELD] = users
        self.columns[settings.ITEM_ID_FIELD] = ids["item"]

    def _fill_blank_users(
        self, users: pd.Categorical, orders: OrderColumn | None, sessions: OrderColumn | None
    ) -> pd.Categorical:
        """Give a row without a user that of its order, or else make it an anonymous visit."""
        is_blank = np.asarray(users == "")
        if not is_blank.any():
            return users
        if orders:
            users = users[rows_to_fill_from(is_blank, orders.numbers)]
        if self._requirements.keeps_guests:
            groups = [group for group in (sessions, orders) if group]
            users, visit_index = add_guests(self._table, users, groups, self._report)
            if visit_index is not None:
                self._role_indices["visit"] = visit_index
        return users.remove_unused_categories()

    def _read_ratings(self) -> Floats | None:
        """Add the ratings to the columns, and return them with NaN for a missing one."""
        table = self._table
        field = self._settings.RATING_FIELD
        index = table.roles.get("rating")
        if index is None or not field:
            return None
        if infer_cell_type(table.sample(index)) == "text" and holds_answers(table, index):
            self._meanings[index] = "verdict"
            return None
        is_needed = field in self._requirements.fields
        try:
            ratings = read_numbers(table, index, "--rating_column")
        except InputError as error:
            is_guess = table.named and "rating" in table.guessed
            if not is_guess or is_needed or self._settings.split_dates:
                raise
            self._report.warnings.append(
                f"{error} The ratings are left out, as no filter or label would use them."
            )
            return None
        # Under `split_dates` only a filter would ever see what stands in for a missing rating.
        warns = is_needed or not self._settings.split_dates
        self.columns[field] = self._fill_missing(ratings, "rating", warns)
        return ratings

    def _read_times(self) -> None:
        field = self._settings.TIME_FIELD
        time_format = self._settings.time_format
        if not field:
            return
        if "time" not in self._table.roles:
            self._read_positions(field)
            return
        day_first = self._earlier.day_first if self._earlier else None
        try:
            self._times = read_times(self._table, time_format, self._report, day_first)
        except InputError as error:
            if time_format or field in self._requirements.fields:
                raise
            self._report.warnings.append(
                f"{error} The times are left out, as the split does not use them."
            )
            return
        times = self._times.values
        if self._orders is not None and np.isnan(times).any():
            times = times[rows_to_fill_from(np.isnan(times), self._orders)]
        if not self._requirements.needs_time:
            times = self._fill_missing(times, "time", warns=True)
        self.columns[field] = times

    def _read_positions(self, time_field: str) -> None:
        """Read a column that numbers each user's events as the time, if the job needs an order."""
        table = self._table
        index = find_position(table) if self._requirements.needs_order else None
        if index is not None:
            self._role_indices["position"] = index
            self._report.decisions.append(f"{table.label}: position = {table.name_of(index)}")
            positions = read_numbers(table, index, "--time_column")
            self.columns[time_field] = self._fill_missing(positions, "position", warns=True)

    def _read_steps(self) -> None:
        """Read a column that numbers the events of each user or visit, beside any times."""
        table = self._table
        index = find_position(table)
        if index is None:
            return
        try:
            positions = read_numbers(table, index, "--time_column")
        except InputError as error:
            if self._settings.requires_next_item:
                raise
            self._report.warnings.append(f"{error} The positions are left out.")
            return
        if "position" not in self._role_indices:
            self._report.decisions.append(f"{table.label}: position = {table.name_of(index)}")
        self.columns[POSITION] = self._fill_missing(positions, "position", warns=True)

    def _fill_missing(self, values: Numbers, role: str, warns: bool) -> Numbers:
        """Return the ratings, times or positions, with a stand-in for each NaN."""
        is_missing = np.isnan(values)
        if not is_missing.any():
            return values
        description, stand_in = _STAND_INS[role]
        if warns:
            self._report.warnings.append(
                f"{self._table.label}: no {role} on {self._table.describe_rows(is_missing)}; "
                f"{description} {role} stands in."
            )
        return np.where(is_missing, 0 if is_missing.all() else stand_in(values), values)

    def _read_features(self) -> None:
        """Add the further columns that a filter needs, or that `load_col` lists."""
        table = self._table
        settings = self._settings
        for index in find_feature_columns(table, self._requirements.fields, settings):
            field = table.name_of(index)
            if field not in self.columns:
                field_type = infer_field_type(table, index, field, settings, self._report)
                self.feature_types[field] = field_type
                self.columns[field] = read_field(table, index, field_type, settings.seq_separator)

    def _find_meanings(self) -> dict[int, Meaning]:
        """Return what each column that speaks of the events means, by its index."""
        stored = {}
        for name, meaning in self._earlier.signals if self._earlier else []:
            index = find_stored_column(self._table, name)
            if index is not None:
                stored[index] = meaning
        required = self._requirements.needs_flagged_columns
        return self._meanings | find_signal_columns(self._table, self._settings, required, stored)

    def _read_weights(self, meanings: dict[int, Meaning]) -> None:
        # A later file need not have every type of event that the weights name.
        required = self._requirements.needs_flagged_columns and not self._earlier
        weights = read_weights(self._table, self._settings, meanings, required, self._report)
        if weights is not None:
            self.columns[WEIGHT] = weights

    def _read_signals(self, meanings: dict[int, Meaning], ratings: Floats | None) -> None:
        """Add each row's signal and amount. For RecBole's own files, only warn of negative rows."""
        table = self._table
        report = ReadReport() if self._is_literal else self._report
        reader = SignalReader(table, self._settings, self._orders, report)
        reader.read_columns(meanings, self.columns)
        if ratings is not None:
            self._mark_low_ratings(reader, ratings)
        if self._is_literal:
            warn_of_negative_rows(table, reader.signals, self._report)
            return

        self._meanings = meanings
        if meanings:
            roles = (f"{meaning} = {table.name_of(index)}" for index, meaning in meanings.items())
            self._report.decisions.append(f"{table.label}: {', '.join(roles)}")
        signals = reader.signals
        if WEIGHT in self.columns:
            is_weightless = self.columns[WEIGHT] <= 0
            signals[is_weightless] = np.maximum(signals[is_weightless], Signal.NOTHING)
        self.columns[SIGNAL] = signals
        if reader.amounts is not None:
            self.columns[AMOUNT] = reader.amounts

    def _mark_low_ratings(self, reader: SignalReader, ratings: Floats) -> None:
        """Mark low ratings as dislikes, unless the user's own filter decides for the ratings."""
        settings = self._settings
        names = {settings.RATING_FIELD, self._table.name_of(self._table.roles["rating"])}
        if not names.isdisjoint(settings.val_interval or ()):
            return
        scale = self._earlier.rating_scale if self._earlier else None
        if scale is None:
            scale = infer_rating_scale(ratings, with_stars=bool(settings.split_dates))
        self._rating_scale = scale
        is_low = find_dislikes(ratings, scale)
        if is_low.any():
            reader.mark(is_low, Signal.DISLIKE, f"a rating of {ratings[is_low].max():g} or less")


def _has_typed_ids(table: Table) -> bool:
    """Return whether the header gives the ids' type, as that of RecBole's atomic files does."""
    return all(split_type(table.names[table.roles[role]])[1] for role in ("user", "item"))
