"""SIURecPlus, this project's extension: SIURec blended with normalised EASE."""

from typing import Any

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.models.base import Batch
from recbole_siurec.models.general.normease import ItemItemRecommender
from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.nn.item_item import standardised
from recbole_siurec.nn.losses import info_nce


class SIURecPlus(ItemItemRecommender, SIURec):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.needs_trainer = "SIURecPlusTrainer"
        self.cl_weight: float = config["cl_weight"]
        self.temperature: float = config["temperature"]
        self.contrast_rows: int | None = config["contrast_rows"]
        self.blend = 0.0  # the item-item model's share; the graph model trains alone
        self.part_scores: dict[str, float] = {}

    @property
    def ranks_by_vectors(self) -> bool:
        return self.blend == 0

    def ranking_terms(self, batch: Batch, output: Tensor) -> dict[str, Tensor]:
        """Besides BPR, each user must pick their item out of the batch's (after BIGCF)."""
        terms = super().ranking_terms(batch, output)
        if not self.solved:  # the weighting window is plain SIURec's
            return terms
        users, items = (
            output.index_select(0, ids[: self.contrast_rows])
            for ids in (batch.users, batch.positives)
        )
        contrast = self.cl_weight * info_nce(self.kernels, users, items, self.temperature)
        return terms | {"contrast": contrast}

    def parts(self, histories: sp.csr_array, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The graph model's and the item-item model's scores, on one scale."""
        return (
            standardised(vectors @ self.vectors()[1].T, histories),
            standardised(self.item_scores(histories), histories),
        )

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        if vectors is None:
            raise ValueError("SIURecPlus needs a user vector for each history.")
        if self.ranks_by_vectors:
            return vectors @ self.vectors()[1].T
        graph, items = self.parts(histories, vectors)
        return graph.lerp_(items, self.blend)

    def score_users(self, users: Tensor) -> Tensor:
        return self.score_histories(self.histories[users.cpu().numpy()], self.vectors()[0][users])

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        own = {
            "reg_weight": self.reg_weight,
            "alpha_factor": self.alpha_factor,
            "blend": self.blend,
        }
        return summary | {"chosen": summary["chosen"] | own, "parts": self.part_scores}

    def get_extra_state(self) -> Tensor:
        own = torch.tensor([self.reg_weight, self.alpha_factor, self.blend], dtype=torch.float64)
        return torch.cat([own, super().get_extra_state()])

    def set_extra_state(self, state: Tensor) -> None:
        self.reg_weight, self.alpha_factor, self.blend = state[:3].tolist()
        super().set_extra_state(state[3:])
