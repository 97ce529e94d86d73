"""The links between items that live visits make, beside those that the run has stored.

The measures are those of `links`, on the same scale. Walks of two steps stay as they were stored.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.ordered_events import steps_from_start
from recbole_siurec.inference.scorers.trends import REMEMBERED_STEPS, TrendEvents
from recbole_siurec.models.auto.next_item.item_statistics import POPULARITY, recover_counts
from recbole_siurec.models.auto.next_item.links import (
    AFTER_POWERS,
    FOLLOWED,
    HALF_LIVES,
    LINKS_PER_ITEM,
    MIX_WEIGHTS,
    Links,
    LiveLinks,
)
from recbole_siurec.models.auto.next_item.state import NextItemState

_Numbers = NDArray[np.float64]

_REMEMBERED_EVENTS = 32_768
_HALF_LIVES = {FOLLOWED: np.inf} | {f"{FOLLOWED}_{life}": life for life in HALF_LIVES}
_VISIT_WEIGHT = 0.5  # in `together`: that of a piece of four items
_TINY = 1e-9


class _Pairs:
    """Each event with each of the few before it in its visit, and the links that they make.

    Attributes:
        rows: The item that each link starts from, in ascending order. Links go both ways.
        columns: The item that it leads to.
        gaps: For each pair, how many steps apart its events are.
        ages: For each pair, how many events came after it.
    """

    def __init__(self, events: NDArray[np.int32], n_items: int) -> None:
        """Pair the `events`. Each is a row of its item and earlier ones, all below `n_items`."""
        numbers, steps_back = np.nonzero((events[:, 1:] > 0) & (events[:, :1] > 0))
        self.gaps = steps_back + 1
        self.ages = len(events) - 1 - numbers
        later = events[numbers, 0].astype(np.int64)
        earlier = events[numbers, self.gaps].astype(np.int64)
        keys = np.concatenate([earlier * n_items + later, later * n_items + earlier])
        keys, links = np.unique(keys, return_inverse=True)
        self.rows, self.columns = np.divmod(keys, n_items)
        self._forward, self._backward = np.split(links, 2)
        self._n_items = n_items

    def sum_forward(self, weights: _Numbers) -> _Numbers:
        """Sum up the pairs' `weights` by the link from the earlier item to the later one."""
        return np.bincount(self._forward, weights, len(self.rows)).astype(np.float64)

    def sum_backward(self, weights: _Numbers) -> _Numbers:
        """Sum up the pairs' `weights` by the link from the later item to the earlier one."""
        return np.bincount(self._backward, weights, len(self.rows)).astype(np.float64)

    def sum_rows(self, values: _Numbers) -> _Numbers:
        """Sum up the links' `values` by the item that they start from."""
        return np.bincount(self.rows, values, self._n_items).astype(np.float64)


class _Measure(NamedTuple):
    """What live visits do to one measure.

    Attributes:
        name: The measure's name.
        kept: For each item, how much is left of its stored values.
        added: For each live link, what is added to its value.
        shares: For each live link, what the measure adds to its strength, before the mix.
    """

    name: str
    kept: _Numbers
    added: _Numbers
    shares: _Numbers


class LiveSteps:
    """The latest steps of live visits, from which `LiveLinks` are measured."""

    def __init__(self, state: NextItemState) -> None:
        """Start without any step, beside the links of `state`."""
        self._names = state.links.names
        self._n_events = 0
        self._events = np.zeros((0, 1 + REMEMBERED_STEPS), np.int32)
        self._stored_counts = recover_counts(state.statistic(POPULARITY))
        # The run does not say how many steps left each item, but its events tell nearly that.
        step_rate = state.statistic("later_step_rate")[0]
        self._stored_steps = {
            name: step_rate * recover_counts(state.statistic(name.replace(FOLLOWED, POPULARITY)))
            for name in _HALF_LIVES
            if name in self._names
        }

    def add(self, events: TrendEvents) -> None:
        """Remember these `events`, and forget as many of the oldest as there is no room for."""
        rows = np.column_stack([events.items, events.earlier_items])
        self._events = np.vstack([self._events, rows])[-_REMEMBERED_EVENTS:].copy()
        self._n_events += len(rows)

    def measure(self, counts: _Numbers) -> LiveLinks:
        """Return the live links among the items that have these `counts` of events by now."""
        n_items = len(counts)
        pairs = _Pairs(self._events, n_items)
        values = np.zeros((len(pairs.rows), len(self._names)), np.float16)
        kept = np.ones((n_items, len(self._names)), np.float32)
        mix = np.array([MIX_WEIGHTS.get(name, 1) for name in self._names], np.float32)
        strengths = np.zeros(len(pairs.rows), np.float32)
        for measure in (
            *self._measure_followed(pairs, n_items),
            *self._measure_near(pairs, counts),
        ):
            index = self._names.index(measure.name)
            kept[:, index] = measure.kept
            values[:, index] = measure.added
            strengths += mix[index] * measure.shares
        order = np.lexsort((-strengths, pairs.rows))
        order = order[(steps_from_start(pairs.rows) < LINKS_PER_ITEM) & (strengths[order] > 0)]
        added = Links(
            starts=pairs.rows[order].searchsorted(np.arange(n_items + 1)),
            items=pairs.columns[order].astype(np.int32),
            strengths=strengths[order],
            names=self._names,
            values=values[order],
        )
        return LiveLinks(added, kept, kept_strengths=kept @ (mix / mix.sum()))

    def _measure_followed(self, pairs: _Pairs, n_items: int) -> Iterator[_Measure]:
        """Yield the chances to come right after an item, out of its stored and its live steps."""
        for name, stored_steps in self._stored_steps.items():
            stored = np.pad(stored_steps, (0, n_items - len(stored_steps)))
            fading = np.exp2(-self._n_events / _HALF_LIVES[name])
            live = pairs.sum_forward(np.exp2(-pairs.ages / _HALF_LIVES[name]) * (pairs.gaps == 1))
            totals = fading * stored + pairs.sum_rows(live) + 1
            chances = live / totals[pairs.rows]
            yield _Measure(name, fading * (stored + 1) / totals, chances, chances)

    def _measure_near(self, pairs: _Pairs, counts: _Numbers) -> Iterator[_Measure]:
        """Yield the measures that are divided by powers of both items' `counts`."""
        counts = counts.clip(1)
        stored_shares = np.pad(self._stored_counts, (0, len(counts) - len(self._stored_counts)))
        stored_shares /= counts
        ones = np.ones(len(pairs.gaps))
        together = _VISIT_WEIGHT * (pairs.sum_forward(ones) + pairs.sum_backward(ones))
        for name, sums, (row_power, column_power) in (
            ("after", pairs.sum_forward(1 / pairs.gaps), AFTER_POWERS),
            ("before", pairs.sum_backward(1 / pairs.gaps), AFTER_POWERS),
            ("together", together, (0.5, 0.5)),
        ):
            added = sums * (pairs.rows != pairs.columns)
            added /= counts[pairs.rows] ** row_power * counts[pairs.columns] ** column_power
            scales = (1 - stored_shares).clip(0) / (pairs.sum_rows(added) + _TINY)
            yield _Measure(name, stored_shares**row_power, added, added * scales[pairs.rows])
