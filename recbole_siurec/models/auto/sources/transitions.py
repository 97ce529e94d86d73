"""The source `transitions`: what comes next after an item, and what goes with it at present."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from typing_extensions import override

from recbole_siurec.arrays.item_scores import ItemScores
from recbole_siurec.arrays.matrices import prune_rows, pruned_product
from recbole_siurec.arrays.sparse_rows import lengths, with_data
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.profiles import Profiles
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import Items, SourceArrays, explain_in_turn
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch
from recbole_siurec.models.auto.sources.neighbours import (
    NeighbourSource,
    as_share_of_largest,
    explain_by_links,
)

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

# The keys of its two matrices.
_TOGETHER = "together"
_NEXT = "next"

_NEIGHBOURS = 64
_MOST_ITEMS_OF_A_ROW = 200  # a bot's pairs would grow with the square of its items
_REMEMBERED_PERIODS = 8
_SLOW_HALF_LIFE = 4  # periods
_LIGHTEST_EARLIER = 2.0**-5  # lighter items are not linked from
_LIGHTEST_LATELY = 2.0**-4  # and these are not linked to


class TransitionsSource(NeighbourSource):
    """Two matrices that are counted, with older events fading."""

    name = "transitions"
    description = "what comes next, and what goes together now"
    min_gain = 0.0
    list_position = 30
    feature_position = 15

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_ordered

    @override
    def owns(self, key: str) -> bool:
        return key in (_TOGETHER, _NEXT) or super().owns(key)

    @override
    def fit(self, past: Past) -> SourceArrays:
        links = {_TOGETHER: link_recent_items(past.profiles), _NEXT: link_visits(past.profiles)}
        return SourceArrays(links=links)

    @override
    def scores(self, batch: SourceBatch) -> dict[str, ItemScores]:
        return {
            _TOGETHER: batch.link_scores(_TOGETHER, "recent"),
            _NEXT: batch.link_scores(_NEXT, "latest"),
        }

    @override
    def fallback_scores(self, batch: SourceBatch) -> None:
        return None

    @override
    def similarity(self, state: "SourceState", items: Items) -> Floats:
        return as_share_of_largest(state.links[_TOGETHER][items].toarray())

    @override
    def item_rows(self, state: "SourceState") -> None:
        return None

    @override
    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        links = batch.state.links
        explainers = [partial(explain_by_links, batch, links[key]) for key in (_NEXT, _TOGETHER)]
        return explain_in_turn(explainers, picks)


def link_recent_items(profiles: Profiles) -> sp.csr_array:
    """Link each item to what its users in `profiles` have taken lately, as items x items."""
    ages = profiles.ages[profiles.last_events]
    earlier = profiles.matrix(np.exp2(-ages / _SLOW_HALF_LIFE), _LIGHTEST_EARLIER)
    lately = profiles.matrix(np.exp2(-ages), _LIGHTEST_LATELY)
    return _link(earlier.tocsr(), lately.tocsr())


def link_visits(profiles: Profiles) -> sp.csr_array:
    """Link each item to what its users in `profiles` took at their next visit, as items x items."""
    is_remembered = profiles.ages < _REMEMBERED_PERIODS
    items = profiles.events.items[is_remembered]
    visits = profiles.visits[is_remembered]
    # Row v of `after` holds visit v, and row v of `before` the same user's visit before it.
    shape = (int(visits.max(initial=0)) + 2, profiles.shape[1])
    has_next_visit = profiles.visits_ago[is_remembered] > 0
    before = sp.coo_array((has_next_visit.astype(np.float32), (visits + 1, items)), shape).tocsr()
    before.eliminate_zeros()
    fading = np.exp2(-profiles.ages[is_remembered] / _SLOW_HALF_LIFE).astype(np.float32)
    after = sp.coo_array((fading, (visits, items)), shape).tocsr()
    return _link(before, after)


def _link(before: sp.csr_array, after: sp.csr_array) -> sp.csr_array:
    """Link the items of each row of `before` to those of the same row of `after`."""
    return pruned_product(_damp(before).T.tocsr(), _damp(after), _NEIGHBOURS)


def _damp(matrix: sp.csr_array) -> sp.csr_array:
    """Divide by the roots of the rows' sums and then the columns', so that busy ones count less."""
    matrix = prune_rows(matrix, _MOST_ITEMS_OF_A_ROW)
    row_factors = (matrix.sum(1) + 1e-12) ** -0.5
    matrix = with_data(matrix, matrix.data * row_factors.repeat(lengths(matrix))).tocsr()
    column_factors = (matrix.sum(0) + 1) ** -0.5  # the 1 keeps a rare item from counting most
    return with_data(matrix, matrix.data * column_factors[matrix.indices]).tocsr()
