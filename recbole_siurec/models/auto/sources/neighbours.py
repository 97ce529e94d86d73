"""The base of sources that link each item to its neighbours, and score a history by its links."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.item_scores import ItemScores
from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.sparse_rows import coordinates
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.profiles import Columns
from recbole_siurec.errors import InputError
from recbole_siurec.inference.scorers.reasons import strongest_reasons
from recbole_siurec.models.auto.sources.base import (
    LAST_POSITION,
    CandidateList,
    CandidateSource,
    Items,
    SourceArrays,
)
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

_SCORE_SCALE = 1000  # `arcsinh` then acts as a logarithm on all but the faintest scores


class NeighbourSource(CandidateSource):
    """A source whose knowledge is one sparse matrix of items x items.

    A subclass supplies `fit_links`. A user's score for an item is the mean of the links to it from
    their own items. Where the order of events counts, their recent items give a second score.

    Name your class in the setting `sources`: as `FILE.py:Class`, as `package.module:Class`, or in
    Python by itself. Its name must not be all lower case. It may also have a `description` for the
    report, and a method `applies(log)` that leaves it out by returning false. `log` has the flags
    `is_split_by_date`, `is_ordered`, `allows_repeats`, `has_catalog`, `has_item_vectors` and
    `has_user_table`.

    A run is served from the stored matrix without your code, so a class that overrides a serving
    method is refused. `update` and resuming fit the sources again, so name the class there too:
    code is never imported because a run folder names it. Your own sources work in `fit`, `run`,
    `tune` and `update`, but not in `benchmark` or under `register()`.

    Attributes:
        list_position: The `CandidateList.position` of its lists.
        turns: The `CandidateList.turns` of its list for the whole history.
    """

    list_position = LAST_POSITION
    turns = 1

    def fit_links(self, past: Past) -> sp.sparray:
        """Link the items. Under a split by date this is called for each period.

        Args:
            past: The events to learn from.

        Returns:
            A sparse matrix shaped (n_items, n_items), whose row i holds what item i, in a history,
            adds to the other items' scores. The diagonal is dropped, and the `item_neighbours`
            largest of each row are kept.
        """
        raise NotImplementedError

    @override
    def fit(self, past: Past) -> SourceArrays:
        links = self.fit_links(past)
        shape = (past.context.n_items, past.context.n_items)
        if not sp.issparse(links) or links.shape != shape:
            raise InputError(f"{self.name}.fit_links must return a sparse matrix shaped {shape}.")
        links = sp.csr_array(links, dtype=np.float32, copy=True)
        links.sum_duplicates()
        if not np.isfinite(links.data).all():
            raise InputError(f"{self.name}.fit_links returned a link that is not finite.")
        rows, columns = coordinates(links)
        links.data[(rows == columns) | (columns == 0)] = 0
        links.eliminate_zeros()
        links = prune_rows(links, past.model.settings.item_neighbours)
        return SourceArrays(links={self.name: links})

    def scores(self, batch: SourceBatch) -> dict[str, ItemScores]:
        """Score the items for the users of `batch`, in one or more variants.

        Returns:
            The scores by variant. Each gives a list and features, named after the source and the
            variant. The main variant has the empty name.
        """
        scores = {"": batch.link_scores(self.name, "liked")}
        if batch.context.is_ordered:
            scores["recent"] = batch.link_scores(self.name, "recent")
        return scores

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        lists = []
        for variant, scores in self.scores(batch).items():
            items = scores.top(batch.excluded, batch.context.n_candidates)
            if variant:
                lists.append(CandidateList(f"{self.name}.{variant}", items, self.list_position))
            else:
                lists.append(CandidateList(self.name, items, self.list_position, self.turns))
        return lists

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        by_variant = self.scores(batch)
        scores = np.array([all_scores.at(items) for all_scores in by_variant.values()])
        sizes = np.abs(scores)
        sizes /= np.maximum.reduce(sizes, axis=2, keepdims=True, initial=1e-12)
        relative_scores = np.copysign(np.sqrt(sizes), scores)
        damped_scores = np.arcsinh(_SCORE_SCALE * scores)
        columns = {}
        for index, variant in enumerate(by_variant):
            prefix = f"{variant}." if variant else ""
            columns[f"{prefix}score"] = damped_scores[index]
            columns[f"{prefix}relative"] = relative_scores[index]
        return columns

    @override
    def fallback_scores(self, batch: SourceBatch) -> Floats | None:
        return as_share_of_largest(batch.link_scores(self.name, "liked").toarray())

    @override
    def similarity(self, state: "SourceState", items: Items) -> Floats:
        return as_share_of_largest(state.links[self.name][items].toarray())

    @override
    def item_rows(self, state: "SourceState") -> sp.csr_array | None:
        return state.links[self.name].maximum(0)

    @override
    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        return explain_by_links(batch, batch.state.links[self.name], picks)


def as_share_of_largest(scores: Floats) -> Floats:
    """Return each of the `scores` as a share of its row's largest, and negative ones as 0."""
    return scores.clip(0) / scores.max(1, keepdims=True).clip(1e-12)


def explain_by_links(batch: SourceBatch, links: sp.csr_array, picks: Items) -> Items:
    """Find the item of a user's history with the strongest link to each pick.

    Args:
        batch: One user.
        links: A matrix of items x items.
        picks: The recommended items.

    Returns:
        An item for each pick, or 0 where none has a link above zero.
    """
    history = batch.profiles.pair_items

    def attributions(rows: slice) -> Floats:
        return batch.explanation_weights[rows] * links[history[rows]][:, picks].toarray()

    return strongest_reasons(history, len(picks), attributions, links.nnz // links.shape[0])
