"""The source `short_trends`: what sells in the last hours or minutes, as news and offers do."""

import numpy as np
from typing_extensions import override

from recbole_siurec.data.popularity import log_share
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.fixed import shared_list
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch
from recbole_siurec.models.auto.sources.trends import count_faded_events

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

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        features = {}
        shares = {}
        prior = np.zeros(past.context.n_items)
        longer_share = None
        for divisor in _HALF_LIFE_DIVISORS:
            share = log_share(count_faded_events(past, 1 / divisor), prior)
            if divisor >= _FIRST_NEW_DIVISOR:
                features[f"share_{divisor}"] = share
            if longer_share is not None:
                features[f"rise_{divisor}"] = share - longer_share
            shares[divisor] = np.exp(share)
            prior = _PRIOR_EVENTS * shares[divisor] / shares[divisor].sum()
            longer_share = share
        item_scores = {self.name: shares[_FIRST_NEW_DIVISOR] * (past.sales > 0)}
        return SourceArrays(item_features=features, item_scores=item_scores)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        return [shared_list(batch, self.name)]
