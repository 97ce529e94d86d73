"""What each kind of live event counts as in a run's log, which may itself have no kinds."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, TextIds
from recbole_siurec.data.events import SIGNAL, WEIGHT
from recbole_siurec.data.interactions.filters import meets_condition
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log
from recbole_siurec.data.logs.visits import OrderedLog
from recbole_siurec.data.roles.event_types import parse_event_type, parse_signal
from recbole_siurec.io.column_names import names_session
from recbole_siurec.io.report import ReadReport
from recbole_siurec.wording import pluralise, preview

_MEANINGS_OF_SALES = {"quantity", "total", "status", "undone"}


def _columns_speak_of_sales(log: Log) -> bool | None:
    """Return whether the columns of a log without kinds are of sales or of clicks, if they say."""
    columns = {role: str(name) for role, name in log.reading.columns.items()}
    named_signals = set(map(parse_signal, columns.values()))
    if Signal.LOOK in named_signals:  # as in click_time
        return False
    has_orders = "order" in columns and not names_session(columns["order"])
    if has_orders or _MEANINGS_OF_SALES & {meaning for _, meaning in log.reading.signals}:
        return True
    if columns.keys() & {"session", "position"} or any(map(names_session, columns.values())):
        return False
    if Signal.LIKE in named_signals and "rating" not in columns:  # as in purchase_date
        return True
    return None


class EventKinds:
    """Gives live events the signals and weights that they would have had in a run's own file.

    Attributes:
        has_only_purchases: Whether the log's rows are all purchases, so that a view is none.
    """

    def __init__(self, log: Log, store_kinds: Iterable[str]) -> None:
        """Work out what the log's rows are.

        Args:
            log: The run's rows, with its reading.
            store_kinds: The kinds of event that the shop posts.
        """
        self._log = log
        self._settings = log.settings
        self._event_weights = log.settings.event_weights or {}
        columns = [str(name) for name, meaning in log.reading.signals if meaning == "event"]
        self._kind_column = columns[0] if columns else None
        self._has_looks = bool((log.column(SIGNAL) == Signal.LOOK).any())
        self.has_only_purchases = self._find_only_purchases(store_kinds)

    def _find_only_purchases(self, store_kinds: Iterable[str]) -> bool:
        log = self._log
        if self._has_looks or self._event_weights:
            return False
        if self._kind_column:  # the rows show their kinds only if the run has kept its log
            return bool((log.column(FILE) >= 0).all())
        if self._settings.event_column is not None:
            return False
        if (are_sales := _columns_speak_of_sales(log)) is not None:
            return are_sales
        # On a site that has nothing but looks, the rows are looks too.
        if Signal.LIKE not in map(parse_signal, store_kinds):
            return False
        return not (log.calendar and OrderedLog(log).has_order_within_visits)

    def read(self, kinds: TextIds, report: ReadReport) -> tuple[Integers, Floats]:
        """Return each event's signal and weight, and tell the `report` of kinds left out."""
        codes, distinct = pd.factorize(kinds)
        signals = np.array(list(map(self._signal_of, distinct)), np.int8)
        weights = np.array(list(map(self._weight_of, distinct)))
        is_positive = signals <= Signal.LOOK
        if condition := (self._settings.val_interval or {}).get(self._kind_column or ""):
            is_filtered = ~meets_condition("event", distinct, condition) & (distinct != "")
            signals[is_positive & is_filtered] = Signal.FILTERED

        is_left_out = is_positive & (weights <= 0)
        reason = "is not in the run's event_weights"
        if self.has_only_purchases:
            is_left_out = signals == Signal.LOOK
            reason = "is no purchase, as all rows of the run's log are"
        if is_left_out.any():
            report.warnings.append(
                f"Left out {pluralise(is_left_out[codes].sum(), 'live event')} whose kind "
                f"{reason}: {preview(sorted(distinct[is_left_out]))}."
            )
        signals[is_left_out] = Signal.NOTHING
        if not self._has_looks:  # otherwise all earlier rows would turn into purchases
            signals[signals == Signal.LOOK] = Signal.LIKE
        return signals[codes], weights[codes] * self._usual_weight()

    def _signal_of(self, kind: str) -> Signal:
        if not kind:
            return Signal.LOOK if self._has_looks else Signal.LIKE
        signal = parse_event_type(kind, self._event_weights)
        if self._settings.dislikes == "keep" and signal > Signal.LOOK:
            return Signal.LOOK
        return signal

    def _weight_of(self, kind: str) -> float:
        if not kind or not self._event_weights:
            return 1.0
        return max(0.0, self._event_weights.get(kind.casefold(), 0.0))

    def _usual_weight(self) -> float:
        """Return what stands in for the log's `weight_column`, which live events lack."""
        if self._event_weights:
            return 1.0
        return float(np.median(self._log.column(WEIGHT)[self._log.column(SIGNAL) <= Signal.LOOK]))
