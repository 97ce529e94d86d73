"""Losses over a batch's rows, each with its gradient from the same pass."""

from typing import Any

import numpy as np
from numba import prange

from recbole_siurec.kernels.cpu.jit import inlined, parallel, serial
from recbole_siurec.kernels.cpu.vectors import load, store, total, zeros


@inlined
def _softplus_and_slope(margin: Any) -> tuple[Any, Any]:
    small = np.exp(-abs(margin))
    return max(margin, 0) + np.log1p(small), (1 if margin > 0 else small) / (1 + small)


@serial
def bpr(x: Any, users: Any, positives: Any, negatives: Any, grad: Any) -> float:
    loss, share = 0.0, 1.0 / len(users)
    for at in range(len(users)):
        user, positive, negative = users[at], positives[at], negatives[at]
        own, gap = load(x, user), load(x, negative) - load(x, positive)
        value, slope = _softplus_and_slope(total(own * gap))
        loss, slope = loss + value, share * slope
        store(grad, user, load(grad, user) + slope * gap)
        store(grad, negative, load(grad, negative) + slope * own)
        store(grad, positive, load(grad, positive) - slope * own)
    return loss * share


@serial
def row_square_sum(x: Any, rows: Any, grad: Any) -> float:
    result = 0.0
    for at in rows:
        row = load(x, at)
        result += total(row * row)
        store(grad, at, load(grad, at) + 2 * row)
    return result


@inlined
def _sum_at(layers: Any, at: int) -> Any:
    row = zeros(layers[0])
    for layer in layers:
        row = row + load(layer, at)
    return row


@parallel
def mean_bpr(layers: Any, triples: Any, terms: Any, pulls: Any) -> None:
    """Each triple's BPR and squares, and BPR's gradients at its user and its negative item."""
    scale = 1 / len(layers) ** 2
    for at in prange(len(triples)):
        user, positive, negative = triples[at, 0], triples[at, 1], triples[at, 2]
        own, gap = _sum_at(layers, user), _sum_at(layers, negative) - _sum_at(layers, positive)
        value, slope = _softplus_and_slope(scale * total(own * gap))
        store(pulls, 2 * at, scale * slope * gap)
        store(pulls, 2 * at + 1, scale * slope * own)
        a, b, c = load(layers[0], user), load(layers[0], positive), load(layers[0], negative)
        terms[0, at], terms[1, at] = value, total(a * a + b * b + c * c)


@parallel
def mean_bpr_backward(
    first: Any, triples: Any, pulls: Any, scale: float, decay: float, grads: Any
) -> None:
    """`grads` stacks the first layer's gradient on that of any other; each has one writer."""
    n = len(first)
    for half in prange(2):
        grad = grads[half * n : (half + 1) * n]
        for at in range(n):
            store(grad, at, zeros(grad))
        for at in range(len(triples)):
            for role in range(3):
                place, sign = triples[at, role], -1.0 if role == 1 else 1.0
                row = load(grad, place) + sign * scale * load(pulls, 2 * at + min(role, 1))
                store(grad, place, row + decay * load(first, place) if half == 0 else row)
