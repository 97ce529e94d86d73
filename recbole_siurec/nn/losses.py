"""Loss terms that several models share. `GraphRecommender` defines the notation."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.functional import mean_of_kept, unit_rows


def gather_distinct(kernels: Kernels, vectors: Tensor, ids: Tensor) -> tuple[Tensor, Tensor | None]:
    """Gather the vectors of a batch's distinct users or items.

    Args:
        kernels: The model's kernels.
        vectors: A vector for each of the batch's rows.
        ids: One result of `Batch.distinct_ids`. Where shapes are fixed, a repeat in it is -1.

    Returns:
        A vector for each id, and a mask of those that count, or `None` if all do.
    """
    if not kernels.keeps_shapes(vectors):
        return vectors.index_select(0, ids), None
    return vectors.index_select(0, ids.clamp_min(0)), ids >= 0


def alignment(x: Tensor, y: Tensor, keep: Tensor | None = None) -> Tensor:
    """Return AL(x, y): the mean squared distance between matching rows, at unit length.

    Args:
        x: Vectors shaped (rows, width).
        y: Their partners, of the same shape.
        keep: A mask of the rows that count. `None` counts all.
    """
    return mean_of_kept((unit_rows(x) - unit_rows(y)).square().sum(1), keep)


def alignment_and_uniformity(
    kernels: Kernels, users: Tensor, items: Tensor, gamma: float, max_rows: int | None
) -> dict[str, Tensor]:
    """Return DirectAU's two loss terms by name: AL(users, items) and γ (UN(users) + UN(items)) / 2.

    Args:
        kernels: The model's kernels.
        users: The user's vector of each pair, shaped (pairs, width).
        items: The item's vector of each pair.
        gamma: The weight of the uniformity.
        max_rows: How many of the first pairs the uniformity looks at, as its cost is quadratic in
            them. `None` takes all.
    """
    uniformity = kernels.uniformity(users[:max_rows]) + kernels.uniformity(items[:max_rows])
    return {"alignment": alignment(users, items), "uniformity": gamma / 2 * uniformity}


def info_nce(
    kernels: Kernels,
    x: Tensor,
    y: Tensor,
    temperature: float,
    pool: Tensor | None = None,
    without_positive: bool = False,
    keep: Tensor | None = None,
) -> Tensor:
    """Return NCE(x, y): the mean loss when each row of x must pick its row of y by cosine.

    Args:
        kernels: The model's kernels.
        x: The queries, shaped (rows, width).
        y: Each query's positive, of the same shape.
        temperature: What the cosines are divided by.
        pool: The vectors that the softmax runs over. The default is `y`.
        without_positive: Whether a row's positive is left out of its softmax's denominator.
        keep: A mask of the rows that count, as queries and in the pool. `None` counts all.
    """
    queries = kernels.unit_rows(x) / temperature
    positives = kernels.unit_rows(y)
    keys = positives if pool is None else kernels.unit_rows(pool)
    positive_logit = mean_of_kept((queries * positives).sum(1), keep)
    return kernels.log_partition(queries, keys, without_positive, keep) - positive_logit


def floored_info_nce(
    kernels: Kernels, x: Tensor, y: Tensor, temperature: float, floor: float
) -> Tensor:
    """Return the mean of −log(p + floor), where p is the chance that a row of x picks its row of y.

    A pair whose p is far below the floor has almost no gradient. With a floor of 0 this is NCE.

    Args:
        kernels: The model's kernels.
        x: The queries, shaped (rows, width).
        y: Each query's positive, of the same shape.
        temperature: What the cosines are divided by.
        floor: What is added to each chance.
    """
    if not floor:
        return info_nce(kernels, x, y, temperature)
    logits = (kernels.unit_rows(x) / temperature) @ kernels.unit_rows(y).T
    own_columns = torch.arange(len(x), device=x.device)
    log_chances = -cross_entropy(logits, own_columns, reduction="none")
    return -log_chances.logaddexp(torch.full_like(log_chances, math.log(floor))).mean()


def self_contrast(kernels: Kernels, tables: Sequence[Tensor], temperature: float) -> Tensor:
    """Return the sum of NCE(X, X) over the tables, which only pushes each one's rows apart."""
    return torch.stack([info_nce(kernels, x, x, temperature) for x in tables]).sum()


def contrast_views(
    kernels: Kernels,
    first_view: Tensor,
    second_view: Tensor,
    id_groups: Sequence[Tensor],
    temperature: float,
) -> Tensor:
    """Return the sum of NCE(first_view[ids], second_view[ids]) over the groups of ids.

    Args:
        kernels: The model's kernels.
        first_view: A vector for each of the batch's rows.
        second_view: Another vector for each of them.
        id_groups: The rows that share a softmax, usually both results of `Batch.distinct_ids`.
        temperature: What the cosines are divided by.
    """
    terms = []
    for ids in id_groups:
        first, keep = gather_distinct(kernels, first_view, ids)
        second, _ = gather_distinct(kernels, second_view, ids)
        terms.append(info_nce(kernels, first, second, temperature, keep=keep))
    return torch.stack(terms).sum()


def norm_sum(kernels: Kernels, vectors: Tensor, *id_groups: Tensor) -> Tensor:
    """Return FRO: the sum of the unsquared norms of `vectors[ids]` over the groups of ids."""
    return torch.stack([kernels.row_square_sum(vectors, ids) for ids in id_groups]).sqrt().sum()
