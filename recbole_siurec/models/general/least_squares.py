"""Alternating least squares for implicit feedback, with exact solves."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

_FLOATS_PER_BLOCK = 1 << 20


def solved_rows(
    pairs: sp.csr_array, others: Tensor, unobserved_weight: float, reg_weight: float, power: float
) -> Tensor:
    """The best vector for each row of `pairs`, given those of its columns. Column 0 is padding.

    In the eigenbasis of the Gram matrix a system is a diagonal plus one outer product for each
    pair. So a row with fewer pairs than the width needs only a system of that many unknowns.
    """
    values, basis = torch.linalg.eigh(others.T @ others)
    others, width = others @ basis, len(basis)
    degrees, out = np.diff(pairs.indptr), others.new_zeros(pairs.shape[0], len(basis))
    order = np.argsort(degrees, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(degrees[order])) + 1):
        if not (degree := int(degrees[alike[0]])):
            continue
        penalty = reg_weight * (degree + unobserved_weight * (len(others) - 1)) ** power
        root = (unobserved_weight * values.clamp_min(0) + penalty).rsqrt()
        step = max(1, _FLOATS_PER_BLOCK // (degree * width))
        for rows in np.split(alike, range(step, len(alike), step)):
            ids = pairs.indices[pairs.indptr[rows, None] + np.arange(degree)]
            own = others[torch.from_numpy(ids)].mul_(root)
            few = degree < width
            system = own @ own.mT if few else own.mT @ own
            system.diagonal(dim1=1, dim2=2).add_(1)
            target = torch.ones_like(own[..., :1]) if few else own.sum(1)[..., None]
            solution = torch.cholesky_solve(target, torch.linalg.cholesky(system))
            out[rows] = ((solution.mT @ own)[:, 0] if few else solution[..., 0]) * root
    return out @ basis.T
