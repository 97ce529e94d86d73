"""Scores for the validation users, each from a ranker that did not learn from that user."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.events import Events
from recbole_siurec.data.users.labels import Attributes, select_users
from recbole_siurec.models.auto.pipeline import Pipeline

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class CrossFitted:
    """Pipelines that differ only in their rankers. They exist during training, and are not stored.

    Attributes:
        pipelines: The pipelines.
        user_folds: For each user, the index of the pipeline that did not learn from them.
    """

    pipelines: list[Pipeline]
    user_folds: Indices

    def _group_by_fold(self, users: Indices) -> Iterator[tuple[Pipeline, Indices]]:
        """Yield each pipeline with the positions in `users` of those whom it scores."""
        folds = self.user_folds[users]
        for fold in np.unique(folds):
            yield self.pipelines[fold], np.flatnonzero(folds == fold)

    def top(
        self,
        users: Indices,
        events: Events,
        excluded: sp.csr_array,
        count: int,
        attributes: Attributes | None,
    ) -> tuple[Floats, ItemLists]:
        """Make each user's list.

        Args:
            users: The users.
            events: Theirs, in the order `sort_by_user`, numbered by the users' positions in
                `users`.
            excluded: The items that each user must not get, shaped (users, n_items).
            count: The length of a list.
            attributes: The users' labels in the user table, if any are known.

        Returns:
            The scores and their items, best first, each shaped (users, count).
        """
        scores = np.zeros((len(users), count), np.float32)
        items = np.zeros((len(users), count), np.int32)
        for pipeline, rows in self._group_by_fold(users):
            scores[rows], items[rows] = pipeline.top(
                events.select_users(rows),
                excluded[rows],
                count,
                attributes=select_users(attributes, rows),
            )
        return scores, items

    def all_scores(self, users: Indices, events: Events, attributes: Attributes | None) -> Floats:
        """Score every item.

        Args:
            users: The users.
            events: Theirs, in the order `sort_by_user`, numbered by the users' positions in
                `users`.
            attributes: The users' labels in the user table, if any are known.

        Returns:
            The scores, shaped (users, n_items).
        """
        n_items = self.pipelines[0].state.context.n_items
        scores = np.zeros((len(users), n_items), np.float32)
        for pipeline, rows in self._group_by_fold(users):
            scores[rows] = pipeline.all_scores(
                events.select_users(rows), len(rows), select_users(attributes, rows)
            )
        return scores
