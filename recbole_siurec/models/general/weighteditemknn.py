"""ItemKNN on shrunk cosines, in which a user with many items counts for less."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pruned_product
from recbole_siurec.base.neighbours import NeighbourRecommender
from recbole_siurec.models.general.settings import WeightedItemKNNSettings


class WeightedItemKNN(NeighbourRecommender):
    Settings: TypeAlias = WeightedItemKNNSettings
    settings: WeightedItemKNNSettings
    search_space = """
        item_neighbours choice [50, 150, 500]
        shrink choice [0, 10, 100, 1000]
    """

    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        rarity = np.log((self.n_items - 1) / (1 + pairs.sum(1)), dtype=np.float32)
        weighted = (pairs * rarity[:, None]).tocsr()
        norms = np.sqrt(weighted.power(2).sum(0))

        def divisor(rows: NDArray[np.integer], columns: NDArray[np.integer]) -> NDArray[np.float32]:
            return norms[rows] * norms[columns] + self.settings.shrink

        count = self.settings.item_neighbours
        return pruned_product(weighted.T.tocsr(), weighted, count, True, divisor).T.tocsr()
