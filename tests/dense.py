"""The baselines' building blocks as plain dense formulas, sharing no code with the package."""

import torch
from torch.nn.functional import normalize, softplus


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
