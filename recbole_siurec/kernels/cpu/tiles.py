"""Products of all rows with all rows, consumed tile by tile while they are in the cache.

One side, the queries or the users, is cut into panels of `PANEL_ROWS` rows. A panel is transposed,
so that one load gives a column of it, and each of its rows has one lane. A tile is the product of
a panel with `TILE_DEPTH` rows of the other side.
"""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.kernels.cpu.jit import LANES, Floats, Indices, inlined
from recbole_siurec.kernels.cpu.thread_pool import parallel, round_robin, thread_index
from recbole_siurec.kernels.cpu.vectors import (
    Row,
    Table,
    greater_bits,
    load,
    lowest_bit,
    nearest_integers,
    powers_of_two,
    store,
    zeros,
)

# A tile of 4 x 3 vectors and its operands fill the 16 registers of AVX2 exactly.
PANEL_ROWS = 3 * LANES
TILE_DEPTH = 4
_KEYS_PER_ROUND = 96

# The coefficients of 2^x on [-0.5, 0.5] to float32's precision, highest power first.
_EXP2_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_u64 = np.uint64  # An unsigned index spares Numba's check for a negative one.

Tile = tuple[Row, Row, Row, Row]


def pad(x: Floats, row_multiple: int, column_multiple: int) -> Floats:
    """Return a copy of a table, with zeros added below and to the right.

    Args:
        x: The table.
        row_multiple: The number of rows is rounded up to a multiple of this.
        column_multiple: The number of columns is rounded up to a multiple of this.
    """
    n_rows, width = x.shape
    extra_rows = -n_rows % row_multiple
    extra_columns = -width % column_multiple
    result = np.zeros((n_rows + extra_rows, width + extra_columns), np.float32)
    result[:n_rows, :width] = x
    return result


def to_panels(x: Floats) -> Floats:
    """Return the table `x` as transposed panels, shaped (panels, width, PANEL_ROWS)."""
    groups = pad(x, PANEL_ROWS, 1).reshape(-1, PANEL_ROWS, x.shape[1])
    return np.ascontiguousarray(groups.transpose(0, 2, 1))


@inlined
def _multiply_tile(
    flat: Floats,
    start: int,
    row_stride: int,
    term_stride: int,
    panel: Table,
    first: int,
    n_terms: int,
) -> Tile:
    """Return, for r = 0..3, Σ_k flat[start + r row_stride + k term_stride] * panel[first + k]."""
    sum0 = zeros(panel)
    sum1 = zeros(panel)
    sum2 = zeros(panel)
    sum3 = zeros(panel)
    for k in range(n_terms):
        lanes = load(panel, first + k)
        offset = start + k * term_stride
        sum0 = sum0 + flat[_u64(offset)] * lanes
        sum1 = sum1 + flat[_u64(offset + row_stride)] * lanes
        sum2 = sum2 + flat[_u64(offset + 2 * row_stride)] * lanes
        sum3 = sum3 + flat[_u64(offset + 3 * row_stride)] * lanes
    return sum0, sum1, sum2, sum3


@inlined
def _store_tile(table: Table, first: int, tile: Tile) -> None:
    for row in range(TILE_DEPTH):
        store(table, first + row, tile[row])


@inlined
def _add_tile(table: Table, first: int, tile: Tile) -> None:
    for row in range(TILE_DEPTH):
        store(table, first + row, load(table, first + row) + tile[row])


@inlined
def _exp2(exponents: Row) -> Row:
    integers = nearest_integers(exponents)
    fractions = exponents - integers
    power = fractions * _EXP2_COEFFICIENTS[0] + _EXP2_COEFFICIENTS[1]
    for coefficient in _EXP2_COEFFICIENTS[2:]:
        power = power * fractions + coefficient
    return power * powers_of_two(integers)


