"""iALS (Hu, Koren and Volinsky, ICDM 2008), as revisited by Rendle et al. (RecSys 2022)."""

import math
from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.recommender import VectorRecommender
from recbole_siurec.models.general.least_squares import solved_rows
from recbole_siurec.models.general.settings import iALSSettings

_TYPICAL_PENALTY = 8  # about the geometric mean of those that Rendle et al. chose for four sets


class iALS(VectorRecommender, GeneralRecommender):  # noqa: N801
    Settings: TypeAlias = iALSSettings
    settings: iALSSettings  # type: ignore[assignment]
    search_space = """
        unobserved_weight choice [0.003, 0.01, 0.03, 0.1, 0.3]
        reg_weight choice [0.001, 0.003, 0.01, 0.03]
    """
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        pairs, own, shape = dataset.inter_feat, self.settings, (self.n_users, self.n_items)
        self.interactions = pair_matrix(pairs[self.USER_ID], pairs[self.ITEM_ID], shape)
        self.seed: int = config["seed"]
        size = math.sqrt(math.prod(shape))
        typical = (self.interactions.nnz / size + own.unobserved_weight * size) ** own.reg_power
        self.reg_weight = own.reg_weight or _TYPICAL_PENALTY / typical

    def fit(self) -> dict[str, Any]:
        own, by_user, by_item = self.settings, self.interactions, self.interactions.T.tocsr()
        weights = own.unobserved_weight, self.reg_weight, own.reg_power
        generator = torch.Generator().manual_seed(self.seed)
        items = torch.randn(self.n_items, own.embedding_size, generator=generator).to(self.place)
        items *= 0.1 / math.sqrt(own.embedding_size)
        items[0] = 0
        for _ in range(own.sweeps):
            items = solved_rows(by_item, solved_rows(by_user, items, *weights), *weights)
        return {"users": solved_rows(by_user, items, *weights), "items": items}

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.fitted["users"], self.fitted["items"]
