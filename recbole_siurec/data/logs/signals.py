"""What a table's further columns say of each row: its `Signal`, and its amount."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import FieldValues, Floats, Integers, Mask
from recbole_siurec.data.interactions.filters import meets_condition
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.orders import rows_to_fill_from
from recbole_siurec.data.reading import Meaning
from recbole_siurec.data.roles.event_types import (
    infer_meaning,
    parse_answer,
    parse_event_type,
    parse_signal,
)
from recbole_siurec.data.roles.infer_roles import find_flagged_column
from recbole_siurec.data.roles.placeholders import ZEROS, blank_out, find_placeholders
from recbole_siurec.errors import InputError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import encode_ids, read_numbers
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import pluralise, preview

_NUMERIC_MEANINGS = ("quantity", "total")
# What yes, no and any other text (None) say in each sort of column. The rest are likes.
_SIGNAL_OF_ANSWER: dict[str, dict[bool | None, Signal]] = {
    "verdict": {False: Signal.DISLIKE},
    "complaint": {True: Signal.DISLIKE},
    "undone": {True: Signal.UNDONE, None: Signal.UNDONE},  # any other text is its date
    "response": {False: Signal.NOTHING},
}
# These hold for a whole order, and not for one line of it.
_ORDER_STATUS_KEYS = ("financialstatus", "orderstatus", "paymentstatus", "cancelledat")


def find_signal_columns(
    table: Table, settings: DataSettings, required: bool, stored: Mapping[int, Meaning]
) -> dict[int, Meaning]:
    """Return what each column that speaks of the events means, by its index.

    Args:
        table: The interactions. Only its columns without a role are looked at.
        settings: Its `event_column` overrules the guess for the type of event.
        required: Whether the column that `event_column` names must be there.
        stored: The meanings that a run's first file gave to these columns, which are kept.
    """
    meanings: dict[int, Meaning] = {}
    for index in range(len(table.names)):
        if index in table.roles.values():
            continue
        if meaning := stored.get(index) or infer_meaning(table, index):
            meanings[index] = meaning
    if "quantity" in meanings.values():  # a negative total may then be a discount
        meanings = {index: meaning for index, meaning in meanings.items() if meaning != "total"}
    if settings.event_column is not None:
        meanings = {index: meaning for index, meaning in meanings.items() if meaning != "event"}
        event_index = find_flagged_column(table, "event", settings.event_column, required)
        if event_index is not None:
            meanings[event_index] = "event"
    return meanings


class SignalReader:
    """Gathers what a table's columns say of each row. The most negative signal counts.

    Attributes:
        signals: Each row's `Signal`, by the columns that have been read so far.
        amounts: How many each row bought or sent back, once a column of quantities has been read.
    """

    def __init__(
        self, table: Table, settings: DataSettings, orders: Integers | None, report: ReadReport
    ) -> None:
        """Begin with every row as a like.

        Args:
            table: The interactions.
            settings: Its `event_weights` and `val_interval` overrule the usual meanings.
            orders: Each row's order, if the table has orders.
            report: Is told of the rows that are no likes.
        """
        self._table = table
        self._settings = settings
        self._event_weights = settings.event_weights or {}
        self._orders = orders
        self._report = report
        self.signals: NDArray[np.int8] = np.zeros(len(table.lines), np.int8)
        self.amounts: NDArray[np.float32] | None = None

    def read_columns(
        self, meanings: Mapping[int, Meaning], features: Mapping[str, FieldValues]
    ) -> None:
        """Take in the columns that speak of the events.

        The user's `val_interval` on such a column overrules what its cells usually mean.

        Args:
            meanings: What each column says, by its index.
            features: The columns that have been read for the filters, by name.
        """
        filters = self._settings.val_interval or {}
        # Numbers go last, since a negative quantity is no return on a row that empties a cart.
        for index in sorted(meanings, key=lambda index: meanings[index] in _NUMERIC_MEANINGS):
            field = self._table.name_of(index)
            is_accepted = None
            if field in filters:
                if not self._settings.split_dates or field not in features:
                    continue
                is_accepted = meets_condition(field, features[field], filters[field])
            if meanings[index] in _NUMERIC_MEANINGS:
                self._read_amounts(index, meanings[index] == "quantity", is_accepted)
            else:
                self._read_words(index, meanings[index], is_accepted)

    def mark(self, rows: Mask, signal: Signal, cause: str, is_accepted: Mask | None = None) -> None:
        """Give some rows a signal, unless they have a more negative one.

        Args:
            rows: Marks those rows.
            signal: What they say.
            cause: What they have, for the warning, such as "a negative quantity".
            is_accepted: Marks the rows that the user's filter lets count all the same.
        """
        self._merge(np.where(rows, signal, Signal.LIKE), cause, is_accepted)

    def _merge(self, signals: Integers, cause: str, is_accepted: Mask | None) -> None:
        """Take in a signal for every row, and warn of the rows that it makes worse than a look."""
        if is_accepted is not None:
            signals = np.where(is_accepted, np.minimum(signals, Signal.LOOK), signals)
        is_worse = signals > np.maximum(self.signals, Signal.LOOK)
        if n_rows := is_worse.sum():
            self._report.warnings.append(
                f"{self._table.label}: {pluralise(n_rows, 'row')} with {cause} "
                f"{'is no like' if n_rows == 1 else 'are no likes'} "
                f"({self._table.describe_rows(is_worse)}). --dislikes=keep or a val_interval "
                "overrules this."
            )
        self.signals = np.maximum(self.signals, signals).astype(np.int8)

    def _read_words(self, index: int, meaning: Meaning, is_accepted: Mask | None) -> None:
        """Take in a column of types of event, of statuses, or of yes and no."""
        name = self._table.name_of(index)
        try:
            cells = encode_ids(self._table, index, ReadReport())
        except InputError:  # nobody asked for this column, so its faults stop nothing
            return
        cells = blank_out(cells, find_placeholders(cells, "cell", real_zeros=ZEROS))
        is_of_order = meaning in ("status", "undone") and name_key(name) in _ORDER_STATUS_KEYS
        if is_of_order and self._orders is not None:
            cells = cells[rows_to_fill_from(np.asarray(cells == ""), self._orders)]
        texts = cells.categories
        text_signals = np.array([self._signal_of_cell(text, meaning) for text in texts], np.int8)
        negative_texts = sorted(texts[text_signals > Signal.LOOK])
        self._merge(text_signals[cells.codes], f"{name} = {preview(negative_texts)}", is_accepted)

    def _signal_of_cell(self, cell: str, meaning: Meaning) -> Signal:
        if not cell:
            return Signal.LIKE
        if meaning == "event":
            return parse_event_type(cell, self._event_weights)
        if meaning == "status":
            return self._signal_of_status(cell)
        is_zero_date = cell.startswith("0000")
        answer = False if is_zero_date else parse_answer(cell)
        return _SIGNAL_OF_ANSWER[meaning].get(answer, Signal.LIKE)

    def _signal_of_status(self, cell: str) -> Signal:
        signal = parse_signal(cell)
        # Without orders, a refunded row may as well be a second row about an earlier purchase.
        if signal == Signal.RETURN and self._orders is not None:
            return Signal.UNDONE
        return Signal.LIKE if signal is None or signal == Signal.LOOK else signal

    def _read_amounts(self, index: int, is_quantity: bool, is_accepted: Mask | None) -> None:
        """Take in a column of quantities or of money: what was kept, sent back, or bought."""
        name = self._table.name_of(index)
        key = name_key(name)
        numbers = _read_signed_numbers(self._table, index)
        # WooCommerce writes what was kept as "Quantity (- Refund)".
        if "refund" in key and key.startswith(("quantity", "qty")) and "-" in name:
            self.mark(numbers <= 0, Signal.UNDONE, f"no {name} left", is_accepted)
        elif "refund" in key or "return" in key or "cancel" in key:
            if self.amounts is not None:
                is_undone = np.abs(numbers) >= self.amounts
                self.mark(is_undone, Signal.UNDONE, f"a full {name}", is_accepted)
        else:
            is_return = (numbers < 0) & (self.signals != Signal.REMOVAL)
            if not is_quantity:  # a price of -1 is one that is not known
                is_return &= numbers != -1
            self.mark(is_return, Signal.RETURN, f"a negative {name}", is_accepted)
            if is_quantity and self.amounts is None:
                sizes = np.abs(numbers)
                self.amounts = np.where(sizes > 0, sizes, 1).astype(np.float32)


def warn_of_negative_rows(table: Table, signals: Integers, report: ReadReport) -> None:
    """Warn in the `report` that a `table`'s rows with negative `signals` count as positives."""
    is_negative = signals >= Signal.REMOVAL
    if is_negative.any():
        report.warnings.append(
            f"{table.label}: as in RecBole, dislikes and returns count as positives: "
            f"{pluralise(is_negative.sum(), 'row')} ({table.describe_rows(is_negative)}). To "
            "leave them out, "
            'use fit, or a filter such as --val_interval.rating="(0,inf)".'
        )


def _read_signed_numbers(table: Table, index: int) -> Floats:
    """Return a column's numbers, with NaN for any other cell, so that its returns still show."""
    try:
        return read_numbers(table, index)
    except InputError:
        cells = encode_ids(table, index, ReadReport())
    # Accountants write -1 as (1), and SAP as 1-.
    texts = cells.categories.str.replace(r"^\((.*)\)$|^(.+)-$", r"-\1\2", regex=True)
    texts = texts.str.replace(",", ".")
    return pd.to_numeric(texts, errors="coerce").to_numpy(float)[cells.codes]
