"""Products of all rows with all rows, consumed tile by tile while they are in the cache."""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from recbole_siurec.kernels.cpu.jit import inlined, parallel
from recbole_siurec.kernels.cpu.vectors import above, load, lowest_bit, store, total, zeros

# A tile of 4 x 24 sums and its operands fill the 16 vector registers of AVX2 exactly.
LANES = 24
DEPTH = 4
KEYS_PER_TILE = 96
# exp on [-1, 1] to float32's precision, highest power first.
_EXP = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp, 7)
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
def _exp_of_four_times(cosines: Any) -> Any:
    power = cosines * _EXP[0] + _EXP[1]
    for coefficient in _EXP[2:]:
        power = power * cosines + coefficient
    power = power * power
    return power * power


@parallel
def potentials(
    parts: int, n: int, width: int, keys: Any, queries: Any,
    scratch: Any, scratch_rows: Any, sums: Any, pulls: Any,
) -> None:  # fmt: skip
    """With E = exp(4 x xᵀ) off the diagonal: each panel's sum of E, and E x as panels."""
    for part in prange(parts):
        mine = part * KEYS_PER_TILE
        for panel in range(part, len(sums), parts):
            first, panel_sum = panel * width, 0.0
            for start in range(0, n, KEYS_PER_TILE):
                count = min(KEYS_PER_TILE, n - start)
                for key in range(0, count, DEPTH):
                    tile = _tile(keys, (start + key) * width, width, 1, queries, first, width)
                    store(scratch_rows, mine + key, tile[0])
                    store(scratch_rows, mine + key + 1, tile[1])
                    store(scratch_rows, mine + key + 2, tile[2])
                    store(scratch_rows, mine + key + 3, tile[3])
                for key in range(mine, mine + count):
                    store(scratch_rows, key, _exp_of_four_times(load(scratch_rows, key)))
                for lane in range(LANES):
                    query = panel * LANES + lane
                    if query >= n:
                        for key in range(mine, mine + count):
                            scratch[key, lane] = 0
                    elif start <= query < start + count:
                        scratch[mine + query - start, lane] = 0
                lanes = zeros(queries)
                for key in range(mine, mine + count):
                    lanes = lanes + load(scratch_rows, key)
                panel_sum += total(lanes)
                for column in range(0, width, DEPTH):
                    tile = _tile(keys, start * width + column, 1, width, scratch_rows, mine, count)
                    at = first + column
                    store(pulls, at, load(pulls, at) + tile[0])
                    store(pulls, at + 1, load(pulls, at + 1) + tile[1])
                    store(pulls, at + 2, load(pulls, at + 2) + tile[2])
                    store(pulls, at + 3, load(pulls, at + 3) + tile[3])
            sums[panel] = panel_sum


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
    parts: int, n_items: int, width: int, items: Any, users: Any, seen_indptr: Any, seen: Any,
    scratch: Any, scratch_rows: Any, best: Any, chosen: Any,
) -> None:  # fmt: skip
    """Keep each user's best unseen items. Most tiles end at one comparison with the current bar."""
    n_users, k = best.shape
    for part in prange(parts):
        mine = part * 2 * DEPTH
        bar = mine + DEPTH
        cursor = np.empty(LANES, np.int64)
        for panel in range(part, len(users) // width, parts):
            for lane in range(LANES):
                user = panel * LANES + lane
                scratch[bar, lane] = -np.inf if user < n_users else np.inf
                cursor[lane] = seen_indptr[min(user, n_users)]
            for start in range(0, n_items, DEPTH):
                tile = _tile(items, start * width, width, 1, users, panel * width, width)
                store(scratch_rows, mine, tile[0])
                store(scratch_rows, mine + 1, tile[1])
                store(scratch_rows, mine + 2, tile[2])
                store(scratch_rows, mine + 3, tile[3])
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
