"""Normalised EASE (Steck, WWW 2019; after DAN, Park et al., SIGIR 2025): no training at all."""

from dataclasses import asdict, astuple, fields
from typing import Any

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.models.history import HistoryRecommender, Untrained
from recbole_siurec.nn.item_item import ItemItem, ItemSettings

_START = {"user_power": 0.5, "item_dropout": 0.3, "item_power": 0.1, "half_life": 0.0}


class ItemItemRecommender(HistoryRecommender):
    """The settings that are left empty start from typical values; the trainer may choose better."""

    item_state: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.item_item = ItemItem(self.histories, config["item_solver"])
        names = [field.name for field in fields(ItemSettings)]
        given = {name: config[name] for name in names if config[name] is not None}
        start = _START | given
        start.setdefault("item_l2", self.item_item.typical_l2(start["user_power"]))
        self.item_start = ItemSettings(**start)
        self.register_buffer(
            "item_state", torch.tensor(astuple(self.item_start), dtype=torch.float64)
        )

    @property
    def item_settings(self) -> ItemSettings:
        return ItemSettings(*self.item_state.tolist())

    def use_item_settings(self, settings: ItemSettings) -> None:
        self.item_state.copy_(self.item_state.new_tensor(astuple(settings)))

    def item_scores(self, histories: sp.csr_array) -> Tensor:
        device = self.item_state.device
        return self.item_item.scores(self.kernels, device, self.item_settings, histories)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"chosen": asdict(self.item_settings)}


class NormEASE(Untrained, ItemItemRecommender):
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        return self.item_scores(histories)
