"""A low-rank determinantal point process, in which a user's history is a basket."""

import math
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import pad, softplus
from typing_extensions import override

from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.models.dpp import negative_sets
from recbole_siurec.models.dpp.algebra import Kernel
from recbole_siurec.models.dpp.settings import CONTRASTIVE_METHODS, DPPSettings
from recbole_siurec.nn.histories import entry_indices


class DPP(BasketRecommender):
    """A low-rank DPP with corrective negative sampling (Mariet, Gartrell and Sra, AISTATS 2019).

    A set of items A has the probability P(A), and an item j completes it with the score s:

        L = V Vᵀ        P(A) = det L_A / det(I + L)        s(j | A) = det L_{A + j} / det L_A
        loss = −mean log P(A⁺) + β mean log P(A⁻) + (α / 2) Σ_i ‖v_i‖² / c_i

    A⁺ are the training baskets, c_i counts those with item i, and A⁻ are negative sets. As an
    ordinary recommender, the model takes each user's history as a basket. Training and scoring are
    linear in the catalogue. The setting `method` is one of these:

    - `LR` fits L by maximum likelihood, without negatives. Items can only repel.
    - `NDPP` also adds U Wᵀ − W Uᵀ to L, so that items can attract. It is after Gartrell et al.
      (NeurIPS 2019), and the form is this project's.
    - `DYN` contrasts `LR` with baskets in which a popular item makes way for one that the model
      favours.
    - `EXP` does so with baskets in which, beside a popular item, another makes way for one that is
      seldom seen with it.
    - `PROD` does so with sets of independently drawn items.
    - `NCE` takes those same sets, with a logistic loss in place of the first two terms.

    The four kinds of negatives are a reconstruction. They rest only on the paper's abstract,
    introduction and appendix. Those give the names and the ratio of negatives, but not the recipes
    or the negatives' weight.

    Attributes:
        table: The learned rows of [V, U, W], before they are scaled by popularity.
        skew_rank: The number of columns of U, and that of W. It is 0 but for NDPP.
        max_basket_size: The most items of a history that are looked at together. A set of more
            items than the rank has probability 0.
        counts: Each item's c_i, at least 1.
        shares: `item_shares` as a tensor.
        history_items: All users' items in one vector, each user's from the latest to the oldest.
        history_starts: Where each user's items start in it, and then its length.
    """

    Settings: TypeAlias = DPPSettings
    settings: DPPSettings
    search_space = """
        reg_weight choice [1, 10, 30]
        learning_rate choice [0.02, 0.05, 0.1]
    """
    trainer = "recbole_siurec.models.dpp.trainer:DPPTrainer"
    squares_per_layer = 10

    counts: Tensor
    shares: Tensor
    history_items: Tensor
    history_starts: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        rank = settings.embedding_size
        self.skew_rank = settings.skew_rank if settings.method == "NDPP" else 0
        self.max_basket_size = settings.max_basket_size or max(1, rank // 2)
        users, items = entry_indices(self.histories)
        buffers = {
            "counts": torch.tensor(self.item_counts.clip(1)).float(),
            "shares": torch.tensor(self.item_shares).float(),
            "history_items": items[np.lexsort((self.histories.data, users))],
            "history_starts": torch.tensor(self.histories.indptr).long(),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)
        width = rank + 2 * self.skew_rank
        self.table = nn.Parameter(torch.randn(self.n_items, width) / math.sqrt(rank))

    @property
    def kernel(self) -> Kernel:
        """L. Each row is scaled by its item's popularity, so that one rate suits all items."""
        return Kernel(self.table * self.shares.sqrt()[:, None], self.skew_rank)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings = self.settings
        kernel = self.kernel
        baskets = self.draw_baskets(interaction[self.USER_ID])
        if settings.method == "NCE":
            terms = self._noise_contrast(kernel, baskets, self.draw_negatives(kernel, baskets))
        else:
            terms = {"likelihood": -kernel.log_probabilities(baskets).mean()}
        if settings.method in CONTRASTIVE_METHODS:
            log_probabilities = kernel.log_probabilities(self.draw_negatives(kernel, baskets))
            n_negatives = max(1, len(log_probabilities))  # EXP may find none
            terms["negatives"] = settings.negative_weight * log_probabilities.sum() / n_negatives
        squares = (kernel.factors.square().sum(1) / self.counts).sum()
        return terms | {"l2": settings.reg_weight / 2 * squares}

    def _noise_contrast(self, kernel: Kernel, baskets: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return the two terms of the logistic loss that tells real baskets from noise."""
        ratio = self.settings.negative_ratio
        sets = torch.cat([baskets, pad(noise, (0, baskets.shape[1] - noise.shape[1]))])
        under_model = kernel.log_probabilities(sets)
        under_noise = negative_sets.independent_log_probabilities(self.shares, sets)
        logits = under_model - under_noise - math.log(ratio)
        real_logits, noise_logits = logits.split([len(baskets), len(noise)])
        return {
            "real": softplus(-real_logits).mean(),
            "noise": ratio * softplus(noise_logits).mean(),
        }

    def draw_baskets(self, users: Tensor) -> Tensor:
        """Return the history of each of the `users`, or a random stretch of one that is too long.

        The result is shaped (users, max_basket_size), and filled up with the padding id.
        """
        starts = self.history_starts[users, None]
        stops = self.history_starts[users + 1, None]
        n_spare = (stops - starts - self.max_basket_size).clamp_min(0)
        offsets = (torch.rand(n_spare.shape, device=n_spare.device) * (n_spare + 1)).long()
        indices = starts + offsets + torch.arange(self.max_basket_size, device=starts.device)
        items = self.history_items[indices.clamp_max(len(self.history_items) - 1)]
        return items * (indices < stops)

    def draw_negatives(self, kernel: Kernel, baskets: Tensor) -> Tensor:
        """Draw the method's negative sets for a batch of `baskets`, under the present `kernel`."""
        n_sets = max(1, round(self.settings.negative_ratio * len(baskets)))
        sets = baskets[torch.arange(n_sets, device=baskets.device) % len(baskets)]
        if self.settings.method == "DYN":
            return negative_sets.draw_dynamic(kernel, sets, self.shares)
        if self.settings.method == "EXP":
            return negative_sets.draw_explicit(self.baskets, self.by_item, sets, self.shares)
        return negative_sets.draw_independent(self.shares, n_sets, self.max_basket_size)

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        return self.kernel.gains(self._as_sets(histories))

    @override
    def score_sets(self, sets: sp.csr_array) -> Tensor:
        return self.kernel.log_probabilities(self._as_sets(sets))

    def _as_sets(self, histories: sp.csr_array) -> Tensor:
        return latest_items(histories, self.max_basket_size).to(self.table.device)

    @override
    def similarity_rows(self) -> Tensor:
        # A row's sign means nothing to the kernel, so the plain cosines of V are compared.
        return unit_rows(self.table.detach()[:, : self.settings.embedding_size].float())


def latest_items(histories: sp.csr_array, count: int) -> Tensor:
    """Return the latest `count` items of each of the `histories`, newest first.

    The result is shaped (histories, count), and filled up with the padding id.
    """
    n_rows, n_items = histories.shape
    rows, items = entry_indices(histories)
    ages = torch.tensor(histories.data).long() - 1
    by_row_and_age = (rows * n_items + ages).argsort()
    columns = torch.arange(len(rows)) - torch.tensor(histories.indptr).long()[rows]
    is_kept = columns < count
    sets = torch.zeros(n_rows, count, dtype=torch.long)
    sets[rows[is_kept], columns[is_kept]] = items[by_row_and_age][is_kept]
    return sets