@parallel
def softmax_sums(
    thread: int,
    n_keys: int,
    width: int,
    keys: Floats,
    queries: Floats,
    query_rows: Table,
    factor: float,
    skip_diagonal: bool,
    shares: Floats,
    scratch: Floats,
    scratch_rows: Table,
    sums: Floats,
    key_sums: Floats,
    query_sums: Table,
) -> None:
    """Compute what a softmax's value and gradients need of E = 2^(factor Q Kᵀ).

    Args:
        thread: Identifies this thread. See `thread_pool`.
        n_keys: The number of keys, without padding.
        width: The width of `keys`, with padding.
        keys: K, padded both ways to multiples of `TILE_DEPTH`, and flattened.
        queries: Q.
        query_rows: Q again, as rows.
        factor: The factor on the logits.
        skip_diagonal: Whether the diagonal of E is zero.
        shares: The weight of each query. If it is empty, `query_sums` is not computed.
        scratch: For each thread, 2 width + 1 rows and one for each padded key, `PANEL_ROWS` wide.
        scratch_rows: The same memory, as rows.
        sums: Receives S, the row sums of E.
        key_sums: Receives E K.
        query_sums: A zero table of `n_keys` rows for each thread. They add up to Eᵀ (Q shares / S).
    """
    # Where this thread's scratch holds a panel's queries, its E K, a number for each lane, and E.
    queries_at = thread_index(thread) * (2 * width + 1 + len(keys) // width)
    key_sums_at = queries_at + width
    numbers_at = queries_at + 2 * width
    powers_at = queries_at + 2 * width + 1
    n_panels = -(-len(queries) // PANEL_ROWS)
    for panel in round_robin(thread, n_panels):
        # Transpose the panel into the scratch.
        first = panel * PANEL_ROWS
        lane_sums = zeros(scratch_rows)
        n_lanes = min(PANEL_ROWS, len(queries) - first)
        for row in range(queries_at, numbers_at):
            store(scratch_rows, row, lane_sums)
        for lane in range(n_lanes):
            for column in range(queries.shape[1]):
                scratch[queries_at + column, lane] = factor * queries[first + lane, column]

        # Compute E for a few keys at a time, and use it while it is in the cache.
        for start in range(0, n_keys, _KEYS_PER_ROUND):
            count = min(_KEYS_PER_ROUND, n_keys - start)
            round_at = powers_at + start
            for key in range(0, count, TILE_DEPTH):
                tile = _multiply_tile(
                    keys, (start + key) * width, width, 1, scratch_rows, queries_at, width
                )
                _store_tile(scratch_rows, round_at + key, tile)
            for row in range(round_at, round_at + count):
                store(scratch_rows, row, _exp2(load(scratch_rows, row)))
            # Without `skip_diagonal` the range ends at 0, and is empty.
            for diagonal in range(
                max(first, start), min(first + n_lanes, start + count) * skip_diagonal
            ):
                scratch[powers_at + diagonal, diagonal - first] = 0
            round_sums = zeros(scratch_rows)
            for row in range(round_at, round_at + count):
                round_sums = round_sums + load(scratch_rows, row)
            lane_sums = lane_sums + round_sums
            for column in range(0, width, TILE_DEPTH):
                tile = _multiply_tile(
                    keys, start * width + column, 1, width, scratch_rows, round_at, count
                )
                _add_tile(scratch_rows, key_sums_at + column, tile)

        # Transpose the results back.
        store(scratch_rows, numbers_at, lane_sums)
        for lane in range(n_lanes):
            sums[first + lane] = scratch[numbers_at, lane]
            for column in range(queries.shape[1]):
                key_sums[first + lane, column] = scratch[key_sums_at + column, lane]
            if len(shares) > 0:
                scratch[numbers_at, lane] = shares[first + lane] / sums[first + lane]

        # Scale E by shares / S, and add each key's sum of the panel's queries.
        for key in range(n_keys if len(shares) > 0 else 0):
            row = powers_at + key
            store(scratch_rows, row, load(scratch_rows, row) * load(scratch_rows, numbers_at))
        for key in range(n_keys if len(shares) > 0 else 0):
            row = thread_index(thread) * n_keys + key
            weights = scratch[powers_at + key]
            query_sum = load(query_sums, row)
            for lane in range(n_lanes):
                query_sum = query_sum + weights[_u64(lane)] * load(query_rows, first + lane)
            store(query_sums, row, query_sum)


@inlined
def _insert(best_scores: Floats, best_items: Indices, user: int, score: float, item: int) -> None:
    """Put an item into a user's sorted list, which loses its last."""
    rank = best_scores.shape[1] - 1
    while rank > 0 and best_scores[user, _u64(rank - 1)] < score:
        best_scores[user, _u64(rank)] = best_scores[user, _u64(rank - 1)]
        best_items[user, _u64(rank)] = best_items[user, _u64(rank - 1)]
        rank -= 1
    best_scores[user, _u64(rank)] = score
    best_items[user, _u64(rank)] = item


@parallel
def top_items(
    thread: int,
    n_items: int,
    width: int,
    items: Floats,
    users: Table,
    seen_indptr: Indices,
    seen: Indices,
    scratch: Floats,
    scratch_rows: Table,
    cursors: NDArray[np.int64],
    best_scores: Floats,
    best_items: Indices,
) -> None:
    """Keep each user's best unseen items.

    Most items take one comparison for a whole panel, with the lowest score on each user's list.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        n_items: The number of items, without padding. Item 0 is never listed.
        width: The vectors' width.
        items: The items' vectors, padded to a multiple of `TILE_DEPTH` rows, and flattened.
        users: The users' vectors, from `to_panels`.
        seen_indptr: Where each user's seen items start.
        seen: The seen items, in ascending order for each user.
        scratch: For each thread, 2 `TILE_DEPTH` rows that are `PANEL_ROWS` wide.
        scratch_rows: The same memory, as rows.
        cursors: For each thread, room for each lane's position in `seen`.
        best_scores: Receives the lists' scores, shaped (users, k). It starts at minus infinity.
        best_items: Receives the lists' items, in the same shape.
    """
    n_users, k = best_scores.shape
    # Where this thread's scratch holds a tile of scores, and the score that each lane must beat.
    scores_at = thread_index(thread) * 2 * TILE_DEPTH
    thresholds_at = scores_at + TILE_DEPTH
    for panel in round_robin(thread, len(users) // width):
        cursor = cursors[thread_index(thread)]
        for lane in range(PANEL_ROWS):
            user = panel * PANEL_ROWS + lane
            scratch[thresholds_at, lane] = -np.inf if user < n_users else np.inf
            cursor[lane] = seen_indptr[min(user, n_users)]
        for start in range(0, n_items, TILE_DEPTH):
            tile = _multiply_tile(items, start * width, width, 1, users, panel * width, width)
            _store_tile(scratch_rows, scores_at, tile)
            for item in range(max(start, 1), min(start + TILE_DEPTH, n_items)):
                row = scores_at + item - start
                beaten = greater_bits(load(scratch_rows, row), load(scratch_rows, thresholds_at))
                while beaten:
                    lane = lowest_bit(beaten)
                    beaten &= beaten - 1  # This clears the lowest bit.
                    user = panel * PANEL_ROWS + lane
                    stop = seen_indptr[user + 1]
                    while cursor[lane] < stop and seen[cursor[lane]] < item:
                        cursor[lane] += 1
                    if cursor[lane] == stop or seen[cursor[lane]] != item:
                        _insert(best_scores, best_items, user, scratch[row, lane], item)
                        scratch[thresholds_at, lane] = best_scores[user, k - 1]
