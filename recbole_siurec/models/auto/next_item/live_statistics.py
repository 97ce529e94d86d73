"""Going on with the statistics of `item_statistics` as live events come."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.live_items import MOST_LIVE_ITEMS
from recbole_siurec.inference.scorers.trends import FadingCounts, TrendEvents
from recbole_siurec.models.auto.next_item.item_statistics import (
    HALF_LIVES,
    LATER_STEP_HALF_LIVES,
    POPULARITY,
    PRIOR_EVENTS,
    log_share,
    recover_counts,
)
from recbole_siurec.models.auto.next_item.state import NextItemState

_HALF_LIVES = {POPULARITY: np.inf} | {f"{POPULARITY}_{life}": life for life in HALF_LIVES}
_LATER_STEP_HALF_LIVES = {
    f"{POPULARITY}_later_steps_{life}": life for life in LATER_STEP_HALF_LIVES
}


class LiveStatistics:
    """The counts behind a state's statistics, for the run's items and for live ones after them."""

    def __init__(self, state: NextItemState) -> None:
        """Work out the counts that the statistics of `state` were made from."""
        self._state = state
        self._memories = {
            name: FadingCounts(
                np.pad(recover_counts(state.statistic(name)), (0, MOST_LIVE_ITEMS)), life
            )
            for name, life in (_HALF_LIVES | _LATER_STEP_HALF_LIVES).items()
            if name in state.statistic_names
        }
        self._stored_counts = self.counts.copy()
        self._later_steps = np.zeros(len(self.counts))
        self._first_events = np.full(len(self.counts), np.inf)
        self._n_events = 0

    @property
    def counts(self) -> NDArray[np.float64]:
        """Each item's number of events, stored and live."""
        return self._memories[POPULARITY].counts

    def add(self, events: TrendEvents) -> None:
        """Count these `events`. Those of unknown items count for the totals alone."""
        for name, memory in self._memories.items():
            memory.add(events.items, events.is_later_step if name in _LATER_STEP_HALF_LIVES else 1)
        np.add.at(self._later_steps, events.items, events.is_later_step)
        numbers = self._n_events + 1 + np.arange(len(events.items))
        np.minimum.at(self._first_events, events.items, numbers)
        self._n_events += len(events.items)

    def measure(self, n_items: int) -> Floats:
        """Return the statistics of the first `n_items` items, shaped (n_items, statistics)."""
        state = self._state
        stored_counts = self._stored_counts[:n_items]
        counts = self.counts[:n_items].copy()
        counts[0] = 0
        # The padding's statistics are those of an item without events, as a new one was.
        table = np.empty((n_items, len(state.statistic_names)), np.float32)
        table[: len(state.statistics)] = state.statistics
        table[len(state.statistics) :] = state.statistics[0]
        columns = dict(zip(state.statistic_names, table.T, strict=True))
        padding = table[0].copy()
        for name, memory in self._memories.items():
            columns[name][:] = log_share(memory.counts[:n_items])
        columns["rarity"][:] = 1 / (1 + counts)
        rate = columns["later_step_rate"]
        rate[:] = rate * (stored_counts + PRIOR_EVENTS) + self._later_steps[:n_items]
        rate /= counts + PRIOR_EVENTS
        if state.has_times:
            stored_ages = np.expm1(columns["age"]) + self._n_events
            live_ages = (self._n_events - self._first_events[:n_items]).clip(0)
            columns["age"][:] = np.log1p(np.where(stored_counts > 0, stored_ages, live_ages))
        table[0] = padding
        return table
