"""The baselines' building blocks as plain dense formulas, and a model to hold against them."""

import torch
from torch.nn.functional import normalize, softplus

from tests.helpers import EXACT, assemble


def adjacency(interactions):
    block = torch.tensor(interactions.toarray()).float()
    n, size = len(block), sum(block.shape)
    matrix = torch.zeros(size, size)
    matrix[:n, n:], matrix[n:, :n] = block, block.T
    return matrix


def normalised(matrix):
    degree = matrix.sum(1).clamp_min(1)
    return matrix / (degree[:, None] * degree).sqrt()


def powers(matrix, x, count):
    return [torch.linalg.matrix_power(matrix, power) @ x for power in range(count + 1)]


def mean(layers):
    return sum(layers) / len(layers)


def bpr(z, u, i, j):
    return softplus((z[u] * (z[j] - z[i])).sum(1)).mean()


def nce(x, y, temperature, pool=None):
    x, y, pool = normalize(x), normalize(y), normalize(y if pool is None else pool)
    return ((x @ pool.T / temperature).exp().sum(1).log() - (x * y).sum(1) / temperature).mean()


def al(x, y):
    return (normalize(x) - normalize(y)).square().sum(1).mean()


def un(x):
    a, b = torch.triu_indices(len(x), len(x), 1)
    return (normalize(x)[a] - normalize(x)[b]).square().sum(1).mul(-2).exp().mean().log()


def sq(*tensors):
    return sum(tensor.square().sum() for tensor in tensors)


class Case:
    """A model, one batch, and the batch's rows u, i and j of the table."""

    def __init__(self, name, planted, **flags):
        self.training = assemble(name, planted, train_batch_size=90, **EXACT, **flags)
        self.model, self.batch = self.training.model, next(iter(self.training.train_data))
        self.x, self.n = self.model.table, self.model.n_users
        self.u, self.i = self.batch["user_id"], self.batch["item_id"] + self.n
        self.j = self.batch["neg_item_id"] + self.n if "neg_item_id" in self.batch else None
        self.edges = adjacency(self.model.interactions)
        self.a = normalised(self.edges)
        self.sides = self.u.unique(), self.i.unique()

    def bpr(self, z):
        return bpr(z, self.u, self.i, self.j)

    def assert_loss(self, expected, loss=None, parameters=None):
        loss = sum(self.model.loss_terms(self.batch).values()) if loss is None else loss
        parameters = list(parameters or [self.x])
        torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-5)
        gradients = (torch.autograd.grad(each, parameters) for each in (loss, expected))
        for got, wanted in zip(*gradients, strict=True):
            torch.testing.assert_close(
                got, wanted, rtol=1e-2, atol=1e-3 * wanted.abs().max().item()
            )
