"""NAC's search: which mixture of operators, applied to SVD features, predicts held-out pairs."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx, once_differentiable
from torch.nn.functional import pad
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.models.nac.operator_names import OPERATORS
from recbole_siurec.models.nac.operators import Operators
from recbole_siurec.models.nac.settings import NACSettings
from recbole_siurec.nn.architecture_search import Coefficients, search
from recbole_siurec.nn.sampling import NegativeSampler

_HELD_OUT_SHARE = 0.2
_PAIRS_PER_STEP = 1 << 14
# A sparse graph's spectrum is flat. With features that have not converged, the search picks
# whichever operators carry on the iteration.
_MAX_POWER_STEPS = 64
_CONVERGENCE_TOLERANCE = 1e-4


def search_operators(
    kernels: Kernels, pairs: sp.csr_array, device: torch.device, settings: NACSettings
) -> Coefficients:
    """Fit each layer's mixture of operators by BPR on a share of the pairs that the graph lacks.

    No table is trained: the operators filter fixed SVD features of the remaining graph.

    Args:
        kernels: The kernels to compute with.
        pairs: The training pairs, shaped (n_users, n_items).
        device: Where to compute.
        settings: The depth, and the search's rank, steps, rate and sparsity.

    Returns:
        The coefficients, with a row for each layer and a column for each of `OPERATORS`.
    """
    n_users = pairs.shape[0]
    remaining_pairs, held_out = _hold_out(pairs)
    held_out = held_out.to(device)
    operators = Operators(Graph(remaining_pairs), remaining_pairs).to(device)
    sampler = NegativeSampler(pairs).to(device)

    features = spectral_features(kernels, operators.graph, n_users, settings.search_rank)
    features = features * _inverse_size(features)
    first_outputs = operators(kernels, OPERATORS, features)  # the same at every step
    log_score_scale = torch.ones((), device=device, requires_grad=True)

    def sum_layers(mixture: Tensor) -> Tensor:
        total = features
        layer = mix_tables(mixture[0], first_outputs)
        for weights in mixture[1:]:
            layer = layer * _inverse_size(layer)
            total = total + layer
            layer = mix_tables(weights, operators(kernels, OPERATORS, layer))
        return total + layer * _inverse_size(layer)

    def compute_loss(mixture: Tensor) -> Tensor:
        output = sum_layers(mixture)
        sample = torch.randperm(held_out.shape[1], device=device)[:_PAIRS_PER_STEP]
        users, items = held_out[:, sample]
        output = output * (_inverse_size(output) * (log_score_scale / 2).exp())
        return kernels.bpr(output, users, items + n_users, sampler(users) + n_users)

    start = torch.ones(settings.n_layers, len(OPERATORS), device=device)
    coefficients = Coefficients(start, non_negative=True)
    search(
        coefficients,
        compute_loss,
        steps=settings.search_steps,
        rate=settings.search_rate,
        sparsity=settings.sparsity,
        also_learned=[log_score_scale],
    )
    return coefficients


def _hold_out(pairs: sp.csr_array) -> tuple[sp.csr_array, Tensor]:
    """Return the pairs that remain, and the held-out ones' users above their items."""
    users, items = pairs.nonzero()
    is_held_out = (torch.randperm(len(users)) < max(1, _HELD_OUT_SHARE * len(users))).numpy()
    remaining = pair_matrix(users[~is_held_out], items[~is_held_out], pairs.shape)
    held_out = np.stack([users[is_held_out], items[is_held_out]])
    return remaining, torch.from_numpy(held_out).long()


def spectral_features(kernels: Kernels, graph: Graph, n_users: int, rank: int) -> Tensor:
    """Compute a truncated SVD U Σ Vᵀ of Â's users × items block, by subspace iteration.

    Args:
        kernels: The kernels to compute with.
        graph: Â.
        n_users: How many of its nodes are users.
        rank: How many singular vectors to keep.

    Returns:
        U Σ^½ above V Σ^½, shaped (nodes, rank). A smaller graph leaves columns of zeros.
    """
    n_items = graph.n_nodes - n_users
    x = torch.randn(graph.n_nodes, rank, device=graph.weights.device)
    last_total = 0.0
    for _ in range(_MAX_POWER_STEPS):
        x = kernels.product(graph, kernels.product(graph, x))
        basis, triangle = torch.linalg.qr(x[:n_users])
        x = pad(basis, (0, rank - basis.shape[1], 0, n_items))
        total = triangle.diagonal().abs().sum().item()  # tends to the sum of Σ²
        if abs(total - last_total) <= _CONVERGENCE_TOLERANCE * total:
            break
        last_total = total
    item_side = kernels.product(graph, x)[n_users:]
    item_vectors, values, rotation = torch.linalg.svd(item_side, full_matrices=False)
    features = torch.cat([x[:n_users] @ rotation.T, item_vectors]) * values.sqrt()
    return pad(features, (0, rank - features.shape[1]))


def mix_tables(weights: Tensor, tables: list[Tensor]) -> Tensor:
    """Return the sum of `tables` under `weights`, each table first scaled to unit size.

    A table's size is the root mean square of its rows' lengths. So no operator wins by its scale.
    """
    return _Mixture.apply(weights, *tables)


def _inverse_size(table: Tensor) -> Tensor:
    return math.sqrt(len(table)) / table.norm().clamp_min(1e-12)


class _Mixture(torch.autograd.Function):
    """Computes `mix_tables` in one buffer, as stacking the tables would cost more than they did."""

    @staticmethod
    @override
    def forward(ctx: FunctionCtx, weights: Tensor, *tables: Tensor) -> Tensor:
        inverse_sizes = torch.stack([_inverse_size(table) for table in tables])
        ctx.save_for_backward(weights, inverse_sizes, *tables)
        total = torch.zeros_like(tables[0])
        for factor, table in zip(weights * inverse_sizes, tables, strict=True):
            total.addcmul_(table, factor)
        return total

    @staticmethod
    @once_differentiable
    @override
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, inverse_sizes, *tables = ctx.saved_tensors
        flat_grad = grad.flatten()
        products = torch.stack([flat_grad @ table.flatten() for table in tables])
        weight_grads = products * inverse_sizes
        factors = weights * inverse_sizes
        # The scaling takes away the part of a table's gradient that points along the table.
        corrections = -factors * weight_grads * inverse_sizes / len(grad)
        table_grads = [
            (grad * factors[k]).addcmul_(table, corrections[k])
            if ctx.needs_input_grad[k + 1]
            else None
            for k, table in enumerate(tables)
        ]
        return weight_grads, *table_grads
