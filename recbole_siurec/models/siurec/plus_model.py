"""SIURecPlus: SIURec blended with normalised EASE."""

from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.batch import Batch
from recbole_siurec.base.blend import Blend
from recbole_siurec.models.normease.model import NormEASE
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.settings import SIURecPlusSettings
from recbole_siurec.nn.losses import info_nce


class SIURecPlus(Blend):
    """A blend of `SIURec` and `NormEASE`. It is this project's extension, and not in the paper.

        score = (1 − blend) · SIURec's score + blend · NormEASE's score
        loss  = SIURec's loss + λ_cl NCE(Z[u], Z[i])

    Both scores are standardised over the user's unseen items. The contrast between users and items
    follows BIGCF (Zhang, Sang and Zhang, SIGIR 2024).

    The graph part is SIURec from a random start. Empty settings are chosen on validation, in these
    steps:

    - Trials choose NormEASE's settings. Unlike NormEASE alone, it keeps all its weights by default.
    - The graph part trains for `probe_epochs` epochs. If it adds less than `least_graph_gain` to
      the item-item part, it stops there, and the better part serves alone. If you want its vectors,
      set `epochs`, so that it always trains on.
    - Otherwise it starts afresh, and is probed and trained as SIURec is.
    - One pass over all validation users chooses `blend`. 0 and 1 are among the candidates, so the
      result is never worse on validation than either part. Without validation data it is 0.5.

    A run that is killed during its trials or probes repeats them when it is resumed.

    Attributes:
        part_scores: The validation score of each part and of the blend, once the trainer has them.
    """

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
        # The graph part computes the loss, and so must call this class's hook, or a subclass's.
        self.graph_part.ranking_terms = self.ranking_terms  # type: ignore[method-assign]
        self.part_scores: dict[str, float] = {}

    @classmethod
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        graph_bytes = super().memory(config, dataset, batch_size)
        return graph_bytes + NormEASE.memory(config, dataset, batch_size)

    def ranking_terms(self, batch: Batch, output: Tensor) -> dict[str, Tensor]:
        """Return SIURec's ranking terms and the contrast. A subclass adds its terms here.

        Args:
            batch: The batch.
            output: The graph part's final vectors at `batch.rows`.
        """
        settings = self.settings
        terms = SIURec.ranking_terms(self.graph_part, batch, output)
        if not self.graph_part.started:  # the weighting window is plain SIURec's
            return terms
        users, items = batch.pairs(output, settings.contrast_rows)
        contrast = info_nce(self.kernels, users, items, settings.temperature)
        return terms | {"contrast": settings.cl_weight * contrast}

    def _choices(self) -> dict[str, float]:
        """Return the choices that the state dict holds, in its order."""
        return {
            "reg_weight": self.graph_part.reg_weight,
            "alpha_factor": self.graph_part.alpha_factor,
            "blend": self.blend,
        }

    @override
    def summary(self) -> dict[str, Any]:
        return self.graph_part.summary() | {
            "chosen": self.item_part.summary()["chosen"] | self._choices(),
            "probed": self.graph_part.chosen,
            "parts": self.part_scores,
        }

    @override
    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self._choices().values()), dtype=torch.float64)

    @override
    def set_extra_state(self, state: Tensor) -> None:
        self.graph_part.reg_weight, self.graph_part.alpha_factor, self.blend = state.tolist()

    @override
    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        if prefix + "table" in state:  # format 1 holds the two parts as one model
            choices, loss_weights = state[prefix + "_extra_state"].tensor_split([3])
            state[prefix + "_extra_state"] = choices
            state[prefix + "graph_part._extra_state"] = loss_weights
            state[prefix + "graph_part.table"] = state.pop(prefix + "table")
            state[prefix + "item_part.item_state"] = state.pop(prefix + "item_state")
        super()._load_from_state_dict(state, prefix, *rest)
