"""FastSASRec's scores in NumPy."""

import numpy as np
from typing_extensions import override

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import UserBatch, Vectors
from recbole_siurec.inference.scorers.ordered import OrderedScorer, sequences_of
from recbole_siurec.models.sequential.encoder import SequenceEncoder


class SequenceScorer(OrderedScorer):
    """Scores everyone alike, by the vector of their latest items. Its one array is `encoder`.

    Attributes:
        encoder: Turns a sequence into its vector.
    """

    def __init__(self, serving_arrays: ServingArrays) -> None:
        """Take the encoder from `serving_arrays`."""
        super().__init__(serving_arrays)
        self.encoder = SequenceEncoder.from_stored(self.arrays["encoder"])
        self.item_vectors = self.encoder.item_vectors
        self.max_length = self.encoder.max_length

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        if len(batch.users) == 1:  # the usual request, which is spared the cost of grouping
            return (self.item_vectors @ self.encoder.encode(batch.seen.items))[None]
        return self.encoder.encode_many(sequences_of(batch)) @ self.item_vectors.T

    @override
    def vectors(self) -> Vectors:
        histories = self.serving_arrays.histories
        users = self.encoder.encode_many(Sequences(histories.items, np.diff(histories.starts)))
        return Vectors(users, self.item_vectors, exact=True)
