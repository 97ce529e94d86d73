"""SIURecPlus, this project's extension: SIURec blended with normalised EASE."""

from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.base.blend import Blend
from recbole_siurec.base.recommender import Batch
from recbole_siurec.models.normease.model import NormEASE
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.settings import SIURecPlusSettings
from recbole_siurec.nn.losses import info_nce


class SIURecPlus(Blend):
    Settings: TypeAlias = SIURecPlusSettings
    settings: SIURecPlusSettings
    search_space = """
        n_layers choice [1, 2, 3]
        embedding_size choice [64, 128]
    """
    trainer = "recbole_siurec.models.siurec.plus_trainer:SIURecPlusTrainer"
    needs_trainer = True
    tables_per_layer = 7
    gathers_bfloat16 = True
    graph_part: SIURec
    item_part: NormEASE

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset, SIURec(config, dataset), NormEASE(config, dataset))
        self.graph_part.ranking_terms = self.ranking_terms  # type: ignore[method-assign]
        self.part_scores: dict[str, float] = {}

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        graph = super().memory(config, dataset, batch_size)
        return graph + NormEASE.memory(config, dataset, batch_size)

    def ranking_terms(self, batch: Batch, output: Tensor) -> dict[str, Tensor]:
        """Besides BPR, each user must pick their item out of the batch's (after BIGCF)."""
        terms, settings = SIURec.ranking_terms(self.graph_part, batch, output), self.settings
        if not self.graph_part.solved:  # the weighting window is plain SIURec's
            return terms
        users, items = batch.pairs(output, settings.contrast_rows)
        contrast = settings.cl_weight * info_nce(self.kernels, users, items, settings.temperature)
        return terms | {"contrast": contrast}

    def _choices(self) -> dict[str, float]:
        graph = self.graph_part
        return {
            "reg_weight": graph.reg_weight,
            "alpha_factor": graph.alpha_factor,
            "blend": self.blend,
        }

    def summary(self) -> dict[str, Any]:
        chosen = self.item_part.summary()["chosen"] | self._choices()
        own = {"chosen": chosen, "probed": self.graph_part.chosen, "parts": self.part_scores}
        return self.graph_part.summary() | own

    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self._choices().values()), dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.graph_part.reg_weight, self.graph_part.alpha_factor, self.blend = state.tolist()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "table" in state:  # format 1 holds the two parts as one model
            extra = state[prefix + "_extra_state"]
            state[prefix + "_extra_state"] = extra[:3]
            state[prefix + "graph_part._extra_state"] = extra[3:]
            state[prefix + "graph_part.table"] = state.pop(prefix + "table")
            state[prefix + "item_part.item_state"] = state.pop(prefix + "item_state")
        super()._load_from_state_dict(state, prefix, *rest)
