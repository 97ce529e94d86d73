"""One table's rows as columns under RecBole's field names, and the reading that gave them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import ORDER, SIGNAL, WEIGHT
from recbole_siurec.data.interactions.features import type_of
from recbole_siurec.data.interactions.filters import within
from recbole_siurec.data.interactions.times import Times, read_times
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.orders import (
    first_in_order,
    group_ids,
    order_columns,
    order_numbers,
    visit_columns,
    with_guests,
)
from recbole_siurec.data.logs.ratings import is_low, rating_scale
from recbole_siurec.data.logs.signals import (
    SignalReader,
    kinds_column,
    named_column,
    read_weights,
    signal_columns,
)
from recbole_siurec.data.reading import ColumnName, Meaning, RatingScale, Reading
from recbole_siurec.data.roles.event_kinds import holds_answers
from recbole_siurec.data.roles.id_checks import check_ids
from recbole_siurec.data.roles.infer_roles import stored_index
from recbole_siurec.data.roles.placeholders import ZEROS, blanked, placeholders_among
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import kind_of_values
from recbole_siurec.io.column_names import split_type
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import as_whole_numbers, code_ids, read_field, read_numbers
from recbole_siurec.wording import pluralise, preview

Columns = dict[str, Any]  # ids as categoricals, the rest as arrays


@dataclass(frozen=True)
class Purpose:
    """What a table is read for."""

    needed: frozenset[str]  # the fields that filters, the split and the evaluation use
    strict: bool  # whether a column that a flag names must be there
    by_time: bool  # whether a row without a time is of no use
    with_signals: bool  # whether dislikes and returns are looked for
    with_guests: bool
    earlier: Reading | None  # a run's reading of its first file


def is_atomic(table: Table) -> bool:
    """Return whether the header gives the ids' type, as RecBole's do. Such ids are literal."""
    return all(split_type(table.names[table.roles[role]])[1] for role in ("user", "item"))


class TableRows:
    """Reads a table whose user and item are settled. `columns` and `types` hold the outcome."""

    def __init__(
        self, table: Table, settings: DataSettings, purpose: Purpose, report: Report
    ) -> None:
        self.table = table
        self.settings = settings
        self.purpose = purpose
        self.report = report
        self.columns: Columns = {}
        self.types: dict[str, str] = {}
        self._places = dict(table.roles)
        self._real_zeros: dict[str, list[str]] = {}
        self._meanings: dict[int, Meaning] = {}
        self._scale: RatingScale | None = None
        self._times = Times(np.zeros(0))
        # RecBole's protocol takes every row of its own files as it stands.
        self._is_literal = is_atomic(table) and not settings.split_dates
        ids = self._read_ids()
        self._orders = self._read_orders()
        self.columns[settings.USER_ID_FIELD] = self._with_guests(ids["user"])
        self.columns[settings.ITEM_ID_FIELD] = ids["item"]
        self.types |= dict.fromkeys(self.columns, "token")
        ratings = self._read_ratings()
        self._read_times()
        self._read_features()
        self._read_signals(ratings)
        if self._orders is not None and settings.split_dates:
            self.columns[ORDER] = self._orders

    def reading(self) -> Reading:
        """Return what was worked out about the table."""
        return Reading(
            columns={role: self._name(index) for role, index in self._places.items()},
            signals=[(self._name(index), meaning) for index, meaning in self._meanings.items()],
            real_zeros=self._real_zeros,
            rating_scale=self._scale,
            day_first=self._times.day_first,
            zones=self._times.zones,
        )

    def _name(self, index: int) -> ColumnName:
        return self.table.name_of(index) if self.table.named else index + 1

    def _read_ids(self) -> dict[str, pd.Categorical]:
        table, earlier = self.table, self.purpose.earlier
        ids = {}
        settled = []
        for role in ("user", "item"):
            index = table.roles[role]
            column = code_ids(table, index, self.report)
            if not split_type(table.names[index])[1]:
                real_zeros = earlier.real_zeros.get(role) if earlier else None
                missing = placeholders_among(column, role, real_zeros)
                self._tell_of_placeholders(index, column, missing)
                column = as_whole_numbers(blanked(column, missing))
            ids[role] = column
            zeros = column.categories.intersection(ZEROS).str.removesuffix(".0")
            self._real_zeros[role] = sorted(set(zeros))
            is_stored = earlier and stored_index(table, earlier.columns.get(role)) == index
            if is_stored or getattr(self.settings, f"{role}_column") is not None:
                settled.append(role)
        check_ids(table, ids, settled, self.report)
        return ids

    def _tell_of_placeholders(
        self, index: int, ids: pd.Categorical, missing: NDArray[np.bool_]
    ) -> None:
        if len(texts := ids.categories[missing & (ids.categories != "")]):
            self.report.decisions.append(
                f"{self.table.label}: {preview(texts)} in column {self.table.name_of(index)} stands "
                "for a missing id"
            )

    def _read_orders(self) -> NDArray[np.int64] | None:
        table, settings = self.table, self.settings
        if self._is_literal:
            return None
        if settings.order_column is not None:
            index = named_column(table, settings, "order", self.purpose.strict)
            candidates = [] if index is None else [index]
        else:
            candidates = order_columns(table)
        for index in candidates:
            if (ids := group_ids(table, index)) is not None:
                self._places["order"] = index
                self.report.decisions.append(f"{table.label}: order = {table.name_of(index)}")
                return order_numbers(ids)
        return None

    def _with_guests(self, users: pd.Categorical) -> pd.Categorical:
        """Give a row without a user that of its order, or else make it an anonymous visit."""
        table = self.table
        is_blank = np.asarray(users == "")
        if self._is_literal or not is_blank.any():
            return users
        if self._orders is not None:
            users = users[first_in_order(is_blank, self._orders)]
        named_order = [self._places["order"]] if "order" in self._places else []
        candidates = dict.fromkeys([*visit_columns(table), *named_order])
        for index in candidates if self.purpose.with_guests else ():
            n_blank = (users == "").sum()
            if n_blank and (visits := group_ids(table, index)) is not None:
                users = with_guests(users, visits)
                if n_guests := n_blank - (users == "").sum():
                    self._places.setdefault("visit", index)
                    self.report.decisions.append(
                        f"{table.label}: guests have {pluralise(n_guests, 'row')}, kept as anonymous "
                        f"visits by {table.name_of(index)}"
                    )
        return users.remove_unused_categories()

    def _read_ratings(self) -> NDArray[np.float64] | None:
        """Add the ratings, and return them with NaN for a missing one."""
        table, field = self.table, self.settings.RATING_FIELD
        index = table.roles.get("rating")
        if index is None or not field:
            return None
        if kind_of_values(table.sample(index)) == "text" and holds_answers(table, index):
            self._meanings[index] = "verdict"
            return None
        try:
            ratings = read_numbers(table, index, "--rating_column")
        except InputError as error:
            is_guess = table.named and "rating" in table.guessed
            if not is_guess or field in self.purpose.needed or self.settings.split_dates:
                raise
            self.report.warnings.append(
                f"{error} The ratings are left out, as no filter or label would use them."
            )
            return None
        is_used = not self.settings.split_dates or field in self.purpose.needed
        self.columns[field] = self._filled(ratings, "rating", "the mean", np.nanmean, is_used)
        self.types[field] = "float"
        return ratings

    def _read_times(self) -> None:
        table, settings, earlier = self.table, self.settings, self.purpose.earlier
        field = settings.TIME_FIELD
        if "time" not in table.roles or not field:
            return
        try:
            day_first = earlier.day_first if earlier else None
            self._times = read_times(table, settings.time_format, self.report, day_first)
        except InputError as error:
            if settings.time_format or field in self.purpose.needed:
                raise
            self.report.warnings.append(
                f"{error} The times are left out, as the split does not use them."
            )
            return
        times = self._times.values
        if self._orders is not None and np.isnan(times).any():
            times = times[first_in_order(np.isnan(times), self._orders)]
        if not self.purpose.by_time:
            times = self._filled(times, "time", "the earliest", np.nanmin, True)
        self.columns[field] = times
        self.types[field] = "float"

    def _filled(
        self, values: NDArray[Any], role: str, said: str, filler: Any, is_used: bool
    ) -> NDArray[Any]:
        blank = np.isnan(values)
        if not blank.any():
            return values
        if is_used:
            self.report.warnings.append(
                f"{self.table.label}: no {role} on {self.table.at(blank)}; {said} {role} stands in."
            )
        return np.where(blank, 0 if blank.all() else filler(values), values)

    def _read_features(self) -> None:
        """Add the other columns that the settings ask for."""
        table, settings = self.table, self.settings
        listed = (settings.load_col or {"inter": "*"}).get("inter", [])
        taken = [
            index
            for role, index in table.roles.items()
            if role in ("user", "item") or role not in table.guessed
        ]
        for index in range(len(table.names)):
            field = table.name_of(index)
            is_free = index not in taken and (table.named or index not in table.roles.values())
            is_listed = field and is_free and (listed == "*" or field in listed)
            if (field in self.purpose.needed or is_listed) and field not in self.columns:
                self.types[field] = type_of(table, index, field, settings, self.report)
                self.columns[field] = read_field(
                    table, index, self.types[field], settings.seq_separator
                )

    def _read_signals(self, ratings: NDArray[np.float64] | None) -> None:
        table, settings, purpose = self.table, self.settings, self.purpose
        stored = {
            index: meaning
            for name, meaning in (purpose.earlier.signals if purpose.earlier else ())
            if (index := stored_index(table, name)) is not None
        }
        meanings = self._meanings | signal_columns(table, settings, purpose.strict, stored)
        # A later file need not have every kind that the weights name.
        is_strict = purpose.strict and not purpose.earlier
        kinds = kinds_column(table, meanings)
        self.columns |= read_weights(table, settings, kinds, is_strict, self.report)
        if not purpose.with_signals:
            return
        report = Report() if self._is_literal else self.report
        reader = SignalReader(table, settings, self._orders, report)
        self._add_signals(reader, meanings, ratings)
        if self._is_literal:
            self._warn_of_literal_rows(reader.signals)
            return
        self._meanings = meanings
        if meanings:
            described = ", ".join(f"{x} = {table.name_of(n)}" for n, x in meanings.items())
            self.report.decisions.append(f"{table.label}: {described}")
        self.columns |= reader.columns()
        if WEIGHT in self.columns:
            is_weightless = self.columns[WEIGHT] <= 0
            self.columns[SIGNAL] = np.maximum(
                reader.signals, np.where(is_weightless, Signal.NOTHING, 0)
            ).astype(np.int8)

    def _add_signals(
        self,
        reader: SignalReader,
        meanings: Mapping[int, Meaning],
        ratings: NDArray[np.float64] | None,
    ) -> None:
        """A filter of the user's own decides for its column, in place of the usual meanings."""
        table, settings, earlier = self.table, self.settings, self.purpose.earlier
        filters = settings.val_interval or {}
        for index in sorted(meanings, key=lambda index: meanings[index] in ("quantity", "total")):
            field = table.name_of(index)
            if field not in filters:
                reader.read(index, meanings[index], None)
            elif settings.split_dates and field in self.columns:
                accepted = within(field, self.columns[field], filters[field])
                reader.read(index, meanings[index], accepted)
        if ratings is None or filters.keys() & {
            settings.RATING_FIELD,
            table.name_of(table.roles["rating"]),
        }:
            return
        self._scale = (earlier and earlier.rating_scale) or rating_scale(
            ratings, with_stars=bool(settings.split_dates)
        )
        low = is_low(ratings, self._scale)
        if low.any():
            cause = f"a rating of {ratings[low].max():g} or less"
            reader.add(np.where(low, Signal.DISLIKE, Signal.LIKE), cause)

    def _warn_of_literal_rows(self, signals: NDArray[np.int8]) -> None:
        if (rows := signals >= Signal.REMOVAL).any():
            self.report.warnings.append(
                f"{self.table.label}: as in RecBole, dislikes and returns count as positives: "
                f"{pluralise(rows.sum(), 'row')} ({self.table.at(rows)}). To leave them out, use "
                'fit, or a filter such as --val_interval.rating="(0,inf)".'
            )
