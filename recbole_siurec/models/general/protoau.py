"""ProtoAU: XSimGCL's two views, which must agree on their assignment to learned prototypes."""

from typing import ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from typing_extensions import override

from recbole_siurec.kernels.functional import mean_of_kept, unit_rows
from recbole_siurec.models.general.settings import ProtoAUSettings
from recbole_siurec.models.general.xsimgcl import XSimGCL
from recbole_siurec.nn.losses import alignment, gather_distinct, norm_sum

_SINKHORN_TEMPERATURE = 0.05
# Below e^-60 an entry counts for nothing, and subnormal numbers are very slow.
_MIN_EXPONENT = -60


class ProtoAU(XSimGCL):
    """ProtoAU (Ou et al., arXiv 2402.02079, 2024).

    Z̃ and V are XSimGCL's views, and the rows of C are the users' K prototypes. CE is the mean
    cross-entropy of logits against targets. SK is Sinkhorn's soft assignment of the rows to the
    prototypes, which gives each prototype about the same share.

        S, S′  = Z̃[U] Cᵀ, V[U] Cᵀ
        P_user = (CE(S / τ, SK(S′)) + CE(S′ / τ, SK(S))) / 2
                 + AL(C[argmax S], C[argmax S′]) + UN(C)
        loss   = BPR(Z̃) + λ_p (P_user + P_item) + λ FRO(Z̃[u], Z̃[i])

    P_item is alike, with the items' prototypes.

    The model is partly a reconstruction, since the published code cannot run. Taking UN on the
    prototypes is this project's reading, and they are rescaled in place so that they keep learning.
    The default has two layers and a `noise` of 0.1, where the authors have three and 0.2. That the
    paper weights its three terms separately is unverified.

    Attributes:
        prototypes: The users' C and the items' C, shaped (2, n_prototypes, width).
    """

    Settings: TypeAlias = ProtoAUSettings
    settings: ProtoAUSettings
    scaled_defaults: ClassVar = {}
    search_space = """
        prototype_weight choice [1e-7, 1e-4, 1e-2, 0.1]
        n_prototypes choice [500, 2000]
        temperature choice [0.05, 0.1]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        shape = (2, self.settings.n_prototypes, self.table.shape[1])
        self.prototypes = nn.Parameter(torch.empty(shape))
        for side in self.prototypes.data:
            self.initialise(side)

    @override
    def after_step(self) -> None:
        for side in self.prototypes.data:
            side.copy_(unit_rows(side))  # in place, so that the optimiser goes on training them

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        output, layer = self.two_views(batch.rows)
        user_ids, item_ids = batch.distinct_ids(settings.contrast_rows)
        user_prototypes, item_prototypes = self.prototypes
        user_loss = self._prototype_loss(user_prototypes, output, layer, user_ids)
        item_loss = self._prototype_loss(item_prototypes, output, layer, item_ids)
        return {
            "bpr": kernels.bpr(output, *batch.triples),
            "prototypes": settings.prototype_weight * (user_loss + item_loss),
            "l2": settings.reg_weight * norm_sum(kernels, output, batch.users, batch.positives),
        }

    def _prototype_loss(
        self, prototypes: Tensor, first_view: Tensor, second_view: Tensor, ids: Tensor
    ) -> Tensor:
        """Return P for one side, whose distinct nodes in the batch are `ids`."""
        first, keep = gather_distinct(self.kernels, first_view, ids)
        second, _ = gather_distinct(self.kernels, second_view, ids)
        first_scores = first @ prototypes.T
        second_scores = second @ prototypes.T

        def predict(scores: Tensor, target_scores: Tensor) -> Tensor:
            logits = scores / self.settings.temperature
            return cross_entropy(logits, sinkhorn(target_scores, keep=keep), reduction="none")

        first_losses = predict(first_scores, second_scores)
        second_losses = predict(second_scores, first_scores)
        first_nearest = prototypes[first_scores.argmax(1)]
        second_nearest = prototypes[second_scores.argmax(1)]
        return (
            mean_of_kept(first_losses + second_losses, keep) / 2
            + alignment(first_nearest, second_nearest, keep)
            + self.kernels.uniformity(prototypes)
        )


@torch.no_grad()
def sinkhorn(scores: Tensor, iterations: int = 3, keep: Tensor | None = None) -> Tensor:
    """Assign rows softly to columns, so that all columns get about the same share.

    Args:
        scores: How well each row suits each column, shaped (rows, columns).
        iterations: How often the columns and then the rows are rescaled.
        keep: A mask of the rows that count. `None` counts all.

    Returns:
        The assignments, shaped like `scores`. A row sums to 1, or is zero outside `keep`.
    """
    is_kept = scores.new_ones(len(scores)) if keep is None else keep.to(scores)
    n_rows = is_kept.sum()
    n_columns = scores.shape[1]
    exponents = (scores - scores.amax(1, keepdim=True)).div_(_SINKHORN_TEMPERATURE)
    weights = exponents.clamp_min_(_MIN_EXPONENT).exp_()
    # Only the two vectors of factors are updated, and the matrix is scaled once, at the end.
    row_factors = is_kept
    column_factors = weights.new_ones(n_columns)
    for _ in range(iterations):
        column_sums = column_factors * (row_factors @ weights)
        column_factors /= n_columns * (column_sums + 1e-8)
        row_factors = is_kept / (n_rows * (weights @ column_factors))
    return weights.mul_(column_factors).mul_(n_rows * row_factors[:, None])
