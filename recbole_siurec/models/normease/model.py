"""Normalised EASE (Steck, WWW 2019; after DAN, Park et al., SIGIR 2025): no training at all."""

from collections.abc import Hashable
from dataclasses import asdict, astuple, fields
from typing import Any, TypeAlias

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.models.normease.settings import NormEASESettings
from recbole_siurec.models.normease.solver import (
    BLOCK,
    ItemItem,
    ItemSettings,
    solves_densely,
    weighted,
)
from recbole_siurec.models.normease.sparse_solver import sparse_weights

_START = {"user_power": 0.5, "item_dropout": 0.3, "item_power": 0.1, "half_life": 0.0}


class NormEASE(HistoryRecommender):
    """The settings that are left empty start from typical values; the trainer may choose better."""

    Settings: TypeAlias = NormEASESettings
    settings: NormEASESettings
    search_space = """
        item_l2 choice [10, 30, 100, 300, 1000]
        user_power choice [0, 0.5]
    """
    trainer = "recbole_siurec.models.normease.trainer:NormEASETrainer"
    item_state: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.item_item = ItemItem(self.histories, self.settings.item_solver)
        names = {field.name for field in fields(ItemSettings)}
        start = _START | self.settings.model_dump(include=names, exclude_none=True)
        start.setdefault("item_l2", self.item_item.typical_l2(start["user_power"]))
        self.item_start = ItemSettings(**start)
        self.register_buffer(
            "item_state", torch.tensor(astuple(self.item_start), dtype=torch.float64)
        )

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        items = dataset.item_num
        dense = solves_densely(config["item_solver"], dataset.user_num, items, len(dataset))
        stored = 24 * items * min(items, config["item_neighbours"] or 0)
        return 100 * len(dataset) + stored + 4 * items * (3 * items if dense else 8 * BLOCK)

    @property
    def is_trial(self) -> bool:
        """Settings are tried on all weights, solved roughly and only for the users asked."""
        return self.item_item.rough

    @is_trial.setter
    def is_trial(self, is_trial: bool) -> None:
        self.item_item.rough, self._fitted = is_trial, None

    @property
    def item_settings(self) -> ItemSettings:
        return ItemSettings(*self.item_state.tolist())

    @property
    def ranking_key(self) -> Hashable:
        return None if self.is_trial or is_custom(type(self)) else self.item_settings

    def use_item_settings(self, settings: ItemSettings) -> None:
        self.item_state.copy_(self.item_state.new_tensor(astuple(settings)))
        self._fitted = None

    def fit(self) -> dict[str, Any]:
        how = self.kernels, self.place.device, self.item_settings
        if self.settings.item_neighbours and not self.is_trial:
            return {"weights": sparse_weights(self.item_item, *how, self.settings.item_neighbours)}
        return self.item_item.fit(*how)

    def item_scores(self, histories: sp.csr_array) -> Tensor:
        settings = self.item_settings
        if "weights" in self.fitted:
            scores = weighted(histories, settings).astype("float32") @ self.fitted["weights"]
            return torch.from_numpy(scores.toarray()).to(self.place.device)
        return self.item_item.scores(
            self.kernels, self.place.device, settings, histories, self.fitted
        )

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        return self.item_scores(histories)

    def scoring_arrays(self) -> dict[str, Any]:
        settings = self.item_settings
        own = {"kind": "item_item", "half_life": settings.half_life}
        if "weights" in self.fitted:
            return own | {"factors": [self.fitted["weights"]]}
        return own | self.item_item.arrays(self.kernels, self.place.device, settings, self.fitted)

    def summary(self) -> dict[str, Any]:
        return {"chosen": asdict(self.item_settings)}
