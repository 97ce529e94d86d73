"""The source `exposure`: how much of an item a user has probably seen already.

Someone who was active while an item sold well, and did not take it, has passed it over. To someone
who was away, the same item is still new.
"""

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.data.profiles import Columns, Profiles
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

_AGE_BOUNDS = np.exp2(np.arange(-3, 5))  # in periods; they cut the past into spans
_N_SPANS = len(_AGE_BOUNDS) + 1
_FAINTEST = 0.003  # keeps the logarithm finite


class ExposureSource(CandidateSource):
    """How often a user would have taken an item by now, had they chosen like others at the time.

    Its table holds each item's share of the first purchases in each span of the past.
    """

    name = "exposure"
    description = "what a user has passed over"
    min_gain = 0.0

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        counts = _count_by_span(past.profiles, past.profiles.pair_items, past.context.n_items)
        return SourceArrays(tables={self.name: counts / counts.sum(0).clip(1)})

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        activity = _count_by_span(batch.profiles, batch.profiles.pair_users, batch.n_users)
        expected = (batch.state.tables[self.name].take(items, axis=0) @ activity[..., None])[..., 0]
        logs = np.log(expected + _FAINTEST)
        logs[batch.is_new] = 0.0
        return {"log": logs, "times": np.log1p(4.0 * expected)}


def _count_by_span(
    profiles: Profiles, rows: NDArray[np.integer], n_rows: int
) -> NDArray[np.float32]:
    """Count the pairs by their `rows` and by the span of their first event, as (rows, spans)."""
    spans = _AGE_BOUNDS.searchsorted(profiles.ages.take(profiles.first_events), "right")
    counts = np.bincount(rows * _N_SPANS + spans, minlength=n_rows * _N_SPANS)
    return counts.reshape(n_rows, _N_SPANS).astype(np.float32)
