"""Losses over a batch's rows, each with its gradient from the same pass."""

from typing import Any

import numpy as np

from recbole_siurec.kernels.cpu.jit import serial
from recbole_siurec.kernels.cpu.vectors import load, store, total


@serial
def bpr(x: Any, users: Any, positives: Any, negatives: Any, grad: Any) -> float:
    loss, share = 0.0, 1.0 / len(users)
    for at in range(len(users)):
        user, positive, negative = users[at], positives[at], negatives[at]
        own, gap = load(x, user), load(x, negative) - load(x, positive)
        margin = total(own * gap)
        small = np.exp(-abs(margin))
        loss += max(margin, 0) + np.log1p(small)
        slope = share * (1 if margin > 0 else small) / (1 + small)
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
