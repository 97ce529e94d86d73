"""What a table's further columns say of each row: its signal, its weight and its amount."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import AMOUNT, SIGNAL, WEIGHT
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.orders import first_in_order
from recbole_siurec.data.reading import Meaning
from recbole_siurec.data.roles.event_kinds import answer_in, meaning_of, signal_of
from recbole_siurec.data.roles.placeholders import ZEROS, blanked, placeholders_among
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.column_names import Role, assign, key_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import code_ids, read_numbers
from recbole_siurec.wording import pluralise, preview

Signals = NDArray[np.int8]
# What a column's yes and its no say.
_ANSWERS: dict[str, dict[bool | None, Signal]] = {
    "verdict": {False: Signal.DISLIKE},
    "complaint": {True: Signal.DISLIKE},
    "undone": {True: Signal.UNDONE, None: Signal.UNDONE},  # any other text is its date
    "response": {False: Signal.NOTHING},
}


def named_column(table: Table, settings: DataSettings, role: str, required: bool) -> int | None:
    """Return the index of the column that the flag of this role names, if it names one."""
    chosen = getattr(settings, f"{role}_column")
    if chosen is None or str(chosen).lower() == "none":
        return None
    try:
        return assign(table.source, table.names, [Role(role, None, chosen)])[role]
    except InputError:
        if required:
            raise
        return None


def signal_columns(
    table: Table, settings: DataSettings, required: bool, stored: Mapping[int, Meaning]
) -> dict[int, Meaning]:
    """Return what each column that speaks of the events means, by its index.

    `stored` are the meanings that a run's first file gave to these columns.
    """
    free = [index for index in range(len(table.names)) if index not in table.roles.values()]
    found = {x: meaning for x in free if (meaning := stored.get(x) or meaning_of(table, x))}
    if "quantity" in found.values():  # a negative total may then be a discount
        found = {index: meaning for index, meaning in found.items() if meaning != "total"}
    if settings.event_column is not None:
        found = {index: meaning for index, meaning in found.items() if meaning != "event"}
        if (index := named_column(table, settings, "event", required)) is not None:
            found[index] = "event"
    return found


def read_weights(
    table: Table, settings: DataSettings, kinds: int | None, required: bool, report: Report
) -> dict[str, NDArray[np.float64]]:
    """Return `WEIGHT` if a flag asks for weights. A row whose weight is 0 counts for nothing."""
    factors = []
    if (index := named_column(table, settings, "weight", required)) is not None:
        factors.append(_damped(table, index, report))
    if settings.event_weights and kinds is not None:
        factors.append(_by_kind(table, kinds, settings.event_weights, required, report))
    elif settings.event_weights and required:
        raise InputError(
            f"{table.source}: event_weights needs the column of the events' kinds. Choose among "
            f"{', '.join(table.names)} with --event_column."
        )
    return {WEIGHT: np.prod(factors, axis=0, dtype=np.float64)} if factors else {}


def kinds_column(table: Table, meanings: Mapping[int, Meaning]) -> int | None:
    """Return the index of the column that `event_weights` speaks of, if only one can be meant."""
    found = [index for index, meaning in meanings.items() if meaning == "event"]
    found = found or [n for n, name in enumerate(table.names) if key_of(name) in ("type", "kind")]
    return found[0] if len(found) == 1 else None


def _dropped(table: Table, rows: NDArray[np.bool_], reason: str, report: Report) -> None:
    if rows.any():
        report.warnings.append(
            f"{table.label}: left out {pluralise(rows.sum(), 'row')} {reason} ({table.at(rows)})."
        )


def _damped(table: Table, index: int, report: Report) -> NDArray[np.float64]:
    """Ten of a thing are a stronger sign than one, but not ten times as strong."""
    amounts, name = read_numbers(table, index, "--weight_column"), table.name_of(index)
    if (blank := np.isnan(amounts)).any():
        report.warnings.append(f"{table.label}: no {name} on {table.at(blank)}; 1 stands in.")
    _dropped(table, amounts <= 0, f"whose {name} is not above 0, such as returns", report)
    return np.log2(1 + np.where(blank, 1, amounts).clip(0))


def _by_kind(
    table: Table, index: int, weights: dict[str, float], strict: bool, report: Report
) -> NDArray[np.float64]:
    kinds, name = code_ids(table, index, Report()), table.name_of(index)
    found = [kind.casefold() for kind in kinds.categories]
    unlisted = sorted(set(found) - set(weights))
    for kind in weights.keys() - set(found) if strict else ():
        if (hint := suggestion(kind, unlisted, 0.8)) or not weights.keys() & set(found):
            raise InputError(
                f"event_weights: column {name} of {table.label} has no kind {kind!r}.{hint} It has "
                f"{preview(sorted(set(found)))}."
            )
    by_row = np.array([weights.get(kind, np.nan) for kind in found])[kinds.codes]
    reason = f"whose {name} is not in event_weights: {preview(list(map(repr, unlisted)))}"
    _dropped(table, np.isnan(by_row), reason, report)
    return np.nan_to_num(by_row).clip(0)


class SignalReader:
    """Gathers what a table's columns say of each row. The most negative signal counts."""

    def __init__(
        self, table: Table, settings: DataSettings, orders: NDArray[np.int64] | None, report: Report
    ) -> None:
        self.table = table
        self.event_weights = settings.event_weights or {}
        self.orders = orders
        self.report = report
        self.signals: Signals = np.zeros(len(table.lines), np.int8)
        self.amounts: NDArray[np.float32] | None = None

    def add(self, signals: Signals, cause: str, accepted: NDArray[np.bool_] | None = None) -> None:
        """Take in one column's signals. The user's own filter lets the `accepted` rows count."""
        if accepted is not None:
            signals = np.where(accepted, np.minimum(signals, Signal.LOOK), signals)
        if (against := signals > np.maximum(self.signals, Signal.LOOK)).any():
            self.report.warnings.append(
                f"{self.table.label}: {pluralise(against.sum(), 'row')} with {cause} "
                f"{'is no like' if against.sum() == 1 else 'are no likes'} "
                f"({self.table.at(against)}). --dislikes=keep or a val_interval overrules this."
            )
        self.signals = np.maximum(self.signals, signals).astype(np.int8)

    def read(self, index: int, meaning: Meaning, accepted: NDArray[np.bool_] | None) -> None:
        """Take in a column of this meaning. Quantities must come after kinds of event."""
        name = self.table.name_of(index)
        if meaning in ("quantity", "total"):
            self._read_amounts(index, meaning == "quantity", accepted)
            return
        try:
            cells = code_ids(self.table, index, Report())
        except InputError:  # nobody asked for this column
            return
        cells = blanked(cells, placeholders_among(cells, "cell", real_zeros=ZEROS))
        if meaning in ("status", "undone") and self.orders is not None and _is_of_order(name):
            cells = cells[first_in_order(np.asarray(cells == ""), self.orders)]
        signal = self._meaning_of_cells(meaning)
        by_cell = np.array([signal(x) if x else Signal.LIKE for x in cells.categories], np.int8)
        against = cells.categories[by_cell > Signal.LOOK]
        self.add(by_cell[cells.codes], f"{name} = {preview(sorted(against))}", accepted)

    def _meaning_of_cells(self, meaning: Meaning) -> Callable[[str], Signal]:
        if meaning == "event":
            return self._of_kind
        if meaning == "status":
            return self._of_status
        return lambda cell: _ANSWERS[meaning].get(
            False if cell.startswith("0000") else answer_in(cell), Signal.LIKE
        )

    def _of_kind(self, cell: str) -> Signal:
        signal = signal_of(cell)
        signal = Signal.LOOK if signal is None else signal
        weight = self.event_weights.get(cell.casefold(), 0)
        if weight < 0:
            return Signal.DISLIKE if signal < Signal.REMOVAL else signal
        return min(signal, Signal.LOOK) if weight else signal

    def _of_status(self, cell: str) -> Signal:
        """Without orders, a refunded row may as well be a second row about an earlier purchase."""
        signal = signal_of(cell)
        if signal == Signal.RETURN and self.orders is not None:
            return Signal.UNDONE
        return Signal.LIKE if signal is None or signal == Signal.LOOK else signal

    def _read_amounts(
        self, index: int, is_quantity: bool, accepted: NDArray[np.bool_] | None
    ) -> None:
        name = self.table.name_of(index)
        try:
            numbers = read_numbers(self.table, index)
        except InputError:  # a column with other cells still shows its returns
            cells = code_ids(self.table, index, Report())
            # Accountants write -1 as (1), and SAP as 1-.
            plain = cells.categories.str.replace(r"^\((.*)\)$|^(.+)-$", r"-\1\2", regex=True)
            plain = plain.str.replace(",", ".")
            numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float)[cells.codes]
        is_net = "refund" in key_of(name)  # WooCommerce's "Quantity (- Refund)"
        if is_net and key_of(name).startswith(("quantity", "qty")) and "-" in name:
            self.add(np.where(numbers <= 0, Signal.UNDONE, 0), f"no {name} left", accepted)
        elif is_net or "return" in key_of(name) or "cancel" in key_of(name):
            if self.amounts is not None:
                is_undone = np.abs(numbers) >= self.amounts
                self.add(np.where(is_undone, Signal.UNDONE, 0), f"a full {name}", accepted)
        else:
            is_return = (numbers < 0) & (self.signals != Signal.REMOVAL)
            if not is_quantity:  # a price of -1 is one that is not known
                is_return &= numbers != -1
            self.add(np.where(is_return, Signal.RETURN, 0), f"a negative {name}", accepted)
            if is_quantity and self.amounts is None:
                self.amounts = np.where(np.abs(numbers) > 0, np.abs(numbers), 1).astype(np.float32)

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return `SIGNAL`, and `AMOUNT` if there are quantities."""
        return {SIGNAL: self.signals} | ({} if self.amounts is None else {AMOUNT: self.amounts})


def _is_of_order(name: str) -> bool:
    """Return whether a status holds for a whole order, and not for one line of it."""
    return key_of(name) in ("financialstatus", "orderstatus", "paymentstatus", "cancelledat")
