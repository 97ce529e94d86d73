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
from typing_extensions import override

from recbole_siurec.arrays.blocks import dense_block_size
from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config.abilities import Abilities


def pair_scores(
    score_users: Callable[[Tensor], Tensor], users: Tensor, items: Tensor, users_per_block: int
) -> Tensor:
    """Score user-item pairs with a model that can only score all items at once.

    Args:
        score_users: Gives the scores of some users for all items, shaped (users, n_items).
        users: The user of each pair.
        items: The item of each pair.
        users_per_block: How many distinct users are scored in one call, which bounds the memory.

    Returns:
        A score for each pair.
    """
    distinct_users, user_rows = users.unique(return_inverse=True)
    scores = torch.empty(len(items), device=items.device)
    for start in range(0, len(distinct_users), users_per_block):
        stop = start + users_per_block
        in_block = (user_rows >= start) & (user_rows < stop)
        block_scores = score_users(distinct_users[start:stop])
        scores[in_block] = block_scores[user_rows[in_block] - start, items[in_block]]
    return scores


class HistoryRecommender(PluginRecommender, GeneralRecommender):
    """A model that scores any list of items, and so can serve a user whom it has never seen.

    A subclass supplies `score_histories`, and usually `fit`.

    Attributes:
        histories: The training pairs as a sparse matrix, shaped (n_users, n_items). An entry is
            the item's age in the user's history: 1 for the latest, 2 for the one before, and so
            on. Row and column 0 are RecBole's padding.
        users_per_block: How many users are scored at a time, which bounds the memory.
    """

    abilities = Abilities(scores_histories=True)
    gathers_bfloat16 = False

    def __init__(
        self, config: Config, dataset: Dataset, histories: sp.csr_array | None = None
    ) -> None:
        """Order each user's training items by time.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
            histories: The split's histories, if another model has built them already.
        """
        super().__init__(config, dataset)
        if histories is None:
            pairs = dataset.inter_feat
            times = pairs.interaction.get(dataset.time_field)
            shape = (self.n_users, self.n_items)
            histories = history_matrix(pairs[self.USER_ID], pairs[self.ITEM_ID], shape, times)
        self.histories: sp.csr_array = histories
        self.users_per_block = dense_block_size(self.n_items)

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        """Score every item for each history.

        Args:
            histories: A row for each history and a column for each item, with ages as entries, as
                in `self.histories`.
            vectors: A user vector for each history, shaped (histories, width). Only a model that
                has user vectors needs them.

        Returns:
            The scores on the model's device, shaped (histories, n_items). Higher is better. The
            caller hides the padding and the items that a history already holds.
        """
        raise NotImplementedError

    @property
    def ranking_key(self) -> Hashable:
        """A value that changes whenever any user's ranking can, or `None` if there is none."""
        return None

    def score_users(self, users: Tensor) -> Tensor:
        """Return the scores of these users' training histories, shaped (users, n_items)."""
        return self.score_histories(self.histories[users.cpu().numpy()])

    @override
    @torch.no_grad()
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        blocks = interaction[self.USER_ID].split(self.users_per_block)
        return torch.cat([self.score_users(users) for users in blocks]).view(-1)

    @override
    @torch.no_grad()
    def predict(self, interaction: Interaction) -> Tensor:
        users = interaction[self.USER_ID]
        items = interaction[self.ITEM_ID]
        return pair_scores(self.score_users, users, items, self.users_per_block)


class BasketRecommender(HistoryRecommender):
    """A model that takes each user's history as a basket, and also scores whole sets of items.

    A subclass supplies `score_histories`, which completes a basket, and `score_sets`.

    Attributes:
        baskets: The histories that are not empty, as a 0/1 matrix shaped (baskets, n_items).
        by_item: The transpose of `baskets`, for quick access by item.
        item_counts: For each item, the number of baskets that hold it.
        item_shares: For each item, the share of baskets that hold it. It lies strictly between 0
            and 1, so that every set has a finite logarithm. The padding has 0.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Count the items of the training baskets.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
        """
        super().__init__(config, dataset)
        has_items = np.diff(self.histories.indptr) > 0
        n_baskets = has_items.sum()
        self.baskets = self.histories[has_items].astype(bool).astype(np.float64)
        self.by_item = self.baskets.T.tocsr()
        self.item_counts = self.baskets.sum(0)
        self.item_shares = self.item_counts.clip(0.5, n_baskets - 0.5) / n_baskets
        self.item_shares[0] = 0

    def score_sets(self, sets: sp.csr_array) -> Tensor:
        """Score how plausible each set of items is as a whole basket.

        Args:
            sets: A row for each set and a column for each item, in the form of `histories`.

        Returns:
            A score for each set, on a logarithmic scale.
        """
        raise NotImplementedError
