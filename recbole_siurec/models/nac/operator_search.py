"""NAC on a user-item graph: which mixture of filtered SVD features predicts held-out pairs?"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.models.nac.operator_names import OPERATORS
from recbole_siurec.models.nac.operators import Operators
from recbole_siurec.nn.architecture_search import Coefficients, search
from recbole_siurec.nn.sampling import NegativeSampler

_HELD_OUT = 0.2
_PAIRS_PER_STEP = 1 << 14
# A sparse graph's spectrum is flat. With features that have not converged, the search picks
# whichever operators carry on the iteration.
_MOST_POWER_STEPS = 64
_CONVERGED = 1e-4


def spectral_features(kernels: Kernels, graph: Graph, n_users: int, rank: int) -> Tensor:
    """[U; Q] Σ^½ from the truncated SVD of Â's user-item block, by subspace iteration."""
    x = torch.randn(graph.n_nodes, rank, device=graph.weights.device)
    captured = 0.0
    for _ in range(_MOST_POWER_STEPS):
        x = kernels.product(graph, kernels.product(graph, x))
        basis, triangle = torch.linalg.qr(x[:n_users])
        x = torch.nn.functional.pad(basis, (0, x.shape[1] - basis.shape[1], 0, len(x) - n_users))
        before, captured = captured, triangle.diagonal().abs().sum().item()
        if abs(captured - before) <= _CONVERGED * captured:
            break
    items, values, turn = torch.linalg.svd(kernels.product(graph, x)[n_users:], full_matrices=False)
    features = torch.cat([x[:n_users] @ turn.T, items]) * values.sqrt()
    return torch.nn.functional.pad(features, (0, rank - features.shape[1]))


def _inverse_size(x: Tensor) -> Tensor:
    """1 / the root mean square of the rows' lengths, so that no operator wins by its scale."""
    return math.sqrt(len(x)) / x.norm().clamp_min(1e-12)


class _Mixture(torch.autograd.Function):
    """Σ w_k x_k, with each x_k at unit size. Stacking them would cost more than computing them."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, *tables: Tensor) -> Tensor:
        inverses = torch.stack([_inverse_size(x) for x in tables])
        ctx.save_for_backward(weights, inverses, *tables)
        total = torch.zeros_like(tables[0])
        for factor, x in zip(weights * inverses, tables, strict=True):
            total.addcmul_(x, factor)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, inverses, *tables = ctx.saved_tensors
        flat = grad.flatten()
        grad_weights = torch.stack([flat @ x.flatten() for x in tables]) * inverses
        factors = weights * inverses
        along = -factors * grad_weights * inverses / len(grad)
        return grad_weights, *(
            (grad * factors[k]).addcmul_(x, along[k]) if ctx.needs_input_grad[k + 1] else None
            for k, x in enumerate(tables)
        )


def mixed(weights: Tensor, tables: list[Tensor]) -> Tensor:
    return _Mixture.apply(weights, *tables)


def search_operators(
    kernels: Kernels, pairs: sp.csr_array, device: torch.device, *,
    n_layers: int, rank: int, steps: int, rate: float, sparsity: float,
) -> Coefficients:  # fmt: skip
    users, items = pairs.nonzero()
    held = (torch.randperm(len(users)) < max(1, _HELD_OUT * len(users))).numpy()
    rest = pair_matrix(users[~held], items[~held], pairs.shape)
    operators, n_users = Operators(Graph(rest), rest).to(device), pairs.shape[0]
    sampler = NegativeSampler(pairs).to(device)
    positives = torch.from_numpy(np.stack([users[held], items[held]])).long().to(device)

    features = spectral_features(kernels, operators.graph, n_users, rank)
    features = features * _inverse_size(features)
    first = operators(kernels, OPERATORS, features)
    log_scale = torch.ones((), device=device, requires_grad=True)

    def loss_of(mixture: Tensor) -> Tensor:
        h, total = mixed(mixture[0], first), features
        for weights in mixture[1:]:
            h = h * _inverse_size(h)
            total = total + h
            h = mixed(weights, operators(kernels, OPERATORS, h))
        total = total + h * _inverse_size(h)
        user, item = positives[
            :, torch.randperm(positives.shape[1], device=device)[:_PAIRS_PER_STEP]
        ]
        scaled = total * (_inverse_size(total) * (log_scale / 2).exp())
        return kernels.bpr(scaled, user, item + n_users, sampler(user) + n_users)

    start = torch.ones(n_layers, len(OPERATORS), device=device)
    coefficients = Coefficients(start, non_negative=True)
    search(
        coefficients, loss_of, steps=steps, rate=rate, sparsity=sparsity, also_learned=[log_scale]
    )
    return coefficients
