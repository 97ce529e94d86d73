"""Losses over a batch's rows, each with its gradient from the same pass."""

from typing import Any

import numpy as np

from recbole_siurec.kernels.cpu.jit import inlined, serial
from recbole_siurec.kernels.cpu.team import in_turn, parallel, stretch
from recbole_siurec.kernels.cpu.vectors import load, prefetch, store, total, zeros
from recbole_siurec.kernels.functional import MIN_NORM


@inlined
def _softplus_and_slope(margin: Any) -> tuple[Any, Any]:
    small = np.exp(-abs(margin))
    return max(margin, 0) + np.log1p(small), (1 if margin > 0 else small) / (1 + small)


@serial
def row_square_sum(x: Any, rows: Any, grad: Any) -> float:
    result = 0.0
    for at in rows:
        row = load(x, at)
        result += total(row * row)
        store(grad, at, load(grad, at) + 2 * row)
    return result


@parallel
def unit_rows(team: int, x: Any, unit: Any, scale: Any) -> None:
    for at in stretch(team, len(x)):
        row = load(x, at)
        length = np.sqrt(total(row * row))
        scale[at] = 1 / length if length > MIN_NORM else 0
        store(unit, at, row * scale[at])


@parallel
def unit_rows_backward(team: int, grad: Any, unit: Any, scale: Any, out: Any) -> None:
    for at in stretch(team, len(unit)):
        row, own = load(grad, at), load(unit, at)
        store(out, at, (row - total(row * own) * own) * scale[at])


@inlined
def _sum_at(layers: Any, at: int) -> Any:
    row = zeros(layers[0])
    for layer in layers:
        row = row + load(layer, at)
    return row


@parallel
def mean_bpr(team: int, layers: Any, triples: Any, terms: Any, pulls: Any) -> None:
    """Each triple's BPR and squares, and BPR's gradients at its user and its negative item."""
    scale = 1 / len(layers) ** 2
    for at in stretch(team, len(triples)):
        for role in range(3):
            for layer in layers:
                prefetch(layer, triples[min(at + 4, len(triples) - 1), role])
        user, positive, negative = triples[at, 0], triples[at, 1], triples[at, 2]
        own, gap = _sum_at(layers, user), _sum_at(layers, negative) - _sum_at(layers, positive)
        value, slope = _softplus_and_slope(scale * total(own * gap))
        store(pulls, 2 * at, scale * slope * gap)
        store(pulls, 2 * at + 1, scale * slope * own)
        a, b, c = load(layers[0], user), load(layers[0], positive), load(layers[0], negative)
        terms[0, at], terms[1, at] = value, total(a * a + b * b + c * c)


@parallel
def mean_bpr_backward(
    team: int, parts: int, first: Any, triples: Any, pulls: Any, scale: float, decay: float,
    grad: Any, grad_first: Any,
) -> None:  # fmt: skip
    """Any layer's gradient, and if asked the first one's. Each part adds up its own rows."""
    for part in in_turn(team, parts):
        start, stop = len(grad) * part // parts, len(grad) * (part + 1) // parts
        for place in range(start, stop):
            store(grad, place, zeros(grad))
            if len(grad_first) > 0:
                store(grad_first, place, zeros(grad))
        for at in range(len(triples)):
            for role in range(3):
                place = triples[at, role]
                if start <= place < stop:
                    pull = (-scale if role == 1 else scale) * load(pulls, 2 * at + min(role, 1))
                    store(grad, place, load(grad, place) + pull)
                    if len(grad_first) > 0:
                        pull = pull + decay * load(first, place)
                        store(grad_first, place, load(grad_first, place) + pull)
