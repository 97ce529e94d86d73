"""Basket completion: each item of a held-out basket is ranked, given the others."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from scipy.stats import rankdata

from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.base.history import BasketRecommender
from recbole_siurec.evaluation.ranking import require_finite
from recbole_siurec.nn.histories import entries

CUTOFFS = (1, 5, 10, 20)


class BasketCases:
    def __init__(self, held_out: Dataset, seed: int) -> None:
        pairs, shape = held_out.inter_feat, (held_out.user_num, held_out.item_num)
        baskets = history_matrix(pairs[held_out.uid_field], pairs[held_out.iid_field], shape)
        self.baskets, self.seed = baskets[np.diff(baskets.indptr) > 0], seed
        self.sizes = np.diff(self.baskets.indptr)

    def __len__(self) -> int:
        return len(self.sizes)

    def _ranks(self, model: BasketRecommender) -> NDArray[np.float64]:
        """For each entry of `baskets`, its rank among the items outside the rest of its basket."""
        owners, targets = entries(self.baskets)
        ranks = []
        for cases in torch.arange(len(owners)).split(model.users_per_block):
            rest, wanted = self.baskets[owners[cases].numpy()], targets[cases]
            rest.data[rest.indices == np.repeat(wanted.numpy(), np.diff(rest.indptr))] = 0
            rest.eliminate_zeros()
            scores = require_finite(model.score_histories(rest)).cpu()
            scores[entries(rest)] = scores[:, 0] = -torch.inf
            own = scores.gather(1, wanted[:, None])
            ranks.append((scores > own).sum(1) + ((scores == own).sum(1) + 1) / 2)  # ties share
        return torch.cat(ranks).double().numpy()

    def _random_sets(self) -> sp.csr_array:
        generator, n_items = np.random.default_rng(self.seed), self.baskets.shape[1] - 1
        items = [1 + generator.choice(n_items, size, replace=False) for size in self.sizes]
        rows = np.repeat(np.arange(len(self)), self.sizes)
        return history_matrix(rows, np.concatenate(items), self.baskets.shape)

    def _set_scores(self, model: BasketRecommender, sets: sp.csr_array) -> NDArray[np.float64]:
        step = model.users_per_block
        blocks = [model.score_sets(sets[at : at + step]) for at in range(0, len(self), step)]
        return torch.cat(blocks).cpu().numpy()

    @torch.no_grad()
    def metrics(self, model: BasketRecommender) -> dict[str, float]:
        """MPR and p@k in per cent, averaged within a basket first; AUC and pair wins as shares."""
        ranks, sizes = self._ranks(model), np.repeat(self.sizes, self.sizes)
        candidates, weights = self.baskets.shape[1] - sizes, 100 / (sizes * len(self))
        result = {"mpr": weights @ ((candidates - ranks + 1) / candidates)}
        result |= {f"p@{k}": weights @ (ranks <= k) for k in CUTOFFS}
        real, random = (self._set_scores(model, s) for s in (self.baskets, self._random_sets()))
        pooled = rankdata(np.concatenate([real, random]))[: len(self)]
        result["auc"] = (pooled.mean() - (len(self) + 1) / 2) / len(self)
        result["pair_wins"] = (np.sign(real - random).mean() + 1) / 2
        return {name: round(float(value), 4) for name, value in result.items()}
