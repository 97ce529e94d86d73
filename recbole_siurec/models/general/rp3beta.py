"""RP3beta: a random walk of three steps that discounts popular ends. Nothing is trained."""

from typing import TypeAlias

import scipy.sparse as sp
from typing_extensions import override

from recbole_siurec.arrays.matrices import degree_scaled, prune_rows, pruned_product
from recbole_siurec.base.neighbours import NeighbourRecommender
from recbole_siurec.models.general.settings import RP3betaSettings


class RP3beta(NeighbourRecommender):
    """RP3beta (Paudel et al., TiiS 2016).

    With R the training pairs and d the degrees, a 0/1 history r scores r W:

        W_ij = d_i^-α d_j^-β Σ_u R_ui R_uj d_u^-α        for i ≠ j

    Each row keeps its k largest weights and is scaled to sum to 1. Then each column keeps its k
    largest.

    Nothing is trained. The defaults are round values among those published for single sets. The
    model is not checked against the paper's full text.
    """

    Settings: TypeAlias = RP3betaSettings
    settings: RP3betaSettings
    search_space = """
        walk_power choice [0.3, 0.55, 0.8, 1]
        popularity_power choice [0, 0.2, 0.4, 0.6]
        item_neighbours choice [100, 350, 800]
    """

    @override
    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        settings = self.settings
        k = settings.item_neighbours
        last_step = degree_scaled(pairs, settings.walk_power, settings.popularity_power)
        # The factor d_i^-α is left out, since scaling the rows to sum to 1 cancels it.
        weights = pruned_product(pairs.T.tocsr(), last_step, k, without_diagonal=True)
        weights = (weights / weights.sum(1).clip(1e-30)[:, None]).astype("float32")
        return prune_rows(weights.T.tocsr(), k).T.tocsr()
