"""Each user's best unseen items under any RecBole model, without a users x items matrix."""

import numpy as np
import scipy.sparse as sp
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.errors import TrainingError
from recbole_siurec.kernels.functional import top_unseen

# Some stock models expand every user-item pair of a block to several vectors.
_STOCK_SCORES_PER_BLOCK = 1 << 18


class NonFiniteScoresError(TrainingError):
    def __init__(self) -> None:
        super().__init__("The model's scores are not finite, so no metric is reported.")


def require_finite(scores: Tensor) -> Tensor:
    if not torch.stack(scores.aminmax()).isfinite().all():  # a NaN reaches both
        raise NonFiniteScoresError
    return scores


@torch.no_grad()
def all_scores(model: AbstractRecommender, dataset: Dataset, users: Tensor) -> Tensor:
    """users x items, through `predict` for a model that has no `full_sort_predict`."""
    device = dataset.config["device"]
    asked = dataset.join(Interaction({dataset.uid_field: users})).to(device)
    try:
        scores = model.full_sort_predict(asked)
    except NotImplementedError:
        pairs = asked.repeat_interleave(dataset.item_num)
        pairs.update(dataset.get_item_feature().to(device).repeat(len(users)))
        step = dataset.config["eval_batch_size"]
        scores = torch.cat(
            [model.predict(pairs[at : at + step]).reshape(-1) for at in range(0, len(pairs), step)]
        )
    scores = scores.reshape(len(users), dataset.item_num)
    require_finite(scores[:, 1:])
    return scores


def ranking_vectors(model: AbstractRecommender) -> tuple[Tensor, Tensor] | None:
    """The user and item vectors whose inner products the model declares to be its scores."""
    return (
        model.vectors() if isinstance(model, PluginRecommender) and model.ranks_by_vectors else None
    )


def user_blocks(dataset: Dataset, users: Tensor, model: object = None) -> tuple[Tensor, ...]:
    if isinstance(model, HistoryRecommender):
        return users.split(model.users_per_block)
    budget = max(_STOCK_SCORES_PER_BLOCK, dataset.config["eval_batch_size"])
    return users.split(max(1, budget // dataset.item_num))


@torch.no_grad()
def top_items(
    model: AbstractRecommender, dataset: Dataset, users: Tensor, seen: sp.csr_array, k: int
) -> tuple[Tensor, Tensor]:
    """The scores and ids of the best k items outside `seen`, which has a row for each user."""
    if hasattr(type(model), "top_lists"):
        return model.top_lists(users, seen, k)
    if ranking := ranking_vectors(model):
        user_vectors, item_vectors = ranking
        # No inner product is larger than this.
        require_finite(user_vectors.norm(dim=1).max() * item_vectors.norm(dim=1).max())
        return model.kernels.top_items(user_vectors[users], item_vectors, seen, k)
    blocks = user_blocks(dataset, users, model)
    starts = np.cumsum([0, *map(len, blocks)])
    best = [
        top_unseen(all_scores(model, dataset, block), seen[start : start + len(block)], k)
        for start, block in zip(starts, blocks, strict=False)
    ]
    return torch.cat([block[0] for block in best]), torch.cat([block[1] for block in best])
