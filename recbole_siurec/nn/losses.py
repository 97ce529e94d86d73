"""Loss terms that several models share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.functional import mean_of_kept, unit_rows


def picked(kernels: Kernels, x: Tensor, ids: Tensor) -> tuple[Tensor, Tensor | None]:
    """The rows for `Batch.distinct`, and which of them count: with fixed shapes a repeat is -1."""
    if not kernels.keeps_shapes(x):
        return x.index_select(0, ids), None
    return x.index_select(0, ids.clamp_min(0)), ids >= 0


def alignment(x: Tensor, y: Tensor, keep: Tensor | None = None) -> Tensor:
    """The mean squared distance between matching unit rows."""
    return mean_of_kept((unit_rows(x) - unit_rows(y)).square().sum(1), keep)


def align_and_spread(
    kernels: Kernels, users: Tensor, items: Tensor, gamma: float, most_rows: int | None
) -> dict[str, Tensor]:
    """DirectAU's two terms, for a row of each side for each pair."""
    spread = kernels.uniformity(users[:most_rows]) + kernels.uniformity(items[:most_rows])
    return {"alignment": alignment(users, items), "uniformity": gamma / 2 * spread}


def info_nce(
    kernels: Kernels,
    x: Tensor,
    y: Tensor,
    temperature: float,
    pool: Tensor | None = None,
    without_positive: bool = False,
    keep: Tensor | None = None,
) -> Tensor:
    """Each row of x must pick its row of y, by cosine, out of `pool` or else out of y."""
    queries, positives = kernels.unit_rows(x) / temperature, kernels.unit_rows(y)
    keys = positives if pool is None else kernels.unit_rows(pool)
    matches = mean_of_kept((queries * positives).sum(1), keep)
    return kernels.log_partition(queries, keys, without_positive, keep) - matches


def self_contrast(kernels: Kernels, tables: Sequence[Tensor], temperature: float) -> Tensor:
    """The sum of each table's InfoNCE with itself, which only spreads its rows."""
    return torch.stack([info_nce(kernels, x, x, temperature) for x in tables]).sum()


def side_contrast(
    kernels: Kernels, views: Sequence[Tensor], sides: Sequence[Tensor], temperature: float
) -> Tensor:
    """InfoNCE from the first view to the second, summed over sets of rows."""
    terms = []
    for ids in sides:
        (first, keep), (second, _) = (picked(kernels, view, ids) for view in views)
        terms.append(info_nce(kernels, first, second, temperature, keep=keep))
    return torch.stack(terms).sum()


def norm_sum(kernels: Kernels, x: Tensor, *sides: Tensor) -> Tensor:
    """The sum of the unsquared norms of x[rows], for each set of rows."""
    return torch.stack([kernels.row_square_sum(x, rows) for rows in sides]).sqrt().sum()


def knowledge_loss(
    *,
    true_distances: Tensor,
    corrupt_distances: Tensor,
    positive_scores: Tensor,
    negative_scores: Tensor,
    mean_squares: Tensor,
    margin: float,
    alpha: float,
    reg_weight: float,
    kg_weight: float,
) -> dict[str, Tensor]:
    """The one loss of the knowledge-graph models: a margin on triples, BPR and L2."""
    return {
        "kg": kg_weight * (margin + true_distances - corrupt_distances).relu().mean(),
        "bpr": alpha * softplus(negative_scores - positive_scores).mean(),
        "l2": reg_weight * mean_squares,
    }
