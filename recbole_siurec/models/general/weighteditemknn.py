"""ItemKNN on shrunk cosines, in which a user with many items counts for less."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.matrices import pruned_product
from recbole_siurec.base.neighbours import NeighbourRecommender
from recbole_siurec.models.general.settings import WeightedItemKNNSettings


class WeightedItemKNN(NeighbourRecommender):
    """Item-based nearest neighbours with TF-IDF weights, as in GitHub `Faisalse/IntentAwareRS`.

    With R the training pairs, d_u a user's degree and x_i column i of X, a 0/1 history r scores
    r W:

        X_ui = R_ui ln(items / (1 + d_u))
        W_ij = x_i · x_j / (‖x_i‖ ‖x_j‖ + h)        for i ≠ j

    Each column of W keeps its k largest weights.

    Nothing is trained. The defaults are round values among those published for single sets. They
    suit large sparse data, and are not scaled. The name `ItemKNN` gives RecBole's own model.
    """

    Settings: TypeAlias = WeightedItemKNNSettings
    settings: WeightedItemKNNSettings
    search_space = """
        item_neighbours choice [50, 150, 500]
        shrink choice [0, 10, 100, 1000]
    """

    @override
    def item_weights(self, pairs: sp.csr_array) -> sp.csr_array:
        user_weights = np.log((self.n_items - 1) / (1 + pairs.sum(1)), dtype=np.float32)
        x = (pairs * user_weights[:, None]).tocsr()
        norms = np.sqrt(x.power(2).sum(0))

        def divisor(rows: NDArray[np.integer], columns: NDArray[np.integer]) -> NDArray[np.float32]:
            return norms[rows] * norms[columns] + self.settings.shrink

        k = self.settings.item_neighbours
        # W is symmetric until it is cut, so cutting its rows and transposing cuts its columns.
        weights = pruned_product(x.T.tocsr(), x, k, without_diagonal=True, divisor=divisor)
        return weights.T.tocsr()
