"""AdaGCL (Jiang, Huang and Huang, KDD 2023): a contrast between two learned views of the graph."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.functional import mean_of_kept
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.adagcl_views import Autoencoder, Gate, LoopedGraph
from recbole_siurec.models.general.settings import AdaGCLSettings
from recbole_siurec.nn.losses import info_nce


class AdaGCL(GraphRecommender):
    Settings: TypeAlias = AdaGCLSettings
    settings: AdaGCLSettings
    search_space = """
        cl_weight choice [0.01, 0.1, 1]
        temperature choice [0.2, 0.5]
        sparsity_weight choice [1e-4, 1e-2]
    """
    trainer = "recbole_siurec.models.general.alternating:AdaGCLTrainer"
    needs_trainer = True
    tables_per_layer = 12
    gathers_bfloat16 = False
    squares_per_layer = 20
    first_table: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.looped = LoopedGraph(self.graph, self.n_users)
        self.autoencoder = Autoencoder(self.new_table(self.table.shape[1]))
        self.gates = [
            Gate(self.table.shape[1], self.settings.gate_low, self.settings.gate_high)
            for _ in range(self.n_layers)
        ]
        self.denoiser = nn.ModuleList(self.gates)
        # The authors' denoiser trains on these for ever, and so learns next to nothing.
        self.register_buffer("first_table", self.table.detach().clone())

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def _encode(self, table: Tensor, values: Tensor) -> Tensor:
        return self.looped.encode(self.kernels, table, self.n_layers, lambda *_: values)

    def layers(self, rows: Rows) -> list[Tensor]:
        layers = self.looped.layers(
            self.kernels, self.table, self.n_layers, lambda *_: self.looped.plain
        )
        return [layer.index_select(0, rows.nodes) for layer in layers]

    def output(self, rows: Rows) -> Tensor:
        return self._encode(self.table, self.looped.plain).index_select(0, rows.nodes)

    @torch.no_grad()
    def draw_graph(self) -> Tensor:
        encoded = self._encode(self.autoencoder.table, self.looped.plain)
        return self.autoencoder.view(self.looped, encoded)

    @torch.no_grad()
    def denoised(self, layer: int, x: Tensor) -> Tensor:
        gate = self.gates[layer]
        return self.looped.normalised(gate(gate.logits(self.looped, x)))

    def two_views(self, interaction: Interaction, drawn: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's users above its items, on the drawn graph and on the denoised one."""
        nodes = torch.cat(
            [ids[: self.settings.contrast_rows] for ids in self.nodes(interaction)[:2]]
        )
        second = self.looped.encode(self.kernels, self.table, self.n_layers, self.denoised)
        return self._encode(self.table, drawn).index_select(0, nodes), second.index_select(0, nodes)

    def contrast(self, first: Tensor, second: Tensor) -> Tensor:
        return info_nce(
            self.kernels, first, second, self.settings.temperature, without_positive=True
        )

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        table, squares = self.kernels.with_square_sum(self.table)
        bpr = self.kernels.bpr(self._encode(table, self.looped.plain), *self.nodes(interaction))
        return {"bpr": bpr, "l2": self.settings.reg_weight * squares}

    def autoencoder_loss(self, interaction: Interaction) -> Tensor:
        generator, (users, positives, negatives) = self.autoencoder, self.nodes(interaction)
        x, divergence = generator.sample(self._encode(generator.table, self.looped.plain))
        known, unknown = (generator.logits(x, users, items) for items in (positives, negatives))
        return (
            (softplus(-known) + softplus(unknown)).mean()
            + 0.1 * mean_of_kept(divergence, self.looped.real[-len(x) :])
            + self.kernels.bpr(x, users, positives, negatives)
            + self.settings.reg_weight * generator.square_sum()
        )

    def denoiser_loss(self, interaction: Interaction, temperature: float) -> Tensor:
        penalties = [
            self.settings.reg_weight * p.square().sum() for p in self.denoiser.parameters()
        ]

        def gated(layer: int, x: Tensor) -> Tensor:
            gate = self.gates[layer]
            logits = gate.logits(self.looped, x)
            open_share = mean_of_kept(gate.chance_open(logits, temperature), self.looped.real)
            penalties.append(self.settings.sparsity_weight * open_share)
            return self.looped.normalised(gate(logits, temperature))

        table = self.first_table if self.settings.denoiser_table == "start" else self.table.detach()
        x = self.looped.encode(self.kernels, table, self.n_layers, gated)
        return self.kernels.bpr(x, *self.nodes(interaction)) + torch.stack(penalties).sum()
