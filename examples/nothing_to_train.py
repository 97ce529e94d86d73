"""Items are alike by the cosine of their users, and a history's items vote for similar ones."""

import torch
from pydantic import Field

from recbole_siurec import HistoryRecommender


class Cosine(HistoryRecommender):
    class Settings(HistoryRecommender.Settings):
        damping: float = Field(0.5, ge=0, le=1, description="The power of an item's degree.")

    search_space = "damping choice [0.25, 0.5, 0.75]"

    def fit(self):
        pairs = self.histories.astype(bool).astype("float32")
        scaled = pairs * pairs.sum(0).clip(1) ** -self.settings.damping
        return {"similarity": (scaled.T @ scaled).tocsr()}

    def score_histories(self, histories, vectors=None):
        scores = histories.astype(bool) @ self.fitted["similarity"]
        return torch.from_numpy(scores.toarray()).to(self.place)
