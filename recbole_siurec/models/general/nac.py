"""NAC (after Xu et al., ICML 2023) on a user-item graph: LightGCN with searched operators."""

import time
from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.nn.operator_search import search_operators
from recbole_siurec.nn.operators import OPERATORS, Operators


class NAC(LightGCN):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.operators = Operators(self.graph, self.interactions)
        self.architecture: list[str] = config["architecture"] or ["sym"] * self.n_layers
        self.searched: bool = config["architecture"] is not None
        self.search_seconds = 0.0
        self.search_options = {
            name: config[f"search_{name}"] for name in ("rank", "steps", "rate")
        } | {"sparsity": config["sparsity"]}

    def search(self) -> None:
        started = time.perf_counter()
        coefficients = search_operators(
            self.kernels, self.interactions, self.table.device,
            n_layers=self.n_layers, **self.search_options,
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
        return found | {"chosen": found, "search_seconds": self.search_seconds}

    def get_extra_state(self) -> Tensor:
        places = map(OPERATORS.index, self.architecture)
        return torch.tensor([self.searched, *places])

    def set_extra_state(self, state: Tensor) -> None:
        searched, *places = state.tolist()
        self.searched, self.architecture = bool(searched), [OPERATORS[at] for at in places]
