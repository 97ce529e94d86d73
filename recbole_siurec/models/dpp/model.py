"""A low-rank DPP in which a user's history is a basket (Mariet, Gartrell and Sra, AISTATS 2019)."""

import math
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.models.dpp import negative_sets
from recbole_siurec.models.dpp.algebra import Kernel
from recbole_siurec.models.dpp.settings import DPPSettings
from recbole_siurec.nn.histories import entries, latest_items


class DPP(BasketRecommender):
    Settings: TypeAlias = DPPSettings
    settings: DPPSettings
    search_space = """
        reg_weight choice [1, 10, 30]
        learning_rate choice [0.02, 0.05, 0.1]
    """
    trainer = "recbole_siurec.models.dpp.trainer:DPPTrainer"
    squares_per_layer = 10

    shares: Tensor
    counts: Tensor
    starts: Tensor
    in_order: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.rank: int = self.settings.embedding_size
        self.most_items: int = self.settings.max_basket_size or max(1, self.rank // 2)
        rows, items = entries(self.histories)
        buffers = {
            "counts": torch.tensor(self.item_counts.clip(1)).float(),
            "shares": torch.tensor(self.item_shares).float(),
            "starts": torch.tensor(self.histories.indptr).long(),
            "in_order": items[np.lexsort((self.histories.data, rows))],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)
        self.skew_rank = self.settings.skew_rank if self.settings.method == "NDPP" else 0
        width = self.rank + 2 * self.skew_rank
        self.table = nn.Parameter(torch.randn(self.n_items, width) / math.sqrt(self.rank))

    @property
    def kernel(self) -> Kernel:
        """A row is scaled by its item's popularity, so that one rate suits all items."""
        return Kernel(self.table * self.shares.sqrt()[:, None], self.skew_rank)

    def windows(self, users: Tensor) -> Tensor:
        """Each user's basket, or a random stretch of it that the rank can hold."""
        starts, stops = self.starts[users, None], self.starts[users + 1, None]
        spare = (stops - starts - self.most_items).clamp_min(0)
        places = starts + (torch.rand(spare.shape, device=spare.device) * (spare + 1)).long()
        places = places + torch.arange(self.most_items, device=places.device)
        return self.in_order[places.clamp_max(len(self.in_order) - 1)] * (places < stops)

    def negatives(self, kernel: Kernel, sets: Tensor) -> Tensor:
        count = max(1, round(self.settings.negative_ratio * len(sets)))
        sets = sets[torch.arange(count, device=sets.device) % len(sets)]
        if self.settings.method == "DYN":
            return negative_sets.dynamic(kernel, sets, self.shares)
        if self.settings.method == "EXP":
            return negative_sets.explicit(self.baskets, self.by_item, sets, self.shares)
        return negative_sets.independent(self.shares, count, self.most_items)

    def _noise_contrast(self, kernel: Kernel, real: Tensor, noise: Tensor) -> dict[str, Tensor]:
        sets = torch.cat([real, nn.functional.pad(noise, (0, real.shape[1] - noise.shape[1]))])
        odds = kernel.log_probabilities(sets) - negative_sets.log_independent(self.shares, sets)
        up, down = (odds - math.log(self.settings.negative_ratio)).split([len(real), len(noise)])
        return {
            "real": softplus(-up).mean(),
            "noise": self.settings.negative_ratio * softplus(down).mean(),
        }

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernel, sets = self.kernel, self.windows(interaction[self.USER_ID])
        if self.settings.method == "NCE":
            terms = self._noise_contrast(kernel, sets, self.negatives(kernel, sets))
        else:
            terms = {"likelihood": -kernel.log_probabilities(sets).mean()}
        if self.settings.method in ("DYN", "EXP", "PROD"):
            drawn = kernel.log_probabilities(self.negatives(kernel, sets))
            terms["negatives"] = self.settings.negative_weight * drawn.sum() / max(1, len(drawn))
        penalty = (kernel.factors.square().sum(1) / self.counts).sum()
        return terms | {"l2": self.settings.reg_weight / 2 * penalty}

    def similarity_rows(self) -> Tensor:
        """A row's sign means nothing to the kernel."""
        return unit_rows(self.table.detach()[:, : self.rank].float())

    def _sets_of(self, histories: sp.csr_array) -> Tensor:
        return latest_items(histories, self.most_items).to(self.table.device)

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        return self.kernel.gains(self._sets_of(histories))

    def score_sets(self, sets: sp.csr_array) -> Tensor:
        return self.kernel.log_probabilities(self._sets_of(sets))
