"""The source `attributes`: what people with the same values in the user table take.

With c the faded number of a label's users who took an item, and e the number that would have if
they chose like everyone with a value in that column, the label's *lift* for the item is

    log((c + prior) / (e + prior)).

Those without a value are no part of the comparison, and have the lift 0. So having a row says
nothing: a table that is exported today may hold just those who went on to buy.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists, best_first
from recbole_siurec.arrays.item_scores import score_by_links
from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.sparse_rows import coordinates, with_data
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.profiles import Columns
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

ATTRIBUTES = "attributes"

_HALF_LIFE = 4  # periods
_PRIOR_USERS = 4
_MOST_GROUPS = 6  # the ranker weighs so many columns apart; the last group takes all the rest
_BEST_SELLERS = 256  # have a lift for every label, which is below 0 if its users shun them
_LIFTS_PER_LABEL = 1024


class AttributesSource(CandidateSource):
    """Each label's best sellers, and its lifts. It is the only source that tells newcomers apart.

    The links under the source's name hold each label's expected sales, as labels x items. Those
    under `attributes.lift_0` and so on each hold the lifts of one group of columns.
    """

    name = ATTRIBUTES
    description = "what people with the same attributes take"
    min_gain = 0.0

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.has_user_table

    @override
    def fit(self, past: Past) -> SourceArrays:
        assert past.model.user_table is not None
        column_of_label = past.model.user_table.labels.column_of_label
        # Where interest fades within hours, only the recent window knows what sells.
        recent = best_sellers(past.events, past.context.n_items, past.context.window)
        shares = (recent / recent.sum() + past.expected_sales / past.expected_sales.sum()) / 2
        lifts = _compute_lifts(past, column_of_label, best_first(shares)[:_BEST_SELLERS])

        # What a label is likely to take is also what its lifts are worth keeping for.
        sales = with_data(lifts, shares[lifts.indices] * np.exp(lifts.data)).tocsr()
        worth = with_data(lifts, np.maximum(sales.data, shares[lifts.indices])).tocsr()
        lifts = lifts.multiply(prune_rows(worth, _LIFTS_PER_LABEL) > 0).tocsr()
        links = {self.name: prune_rows(sales, past.context.n_candidates + _BEST_SELLERS)}
        groups = column_of_label.clip(max=_MOST_GROUPS - 1)
        # The number of groups follows from the columns alone, so that `update` keeps it.
        for group in range(min(len(past.model.user_table.columns), _MOST_GROUPS)):
            of_group = (lifts * (groups == group)[:, None]).tocsr()
            of_group.eliminate_zeros()
            links[f"{self.name}.lift_{group}"] = of_group
        return SourceArrays(links=links)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        sales = batch.state.links[self.name]
        scores = score_by_links(batch.attributes_in(sales.shape[0]), sales)
        items = scores.top(batch.excluded, batch.context.n_candidates)
        return [CandidateList(self.name, items, position=5)]

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        prefix = f"{self.name}."
        columns = {}
        for key, lifts in batch.state.links.items():
            if key.startswith(prefix):
                scores = score_by_links(batch.attributes_in(lifts.shape[0]), lifts)
                columns[key.removeprefix(prefix)] = scores.at(items)
        return columns


def _compute_lifts(
    past: Past, column_of_label: NDArray[np.int64], top_items: NDArray[np.int32]
) -> sp.csr_array:
    """Return the lifts as labels x items, for what a label's users took and for `top_items`."""
    profiles = past.profiles
    n_labels = len(column_of_label)
    fading = np.exp2(-profiles.ages[profiles.last_events] / _HALF_LIFE)
    taken = profiles.matrix(fading if past.context.period else np.ones_like(fading)).tocsr()
    assert past.model.attributes is not None
    counts = (past.model.attributes[: taken.shape[0]].T @ taken).tocsr()

    ones = np.ones(n_labels, np.float32)
    labels_of_column = sp.csr_array((ones, (column_of_label, np.arange(n_labels))))
    column_counts = (labels_of_column @ counts).tocsr()
    label_shares = counts.sum(1) / column_counts.sum(1).clip(1e-12)[column_of_label]

    cells = (np.arange(n_labels).repeat(len(top_items)), np.tile(top_items, n_labels))
    always = sp.csr_array((np.ones(len(cells[0]), np.float32), cells), counts.shape)
    pattern = (counts + always).tocsr()
    labels, items = coordinates(pattern)
    expected = label_shares[labels] * column_counts[column_of_label[labels], items]
    lifts = np.log((counts[labels, items] + _PRIOR_USERS) / (expected + _PRIOR_USERS))
    return with_data(pattern, lifts).tocsr()
