"""The counting baselines of basket completion: co-occurrence, and plain popularity."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.models.dpp.settings import CooccurrenceSettings


class Cooccurrence(BasketRecommender):
    Settings: TypeAlias = CooccurrenceSettings
    settings: CooccurrenceSettings
    search_space = """
        ignore_basket choice [false, true]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.ignores_basket: bool = self.settings.ignore_basket

    def _conditionals(self, items: np.ndarray) -> sp.csr_array:
        """p(j | i) for each of these items i."""
        return (self.by_item[items] @ self.baskets) / self.item_counts[items, None].clip(1)

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        if self.ignores_basket:
            scores = np.tile(self.item_counts, (histories.shape[0], 1))
        else:
            items = np.unique(histories.indices)
            scores = (histories.astype(bool)[:, items] @ self._conditionals(items)).toarray()
        return torch.from_numpy(scores).to(self.place)

    def scoring_arrays(self) -> dict[str, Any] | None:
        if self.ignores_basket:
            return None
        factors = (self.by_item / self.item_counts[:, None].clip(1)).tocsr(), self.baskets
        return {
            "kind": "item_item",
            "half_life": 0,
            "factors": [x.astype("float32") for x in factors],
        }

    def score_sets(self, sets: sp.csr_array) -> Tensor:
        """The sum over a set's items of log p(j), or of log p(j | i) averaged over the others."""
        rows, items = sets.nonzero()
        shares = self.item_shares[items]
        if not self.ignores_basket:
            sums = self.score_histories(sets).cpu().double().numpy()[rows, items]
            others = (np.diff(sets.indptr)[rows] - 1).clip(1)
            shares = (sums - (self.item_counts[items] > 0)).clip(0) / others + 1e-6
        return torch.from_numpy(np.bincount(rows, np.log(shares), sets.shape[0]))
