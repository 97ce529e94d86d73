"""Scores from the model itself, for a run that has no arrays which give them."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.cached import cached
from recbole_siurec.evaluation.ranking import all_scores, user_blocks
from recbole_siurec.inference.runs.packing import make_pack
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers import scorer_for
from recbole_siurec.inference.scorers.base import Barred, Floats, Lists, Scorer, UserBatch
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.inference.scorers.vectors import VectorScorer
from recbole_siurec.inference.torch_adapter.rebuilt import Rebuilt, own_random_state
from recbole_siurec.inference.torch_adapter.vectors import stock_vectors
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import top_unseen

logger = logging.getLogger(__name__)
_FIRST_PROCESS = os.getpid()
_LOCKS: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held


class ModelScorer(Scorer):
    def __init__(self, pack: ServingArrays, rebuilt: Rebuilt) -> None:
        super().__init__(pack)
        self.rebuilt = rebuilt

    @contextmanager
    def _model(self) -> Iterator[Any]:
        """For one thread at a time, as models keep what they compute."""
        with _LOCKS.setdefault(os.getpid(), threading.RLock()), torch.no_grad(), own_random_state():
            if os.getpid() == _FIRST_PROCESS:
                yield self.rebuilt.model
                return
            torch.set_num_threads(1)  # OpenMP's threads do not outlive a fork
            for part in self.rebuilt.model.modules():
                if isinstance(part, PluginRecommender):
                    part.backend = "torch"
            yield self.rebuilt.model

    def _personal(self, asked: UserBatch) -> Floats:
        with self._model() as model:
            dataset = self.rebuilt.dataset
            if asked.source == "model":
                blocks = user_blocks(dataset, torch.tensor(asked.places), model)
                scores = torch.cat([all_scores(model, dataset, users) for users in blocks])
            elif isinstance(model, HistoryRecommender):
                users = (
                    torch.tensor(self._new_vectors(asked)).to(model.place)
                    if model.vectors()
                    else None
                )
                scores = model.score_histories(asked.histories.tocsr(), users)
            else:
                return self._new_vectors(asked) @ self.item_vectors.T
            return scores.float().numpy(force=True).copy()

    def top(self, asked: UserBatch, count: int, barred: Barred) -> Lists:
        """Without rules, equal scores come in torch's order, as they did in the run's test."""
        if barred is not None or asked.source == "popular":
            return super().top(asked, count, barred)
        with self._model():
            hidden = pair_matrix(*asked.hidden, asked.shape)
            scores, items = top_unseen(torch.from_numpy(self.scores(asked)), hidden, count)
        return scores.numpy(), items.numpy()

    def _new_vectors(self, asked: UserBatch) -> Floats:
        return self._fold_in.of_pairs(*asked.seen, len(asked.places))

    @cached
    def _fold_in(self) -> FoldIn:
        return FoldIn.fitted(*self.vectors()[:2], self.rebuilt.run.trained_pairs)

    @cached
    def _vectors(self) -> tuple[Floats, Floats, bool]:
        with self._model() as model:
            own, exact = isinstance(model, PluginRecommender) and model.vectors(), False
            if not own:  # else a blend's graph part, say
                found = stock_vectors(model, self.rebuilt.dataset)
                own, exact = (found.users, found.items), found.exact
                if not exact:
                    label = self.rebuilt.run.settings.model.label
                    logger.warning(
                        "%s has no vectors of its own; these approximate its scores.", label
                    )
            return own[0].float().numpy(force=True), own[1].float().numpy(force=True), exact

    def vectors(self) -> tuple[Floats, Floats, bool]:
        return self._vectors

    @cached
    def item_vectors(self) -> Floats:
        return self._vectors[1]

    @cached
    def _similarity_rows(self) -> Floats | None:
        with self._model() as model:
            rows = model.similarity_rows() if isinstance(model, PluginRecommender) else None
            return None if rows is None else rows.numpy(force=True)

    def diversity_rows(self, items: NDArray[Any]) -> Floats:
        own = self._similarity_rows
        return super().diversity_rows(items) if own is None else own[items]


class DeviceScorer(VectorScorer):
    """Plain lists from vectors are ranked on the device."""

    def __init__(self, pack: ServingArrays, device: torch.device) -> None:
        super().__init__(pack)
        self.table = torch.tensor(self.item_vectors, device=device)

    def top(self, asked: UserBatch, count: int, barred: Barred) -> Lists:
        if barred is not None or asked.source == "popular":
            return super().top(asked, count, barred)
        users = torch.tensor(self.user_vectors(asked)).to(self.table)
        hidden = pair_matrix(*asked.hidden, asked.shape)
        scores, items = choose("auto", users.device).top_items(users, self.table, hidden, count)
        return scores.numpy(force=True), items.numpy(force=True)


def scorer_of(rebuilt: Rebuilt) -> Scorer:
    """For a model at hand: the same that its folder would be served by."""
    pack = make_pack(rebuilt.run, rebuilt.model)
    return scorer_for(pack, lambda: ModelScorer(pack, rebuilt))
