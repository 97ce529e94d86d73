"""SIURec (Ma, Lian and Song): uniformity on each layer's sub-interests, weighted in one shot."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.arrays.matrices import degree_scaled, pair_matrix
from recbole_siurec.base.recommender import Batch, GraphRecommender
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.models.siurec.one_shot import GradientWindow
from recbole_siurec.models.siurec.settings import SIURecSettings
from recbole_siurec.nn.propagation import layer_sum, linear_layers, sub_interest_layers

_NEGLIGIBLE_OMEGA = 1e-3
_DENSE_DEGREE = 32
_MOST_SCALED_L2 = 1e-4  # more pulls the tables of tiny data to zero


def scaled_reg_weight(n_nodes: int, n_interactions: int) -> float:
    """Where the probes start: BPR is a mean over the data, and sparse data needs more."""
    mean_degree = min(_DENSE_DEGREE, 2 * n_interactions / n_nodes)
    return min(_MOST_SCALED_L2, 32 / (n_interactions * mean_degree**0.5))


def reach_of(pairs: sp.csr_array) -> Tensor:
    """For each node, the sum of its squared shares in its neighbours' means.

    F hands a node with one neighbour that neighbour's whole row. So one row can memorise all such
    pairs, and the plain L2 charges it just once.
    """
    sides = degree_scaled(pairs, 0, 2).sum(1), degree_scaled(pairs, 2, 0).sum(0)
    return torch.from_numpy(np.concatenate(sides))


class SIURec(GraphRecommender):
    Settings: TypeAlias = SIURecSettings
    settings: SIURecSettings
    search_space = """
        reg_weight choice [2e-6, 8e-6, 3e-5, 1e-4]
        alpha_factor choice [0.25, 1, 2]
    """
    trainer = "recbole_siurec.models.siurec.trainer:SIURecTrainer"
    tables_per_layer = 5
    reach: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.needs_trainer = settings.variant == "CW"
        scaled = scaled_reg_weight(self.graph.n_nodes, self.interactions.nnz)
        self.reg_weight = scaled if settings.reg_weight is None else settings.reg_weight
        self.reach_weight: float = settings.reach_weight or 0.0
        self.register_buffer("reach", reach_of(self.interactions), persistent=False)
        self.hide_batch = bool(settings.hide_batch)
        self.probed = settings.probed
        self.chosen: dict[str, Any] = {}
        # The solved α_U swamps BPR on small data; probes start from this, and may leave it.
        self.small_data_factor = min(1.0, self.interactions.nnz / settings.full_alpha_pairs) ** 3
        self.alpha_factor: float = 1.0 if settings.alpha_factor is None else settings.alpha_factor

        n_terms, code_ranges = settings.n_terms, settings.loss_ranges == "code"
        self.loss_ranges = (0.6943, 7.48 * n_terms) if code_ranges else (2.0, 8.0)
        self.solves_alpha, self.solves_omega = settings.solves_alpha, settings.solves_omega
        self.alpha_u: float = (
            settings.initial_alpha_u if self.solves_alpha else settings.alpha_u or 0.0
        )
        self.omega: list[float] = list(settings.omega or [1.0] * n_terms)
        self.solved = not (self.solves_alpha or self.solves_omega)

    def layers(self, rows: Rows) -> list[Tensor]:
        if self.settings.variant == "CSI":
            return super().layers(rows)
        return sub_interest_layers(self.kernels, self.graph, self.table, rows, self.n_layers)[0]

    def output(self, rows: Rows) -> Tensor:
        return layer_sum(self.layers(rows))

    def _graph_for(self, batch: Batch) -> Graph:
        """A held-out pair is in no one's layers, and with `hide_batch` neither is a trained one."""
        if not self.hide_batch:
            return self.graph
        users, items = (batch.rows.nodes[ids].cpu() for ids in (batch.users, batch.positives))
        hidden = pair_matrix(users, items - self.n_users, self.interactions.shape)
        return Graph(self.interactions > hidden).to(self.table.device)

    def _propagated(self, batch: Batch, places: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The output, the table's sum of squares, and at `places` what is to be spread."""
        kernels, variant = self.kernels, self.settings.variant
        graph, rows = self._graph_for(batch), batch.rows
        if variant == "CSI":
            table, squares = kernels.with_square_sum(self.table)
            layers = linear_layers(kernels, graph, table, rows, self.n_layers)
            return layer_sum(layers), squares, [x.index_select(0, places) for x in layers[1:]]
        output, squares, interests = kernels.sub_interest_sum(
            graph, self.table, rows, self.n_layers, places
        )
        return output, squares, [output.index_select(0, places)] if variant == "UU" else interests

    def _unweighted(
        self, batch: Batch, every_layer: bool
    ) -> tuple[dict[str, Tensor], dict[int, Tensor], Tensor]:
        """The ranking terms, each needed layer's uniformity, and the sum of squares."""
        kernels, sides = self.kernels, batch.distinct(self.settings.uniformity_rows)
        output, squares, targets = self._propagated(batch, torch.cat(sides).clamp_min(0))
        if self.settings.reg_form == "batch":
            nodes = batch.rows.nodes[batch.everything]
            squares = self.n_ranks * kernels.row_square_sum(self.table, nodes)
        if self.reach_weight:
            squares = squares + self.reach_weight * self._reaching_squares(batch)
        keeps = [ids >= 0 if batch.keeps_shapes else None for ids in sides]
        uniformities = {
            layer: torch.add(*map(kernels.uniformity, target.split([*map(len, sides)]), keeps))
            for layer, (target, weight) in enumerate(zip(targets, self.omega, strict=False))
            if every_layer or weight >= _NEGLIGIBLE_OMEGA
        }
        return self.ranking_terms(batch, output), uniformities, squares

    def _reaching_squares(self, batch: Batch) -> Tensor:
        """On the scale of the L2 term's form."""
        squares = self.reach @ torch.linalg.vecdot(self.table, self.table)
        share = self.n_ranks * len(batch.users) / self.interactions.nnz
        return share * squares if self.settings.reg_form == "batch" else squares

    def ranking_terms(self, batch: Batch, output: Tensor) -> dict[str, Tensor]:
        return {"bpr": self.kernels.bpr(output, batch.users, batch.positives, batch.negatives)}

    def _weighted(
        self, ranking: dict[str, Tensor], uniformities: dict[int, Tensor], squares: Tensor
    ) -> dict[str, Tensor]:
        spread = sum(
            (self.omega[layer] * u for layer, u in uniformities.items()), squares.new_zeros(())
        )
        return ranking | {"uniformity": self.alpha_u * spread, "l2": self.reg_weight * squares}

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return self._weighted(*self._unweighted(self.batch(interaction), every_layer=False))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The entry for a plain RecBole trainer, which knows nothing of the weighting."""
        if not (self.solved or self.needs_trainer) and torch.is_grad_enabled():
            self.solve_weights(torch.optim.Adam(self.parameters()))
        return super().calculate_loss(interaction)

    def observe(self, interaction: Interaction, window: GradientWindow) -> Tensor:
        """Add a batch's gradients to `window`, and return its loss."""
        batch = self.batch(interaction)
        ranking, uniformities, squares = self._unweighted(batch, every_layer=True)
        nodes = batch.rows.nodes[torch.cat([batch.users, batch.positives])]
        gradients = [
            torch.autograd.grad(term, self.table, retain_graph=True)[0][nodes]
            for term in (ranking["bpr"], *uniformities.values())
        ]
        window.add(gradients[0], gradients[1:])
        return torch.stack(list(self._weighted(ranking, uniformities, squares).values())).sum()

    def adopt(self, window: GradientWindow) -> None:
        if self.solves_alpha:
            factor = self.alpha_factor * self.small_data_factor
            self.alpha_u = factor * window.alpha(*self.loss_ranges)
        if self.solves_omega:
            self.omega = window.omega()
        self.solved = True
        omega = ", ".join(f"{weight:.3g}" for weight in self.omega)
        self.logger.info(f"Solved weights: alpha_u = {self.alpha_u:.4g}, omega = ({omega})")

    def solve_weights(self, optimizer: torch.optim.Optimizer) -> None:
        """Train the window with `optimizer`, at the window's own rate, and keep its weights."""
        self.logger.info(f"Solving the loss weights in {self.settings.window_steps} steps")
        window, rates = GradientWindow(), [group["lr"] for group in optimizer.param_groups]
        for group in optimizer.param_groups:
            group["lr"] = self.settings.window_learning_rate
        optimizer.zero_grad()
        for interaction in self.drawn_batches(
            self.settings.window_steps, self.settings.window_batch_size
        ):
            self.observe(interaction, window).backward()
            optimizer.step()
            optimizer.zero_grad()
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.adopt(window)

    def use_penalties(self, chosen: dict[str, Any]) -> None:
        """What probes chose. A refit is given `self.chosen`."""
        self.chosen = dict(chosen)
        for name in chosen.keys() & {"reg_weight", "hide_batch", "alpha_factor", "reach_weight"}:
            setattr(self, name, chosen[name])

    def summary(self) -> dict[str, Any]:
        chosen = {"chosen": self.chosen} if self.chosen else {}
        return {"weights": {"alpha_u": self.alpha_u, "omega": self.omega}} | chosen

    def get_extra_state(self) -> Tensor:
        """The weights travel in the state dict, so every kind of checkpoint holds them."""
        return torch.tensor([self.solved, self.alpha_u, *self.omega], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        solved, self.alpha_u, *self.omega = state.tolist()
        self.solved = bool(solved)
