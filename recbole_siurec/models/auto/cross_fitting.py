"""Scores for the validation users, each from a ranker that did not learn from that user."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Lists
from recbole_siurec.data.events import Events
from recbole_siurec.models.auto.engine import Engine
from recbole_siurec.models.auto.ranker import Floats

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class CrossFitted:
    """Engines that differ only in their rankers. It exists during training, and is not stored.

    In its methods, `events` are `by_user`, and are numbered by their users' positions in `users`.
    """

    engines: list[Engine]
    folds: Indices  # for each user, the engine that did not learn from them

    def _split(self, users: Indices) -> Iterator[tuple[Engine, Indices]]:
        folds = self.folds[users]
        for fold in np.unique(folds):
            yield self.engines[fold], np.flatnonzero(folds == fold)

    def top(
        self, users: Indices, events: Events, hidden: sp.csr_array, count: int
    ) -> tuple[Floats, Lists]:
        """Return the best scores and their items outside `hidden`, each as users x count."""
        scores = np.zeros((len(users), count), np.float32)
        items = np.zeros((len(users), count), np.int32)
        for engine, rows in self._split(users):
            scores[rows], items[rows] = engine.top(events.of_users(rows), hidden[rows], count)
        return scores, items

    def all_scores(self, users: Indices, events: Events) -> Floats:
        """Return the scores of all items, as users x items."""
        scores = np.zeros((len(users), self.engines[0].snapshot.setup.n_items), np.float32)
        for engine, rows in self._split(users):
            scores[rows] = engine.all_scores(events.of_users(rows), len(rows))
        return scores
