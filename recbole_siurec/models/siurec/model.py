"""SIURec: uniformity on each layer's sub-interests, weighted in one shot."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.batch import Batch
from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.models.siurec.negatives import (
    with_all_items,
    with_hardest_negatives,
)
from recbole_siurec.models.siurec.one_shot import GradientWindow
from recbole_siurec.models.siurec.penalties import (
    compute_reach,
    hard_negative_factor,
    relative_degrees,
    scaled_reg_weight,
    weighted_squares,
)
from recbole_siurec.models.siurec.settings import SIURecSettings
from recbole_siurec.models.siurec.start import als_vectors, as_table, usual_settings
from recbole_siurec.nn.propagation import layer_sum, linear_layers

logger = logging.getLogger(__name__)

_NEGLIGIBLE_OMEGA = 1e-3
# The ranges of BPR and of the uniformity. The code's second is that of one layer.
_CODE_RANGES = (0.6943, 7.48)
_PAPER_RANGES = (2.0, 8.0)


class _UnweightedTerms(NamedTuple):
    """One batch's loss terms, before α_U, ω and the L2's weight are applied."""

    ranking: dict[str, Tensor]
    uniformities: dict[int, Tensor]  # U_l by l
    squares: Tensor


def _record(window: GradientWindow, batch: Batch, of_bpr: Tensor, by_layer: list[Tensor]) -> None:
    """Give the `window` the rows of the table's gradients at a batch's users and positive items."""
    nodes = batch.rows.nodes[torch.cat([batch.users, batch.positives])]
    window.add(of_bpr[nodes], [gradient[nodes] for gradient in by_layer])


class SIURec(GraphRecommender):
    """SIURec (Ma, Lian and Song, "Sub-Interest-Aware Representation Uniformity").

    Each layer adds a coarse sub-interest C and a fine one F. X⁰ is the table, and the rest of the
    notation is that of `GraphRecommender`.

        Cˡ   = Â Xˡ
        s_ab = (1 + cos(Cˡ_a, Cˡ_b)) / 2               on each edge
        Fˡ_a = Σ_b s_ab Xˡ_b / Σ_b s_ab
        Xˡ⁺¹ = Cˡ + Fˡ                                 Z = X⁰ + … + Xᴸ

        U_l  = UN(Fˡ[U]) + UN(Fˡ[I])
        loss = BPR(Z) + α_U Σ_l ω_l U_l + λ SQ(X⁰)

    α_U and ω are solved once, from the gradients of a short window of steps at the start of
    training. ω is the mix of layers with the smallest gradient, and α_U balances the uniformity's
    gradient against BPR's. Both are logged, and saved with the model.

    The published loss learns slowly from a random table, so after the window a default run departs
    from the paper. `start_sweeps: 0` switches all of these steps off:

    - The table is replaced by 8 sweeps of ALS, with every row scaled to the length 0.3.
    - A pair's negative is the highest scored of n random items, since after such a start one random
      item teaches almost nothing. There is one for every 500 items, and at most 64.
    - Each batch is trained on the graph without its own pairs, as a held-out pair is not in the
      graph either.
    - Up to half of the L2 is spread over the users and items by their degrees, since an even L2
      holds back the rare items of a large log.
    - The solved α_U is cut to 0.2, and on large data to 0.07. More undoes the start.
    - The training is a cosine from the rate 0.025, with at most 8 batches an epoch. It has 360
      steps up to 500,000 pairs, and fewer on more data, down to 60.

    Data is large from 700,000 pairs. Below that, the limit of n (down to 4), the share of the L2
    and the cut of α_U move with the square of the size. These rules were chosen on the validation
    data of ml-100k, Beauty, ML-1M, Gowalla, Globo and Yelp2018.

    Hard negatives, the L2 by degree and the uniformity all work against popular items, which harms
    some data. So the first epoch is also trained with gentle settings: one candidate for every
    5,000 items but at least two, an even L2 and no uniformity. The run goes on with them if they
    are more than 5% better on validation. Setting `graph_trials` leaves this out.

    On small data (below 65,536 pairs) and on thin data (where many users or items have only a pair
    or two), no one L2 or α_U suits all sets. There, and after a random start, probes choose
    `reg_weight`, `alpha_factor`, `reach_weight` and `hide_batch` instead, one at a time. A probe is
    a training of about 80 steps, scored on up to 8,192 validation users. Unless `start_sweeps` is
    given, one last probe starts from ALS, and decides the start. After a random start the rate is
    0.2 / √(λ × the table's entries), and at most 0.6. Neither probes nor gentle settings are tried
    without validation data, under a plain `Trainer`, or in a run of at most four times
    `probe_epochs` epochs.

    A value that you give is kept. The others are `chosen` in `result.json`, and a refit takes them
    over. With `reg_weight` and `start_sweeps: 0` the loss is the published one, and with
    `graph_trials: 0` nothing is probed. `--recipe=paper` has the settings of the reproduction.

    Even then, the model departs from the paper or from the authors' code in these ways:

    - The epoch and the settings are chosen on validation, where the authors watched the test set.
    - The recipe takes large batches at a high rate on a cosine, where they take batches of 1,024 at
      1e-3. An epoch is a pass over the pairs, where theirs is 40 batches drawn by user.
    - The recipe's L2 is tuned for each set. Theirs is 2.5e-5, on the tables in the paper and on the
      batch in the code.
    - The uniformity looks at a batch's first 1,024 pairs, which is their whole batch.
    - s is taken on the edges, as in the code. Equation 8 reads as all pairs.
    - The items' F follows the paper and the code's earlier revision. The latest revision pairs the
      items' rows with the wrong edges' weights.
    - Distances are squared and BPR is softplus(negative − positive), as in the code. Equations 6
      and 12 print the distances unsquared, and equation 13 reverses the sign.
    - The first α_U and the losses' ranges are the code's. The paper has 1, and the ranges 2 and 8.
    - ω is solved exactly, where they approximate it.
    - An undefined setting stops the published code. Here it equals the first α_U, and so cancels.
    - On small data the solved α_U swamps BPR, so it is scaled down below `full_alpha_pairs`. The
      paper's sets are too large for that to apply.

    Attributes:
        alpha_u: α_U. Until it is solved, it is `initial_alpha_u`.
        omega: ω, with a weight for each uniformity term.
        started: Whether the window and the start are past, or there is neither.
        start_sweeps: The sweeps of ALS that training starts from, as given or chosen.
        n_candidates: Of how many items a pair's negative is the hardest.
        seed: The seed of the start from ALS.
        reg_weight: λ, as given, probed, or scaled to the data.
        alpha_factor: The factor on the solved α_U, as given or chosen.
        reach_weight: The weight of `reach` in the L2 term, as given or probed.
        degree_share: The share of the L2 that follows `relative_degrees`, as given or chosen.
        hide_batch: Whether a batch trains on the graph without it, as given or chosen.
        reach: Each node's Σ 1 / degree² over its neighbours, shaped (nodes,).
        relative_degrees: Each node's degree over the mean degree of its side, shaped (nodes,).
        chosen: The values of the settings that were left empty, which a refit takes over.
    """

    Settings: TypeAlias = SIURecSettings
    settings: SIURecSettings
    search_space = """
        reg_weight choice [2e-6, 8e-6, 3e-5, 1e-4]
        alpha_factor choice [0.25, 1, 2]
    """
    trainer = "recbole_siurec.models.siurec.trainer:SIURecTrainer"
    tables_per_layer = 5
    reach: Tensor
    relative_degrees: Tensor
    _is_in_window = False  # The window has no hard negatives, hidden batches or L2 by degree.

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.needs_trainer = settings.variant == "CW"
        self.register_buffer("reach", compute_reach(self.interactions), persistent=False)
        degrees = relative_degrees(self.interactions)
        self.register_buffer("relative_degrees", degrees, persistent=False)
        self.seed: int = config["seed"]
        self.use_choices({})

        self.alpha_u = settings.alpha_u or 0.0
        if settings.solves_alpha:
            self.alpha_u = settings.initial_alpha_u
        self.omega = list(settings.omega or [1.0] * settings.n_terms)
        self.started = not settings.solves_weights and settings.start_sweeps == 0

    @override
    def layers(self, rows: Rows) -> list[Tensor]:
        if self.settings.variant == "CSI":  # it has no fine branch
            return super().layers(rows)
        kernels = self.kernels
        x: Tensor = self.table
        layers = []
        for depth in range(1, self.n_layers + 1):
            x, layer, _ = kernels.sub_interest_layer(self.graph, x, rows, depth == self.n_layers)
            layers.append(layer)
        return [*layers, x]

    @override
    def output(self, rows: Rows) -> Tensor:
        if self.settings.variant == "CSI" or is_custom(type(self).layers):
            return layer_sum(self.layers(rows))
        # This holds no layer by itself, and so needs half the memory.
        no_ids = rows.nodes[:0]
        return self.kernels.sub_interest_sum(self.graph, self.table, rows, self.n_layers, no_ids)[0]

    # The loss

    @override
    def batch(self, interaction: Interaction) -> Batch:
        batch = super().batch(interaction)
        return with_all_items(self, batch) if self._picks_hard_negatives else batch

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        terms = self._unweighted_terms(self.batch(interaction), all_layers=False)
        return self._apply_weights(terms)

    def ranking_terms(self, batch: Batch, output: Tensor) -> dict[str, Tensor]:
        """Compute the loss terms on the final vectors. A subclass adds its terms here.

        Args:
            batch: The batch.
            output: Z at `batch.rows`.

        Returns:
            Weighted scalars by name. One must be `bpr`, against which α_U is balanced.
        """
        return {"bpr": self.kernels.bpr(output, *batch.triples)}

    def _apply_weights(self, terms: _UnweightedTerms) -> dict[str, Tensor]:
        uniformity = terms.squares.new_zeros(())
        for layer, layer_uniformity in terms.uniformities.items():
            uniformity = uniformity + self.omega[layer] * layer_uniformity
        return terms.ranking | {
            "uniformity": self.alpha_u * uniformity,
            "l2": self.reg_weight * terms.squares,
        }

    def _unweighted_terms(self, batch: Batch, all_layers: bool) -> _UnweightedTerms:
        """Compute a batch's terms. A U_l with a negligible ω is skipped, unless `all_layers`."""
        user_ids, item_ids = batch.distinct_ids(self.settings.uniformity_rows)
        ids = torch.cat([user_ids, item_ids]).clamp_min(0)
        output, table_squares, interests = self._propagate(batch, ids)
        if self._picks_hard_negatives:
            batch = with_hardest_negatives(self, batch, output, self.n_candidates)
        squares = self._penalised_squares(batch, table_squares)

        # Where shapes are fixed, the repeats are still there, marked as -1.
        keep_users = user_ids >= 0 if batch.keeps_shapes else None
        keep_items = item_ids >= 0 if batch.keeps_shapes else None
        kernels = self.kernels
        uniformities = {}
        for layer, weight in enumerate(self.omega):
            if all_layers or weight >= _NEGLIGIBLE_OMEGA:
                users, items = interests[layer].split([len(user_ids), len(item_ids)])
                user_uniformity = kernels.uniformity(users, keep_users)
                uniformities[layer] = user_uniformity + kernels.uniformity(items, keep_items)
        return _UnweightedTerms(self.ranking_terms(batch, output), uniformities, squares)

    def _propagate(self, batch: Batch, ids: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return Z at the batch's rows, SQ(X⁰), and what each U_l looks at, at those of `ids`."""
        kernels = self.kernels
        graph = self._training_graph(batch)
        if self.settings.variant == "CSI":
            table, squares = kernels.with_square_sum(self.table)
            layers = linear_layers(kernels, graph, table, batch.rows, self.n_layers)
            output = layer_sum(layers)
            return output, squares, [layer.index_select(0, ids) for layer in layers[1:]]
        output, squares, interests = kernels.sub_interest_sum(
            graph, self.table, batch.rows, self.n_layers, ids
        )
        if self.settings.variant == "UU":
            interests = [output.index_select(0, ids)]
        return output, squares, interests

    def _training_graph(self, batch: Batch) -> Graph:
        """Return the graph that a batch is trained on.

        A held-out pair is in nobody's layers. With `hide_batch`, neither is a pair in training.
        """
        if self._is_in_window or not self.hide_batch:
            return self.graph
        nodes = batch.rows.nodes
        return self.graph.without(nodes[batch.users], nodes[batch.positives])

    @property
    def _picks_hard_negatives(self) -> bool:
        return self.n_candidates > 1 and not self._is_in_window

    def _penalised_squares(self, batch: Batch, table_squares: Tensor) -> Tensor:
        """Return what λ multiplies: the squares of the table or the batch, weighted by node."""
        if self.settings.reg_form == "batch":
            nodes = batch.rows.nodes[batch.all_ids]
            squares = self.n_ranks * self.kernels.row_square_sum(self.table, nodes)
            if not self.reach_weight:
                return squares
            # The batch's share of the data brings the reach term to the same scale.
            share = self.n_ranks * batch.size / self.interactions.nnz
            by_reach = weighted_squares(self.table, self.reach, self.graph.pool)
            return squares + share * self.reach_weight * by_reach
        # `table_squares` costs nothing, but in the window its backward pass would enter a layer.
        if not (self._is_in_window or self.degree_share or self.reach_weight):
            return table_squares
        weights = 1 + self.reach_weight * self.reach
        if not self._is_in_window:
            weights += self.degree_share * (self.relative_degrees - 1)
        return weighted_squares(self.table, weights, self.graph.pool)

    # The one-shot weighting

    @override
    def calculate_loss(self, interaction: Interaction) -> Tensor:
        # A plain RecBole trainer knows nothing of the weighting, so its first step is the start.
        if not (self.started or self.needs_trainer) and torch.is_grad_enabled():
            with torch.autocast(self.place.device.type, enabled=False):  # the kernels take float32
                self.run_window(torch.optim.Adam(self.parameters()))
                self.start_from(self.usual_choices())
        return super().calculate_loss(interaction)

    def run_window(self, optimizer: torch.optim.Optimizer) -> None:
        """Solve those of α_U and ω that are not given, by steps of `optimizer` on the table."""
        if self.settings.solves_weights:
            self._is_in_window = True
            self._solve_weights(optimizer)
            self._is_in_window = False
        self.started = True

    def _solve_weights(self, optimizer: torch.optim.Optimizer) -> None:
        """Train the window's steps with `optimizer`, and set α_U and ω from their gradients.

        The solved α_U depends on how far training has gone. So the window has its own rate and
        batch size, and the optimiser gets its rates back afterwards.
        """
        settings = self.settings
        logger.debug(f"Solving the loss weights in {settings.window_steps} steps")
        rates = [group["lr"] for group in optimizer.param_groups]
        for group in optimizer.param_groups:
            group["lr"] = settings.window_learning_rate
        window = GradientWindow()
        optimizer.zero_grad()
        for interaction in self.drawn_batches(settings.window_steps, settings.window_batch_size):
            self._backward_in_window(interaction, window)
            optimizer.step()
            optimizer.zero_grad()
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.adopt_weights(window)

    def record_gradients(self, interaction: Interaction, window: GradientWindow) -> None:
        """Record the gradients of BPR and of each U_l, at a batch's users and positive items.

        Args:
            interaction: The batch.
            window: Where they are recorded.
        """
        batch = self.batch(interaction)
        terms = self._unweighted_terms(batch, all_layers=True)
        by_layer = [self._table_gradient(term) for term in terms.uniformities.values()]
        _record(window, batch, self._table_gradient(terms.ranking["bpr"]), by_layer)

    def _backward_in_window(self, interaction: Interaction, window: GradientWindow) -> None:
        """Record a batch's gradients, and give each parameter the gradient of the whole loss.

        Adding up the recorded gradients spares a further backward pass through the layers.
        """
        batch = self.batch(interaction)
        terms = self._unweighted_terms(batch, all_layers=True)
        by_layer = [self._table_gradient(term) for term in terms.uniformities.values()]
        terms.ranking.pop("bpr").backward(retain_graph=True)
        total = self.table.grad
        assert total is not None
        _record(window, batch, total, by_layer)
        for weight, gradient in zip(self.omega, by_layer, strict=True):
            total.add_(gradient, alpha=self.alpha_u * weight)
        torch.stack([self.reg_weight * terms.squares, *terms.ranking.values()]).sum().backward()

    def _table_gradient(self, term: Tensor) -> Tensor:
        return torch.autograd.grad(term, self.table, retain_graph=True)[0]

    def adopt_weights(self, window: GradientWindow) -> None:
        """Take α_U and ω from the gradients in `window`, except where the settings give them."""
        settings = self.settings
        if settings.solves_alpha:
            # On small data the solved α_U swamps BPR. Probes start from the smaller value.
            small_data_factor = min(1.0, self.interactions.nnz / settings.full_alpha_pairs) ** 3
            factor = self.alpha_factor * small_data_factor
            self.alpha_u = factor * window.alpha(*self._loss_ranges())
        if settings.solves_omega:
            self.omega = window.omega()
        logger.debug("Solved weights: %s", self.describe_weights())

    def describe_weights(self) -> str:
        """Return α_U and ω as a message shows them."""
        omega = ", ".join(f"{weight:.3g}" for weight in self.omega)
        return f"alpha_u = {self.alpha_u:.4g}, omega = ({omega})"

    def _loss_ranges(self) -> tuple[float, float]:
        if self.settings.loss_ranges == "paper":
            return _PAPER_RANGES
        bpr_range, layer_range = _CODE_RANGES
        return bpr_range, layer_range * self.settings.n_terms

    # What is chosen and stored

    def usual_choices(self) -> dict[str, Any]:
        """Return values for the empty settings that go with a start from ALS, after the window."""
        settings = self.settings
        if settings.start_sweeps == 0:
            return {}
        choices = usual_settings(self.interactions, self.alpha_u)
        if not settings.solves_alpha:
            del choices["alpha_factor"]
        return {key: value for key, value in choices.items() if getattr(settings, key) is None}

    def use_choices(self, chosen: Mapping[str, Any]) -> None:
        """Take the values of empty settings from `chosen`. The others are then as published."""
        self.chosen = dict(chosen)
        settings = self.settings.model_copy(update=self.chosen)
        self.n_candidates = settings.negative_candidates or 1
        self.reg_weight = scaled_reg_weight(self.graph.n_nodes, self.interactions.nnz)
        self.reg_weight *= hard_negative_factor(self.n_candidates)
        if settings.reg_weight is not None:
            self.reg_weight = settings.reg_weight
        self.alpha_factor = 1.0 if settings.alpha_factor is None else settings.alpha_factor
        self.reach_weight = settings.reach_weight or 0.0
        self.degree_share = settings.degree_share or 0.0
        self.hide_batch = bool(settings.hide_batch)
        self.start_sweeps = settings.start_sweeps or 0

    @torch.no_grad()
    def start_from(self, chosen: Mapping[str, Any]) -> None:
        """Go on from the end of the window under the `chosen` settings, which scale α_U too."""
        self.use_choices(chosen)
        self.alpha_u *= chosen.get("alpha_factor", 1)
        if self.start_sweeps:
            vectors = als_vectors(
                self.kernels, self.interactions, self.table, self.start_sweeps, self.seed
            )
            self.table.copy_(as_table(*vectors))

    @override
    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"weights": {"alpha_u": self.alpha_u, "omega": self.omega}}
        if self.chosen:
            summary["chosen"] = self.chosen
        return summary

    @override
    def get_extra_state(self) -> Tensor:
        # The weights travel in the state dict, so that every kind of checkpoint holds them.
        return torch.tensor([self.started, self.alpha_u, *self.omega], dtype=torch.float64)

    @override
    def set_extra_state(self, state: Tensor) -> None:
        started, self.alpha_u, *self.omega = state.tolist()
        self.started = bool(started)
