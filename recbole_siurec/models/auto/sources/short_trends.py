"""The source `short_trends`: what sells in the last hours or minutes, as news and offers do."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.data.popularity import log_share
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.fixed import IS_UNSOLD, shared_list
from recbole_siurec.models.auto.sources.inputs import LiveSales, Past, SourceBatch
from recbole_siurec.models.auto.sources.trends import count_faded_events

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

_HALF_LIFE_DIVISORS = (4, 16, 64, 256)  # of a period. The shortest is 40 minutes of a week
_FIRST_NEW_DIVISOR = 64  # `trends` has the shares under the longer half-lives
# Each memory starts from so many events that are spread like the next longer one's. In a quiet
# shop it then says what the longer one does, and not what one customer has just bought.
_PRIOR_EVENTS = 30


class ShortTrendsSource(CandidateSource):
    """Each item's share of the very latest events, and by how much that exceeds its earlier one."""

    name = "short_trends"
    description = "what has sold in the last hours"
    min_gain = 0.0
    half_lives = tuple(1 / divisor for divisor in _HALF_LIFE_DIVISORS)

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        counts = [count_faded_events(past, half_life) for half_life in self.half_lives]
        arrays = self._describe(counts, is_sold=past.sales > 0)
        arrays.tables[self.counts_key] = np.array(counts, np.float32)
        return arrays

    @override
    def follow(self, state: "SourceState", live: LiveSales) -> SourceArrays:
        is_sold = (state.item_feature(IS_UNSOLD) == 0) | np.isfinite(live.last_ages)
        return self._describe(live.counts, is_sold)

    def _describe(
        self, faded_counts: list[NDArray[np.float64]], is_sold: NDArray[np.bool_]
    ) -> SourceArrays:
        features = {}
        shares = {}
        prior = np.zeros(len(is_sold))
        longer_share = None
        for divisor, counts in zip(_HALF_LIFE_DIVISORS, faded_counts, strict=True):
            share = log_share(counts, prior)
            if divisor >= _FIRST_NEW_DIVISOR:
                features[f"share_{divisor}"] = share
            if longer_share is not None:
                features[f"rise_{divisor}"] = share - longer_share
            shares[divisor] = np.exp(share)
            prior = _PRIOR_EVENTS * shares[divisor] / shares[divisor].sum()
            longer_share = share
        item_scores = {self.name: shares[_FIRST_NEW_DIVISOR] * is_sold}
        return SourceArrays(item_features=features, item_scores=item_scores)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        return [shared_list(batch, self.name)]
