"""Models whose scores come from a user's items, and are no inner product."""

from collections.abc import Callable, Hashable

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor

from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.abilities import Abilities

_SCORES_PER_BLOCK = 1 << 21
_LEAST_USERS_PER_BLOCK = 64


def pair_scores(
    rows_of: Callable[[Tensor], Tensor], users: Tensor, items: Tensor, step: int
) -> Tensor:
    """Picked from the users' whole rows of scores, which are made `step` at a time."""
    users, rows = users.unique(return_inverse=True)
    scores = torch.empty(len(items), device=items.device)
    for start in range(0, len(users), step):
        own = (rows >= start) & (rows < start + step)
        scores[own] = rows_of(users[start : start + step])[rows[own] - start, items[own]]
    return scores


class HistoryRecommender(PluginRecommender, GeneralRecommender):
    """`histories` is users x items; each entry counts back from the user's latest item, 1."""

    abilities = Abilities(scores_histories=True)
    gathers_bfloat16 = False

    def __init__(
        self, config: Config, dataset: Dataset, histories: sp.csr_array | None = None
    ) -> None:
        super().__init__(config, dataset)
        if histories is None:
            pairs, shape = dataset.inter_feat, (self.n_users, self.n_items)
            times = pairs.interaction.get(dataset.time_field)
            histories = history_matrix(pairs[self.USER_ID], pairs[self.ITEM_ID], shape, times)
        self.histories: sp.csr_array = histories
        blocks = _SCORES_PER_BLOCK // self.n_items // _LEAST_USERS_PER_BLOCK
        self.users_per_block = _LEAST_USERS_PER_BLOCK * max(1, blocks)

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        """A row of scores for each history. A model that has user vectors needs theirs too."""
        raise NotImplementedError

    @property
    def ranking_key(self) -> Hashable:
        """Something that changes whenever any user's ranking can, if the model knows of one."""
        return None

    def score_users(self, users: Tensor) -> Tensor:
        return self.score_histories(self.histories[users.cpu().numpy()])

    @torch.no_grad()
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        blocks = interaction[self.USER_ID].split(self.users_per_block)
        return torch.cat([self.score_users(users) for users in blocks]).view(-1)

    @torch.no_grad()
    def predict(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return pair_scores(self.score_users, users, items, self.users_per_block)


class BasketRecommender(HistoryRecommender):
    """Each user's history is a basket, and whole sets of items have scores too."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        filled = np.diff(self.histories.indptr) > 0
        self.baskets = self.histories[filled].astype(bool).astype(np.float64)
        self.by_item = self.baskets.T.tocsr()
        self.item_counts = self.baskets.sum(0)
        # Strictly inside (0, 1), so that every set has a finite logarithm; 0 for the padding.
        self.item_shares = self.item_counts.clip(0.5, filled.sum() - 0.5) / filled.sum()
        self.item_shares[0] = 0

    def score_sets(self, sets: sp.csr_array) -> Tensor:
        """How plausible each row is as a whole basket, on a logarithmic scale."""
        raise NotImplementedError
