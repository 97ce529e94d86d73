"""Scores that are the inner products of user and item vectors."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import Scorer, UserBatch, Vectors
from recbole_siurec.inference.scorers.fold_in import FoldIn


class VectorScorer(Scorer):
    """Scores a trained user by their stored vector, and anyone else by one made from their items.

    Its arrays are `users`, `fold_in` and, optionally, the model's `similarity_rows`.

    Attributes:
        trained_user_vectors: The stored user vectors, shaped (n_users, width).
        fold_in: Makes a user vector from a history. It also holds the item vectors.
    """

    ranks_by_vectors: ClassVar[bool] = True

    def __init__(self, serving_arrays: ServingArrays) -> None:
        """Take the vectors from `serving_arrays`."""
        super().__init__(serving_arrays)
        self.trained_user_vectors: Floats = self.arrays["users"]
        self.fold_in = FoldIn.from_stored(self.arrays["fold_in"])
        self.item_vectors = self.fold_in.items

    def user_vectors(self, batch: UserBatch) -> Floats:
        """Return the vectors of the users of `batch`, shaped (users, width)."""
        if batch.source == "model":
            return self.trained_user_vectors[batch.users]
        return self.fold_in.map_pairs(batch.seen, len(batch.users))

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        return self.user_vectors(batch) @ self.item_vectors.T

    @override
    def diversity_rows(self, items: NDArray[np.integer]) -> Floats:
        similarity_rows = self.arrays.get("similarity_rows")
        if similarity_rows is None:
            return super().diversity_rows(items)
        return similarity_rows[items]

    @override
    def vectors(self) -> Vectors:
        return Vectors(self.trained_user_vectors, self.item_vectors, exact=self.ranks_by_vectors)
