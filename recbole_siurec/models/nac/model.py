"""NAC on a user-item graph: LightGCN with a searched operator in each layer."""

import time
from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.kernels import backend_for_width, choose
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.nac.operator_names import LIGHTGCN_OPERATOR, OPERATORS
from recbole_siurec.models.nac.operator_search import search_operators
from recbole_siurec.models.nac.operators import Operators
from recbole_siurec.models.nac.settings import NACSettings


class NAC(LightGCN):
    """LightGCN whose operators are searched without training a table.

    The search follows NAC (Xu et al., ICML 2023), which is for node classification. Its use for
    recommendation is this project's. Each layer mixes all operators o_k with coefficients α at
    unit length, which alone are learned, and then keeps its strongest operator o_l:

        search:     Hˡ = Σ_k α_lk o_k(Hˡ⁻¹)        minimise BPR(H⁰ + … + Hᴸ) + ρ Σ |α_lk|
        training:   Eˡ = o_l(Eˡ⁻¹)                 with LightGCN's output and loss

    With A the adjacency and D its degrees, the operators on a table H are:

        self     H                   gcn     sym on the graph with self-loops
        sym      Â H                 two     Â² H
        mean     D⁻¹ A H             high    H − Â H
        spread   A D⁻¹ H             fine    SIURec's layer
        sum      A H / ‖A‖₂

    So `sym` in every layer is LightGCN, and `self` in every layer is matrix factorisation. The
    search holds out a fifth of the training pairs. H⁰ is the SVD features of the rest, and BPR is
    taken on the held-out pairs.

    The architecture that is found is then checked against LightGCN's. Each trains for
    `check_epochs` on a cosine from the rate 0.05, and the better on validation goes on. `checked`
    in the result has both scores. There is no check without validation data, or in a run of at most
    four times `check_epochs` epochs. `reg_weight` is scaled to the data as LightGCN's is.

    Attributes:
        operators: The candidates, on the graph of all training pairs.
        architecture: The name of each layer's operator. Before the search it is LightGCN's.
        searched: Whether the architecture is final, because it was given or the search has run.
        search_seconds: How long the search took. It is 0 for a given architecture.
        check_scores: The validation score of each architecture in the trainer's check.
    """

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
        self.architecture: list[str] = [LIGHTGCN_OPERATOR] * self.n_layers
        if self.settings.architecture:
            self.architecture = list(self.settings.architecture)
        self.searched = self.settings.architecture is not None
        self.search_seconds = 0.0
        self.check_scores: dict[str, float] = {}

    def search(self) -> None:
        """Search the operators, and keep the result as `architecture`."""
        started = time.perf_counter()
        device = self.place.device
        kernels = choose(backend_for_width(self.backend, self.settings.search_rank), device)
        coefficients = search_operators(kernels, self.interactions, device, self.settings)
        self.architecture = coefficients.architecture(OPERATORS)
        self.searched = True
        self.search_seconds = time.perf_counter() - started
        self.logger.info(
            f"Found in {self.search_seconds:.1f} s: --architecture={','.join(self.architecture)}"
        )

    @override
    def layers(self, rows: Rows) -> list[Tensor]:
        kernels = self.kernels
        x: Tensor = self.table
        layers = []
        for depth, name in enumerate(self.architecture, 1):
            is_last = depth == len(self.architecture)
            # Two operators have kernels that skip what the batch does not read.
            if name == "sym":
                x, layer = kernels.linear_layer(self.graph, x, rows, is_last)
            elif name == "fine":
                x, layer, _ = kernels.sub_interest_layer(self.graph, x, rows, is_last)
            else:
                layer = x.index_select(0, rows.nodes)
                (x,) = self.operators(kernels, [name], x)
                if is_last:
                    x = x.index_select(0, rows.nodes)
            layers.append(layer)
        return [*layers, x]

    @override
    def calculate_loss(self, interaction: Interaction) -> Tensor:
        # A plain RecBole trainer knows nothing of the search, so its first step runs it.
        if not self.searched and torch.is_grad_enabled():
            self.search()
        return super().calculate_loss(interaction)

    @override
    def summary(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "chosen": super().summary().get("chosen", {}) | {"architecture": self.architecture},
            "search_seconds": self.search_seconds,
            "checked": self.check_scores,
        }

    @override
    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.searched, *map(OPERATORS.index, self.architecture)])

    @override
    def set_extra_state(self, state: Tensor) -> None:
        searched, *indices = state.tolist()
        self.searched = bool(searched)
        self.architecture = [OPERATORS[index] for index in indices]
