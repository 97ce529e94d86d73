"""A fitted model of the next item: the counts, and the order in which candidates are served."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import are_among
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.inference.runs.histories import Pairs
from recbole_siurec.inference.scorers.base import mask_scores
from recbole_siurec.models.auto.next_item.candidates import Candidates
from recbole_siurec.models.auto.next_item.plain_lists import PlainLists
from recbole_siurec.models.auto.next_item.state import NextItemState
from recbole_siurec.models.auto.ranker import Ranker

RANKER = "ranker"
MIX = "mix"  # the order in which the candidates are chosen

_NOT_ON_OFFER_SCORE = -100  # below the logarithm of any share
_CONTENT_WEIGHT = 1e-3  # of a cosine with the last item, beside the mix


@dataclass(frozen=True)
class NextItemPredictor:
    """Scores the items for one visitor at a time.

    Attributes:
        state: The counts.
        ranker: The ranker, unless there was nothing to train it on.
        ranked_by: What did best on validation: `RANKER`, `MIX`, or the name of a plain list.
    """

    state: NextItemState
    ranker: Ranker | None
    ranked_by: str

    @cached
    def plain_lists(self) -> PlainLists:
        """The lists that need no ranker."""
        return PlainLists(self.state)

    def score_candidates(self, prefix: Prefix) -> tuple[Floats, NDArray[np.int32]]:
        """Return the scores and the items of the candidates after a `prefix`, in no order."""
        count = self.state.setup.n_candidates
        if not len(prefix.items):
            items = self.state.popular_items[:count]
            return np.log(self.state.shares[items]), items
        if self.ranked_by not in (RANKER, MIX):
            items = self.plain_lists.make(self.ranked_by, prefix, count)
            return -np.arange(len(items), dtype=np.float32), items
        candidates = Candidates(self.state, prefix)
        if self.ranked_by == MIX or not self.ranker or not len(candidates.items):
            return np.log(candidates.mix), candidates.items
        names, features = candidates.features()
        return self.ranker.score(names, features, candidates.items), candidates.items

    def top(
        self,
        prefix: Prefix,
        count: int,
        excluded: NDArray[np.integer] | None = None,
        blocked: NDArray[np.bool_] | None = None,
    ) -> tuple[Floats, NDArray[np.integer]]:
        """Make one list. All items are scored only if the candidates do not fill it.

        Args:
            prefix: What the visitor has done.
            count: The length of the list, which is less than the number of items.
            excluded: The items that this visitor must not get. By default they are their own,
                unless lists hold repeats.
            blocked: For each item, whether nobody may get it.

        Returns:
            The scores and their items, best first. Minus infinity and 0 fill a list that is short.
        """
        if excluded is None:
            excluded = prefix.items[:0] if self.state.setup.lists_repeats else prefix.items
        scores, items = self.score_candidates(prefix)
        is_allowed = ~are_among(items, excluded)
        if blocked is not None:
            is_allowed &= ~blocked[items]
        (allowed,) = is_allowed.nonzero()
        if len(allowed) >= count:
            best = allowed[np.lexsort((items[allowed], -scores[allowed]))[:count]]
            return scores[best], items[best]
        pairs = Pairs(np.zeros_like(excluded), excluded)
        all_scores = self._score_below_candidates(prefix, scores, items)
        top_scores, top_items = top_k(mask_scores(all_scores[None], pairs, blocked), count)
        return top_scores[0], top_items[0]

    def all_scores(self, prefix: Prefix) -> Floats:
        """Score every item after a `prefix`, shaped (n_items,).

        The candidates come first. The others follow by their links, their likeness to the last
        item, and their popularity.
        """
        return self._score_below_candidates(prefix, *self.score_candidates(prefix))

    def _score_below_candidates(
        self, prefix: Prefix, candidate_scores: Floats, candidates: NDArray[np.int32]
    ) -> Floats:
        """Return the `candidate_scores`, with a lower score for every other item."""
        state = self.state
        mix = state.shares.copy()
        if len(prefix.items):
            mix += Candidates(state, prefix).link_scores()
            if state.content:
                likeness = state.content.similarity(state.rows_of(prefix.items[-1:]))[0]
                mix[: len(likeness)] += _CONTENT_WEIGHT * likeness.clip(0)
        scores = np.full(len(mix), _NOT_ON_OFFER_SCORE, np.float32)
        np.log(mix, out=scores, where=state.is_on_offer)
        scores += candidate_scores.min(initial=0) - scores.max() - 1
        scores[candidates] = candidate_scores
        return scores

    def explain(self, prefix: Prefix, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        """Find the item of a `prefix` that speaks most for each of the `picks`, or 0 if none does.

        An item that is taken again explains itself.
        """
        if not len(prefix.items):
            return np.zeros(len(picks), np.int64)
        by_links = Candidates(self.state, prefix).explain(picks)
        return np.where(np.isin(picks, prefix.items), picks, by_links)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "state": self.state.to_stored(),
            "ranker": self.ranker.to_stored() if self.ranker else None,
            "ranked_by": self.ranked_by,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "NextItemPredictor":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            state=NextItemState.from_stored(stored["state"]),
            ranker=Ranker.from_stored(stored["ranker"]) if stored["ranker"] else None,
            ranked_by=stored["ranked_by"],
        )
