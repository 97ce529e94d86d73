"""For each item, the items that its visitors went on to, by several measures.

A row of `Links` has a bounded length, so that reading it costs the same for a log of any size.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.blocks import dense_block_size
from recbole_siurec.arrays.matrices import degree_scaled, pair_matrix, prune_rows, pruned_product
from recbole_siurec.arrays.sparse_rows import coordinates, ranges
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.ordered_events import OrderedEvents, run_starts

LINKS_PER_ITEM = 200
FOLLOWED = "followed"  # the name of each measure of what came right after an item starts so

# In events of the whole log. On a news site the first is some minutes, and the last some hours.
HALF_LIVES = (1024, 4096, 32768)
_HALF_LIVES_COUNTED = 8
_LONGEST_GAP = 8  # in steps, between an item and one that counts as coming after it
AFTER_POWERS = (0.6, 0.3)  # of the two items' counts, by which `after` and `before` are divided
_OTHER_VISIT_WEIGHT = 0.2
_PIECE_LENGTH = 50  # a long sequence is cut into pieces, so that its pairs grow only linearly
_LINKS_PER_STEP = 24  # of a walk of two steps
_TWO_STEP_LINKS = 100
_CONTENT_LINKS = 50
_ITEMS_PER_TOKEN = 500  # through which a word or a label links items
_MOST_COMPARED_VECTORS = 32_768
# How much each measure counts in the choice of candidates. One that is not named counts 1.
MIX_WEIGHTS = {
    FOLLOWED: 0.5,
    f"{FOLLOWED}_{HALF_LIVES[0]}": 0.5,
    "before": 0.5,
    "together": 0.5,
    "two_steps": 0.3,
    "content": 0.25,
}


@dataclass(frozen=True)
class Links:
    """The links of all items, as the rows of a sparse matrix with several values to an entry.

    Attributes:
        starts: Where each item's links start, followed by their total number.
        items: The item that each link leads to. An item's strongest links come first.
        strengths: For each link, a fixed mix of the measures.
        names: The names of the measures.
        values: Each link's value by each measure, shaped (links, measures).
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    strengths: Floats
    names: list[str]
    values: NDArray[np.float16]

    @classmethod
    def from_measures(cls, measures: Mapping[str, sp.csr_array]) -> "Links":
        """Keep each item's strongest links in `measures`, each shaped (n_items, n_items)."""
        # The measures of what followed are chances already, and say so where they know little.
        mix = sum(
            MIX_WEIGHTS.get(name, 1) * (matrix if name.startswith(FOLLOWED) else as_shares(matrix))
            for name, matrix in measures.items()
        )
        kept = prune_rows(mix, LINKS_PER_ITEM)
        rows, columns = coordinates(kept)
        order = np.lexsort((columns, -kept.data, rows))
        columns = columns[order]
        values = np.zeros((len(rows), len(measures)), np.float16)
        for index, matrix in enumerate(measures.values() if len(rows) else ()):
            matrix.sort_indices()  # so that an entry is found by bisection
            values[:, index] = matrix[rows, columns]
        return cls(
            starts=kept.indptr.astype(np.int64),
            items=columns.astype(np.int32),
            strengths=kept.data[order].astype(np.float32),
            names=list(measures),
            values=values,
        )

    def find_strongest(
        self, items: NDArray[np.int32], most: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the indices of the `most` strongest links of each of `items`, and their number."""
        starts = self.starts.take(items)
        n_links = np.minimum(self.starts[1:].take(items) - starts, most)
        return ranges(starts, n_links), n_links

    def read_row(self, item: int, measure: int) -> tuple[NDArray[np.int32], Floats]:
        """Return the items that an `item` links to, and their values by the `measure`."""
        row = slice(self.starts[item], self.starts[item + 1])
        return self.items[row], self.values[row, measure].astype(np.float32)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "starts": self.starts,
            "items": self.items,
            "strengths": self.strengths,
            "names": self.names,
            "values": self.values,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Links":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            starts=stored["starts"],
            items=stored["items"],
            strengths=stored["strengths"],
            names=stored["names"],
            values=stored["values"],
        )


class LiveLinks(NamedTuple):
    """What live visits change: a link's value is the part that is kept of it, plus what is added.

    Attributes:
        added: The links of the live visits.
        kept: How much is left of each item's stored values, shaped (n_items, measures).
        kept_strengths: How much is left of each item's stored strengths.
    """

    added: Links
    kept: Floats
    kept_strengths: Floats


class _Steps(NamedTuple):
    """Pairs of one user's events that lie a fixed number of steps apart.

    Attributes:
        earlier: The index of each pair's first event.
        later: The index of its second event.
    """

    earlier: NDArray[np.int64]
    later: NDArray[np.int64]


def _scale(matrix: sp.sparray, by_row: NDArray[Any], by_column: NDArray[Any]) -> sp.csr_array:
    scaled = matrix.tocsr().astype(np.float32)
    rows, columns = coordinates(scaled)
    scaled.data *= by_row[rows] * by_column[columns]
    return scaled


def as_shares(matrix: sp.csr_array, prior: float = 1e-9) -> sp.csr_array:
    """Return `matrix` with each row divided by its sum plus `prior`."""
    return _scale(matrix, 1 / (matrix.sum(1) + prior), np.ones(matrix.shape[1]))


def _find_steps(past: OrderedEvents, gap: int) -> _Steps:
    later = np.flatnonzero(past.steps >= gap)
    return _Steps(later - gap, later)


def _count(past: OrderedEvents, steps: _Steps, weights: NDArray[Any], n_items: int) -> sp.csr_array:
    """Sum up the steps' weights by their two items. A step into another visit counts less."""
    is_same_visit = past.visits[steps.earlier] == past.visits[steps.later]
    weights = (weights * np.where(is_same_visit, 1, _OTHER_VISIT_WEIGHT)).astype(np.float32)
    cells = past.items[steps.earlier], past.items[steps.later]
    return sp.coo_array((weights, cells), (n_items, n_items)).tocsr()


def _count_followed(past: OrderedEvents, n_items: int) -> dict[str, sp.csr_array]:
    """Return the chance of each item to come right after another: of all time, and of late."""
    steps = _find_steps(past, 1)
    counts = {FOLLOWED: _count(past, steps, np.ones(len(steps.later)), n_items)}
    if past.times is not None:
        ages = past.ages[steps.later]
        for half_life in HALF_LIVES:
            is_recent = ages < _HALF_LIVES_COUNTED * half_life
            recent = _Steps(steps.earlier[is_recent], steps.later[is_recent])
            fading = np.exp2(-ages[is_recent] / half_life)
            counts[f"{FOLLOWED}_{half_life}"] = _count(past, recent, fading, n_items)
    return {name: as_shares(matrix, prior=1) for name, matrix in counts.items()}


def _count_after(past: OrderedEvents, n_items: int) -> sp.csr_array:
    """Return how often each item came soon after another one, counted by 1 / steps between."""
    counts = sp.csr_array((n_items, n_items), dtype=np.float32)
    for gap in range(1, _LONGEST_GAP + 1):
        steps = _find_steps(past, gap)
        is_other_item = past.items[steps.earlier] != past.items[steps.later]
        counts += _count(past, steps, is_other_item / gap, n_items)
    return counts


def cut_into_pieces(past: OrderedEvents, n_items: int) -> sp.csr_array:
    """Return the items of each piece of each user's sequence, shaped (pieces, n_items)."""
    opens_piece = run_starts(past.users) | run_starts(past.steps_to_end // _PIECE_LENGTH)
    return pair_matrix(opens_piece.cumsum() - 1, past.items, (opens_piece.sum(), n_items))


def measure_links(past: OrderedEvents, pieces: sp.csr_array) -> dict[str, sp.csr_array]:
    """Measure how strongly each item leads to each other one.

    Args:
        past: The events to count.
        pieces: What `cut_into_pieces` made of them.

    Returns:
        A matrix of (n_items, n_items) for each measure, by its name.
    """
    n_items = pieces.shape[1]
    counts = np.bincount(past.items, minlength=n_items).clip(1)
    raw_after = _count_after(past, n_items)
    by_row, by_column = (counts**-power for power in AFTER_POWERS)
    after = _scale(raw_after, by_row, by_column)
    before = _scale(raw_after.T, by_row, by_column)
    weighted_pieces = degree_scaled(pieces, 0.25, 0.5)
    one_step = as_shares(prune_rows(after + before, _LINKS_PER_STEP))
    return _count_followed(past, n_items) | {
        "after": after,
        "before": before,
        "together": pruned_product(
            weighted_pieces.T.tocsr(), weighted_pieces, LINKS_PER_ITEM, without_diagonal=True
        ),
        "two_steps": pruned_product(one_step, one_step, _TWO_STEP_LINKS, without_diagonal=True),
    }


def link_by_content(content: Content, counts: NDArray[np.integer]) -> sp.csr_array:
    """Link each item to those that the catalogue describes most alike.

    Args:
        content: The catalogue.
        counts: Each item's number of events. Of very many vectors, the busiest items' are compared.

    Returns:
        The cosines, shaped (n_items, n_items).
    """
    rows = content.item_rows
    items_by_token = prune_rows(rows.T.tocsr(), _ITEMS_PER_TOKEN)
    links = pruned_product(rows, items_by_token, _CONTENT_LINKS, without_diagonal=True)
    if content.vectors is None:
        return links
    return links + _link_by_vectors(content.vectors, counts)


def _link_by_vectors(vectors: Floats, counts: NDArray[np.integer]) -> sp.csr_array:
    n_items = len(vectors)
    compared = np.union1d(0, np.argsort(-counts, kind="stable")[:_MOST_COMPARED_VECTORS])
    compared_vectors = vectors[compared].T
    block_size = dense_block_size(len(compared))
    blocks = []
    for start in range(0, n_items, block_size):
        block = np.arange(start, min(start + block_size, n_items))
        cosines = vectors[block] @ compared_vectors
        cosines[(cosines <= 0) | (block[:, None] == compared)] = -np.inf
        values, columns = top_k(cosines, min(_CONTENT_LINKS, len(compared)))
        rows, ranks = columns.nonzero()
        cells = rows, compared[columns[rows, ranks]]
        blocks.append(sp.coo_array((values[rows, ranks], cells), (len(block), n_items)))
    return sp.vstack(blocks, format="csr")
