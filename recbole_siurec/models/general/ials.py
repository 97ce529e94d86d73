"""iALS: matrix factorisation of implicit feedback by alternating least squares."""

from typing import Any, TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.models.general.settings import iALSSettings
from recbole_siurec.nn.als import AlternatingLeastSquares, draw_items, reg_weight_for

_TYPICAL_PENALTY = 8  # about the geometric mean of those that Rendle et al. chose for four sets


class iALS(VectorRecommender, GeneralRecommender):  # noqa: N801
    """iALS (Hu, Koren and Volinsky, ICDM 2008), as revisited by Rendle et al. (RecSys 2022).

        loss = Σ_pairs (x_u · y_i − 1)² + α₀ Σ_{all u, i} (x_u · y_i)²
               + Σ_u λ_u ‖x_u‖² + Σ_i λ_i ‖y_i‖²
        λ_u  = λ (d_u + α₀ · items)^ν        λ_i = λ (d_i + α₀ · users)^ν

    d is the degree. A sweep improves all users and then all items, each by `cg_steps` steps of
    conjugate gradients, where the authors solve each exactly. The model is not checked against the
    papers' full text.

    An empty `reg_weight` is scaled to the data so that a typical row has a penalty of 8, which is
    about the geometric mean of the authors' choices for four sets. Tune it together with
    `unobserved_weight`.

    Attributes:
        interactions: The training pairs as a sparse 0/1 matrix, shaped (n_users, n_items).
        seed: The seed of the items' start values.
        reg_weight: λ, which is worked out from the data if the setting is empty.
    """

    Settings: TypeAlias = iALSSettings
    settings: iALSSettings  # type: ignore[assignment]
    search_space = """
        unobserved_weight choice [0.003, 0.01, 0.03, 0.1, 0.3]
        reg_weight choice [0.001, 0.003, 0.01, 0.03]
    """
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        pairs = dataset.inter_feat
        shape = (self.n_users, self.n_items)
        self.interactions = pair_matrix(pairs[self.USER_ID], pairs[self.ITEM_ID], shape)
        self.seed: int = config["seed"]
        settings = self.settings
        self.reg_weight = settings.reg_weight or reg_weight_for(
            _TYPICAL_PENALTY, self.interactions, settings.unobserved_weight, settings.reg_power
        )

    @override
    def fit(self) -> dict[str, Any]:
        settings = self.settings
        solver = AlternatingLeastSquares(
            settings.unobserved_weight, self.reg_weight, settings.reg_power, settings.cg_steps
        )
        start = draw_items(self.n_items, settings.embedding_size, self.seed).to(self.place)
        users, items = solver.solve(self.kernels, self.interactions, start, settings.sweeps)
        return {"users": users, "items": items}

    @override
    def encode(self) -> tuple[Tensor, Tensor]:
        return self.fitted["users"], self.fitted["items"]
