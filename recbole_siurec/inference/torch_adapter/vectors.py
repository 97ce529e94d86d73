"""Vectors for a plain RecBole model, which has no common way to give them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import Any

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


def _usual_tables(model: AbstractRecommender) -> Iterator[tuple[Any, Any]]:
    for names in (
        ("restore_user_e", "restore_item_e"),
        ("restore_user_e", "restore_entity_e"),
        ("restore_user_embedding", "restore_item_embedding"),
        ("user_embedding", "item_embedding"),
    ):
        users, items = (getattr(model, name, None) for name in names)
        yield getattr(users, "weight", users), getattr(items, "weight", items)


def _any_tables(model: AbstractRecommender, n_users: int) -> Iterator[tuple[Any, Any]]:
    """Whatever it holds, and what a graph model's `forward()` gives."""
    held = [*vars(model).values(), *model.parameters(), *model.buffers()]
    with suppress(Exception):  # most models' `forward` takes arguments
        held += model.forward()
    tables = [x for x in held if isinstance(x, Tensor) and x.dim() == 2]
    yield from permutations(tables, 2)
    yield from ((x[:n_users], x[n_users:]) for x in tables)


@torch.no_grad()
def exact_tables(
    model: AbstractRecommender, dataset: Dataset, anywhere: bool = False
) -> tuple[Tensor, Tensor] | None:
    """The model's own tables whose inner products are its scores, for a sample of users."""
    n_users, n_items = dataset.user_num, dataset.item_num
    asked = (
        torch.arange(1, n_users)[:: 1 + n_users // 64] if anywhere else torch.arange(n_users)[1:9]
    )
    scores = all_scores(model, dataset, asked).float()[:, 1:]
    tolerance = 1e-5 * min(1.0, float(scores.abs().max()))
    for users, items in _any_tables(model, n_users) if anywhere else _usual_tables(model):
        if not all(isinstance(x, Tensor) and not x.is_sparse for x in (users, items)):
            continue
        if users.shape[1:] == items.shape[1:] and len(users) == n_users and len(items) >= n_items:
            users, items = users.detach().float(), items.detach()[:n_items].float()
            if torch.allclose(users[asked] @ items[1:].T, scores, rtol=1e-3, atol=tolerance):
                return users, items
    return None


def _centred_scores(
    model: AbstractRecommender, dataset: Dataset, users: Tensor
) -> Iterator[Tensor]:
    for block in user_blocks(dataset, users, model):
        scores = all_scores(model, dataset, block).float()[:, 1:]
        yield torch.nn.functional.pad(scores - scores.mean(1, keepdim=True), (1, 0))


@torch.no_grad()
def stock_vectors(model: AbstractRecommender, dataset: Dataset) -> Vectors:
    """The model's own tables if they give its scores; otherwise a truncated SVD of its scores."""
    if tables := exact_tables(model, dataset):
        return Vectors(*tables)
    everyone = torch.arange(dataset.user_num)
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
