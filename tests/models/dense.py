"""The models' building blocks as plain dense formulas, and a model to hold against them.

The names follow the notation in the docstring of `GraphRecommender`.
"""

import numpy as np
import torch
from torch.nn.functional import normalize, softplus

from recbole_siurec.arrays.matrices import history_matrix
from tests.helpers import EXACT, assemble


def adjacency(interactions):
    block = torch.tensor(interactions.toarray()).float()
    n_users = len(block)
    matrix = torch.zeros(sum(block.shape), sum(block.shape))
    matrix[:n_users, n_users:] = block
    return matrix + matrix.T


def normalised(matrix):
    degree = matrix.sum(1).clamp_min(1)
    return matrix / (degree[:, None] * degree).sqrt()


def powers(matrix, x, count):
    return [torch.linalg.matrix_power(matrix, power) @ x for power in range(count + 1)]


def similarity_mean(edges, guide, x):
    """The mean of `x` over each node's neighbours, weighted by (1 + cos) / 2 in `guide`."""
    weights = edges * (1 + normalize(guide) @ normalize(guide).T) / 2
    return weights @ x / weights.sum(1, keepdim=True).clamp_min(1e-30)


def mean(layers):
    return sum(layers) / len(layers)


def bpr(z, u, i, j):
    return softplus((z[u] * (z[j] - z[i])).sum(1)).mean()


def nce(x, y, temperature, pool=None):
    pool = normalize(y if pool is None else pool)
    x = normalize(x)
    positives = (x * normalize(y)).sum(1)
    return ((x @ pool.T / temperature).exp().sum(1).log() - positives / temperature).mean()


def floored_nce(x, y, temperature, floor):
    chances = (normalize(x) @ normalize(y).T / temperature).softmax(1).diagonal()
    return -(chances + floor).log().mean()


def al(x, y):
    return (normalize(x) - normalize(y)).square().sum(1).mean()


def un(x):
    a, b = torch.triu_indices(len(x), len(x), 1)
    return (normalize(x)[a] - normalize(x)[b]).square().sum(1).mul(-2).exp().mean().log()


def sq(*tensors):
    return sum(tensor.square().sum() for tensor in tensors)


def ease_scores(ages, settings):
    """NormEASE's scores of all users, from their histories as a dense matrix of ages."""
    r = (ages > 0).astype(float)
    user_degrees = r.sum(1).clip(1)
    item_degrees = r.sum(0).clip(1)
    gram = r.T @ np.diag(user_degrees**-settings.user_power) @ r
    odds = settings.item_dropout / (1 - settings.item_dropout)
    p = np.linalg.inv(gram + np.diag(settings.item_l2 + item_degrees * odds))
    scale = item_degrees**settings.item_power
    w = np.diag(scale) @ (np.eye(len(p)) - p @ np.diag(1 / np.diag(p))) @ np.diag(1 / scale)
    if settings.half_life:
        r = r * (0.05 + 2 ** (-(ages - 1) / settings.half_life))
    return r @ w


def random_histories(users=150, items=90):
    rng = np.random.default_rng(0)
    return history_matrix(*rng.integers(1, [users, items - 1], (1200, 2)).T, (users, items))


def assert_apart(first, second):
    """Two views must differ, or a test could not tell which of them went where."""
    assert al(first, second) > 0.01


def moved_by(model, action):
    """The names of the model's attributes whose parameters `action` changes."""
    before = {name: value.clone() for name, value in model.named_parameters()}
    action()
    changed = (name for name, value in model.named_parameters() if not value.equal(before[name]))
    return {name.partition(".")[0] for name in changed}


class Case:
    """An untrained graph model under its authors' settings, with one batch and its dense graph.

    Attributes:
        u, i, j: The table's rows of the batch's users, positives and negatives.
        distinct_ids: The rows of its distinct users, and those of its distinct positives.
        edges: The adjacency A.
        graph: Its normalised form Â.
    """

    def __init__(self, name, planted, **flags):
        self.training = assemble(
            name, planted, recipe="authors", train_batch_size=90, **EXACT, **flags
        )
        self.model = self.training.model
        self.batch = next(iter(self.training.train_data))
        self.table = self.model.table
        self.n_users = self.model.n_users
        self.u = self.batch["user_id"]
        self.i = self.batch["item_id"] + self.n_users
        self.j = self.batch["neg_item_id"] + self.n_users if "neg_item_id" in self.batch else None
        self.distinct_ids = self.u.unique(), self.i.unique()
        self.edges = adjacency(self.model.interactions)
        self.graph = normalised(self.edges)

    def bpr(self, z):
        return bpr(z, self.u, self.i, self.j)

    def assert_loss(self, expected, loss=None, parameters=None):
        """The loss, by default the model's on the batch, has this value and its gradients."""
        if loss is None:
            loss = sum(self.model.loss_terms(self.batch).values())
        parameters = list(parameters or [self.table])
        torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-5)
        gradients = torch.autograd.grad(loss, parameters)
        expected_gradients = torch.autograd.grad(expected, parameters)
        for actual, wanted in zip(gradients, expected_gradients, strict=True):
            tolerance = 1e-3 * wanted.abs().max().item()
            torch.testing.assert_close(actual, wanted, rtol=1e-2, atol=tolerance)
