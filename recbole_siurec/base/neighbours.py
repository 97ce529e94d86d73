"""Models that score a history by one sparse items x items matrix, which they count."""

from typing import Any, TypeAlias

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.plugin import BYTES_PER_INTERACTION
from recbole_siurec.base.settings import NeighbourSettings

_BYTES_PER_WEIGHT = 32  # with its index, and the copies that pruning makes


class NeighbourRecommender(HistoryRecommender):
    """A model whose scores are r W, for a 0/1 history r. A subclass supplies the sparse W."""

    Settings: TypeAlias = NeighbourSettings
    settings: NeighbourSettings

    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        """Compute W, whose row i holds what item i in a history adds to the other items' scores.

        Args:
            pairs: The training pairs as a 0/1 matrix of float32, shaped (n_users, n_items).
        """
        raise NotImplementedError

    @classmethod
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        n_weights = dataset.item_num * min(dataset.item_num, config["item_neighbours"])
        return BYTES_PER_INTERACTION * len(dataset) + _BYTES_PER_WEIGHT * n_weights

    @override
    def fit(self) -> dict[str, Any]:
        return {"weights": self.item_weights(self.histories.astype(bool).astype("float32"))}

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        scores = histories.astype(bool).astype("float32") @ self.fitted["weights"]
        return torch.from_numpy(scores.toarray()).to(self.place.device)

    @override
    def scoring_arrays(self) -> dict[str, Any]:
        return {"kind": "item_item", "half_life": 0, "factors": [self.fitted["weights"]]}
