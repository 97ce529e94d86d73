"""Vectors for one of RecBole's models, which have no common way to give them."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_siurec.evaluation.ranking import all_scores, user_blocks

_RANK = 256
_SAMPLED_SCORES = 1 << 25


@dataclass(frozen=True)
class Vectors:
    users: Tensor
    items: Tensor
    exact: bool = True  # whether the inner products are the model's scores


def _own_tables(model: AbstractRecommender) -> Iterator[tuple[Tensor, Tensor]]:
    for user_name, item_name in (
        ("restore_user_e", "restore_item_e"),
        ("restore_user_e", "restore_entity_e"),
        ("restore_user_embedding", "restore_item_embedding"),
        ("user_embedding", "item_embedding"),
    ):
        tables = [getattr(model, name, None) for name in (user_name, item_name)]
        users, items = (getattr(table, "weight", table) for table in tables)
        if (
            isinstance(users, Tensor)
            and isinstance(items, Tensor)
            and users.shape[1:] == items.shape[1:]
        ):
            yield users.detach(), items.detach()[: model.n_items]


def _centred_scores(
    model: AbstractRecommender, dataset: Dataset, users: Tensor
) -> Iterator[Tensor]:
    for block in user_blocks(dataset, users, model):
        scores = all_scores(model, dataset, block).float()[:, 1:]
        yield torch.nn.functional.pad(scores - scores.mean(1, keepdim=True), (1, 0))


@torch.no_grad()
def stock_vectors(model: AbstractRecommender, dataset: Dataset) -> Vectors:
    """The model's own tables if they give its scores; otherwise a truncated SVD of its scores."""
    everyone = torch.arange(dataset.user_num)
    scores = all_scores(model, dataset, everyone[1:9]).float()[:, 1:]
    for users, items in _own_tables(model):
        products = users[1:9] @ items[1:].T
        if products.shape == scores.shape and torch.allclose(
            products, scores, rtol=1e-3, atol=1e-5
        ):
            return Vectors(users, items)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        drawn = (
            1 + torch.randperm(len(everyone) - 1)[: max(_RANK, _SAMPLED_SCORES // dataset.item_num)]
        )
        sample = torch.cat(list(_centred_scores(model, dataset, drawn)))
        _, strengths, basis = torch.svd_lowrank(sample, q=min(_RANK, *sample.shape))
    root = strengths.sqrt().clamp_min(1e-12)
    users = torch.cat([block @ basis for block in _centred_scores(model, dataset, everyone[1:])])
    return Vectors(torch.nn.functional.pad(users / root, (0, 0, 1, 0)), basis * root, exact=False)
