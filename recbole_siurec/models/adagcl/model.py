"""AdaGCL: a contrast between two learned views of the graph."""

from typing import ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import softplus
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity, PerPair
from recbole_siurec.kernels.functional import mean_of_kept
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.adagcl.settings import AdaGCLSettings
from recbole_siurec.models.adagcl.views import Autoencoder, Gate, LayerWeights, LoopedGraph
from recbole_siurec.nn.losses import info_nce

_DIVERGENCE_WEIGHT = 0.1


class AdaGCL(GraphRecommender):
    """AdaGCL (Jiang, Huang and Huang, KDD 2023), in the form of its authors' code.

    enc(G) is the sum of the table and its L layers on a graph G, and Ā is the normalised A + I. An
    autoencoder draws the graph G₁, and a denoiser gates the entries of Ā to give G₂. DCL is NCE
    over the batch's users and items together, with the positive left out of the denominator.

        Z = enc(Ā)        V₁ = enc(G₁)        V₂ = enc(G₂)

    Its trainer takes three steps on each batch, where V′ is a view after the first step:

        1.  λ_cl DCL(V₁, V₂)
        2.  λ_ib (DCL(V₁′, sg(V₁)) + DCL(V₂′, sg(V₂)))
        3.  BPR(Z) + λ SQ(E⁰), with the autoencoder's and the denoiser's own losses

    A plain `Trainer` is refused. An empty `cl_weight` is scaled to the data, from 0.1 if it is
    sparse to 0.005 if it is dense. An empty `reg_weight` is 2 divided by the number of training
    pairs.

    - As in the code, the denoiser trains on the table's start values, and so learns next to
      nothing. `denoiser_table: trained` gives it the present ones.
    - Unlike in the code, any number of layers works, and a drawn graph with no entry is replaced by
      the whole one.
    - That the paper has no second phase is unverified.

    Attributes:
        looped_graph: The entries of A + I.
        autoencoder: The generator of G₁.
        gates: The generator of G₂, with a gate for each layer.
        denoiser: Those gates as one module.
        first_table: The table's start values. The authors' denoiser trains on these for ever, and
            so learns next to nothing.
    """

    Settings: TypeAlias = AdaGCLSettings
    settings: AdaGCLSettings
    scaled_defaults: ClassVar = {
        "cl_weight": ByDensity(sparse=0.1, dense=0.005),
        "reg_weight": PerPair(2.0),
    }
    search_space = """
        cl_weight choice [0.01, 0.1, 1]
        temperature choice [0.2, 0.5]
        sparsity_weight choice [1e-4, 1e-2]
    """
    trainer = "recbole_siurec.models.adagcl.trainer:AdaGCLTrainer"
    needs_trainer = True
    tables_per_layer = 12
    gathers_bfloat16 = False
    squares_per_layer = 20
    first_table: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        width = self.table.shape[1]
        self.looped_graph = LoopedGraph(self.graph, self.n_users)
        self.autoencoder = Autoencoder(self.new_table(width))
        self.gates = [
            Gate(width, settings.gate_low, settings.gate_high) for _ in range(self.n_layers)
        ]
        self.denoiser = nn.ModuleList(self.gates)
        self.register_buffer("first_table", self.table.detach().clone())

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def _encode(self, table: Tensor, weights: Tensor | LayerWeights | None = None) -> Tensor:
        """Return the sum of a table's layers for all nodes, on Ā or under other weights."""
        if weights is None:
            weights = self.looped_graph.plain_weights
        return self.looped_graph.encode(self.kernels, table, self.n_layers, weights)

    @override
    def layers(self, rows: Rows) -> list[Tensor]:
        graph = self.looped_graph
        layers = graph.layers(self.kernels, self.table, self.n_layers, graph.plain_weights)
        return [layer.index_select(0, rows.nodes) for layer in layers]

    @override
    def output(self, rows: Rows) -> Tensor:
        return self._encode(self.table).index_select(0, rows.nodes)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        table, squares = self.kernels.with_square_sum(self.table)
        bpr = self.kernels.bpr(self._encode(table), *self.nodes(interaction))
        return {"bpr": bpr, "l2": self.settings.reg_weight * squares}

    @torch.no_grad()
    def draw_graph(self) -> Tensor:
        """Draw G₁, and return its value for each entry of `looped_graph`."""
        encoded = self._encode(self.autoencoder.table)
        return self.autoencoder.draw_weights(self.looped_graph, encoded)

    @torch.no_grad()
    def _denoised_weights(self, layer: int, x: Tensor) -> Tensor:
        """Return the values of G₂ for the layer whose input is `x`."""
        gate = self.gates[layer]
        return self.looped_graph.normalise(gate(gate.logits(self.looped_graph, x)))

    def two_views(self, interaction: Interaction, drawn_graph: Tensor) -> tuple[Tensor, Tensor]:
        """Compute V₁ and V₂. Neither generator gets a gradient from them.

        Args:
            interaction: The batch.
            drawn_graph: G₁, from `draw_graph`.

        Returns:
            Two tables that hold the batch's users above its items.
        """
        users, items, _ = self.nodes(interaction)
        n_rows = self.settings.contrast_rows
        nodes = torch.cat([users[:n_rows], items[:n_rows]])
        denoised_view = self._encode(self.table, self._denoised_weights)
        drawn_view = self._encode(self.table, drawn_graph)
        return drawn_view.index_select(0, nodes), denoised_view.index_select(0, nodes)

    def contrast(self, first_view: Tensor, second_view: Tensor) -> Tensor:
        """Return DCL(first_view, second_view)."""
        temperature = self.settings.temperature
        return info_nce(self.kernels, first_view, second_view, temperature, without_positive=True)

    def autoencoder_loss(self, interaction: Interaction) -> Tensor:
        """Return the autoencoder's loss on a batch.

        It is the sum of the decoder's cross-entropy on the positive and the negative pairs, a tenth
        of the mean KL divergence, BPR on the latent vectors, and an L2 term.
        """
        autoencoder = self.autoencoder
        users, positives, negatives = self.nodes(interaction)
        latents, divergences = autoencoder.sample(self._encode(autoencoder.table))
        positive_logits = autoencoder.edge_logits(latents, users, positives)
        negative_logits = autoencoder.edge_logits(latents, users, negatives)
        is_real_node = self.looped_graph.is_real[-len(latents) :]  # the loops are the last entries
        return (
            (softplus(-positive_logits) + softplus(negative_logits)).mean()
            + _DIVERGENCE_WEIGHT * mean_of_kept(divergences, is_real_node)
            + self.kernels.bpr(latents, users, positives, negatives)
            + self.settings.reg_weight * autoencoder.square_sum()
        )

    def denoiser_loss(self, interaction: Interaction, temperature: float) -> Tensor:
        """Return the denoiser's loss: BPR under random gates, the share of open gates, and L2.

        Args:
            interaction: The batch.
            temperature: The lower it is, the nearer the random gates are to 0 or 1.
        """
        settings = self.settings
        graph = self.looped_graph
        penalties = [
            settings.reg_weight * parameter.square().sum()
            for parameter in self.denoiser.parameters()
        ]

        def draw_gated_weights(layer: int, x: Tensor) -> Tensor:
            """Also add the layer's share of open gates to the penalties."""
            gate = self.gates[layer]
            logits = gate.logits(graph, x)
            open_share = mean_of_kept(gate.chance_open(logits, temperature), graph.is_real)
            penalties.append(settings.sparsity_weight * open_share)
            return graph.normalise(gate(logits, temperature))

        table = self.first_table if settings.denoiser_table == "start" else self.table.detach()
        output = self._encode(table, draw_gated_weights)
        return self.kernels.bpr(output, *self.nodes(interaction)) + torch.stack(penalties).sum()
