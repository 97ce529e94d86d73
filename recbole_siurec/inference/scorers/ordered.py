"""What the scorers of sequential models share: they read a user's latest items, in their order."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.inference.runs.histories import Pairs
from recbole_siurec.inference.scorers.base import Scorer, UserBatch


def sequences_of(batch: UserBatch) -> Sequences:
    """Return the items of each user of the `batch`, oldest first and with their repeats."""
    return Sequences.from_pairs(batch.seen.rows, batch.seen.items, len(batch.users))


class OrderedScorer(Scorer):
    """The base of a scorer of sequences.

    Attributes:
        max_length: How many of a user's latest items the model reads. A subclass sets it.
    """

    reads_order: ClassVar[bool] = True
    max_length: int

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        """Explain each pick by the item most like it, among those that the model has read."""
        items = batch.seen.items[batch.seen.rows == row][-self.max_length :]
        seen = Pairs(np.zeros(len(items), np.int64), items)
        return super().reasons(replace(batch, users=batch.users[[row]], seen=seen), 0, picks)
