"""Many sequences of items, laid end to end without padding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import ranges


@dataclass(frozen=True)
class Sequences:
    """Sequences of indices. Each one's entries lie together, oldest first.

    Attributes:
        items: The entries of all sequences, end to end.
        lengths: The number of entries in each sequence, which may be 0.
    """

    items: NDArray[np.integer]
    lengths: NDArray[np.integer]

    @classmethod
    def from_pairs(
        cls, rows: NDArray[np.integer], items: NDArray[np.integer], n_rows: int
    ) -> "Sequences":
        """Return a sequence for each row, whose items keep the order in which they are given.

        Args:
            rows: For each item, the index of its sequence. They need not be sorted.
            items: The items.
            n_rows: The number of sequences, the empty ones included.
        """
        return cls(items[rows.argsort(kind="stable")], np.bincount(rows, minlength=n_rows))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def ends(self) -> NDArray[np.integer]:
        """For each sequence, the index in `items` that follows its last entry."""
        return self.lengths.cumsum()

    def slices(self, ends: NDArray[np.integer], lengths: NDArray[np.integer]) -> "Sequences":
        """Return the stretches of `items` that have these `lengths`, and stop before `ends`."""
        return Sequences(self.items[ranges(ends - lengths, lengths)], lengths)

    def select(self, rows: NDArray[np.integer] | slice) -> "Sequences":
        """Return the sequences in these `rows`."""
        return self.slices(self.ends[rows], self.lengths[rows])

    def latest(self, max_length: int) -> "Sequences":
        """Return the last `max_length` entries of each sequence."""
        return self.slices(self.ends, np.minimum(self.lengths, max_length))

    def windows(self, max_steps: int) -> "Sequences":
        """Cut the sequences, from their ends, into windows of at most `max_steps` + 1 entries.

        A window starts with the last entry of the one before it. So every step from an entry to
        the next lies in exactly one window, and a sequence without a step has none.
        """
        n_steps = np.maximum(self.lengths - 1, 0)
        n_windows = -(-n_steps // max_steps)
        steps_after = max_steps * ranges(np.zeros_like(n_windows), n_windows)
        steps_in_window = np.minimum(n_steps.repeat(n_windows) - steps_after, max_steps)
        return self.slices(self.ends.repeat(n_windows) - steps_after, steps_in_window + 1)

    def padded(self, width: int) -> NDArray[np.int64]:
        """Return a row of this `width` for each sequence: its latest entries, followed by zeros."""
        latest = self.latest(width)
        table = np.zeros((len(self), width), np.int64)
        table[np.arange(width) < latest.lengths[:, None]] = latest.items
        return table
