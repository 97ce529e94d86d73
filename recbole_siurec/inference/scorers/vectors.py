"""Scores that are inner products."""

from typing import Any

from numpy.typing import NDArray

from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import Floats, Scorer, UserBatch
from recbole_siurec.inference.scorers.fold_in import FoldIn


class VectorScorer(Scorer):
    def __init__(self, pack: ServingArrays) -> None:
        super().__init__(pack)
        self.users, self.fold_in = self.arrays["users"], FoldIn.from_stored(self.arrays["fold_in"])
        self.item_vectors = self.fold_in.items

    def user_vectors(self, asked: UserBatch) -> Floats:
        if asked.source == "model":
            return self.users[asked.places]
        return self.fold_in.of_pairs(*asked.seen, len(asked.places))

    def _personal(self, asked: UserBatch) -> Floats:
        return self.user_vectors(asked) @ self.item_vectors.T

    def diversity_rows(self, items: NDArray[Any]) -> Floats:
        own = self.arrays.get("similarity_rows")
        return super().diversity_rows(items) if own is None else own[items]

    def vectors(self) -> tuple[Floats, Floats, bool]:
        return self.users, self.item_vectors, self.arrays["kind"] == "vectors"
