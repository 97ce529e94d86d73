"""SIURec's L2 term: its strength on some data, and its weight on each node."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import degree_scaled
from recbole_siurec.kernels.buffers import BufferPool
from recbole_siurec.kernels.functional import AutogradContext

_L2_SCALE = 32
_DENSE_DEGREE = 32  # from this mean degree on, data counts as dense
_MAX_SCALED_L2 = 1e-4  # more pulls the tables of tiny data to zero
_MAX_CANDIDATES_FOR_FULL_L2 = 8


def scaled_reg_weight(n_nodes: int, n_interactions: int) -> float:
    """Return the L2 weight of a run that neither gives nor probes one.

    BPR is a mean over the data, so the weight falls as the data grows. Sparse data needs more.

    Args:
        n_nodes: The number of users and items.
        n_interactions: The number of training pairs.
    """
    mean_degree = min(_DENSE_DEGREE, 2 * n_interactions / n_nodes)
    return min(_MAX_SCALED_L2, _L2_SCALE / (n_interactions * mean_degree**0.5))


def hard_negative_factor(n_candidates: int) -> float:
    """Return the factor on the scaled L2 weight, if a negative is the hardest of `n_candidates`.

    Hard negatives score nearly as high as the positives, so BPR pulls less against the L2.
    """
    return min(1, _MAX_CANDIDATES_FOR_FULL_L2 / n_candidates) ** (1 / 3)


def compute_reach(pairs: sp.csr_array) -> Tensor:
    """Return each node's reach in the graph of `pairs`: Σ 1 / degree² over its neighbours.

    That is the sum of its squared shares in its neighbours' means. F hands a node with one
    neighbour that neighbour's whole row. So one row can memorise all such pairs, and the plain L2
    charges it just once.
    """
    user_reach = degree_scaled(pairs, 0, 2).sum(1)
    item_reach = degree_scaled(pairs, 2, 0).sum(0)
    return torch.from_numpy(np.concatenate([user_reach, item_reach]))


def relative_degrees(pairs: sp.csr_array) -> Tensor:
    """Return each node's degree in the graph of `pairs`, over the mean degree of its side."""
    sides = [degrees / degrees.mean() for degrees in (pairs.sum(1), pairs.sum(0))]
    return torch.from_numpy(np.concatenate(sides)).float()


class _WeightedSquares(torch.autograd.Function):
    """`weighted_squares`, with one pass over the table each way. Autograd would take five."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, table: Tensor, weights: Tensor, pool: BufferPool) -> Tensor:
        ctx.save_for_backward(table, weights)
        ctx.pool = pool
        return weights @ torch.linalg.vector_norm(table, dim=1).square()

    @staticmethod
    @override
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, None, None]:
        table, weights = ctx.saved_tensors
        is_pooled = table.is_cpu and table.dtype == torch.float32
        out = ctx.pool.empty(*table.shape) if is_pooled else None
        return torch.mul(table, (2 * grad * weights)[:, None], out=out), None, None


def weighted_squares(table: Tensor, weights: Tensor, pool: BufferPool) -> Tensor:
    """Return Σ_a w_a ‖x_a‖² over the rows of a table.

    Args:
        table: The rows x_a.
        weights: The constants w_a, shaped (rows,).
        pool: Memory for the gradient.
    """
    return _WeightedSquares.apply(table, weights, pool)
