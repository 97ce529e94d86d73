"""User and item vectors for a plain RecBole model, which has no common way to give them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor
from torch.nn.functional import pad

from recbole_siurec.evaluation.ranking import all_scores, split_into_blocks

# The attributes under which RecBole's models keep their user and item tables.
_USUAL_TABLE_NAMES = (
    ("restore_user_e", "restore_item_e"),
    ("restore_user_e", "restore_entity_e"),
    ("restore_user_embedding", "restore_item_embedding"),
    ("user_embedding", "item_embedding"),
)
# For how many users tables must give the scores. A table under no usual name has to prove more.
_USERS_CHECKED = 8
_USERS_CHECKED_IN_SEARCH = 64
_RELATIVE_TOLERANCE = 1e-3
_ABSOLUTE_TOLERANCE = 1e-5  # it shrinks with scores that are all below 1

_SVD_RANK = 256
_SCORES_SAMPLED_FOR_SVD = 1 << 25
_MIN_ROOT_OF_SINGULAR_VALUE = 1e-12


def _usual_tables(model: AbstractRecommender) -> Iterator[tuple[object, object]]:
    """Yield what the model has under each pair of usual names, which may be nothing."""
    for user_name, item_name in _USUAL_TABLE_NAMES:
        users = getattr(model, user_name, None)
        items = getattr(model, item_name, None)
        yield getattr(users, "weight", users), getattr(items, "weight", items)


def _all_tables(model: AbstractRecommender, n_users: int) -> Iterator[tuple[object, object]]:
    """Yield every pair of tables that the model holds, or that a graph model's `forward` gives."""
    values = [*vars(model).values(), *model.parameters(), *model.buffers()]
    with suppress(Exception):  # most models' `forward` takes arguments
        values += model.forward()
    tables = [value for value in values if isinstance(value, Tensor) and value.dim() == 2]
    yield from permutations(tables, 2)
    for table in tables:  # one table may hold the users above the items
        yield table[:n_users], table[n_users:]


@torch.no_grad()
def find_exact_vectors(
    model: AbstractRecommender, dataset: Dataset, search_everywhere: bool = False
) -> tuple[Tensor, Tensor] | None:
    """Look for two tables in a model whose inner products are its scores for a sample of users.

    Args:
        model: The trained model.
        dataset: Its training data.
        search_everywhere: Whether to try all of the model's tables, as for a user's model, and not
            only those under the names that RecBole's models use.

    Returns:
        The user and the item vectors, or None if no tables give the scores.
    """
    n_users = dataset.user_num
    n_items = dataset.item_num
    sample = torch.arange(1, n_users)
    if search_everywhere:
        sample = sample[:: 1 + n_users // _USERS_CHECKED_IN_SEARCH]
    else:
        sample = sample[:_USERS_CHECKED]
    # The scores come first, since many models compute their tables when they are first scored.
    scores = all_scores(model, dataset, sample).float()[:, 1:]
    tolerance = _ABSOLUTE_TOLERANCE * min(1.0, float(scores.abs().max()))
    candidates = _all_tables(model, n_users) if search_everywhere else _usual_tables(model)
    for users, items in candidates:
        if not isinstance(users, Tensor) or not isinstance(items, Tensor):
            continue
        if users.is_sparse or items.is_sparse or users.shape[1:] != items.shape[1:]:
            continue
        if len(users) != n_users or len(items) < n_items:
            continue
        user_vectors = users.detach().float()
        item_vectors = items.detach()[:n_items].float()  # a table of entities has the items first
        products = user_vectors[sample] @ item_vectors[1:].T
        if torch.allclose(products, scores, rtol=_RELATIVE_TOLERANCE, atol=tolerance):
            return user_vectors, item_vectors
    return None


def _centred_scores(
    model: AbstractRecommender, dataset: Dataset, users: Tensor
) -> Iterator[Tensor]:
    """Yield the users' scores in blocks, less each user's mean, and with 0 for the padding."""
    for block in split_into_blocks(dataset, users, model):
        scores = all_scores(model, dataset, block).float()[:, 1:]
        yield pad(scores - scores.mean(1, keepdim=True), (1, 0))


@torch.no_grad()
def approximate_vectors(model: AbstractRecommender, dataset: Dataset) -> tuple[Tensor, Tensor]:
    """Return user and item vectors from a truncated SVD of a model's scores.

    Args:
        model: The trained model.
        dataset: Its training data.
    """
    n_users = dataset.user_num
    n_sampled = max(_SVD_RANK, _SCORES_SAMPLED_FOR_SVD // dataset.item_num)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        sample = 1 + torch.randperm(n_users - 1)[:n_sampled]
        scores = torch.cat(list(_centred_scores(model, dataset, sample)))
        _, singular_values, basis = torch.svd_lowrank(scores, q=min(_SVD_RANK, *scores.shape))
    # Users and items each take the root of the singular values.
    roots = singular_values.sqrt().clamp_min(_MIN_ROOT_OF_SINGULAR_VALUE)
    blocks = _centred_scores(model, dataset, torch.arange(1, n_users))
    users = torch.cat([block @ basis for block in blocks]) / roots
    return pad(users, (0, 0, 1, 0)), basis * roots  # a row of zeros for the padding user
