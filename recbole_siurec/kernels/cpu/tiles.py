"""Products of all rows with all rows, consumed tile by tile while they are in the cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.kernels.cpu import jit
from recbole_siurec.kernels.cpu.jit import inlined
from recbole_siurec.kernels.cpu.team import in_turn, own_place, parallel
from recbole_siurec.kernels.cpu.vectors import (
    above,
    load,
    lowest_bit,
    nearest,
    store,
    two_to_the,
    zeros,
)

# A tile of 4 x 3 vectors and its operands fill the 16 registers of AVX2 exactly.
LANES = 3 * jit.LANES
DEPTH = 4
KEYS_PER_TILE = 96
# 2^x on [-0.5, 0.5] to float32's precision, highest power first.
_EXP2 = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_at = np.uint64


def padded(x: NDArray[np.float32], row_multiple: int, column_multiple: int) -> NDArray[np.float32]:
    """A copy of `x` with zeros added up to the next multiples."""
    n, width = x.shape
    result = np.zeros((n + -n % row_multiple, width + -width % column_multiple), np.float32)
    result[:n, :width] = x
    return result


def panels(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each group of LANES rows transposed, so that one load gives a column of the group."""
    return np.ascontiguousarray(x.reshape(-1, LANES, x.shape[1]).transpose(0, 2, 1))


@inlined
def _tile(
    flat: Any, start: int, across: int, along: int, panel: Any, first: int, length: int
) -> Any:
    """For a = 0..3, the sum over k of flat[start + a across + k along] * panel[first + k]."""
    a, b, c, d = zeros(panel), zeros(panel), zeros(panel), zeros(panel)
    for k in range(length):
        lanes, at = load(panel, first + k), start + k * along
        a = a + flat[_at(at)] * lanes
        b = b + flat[_at(at + across)] * lanes
        c = c + flat[_at(at + 2 * across)] * lanes
        d = d + flat[_at(at + 3 * across)] * lanes
    return a, b, c, d


@inlined
def _store_tile(rows: Any, first: int, tile: Any) -> None:
    for a in range(DEPTH):
        store(rows, first + a, tile[a])


@inlined
def _add_tile(rows: Any, first: int, tile: Any) -> None:
    for a in range(DEPTH):
        store(rows, first + a, load(rows, first + a) + tile[a])


@inlined
def _exp2(exponents: Any) -> Any:
    whole = nearest(exponents)
    rest = exponents - whole
    power = rest * _EXP2[0] + _EXP2[1]
    for coefficient in _EXP2[2:]:
        power = power * rest + coefficient
    return power * two_to_the(whole)


@parallel
def softmax_sums(
    team: int, n_keys: int, width: int, keys: Any, queries: Any, query_rows: Any,
    factor: float, skip_own: bool, shares: Any, scratch: Any, scratch_rows: Any,
    sums: Any, pulls: Any, key_pulls: Any,
) -> None:  # fmt: skip
    """With E = 2^(factor Q Kᵀ): its row sums S, and E K.

    Given `shares`, each thread adds Eᵀ (Q shares / S) to its own table in `key_pulls`.
    """
    # A thread's scratch holds a panel's queries, its pulls, a row of figures, and E.
    asked = own_place(team) * (2 * width + 1 + len(keys) // width)
    pulled, figures, powers = asked + width, asked + 2 * width, asked + 2 * width + 1
    for panel in in_turn(team, -(-len(queries) // LANES)):
        first, lane_sums = panel * LANES, zeros(scratch_rows)
        used = min(LANES, len(queries) - first)
        for row in range(asked, figures):
            store(scratch_rows, row, lane_sums)
        for lane in range(used):
            for column in range(queries.shape[1]):
                scratch[asked + column, lane] = factor * queries[first + lane, column]
        for start in range(0, n_keys, KEYS_PER_TILE):
            count, at = min(KEYS_PER_TILE, n_keys - start), powers + start
            for key in range(0, count, DEPTH):
                tile = _tile(keys, (start + key) * width, width, 1, scratch_rows, asked, width)
                _store_tile(scratch_rows, at + key, tile)
            for row in range(at, at + count):
                store(scratch_rows, row, _exp2(load(scratch_rows, row)))
            for own in range(max(first, start), min(first + used, start + count) * skip_own):
                scratch[powers + own, own - first] = 0
            part = zeros(scratch_rows)
            for row in range(at, at + count):
                part = part + load(scratch_rows, row)
            lane_sums = lane_sums + part
            for column in range(0, width, DEPTH):
                tile = _tile(keys, start * width + column, 1, width, scratch_rows, at, count)
                _add_tile(scratch_rows, pulled + column, tile)
        store(scratch_rows, figures, lane_sums)
        for lane in range(used):
            sums[first + lane] = scratch[figures, lane]
            for column in range(queries.shape[1]):
                pulls[first + lane, column] = scratch[pulled + column, lane]
            if len(shares) > 0:
                scratch[figures, lane] = shares[first + lane] / sums[first + lane]
        for key in range(n_keys if len(shares) > 0 else 0):
            at = powers + key
            store(scratch_rows, at, load(scratch_rows, at) * load(scratch_rows, figures))
        for key in range(n_keys if len(shares) > 0 else 0):
            at, weights = own_place(team) * n_keys + key, scratch[powers + key]
            pull = load(key_pulls, at)
            for lane in range(used):
                pull = pull + weights[_at(lane)] * load(query_rows, first + lane)
            store(key_pulls, at, pull)


@inlined
def _insert(best: Any, chosen: Any, user: int, score: float, item: int) -> None:
    place = best.shape[1] - 1
    while place > 0 and best[user, _at(place - 1)] < score:
        best[user, _at(place)] = best[user, _at(place - 1)]
        chosen[user, _at(place)] = chosen[user, _at(place - 1)]
        place -= 1
    best[user, _at(place)] = score
    chosen[user, _at(place)] = item


@parallel
def top_items(
    team: int, n_items: int, width: int, items: Any, users: Any, seen_indptr: Any, seen: Any,
    scratch: Any, scratch_rows: Any, cursors: Any, best: Any, chosen: Any,
) -> None:  # fmt: skip
    """Keep each user's best unseen items. Most tiles end at one comparison with the current bar."""
    n_users, k = best.shape
    mine = own_place(team) * 2 * DEPTH
    bar = mine + DEPTH
    for panel in in_turn(team, len(users) // width):
        cursor = cursors[own_place(team)]
        for lane in range(LANES):
            user = panel * LANES + lane
            scratch[bar, lane] = -np.inf if user < n_users else np.inf
            cursor[lane] = seen_indptr[min(user, n_users)]
        for start in range(0, n_items, DEPTH):
            tile = _tile(items, start * width, width, 1, users, panel * width, width)
            _store_tile(scratch_rows, mine, tile)
            for item in range(max(start, 1), min(start + DEPTH, n_items)):
                row = mine + item - start
                passed = above(load(scratch_rows, row), load(scratch_rows, bar))
                while passed:
                    lane = lowest_bit(passed)
                    passed &= passed - 1
                    user = panel * LANES + lane
                    stop = seen_indptr[user + 1]
                    while cursor[lane] < stop and seen[cursor[lane]] < item:
                        cursor[lane] += 1
                    if cursor[lane] == stop or seen[cursor[lane]] != item:
                        _insert(best, chosen, user, scratch[row, lane], item)
                        scratch[bar, lane] = best[user, k - 1]
