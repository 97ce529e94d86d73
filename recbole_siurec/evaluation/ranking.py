"""Each user's best unseen items under any RecBole model, without a matrix of all scores."""

import scipy.sparse as sp
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.errors import TrainingError
from recbole_siurec.kernels.functional import top_unseen

# The blocks are small, since some stock models expand every user-item pair to several vectors.
_STOCK_SCORES_PER_BLOCK = 1 << 18


class NonFiniteScoresError(TrainingError):
    """A model gave a score that is NaN or infinite, from which any metric would be meaningless."""

    def __init__(self) -> None:
        super().__init__("The model's scores are not finite, so no metric is reported.")


def require_finite(scores: Tensor) -> Tensor:
    """Return `scores`, or raise `NonFiniteScoresError` if any of them is NaN or infinite."""
    extremes = torch.stack(scores.aminmax())  # a NaN anywhere makes both of them NaN
    if not extremes.isfinite().all():
        raise NonFiniteScoresError
    return scores


@torch.no_grad()
def all_scores(model: AbstractRecommender, dataset: Dataset, users: Tensor) -> Tensor:
    """Score every item for a few users.

    Args:
        model: The model. If it has no `full_sort_predict`, its `predict` is used.
        dataset: Supplies the features of the users and the items, and the users' sequences.
        users: The users to score.

    Returns:
        The scores on the model's device, shaped (users, n_items).

    Raises:
        NonFiniteScoresError: The score of an item other than the padding is not finite.
    """
    return score_rows(model, dataset, Interaction({dataset.uid_field: users}))


@torch.no_grad()
def score_rows(model: AbstractRecommender, dataset: Dataset, rows: Interaction) -> Tensor:
    """Return `all_scores` of the `model` for `rows` with a user each, and maybe their lists."""
    user_rows = dataset.join(rows).to(dataset.config["device"])
    try:
        scores = model.full_sort_predict(user_rows)
    except NotImplementedError:
        scores = _predict_all_pairs(model, dataset, user_rows)
    scores = scores.reshape(len(rows), dataset.item_num)
    require_finite(scores[:, 1:])
    return scores


def _predict_all_pairs(
    model: AbstractRecommender, dataset: Dataset, user_rows: Interaction
) -> Tensor:
    item_rows = dataset.get_item_feature().to(dataset.config["device"])
    pairs = user_rows.repeat_interleave(dataset.item_num)
    pairs.update(item_rows.repeat(len(user_rows)))
    step = dataset.config["eval_batch_size"]
    batches = (pairs[start : start + step] for start in range(0, len(pairs), step))
    return torch.cat([model.predict(batch).reshape(-1) for batch in batches])


def ranking_vectors(model: AbstractRecommender) -> tuple[Tensor, Tensor] | None:
    """Return the user and item vectors of `model`, if their inner products are its scores."""
    if isinstance(model, PluginRecommender) and model.ranks_by_vectors:
        return model.vectors()
    return None


def split_into_blocks(dataset: Dataset, users: Tensor, model: object = None) -> tuple[Tensor, ...]:
    """Split users into blocks that are small enough for `all_scores`.

    Args:
        dataset: Tells the number of items and `eval_batch_size`.
        users: The users to split.
        model: The model, which may have a size of block that suits it.

    Returns:
        The blocks, in the order of `users`.
    """
    if isinstance(model, PluginRecommender) and hasattr(model, "users_per_block"):
        return users.split(model.users_per_block)
    scores_per_block = max(_STOCK_SCORES_PER_BLOCK, dataset.config["eval_batch_size"])
    return users.split(max(1, scores_per_block // dataset.item_num))


@torch.no_grad()
def top_items(
    model: AbstractRecommender, dataset: Dataset, users: Tensor, seen: sp.csr_array, k: int
) -> tuple[Tensor, Tensor]:
    """Find each user's best unseen items, in the fastest way that the model allows.

    Args:
        model: The model. If its class has a method `top_lists`, that makes the lists.
        dataset: Supplies the features of the users and the items.
        users: The users who get a list.
        seen: The items to leave out, in a row for each user.
        k: The number of items in a list.

    Returns:
        The scores and the items, best first, both shaped (users, k).

    Raises:
        NonFiniteScoresError: A score is not finite.
    """
    if hasattr(type(model), "top_lists"):
        return model.top_lists(users, seen, k)
    if vectors := ranking_vectors(model):
        user_vectors, item_vectors = vectors
        # No inner product is larger than this, so one check covers all scores.
        require_finite(user_vectors.norm(dim=1).max() * item_vectors.norm(dim=1).max())
        return model.kernels.top_items(user_vectors[users], item_vectors, seen, k)

    top_scores = []
    top_lists = []
    start = 0
    for block in split_into_blocks(dataset, users, model):
        stop = start + len(block)
        scores, items = top_unseen(all_scores(model, dataset, block), seen[start:stop], k)
        top_scores.append(scores)
        top_lists.append(items)
        start = stop
    return torch.cat(top_scores), torch.cat(top_lists)
