"""RP3beta (Paudel et al., TiiS 2016): a random walk of three steps that discounts popular ends."""

from typing import TypeAlias

import scipy.sparse as sp

from recbole_siurec.arrays.matrices import degree_scaled, prune_rows, pruned_product
from recbole_siurec.base.neighbours import NeighbourRecommender
from recbole_siurec.models.general.settings import RP3betaSettings


def walk_weights(
    pairs: sp.csr_array, walk_power: float, popularity_power: float, count: int
) -> sp.csr_array:
    """The factor d_i^-α is left out: scaling the rows to sum 1 cancels it."""
    ends = degree_scaled(pairs, walk_power, popularity_power)
    weights = pruned_product(pairs.T.tocsr(), ends, count, without_diagonal=True)
    weights = (weights / weights.sum(1).clip(1e-30)[:, None]).astype("float32")
    return prune_rows(weights.T.tocsr(), count).T.tocsr()


class RP3beta(NeighbourRecommender):
    Settings: TypeAlias = RP3betaSettings
    settings: RP3betaSettings
    search_space = """
        walk_power choice [0.3, 0.55, 0.8, 1]
        popularity_power choice [0, 0.2, 0.4, 0.6]
        item_neighbours choice [100, 350, 800]
    """

    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        own = self.settings
        return walk_weights(pairs, own.walk_power, own.popularity_power, own.item_neighbours)
