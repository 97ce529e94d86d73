"""NAC (after Xu et al., ICML 2023) on a user-item graph: LightGCN with searched operators."""

import time
from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels import choose, for_width
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.nac.operator_names import OPERATORS
from recbole_siurec.models.nac.operator_search import search_operators
from recbole_siurec.models.nac.operators import Operators
from recbole_siurec.models.nac.settings import NACSettings


class NAC(LightGCN):
    Settings: TypeAlias = NACSettings
    settings: NACSettings
    search_space = """
        n_layers choice [2, 3, 4]
        reg_weight choice [1e-5, 1e-4, 1e-3]
    """
    reads_require_pow = False
    trainer = "recbole_siurec.models.nac.trainer:NACTrainer"
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.operators = Operators(self.graph, self.interactions)
        self.searched: bool = self.settings.architecture is not None
        self.architecture: list[str] = [*(self.settings.architecture or ["sym"] * self.n_layers)]
        self.search_seconds = 0.0
        self.checked: dict[str, float] = {}  # the validation scores of the check's architectures

    def search(self) -> None:
        started, settings = time.perf_counter(), self.settings
        kernels = choose(for_width(self.backend, settings.search_rank), self.place.device)
        coefficients = search_operators(
            kernels, self.interactions, self.table.device, n_layers=self.n_layers,
            rank=settings.search_rank, steps=settings.search_steps, rate=settings.search_rate,
            sparsity=settings.sparsity,
        )  # fmt: skip
        self.architecture, self.searched = coefficients.architecture(OPERATORS), True
        self.search_seconds = time.perf_counter() - started
        self.logger.info(
            f"Found in {self.search_seconds:.1f} s: --architecture={','.join(self.architecture)}"
        )

    def layers(self, rows: Rows) -> list[Tensor]:
        x: Tensor = self.table
        layers = []
        for depth, name in enumerate(self.architecture, 1):
            last = depth == len(self.architecture)
            if name == "sym":  # these two have kernels that skip what the batch does not read
                x, layer = self.kernels.linear_layer(self.graph, x, rows, last)
            elif name == "fine":
                x, layer, _ = self.kernels.sub_interest_layer(self.graph, x, rows, last)
            else:
                layer, (x,) = x.index_select(0, rows.nodes), self.operators(self.kernels, [name], x)
                x = x.index_select(0, rows.nodes) if last else x
            layers.append(layer)
        return [*layers, x]

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The entry for a plain RecBole trainer, which knows nothing of the search."""
        if not self.searched and torch.is_grad_enabled():
            self.search()
        return super().calculate_loss(interaction)

    def summary(self) -> dict[str, Any]:
        found = {"architecture": self.architecture}
        return found | {
            "chosen": found,
            "search_seconds": self.search_seconds,
            "checked": self.checked,
        }

    def get_extra_state(self) -> Tensor:
        places = map(OPERATORS.index, self.architecture)
        return torch.tensor([self.searched, *places])

    def set_extra_state(self, state: Tensor) -> None:
        searched, *places = state.tolist()
        self.searched, self.architecture = bool(searched), [OPERATORS[at] for at in places]
