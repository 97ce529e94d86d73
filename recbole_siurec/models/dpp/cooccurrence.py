"""The counting baselines of basket completion: co-occurrence, and plain popularity."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.models.dpp.settings import CooccurrenceSettings

_MIN_CONDITIONAL = 1e-6  # so that every set has a finite logarithm


class Cooccurrence(BasketRecommender):
    """The usual counting baseline, which comes from no one paper.

    With p(j | i) the share of the training baskets with item i that also hold j:

        score(j | A) = Σ_{i in A} p(j | i)
        score(A)     = Σ_{j in A} log (the mean of p(j | i) over A's other items i)

    Attributes:
        ignores_basket: Whether it is plain popularity instead. An item then scores its count, and a
            set Σ log p(j).
    """

    Settings: TypeAlias = CooccurrenceSettings
    settings: CooccurrenceSettings
    search_space = """
        ignore_basket choice [false, true]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.ignores_basket = self.settings.ignore_basket

    def _conditionals(self, items: NDArray[np.integer]) -> sp.csr_array:
        """Return p(j | i), with a row for each of these items i and a column for every j."""
        return (self.by_item[items] @ self.baskets) / self.item_counts[items, None].clip(1)

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        if self.ignores_basket:
            scores = np.tile(self.item_counts, (histories.shape[0], 1))
        else:
            items = np.unique(histories.indices)
            scores = (histories.astype(bool)[:, items] @ self._conditionals(items)).toarray()
        return torch.from_numpy(scores).to(self.place)

    @override
    def score_sets(self, sets: sp.csr_array) -> Tensor:
        rows, items = sets.nonzero()
        if self.ignores_basket:
            probabilities = self.item_shares[items]
        else:
            sums = self.score_histories(sets).cpu().double().numpy()[rows, items]
            self_conditionals = self.item_counts[items] > 0  # p(j | j), which the sums include
            n_others = (np.diff(sets.indptr)[rows] - 1).clip(1)
            probabilities = (sums - self_conditionals).clip(0) / n_others + _MIN_CONDITIONAL
        return torch.from_numpy(np.bincount(rows, np.log(probabilities), sets.shape[0]))

    @override
    def scoring_arrays(self) -> dict[str, Any] | None:
        if self.ignores_basket:
            return None
        item_to_basket = (self.by_item / self.item_counts[:, None].clip(1)).tocsr()
        return {
            "kind": "item_item",
            "half_life": 0,
            "factors": [item_to_basket.astype("float32"), self.baskets.astype("float32")],
        }
