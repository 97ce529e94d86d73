"""Basket completion: each item of a held-out basket is ranked, given the others."""

import numpy as np
import scipy.sparse as sp
import torch
from recbole.data.dataset import Dataset
from scipy.stats import rankdata

from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.evaluation.list_metrics import Floats, Metrics
from recbole_siurec.evaluation.ranking import require_finite
from recbole_siurec.nn.histories import entry_indices

_CUTOFFS = (1, 5, 10, 20)
_DECIMALS = 4


class BasketCases:
    """Held-out baskets, on which a model is scored.

    Attributes:
        baskets: A row for each basket and a column for each item, in the form of a history.
        sizes: The number of items in each basket.
        seed: Seeds the random sets with which the baskets are compared.
    """

    def __init__(self, held_out: Dataset, seed: int) -> None:
        """Gather the baskets.

        Args:
            held_out: A split whose users are baskets.
            seed: Seeds the random sets.
        """
        basket_ids = held_out.inter_feat[held_out.uid_field]
        items = held_out.inter_feat[held_out.iid_field]
        all_baskets = history_matrix(basket_ids, items, (held_out.user_num, held_out.item_num))
        self.baskets = all_baskets[np.diff(all_baskets.indptr) > 0]
        self.sizes = np.diff(self.baskets.indptr)
        self.seed = seed

    def __len__(self) -> int:
        return len(self.sizes)

    @torch.no_grad()
    def metrics(self, model: BasketRecommender) -> Metrics:
        """Score `model` on these baskets.

        Returns:
            The mean percentile rank `mpr` and the precisions `p@k` in per cent, each averaged
            within a basket first. `auc` and `pair_wins` are shares, and tell how well the model
            tells the baskets from random sets.
        """
        metrics = self._completion_metrics(model) | self._discrimination_metrics(model)
        return {name: round(float(value), _DECIMALS) for name, value in metrics.items()}

    def draw_random_sets(self) -> sp.csr_array:
        """Return a random set of items for each basket, of its size. Every call gives the same."""
        rng = np.random.default_rng(self.seed)
        n_items = self.baskets.shape[1] - 1  # item 0 is the padding
        sets = [1 + rng.choice(n_items, size, replace=False) for size in self.sizes]
        rows = np.repeat(np.arange(len(self)), self.sizes)
        return history_matrix(rows, np.concatenate(sets), self.baskets.shape)

    def _completion_metrics(self, model: BasketRecommender) -> Metrics:
        ranks = self._rank_each_item(model)
        basket_sizes = np.repeat(self.sizes, self.sizes)
        # The candidates are all columns but the padding and the basket's other items.
        n_candidates = self.baskets.shape[1] - basket_sizes
        weights = 100 / (basket_sizes * len(self))  # all baskets weigh the same
        metrics = {"mpr": weights @ ((n_candidates - ranks + 1) / n_candidates)}
        for cutoff in _CUTOFFS:
            metrics[f"p@{cutoff}"] = weights @ (ranks <= cutoff)
        return metrics

    def _discrimination_metrics(self, model: BasketRecommender) -> Metrics:
        n_baskets = len(self)
        real_scores = self._score_sets(model, self.baskets)
        random_scores = self._score_sets(model, self.draw_random_sets())
        # The area under the ROC curve follows from the ranks, as in the Mann-Whitney test.
        real_ranks = rankdata(np.concatenate([real_scores, random_scores]))[:n_baskets]
        return {
            "auc": (real_ranks.mean() - (n_baskets + 1) / 2) / n_baskets,
            "pair_wins": (np.sign(real_scores - random_scores).mean() + 1) / 2,
        }

    def _rank_each_item(self, model: BasketRecommender) -> Floats:
        """Return the rank of each entry of `baskets` among the items outside its basket's rest."""
        basket_rows, items = entry_indices(self.baskets)
        ranks = []
        for block in torch.arange(len(items)).split(model.users_per_block):
            targets = items[block]
            rests = _without_items(self.baskets[basket_rows[block].numpy()], targets)
            scores = require_finite(model.score_histories(rests)).cpu()
            scores[entry_indices(rests)] = -torch.inf
            scores[:, 0] = -torch.inf
            target_scores = scores.gather(1, targets[:, None])
            n_better = (scores > target_scores).sum(1)
            n_tied = (scores == target_scores).sum(1)
            ranks.append(n_better + (n_tied + 1) / 2)  # tied items share their mean rank
        return torch.cat(ranks).double().numpy()

    def _score_sets(self, model: BasketRecommender, sets: sp.csr_array) -> Floats:
        step = model.users_per_block
        starts = range(0, len(self), step)
        scores = [model.score_sets(sets[start : start + step]) for start in starts]
        return torch.cat(scores).cpu().numpy()


def _without_items(baskets: sp.csr_array, items: torch.Tensor) -> sp.csr_array:
    """Take `items[n]` out of row n of `baskets`, in place, and return the matrix."""
    is_removed = baskets.indices == np.repeat(items.numpy(), np.diff(baskets.indptr))
    baskets.data[is_removed] = 0
    baskets.eliminate_zeros()
    return baskets
