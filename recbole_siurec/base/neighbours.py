"""Models that score a history by one sparse items x items matrix, which they count."""

from typing import Any, TypeAlias

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.settings import NeighbourSettings


class NeighbourRecommender(HistoryRecommender):
    Settings: TypeAlias = NeighbourSettings
    settings: NeighbourSettings

    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        """Row i holds what item i, in a history, adds to the other items' scores."""
        raise NotImplementedError

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        kept = dataset.item_num * min(dataset.item_num, config["item_neighbours"])
        return 100 * len(dataset) + 32 * kept

    def fit(self) -> dict[str, Any]:
        return {"weights": self.item_weights(self.histories.astype(bool).astype("float32"))}

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        scores = histories.astype(bool).astype("float32") @ self.fitted["weights"]
        return torch.from_numpy(scores.toarray()).to(self.place.device)

    def scoring_arrays(self) -> dict[str, Any]:
        return {"kind": "item_item", "half_life": 0, "factors": [self.fitted["weights"]]}
