"""The scorers that use torch: one asks the model itself, and one ranks vectors on a GPU."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.cached import cached
from recbole_siurec.evaluation.ranking import all_scores, split_into_blocks
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import (
    BlockedItems,
    ScoredLists,
    Scorer,
    UserBatch,
    Vectors,
)
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.inference.scorers.vectors import VectorScorer
from recbole_siurec.inference.torch_adapter.model import (
    TorchModel,
    keep_random_state,
    resolve_device,
)
from recbole_siurec.inference.torch_adapter.vectors import approximate_vectors, find_exact_vectors
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import top_unseen

logger = logging.getLogger(__name__)

_IMPORTING_PROCESS = os.getpid()
# Each process has its own lock, since a fork may copy one that another thread holds.
_LOCK_BY_PROCESS: dict[int, threading.RLock] = {}


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.float().numpy(force=True)


def _use_torch_kernels(model: AbstractRecommender) -> None:
    for module in model.modules():
        if isinstance(module, PluginRecommender):
            module.backend = "torch"


class ModelScorer(Scorer):
    """Asks the torch model, for a run that has no arrays which give its scores."""

    def __init__(
        self, serving_arrays: ServingArrays, run: RunArrays, get_model: Callable[[], TorchModel]
    ) -> None:
        """Remember where the model comes from, without building it yet.

        Args:
            serving_arrays: The run's serving arrays.
            run: The run's settings and data.
            get_model: Returns the model, and the same one at every call.
        """
        super().__init__(serving_arrays)
        self._run = run
        self._get_model = get_model

    @cached
    def _dataset(self) -> Dataset:
        """The data set that supplies what the model reads of a user."""
        return self._get_model().dataset

    @contextmanager
    def _borrow_model(self) -> Iterator[TorchModel]:
        """Give the model to one thread at a time, as models keep what they compute."""
        lock = _LOCK_BY_PROCESS.setdefault(os.getpid(), threading.RLock())
        with lock, torch.no_grad(), keep_random_state():
            if os.getpid() != _IMPORTING_PROCESS:
                # OpenMP's threads, which torch and the fast kernels use, do not outlive a fork.
                torch.set_num_threads(1)
                _use_torch_kernels(self._get_model().model)
            yield self._get_model()

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        with self._borrow_model() as torch_model:
            model = torch_model.model
            dataset = self._dataset
            if batch.source == "model":
                blocks = split_into_blocks(dataset, torch.tensor(batch.users), model)
                scores = torch.cat([all_scores(model, dataset, users) for users in blocks])
            elif isinstance(model, HistoryRecommender):
                user_vectors = None
                if model.vectors():
                    user_vectors = torch.tensor(self._fold_in_users(batch)).to(model.place)
                scores = model.score_histories(batch.histories.tocsr(), user_vectors)
            else:
                return self._fold_in_users(batch) @ self.item_vectors.T
            return _to_numpy(scores).copy()  # the model may have returned its own table

    @override
    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        if blocked is not None or batch.source == "popular":
            return super().top(batch, count, blocked)
        # Equal scores come in torch's order, as they did in the run's test.
        with self._borrow_model():
            excluded = pair_matrix(*batch.excluded, batch.shape)
            scores, items = top_unseen(torch.from_numpy(self.scores(batch)), excluded, count)
        return scores.numpy(), items.numpy()

    def _fold_in_users(self, batch: UserBatch) -> Floats:
        return self._fold_in.map_pairs(batch.seen, len(batch.users))

    @cached
    def _fold_in(self) -> FoldIn:
        return FoldIn.fit(self._vectors.users, self._vectors.items, self._run.trained_pairs)

    @cached
    def _vectors(self) -> Vectors:
        with self._borrow_model() as torch_model:
            model = torch_model.model
            exact = False
            # A model that declares vectors and is scored here, such as a blend, adds more to them.
            tables = model.vectors() if isinstance(model, PluginRecommender) else None
            if not tables:
                tables = find_exact_vectors(model, self._dataset)
                exact = tables is not None
            if not tables:
                tables = approximate_vectors(model, self._dataset)
                label = self._run.settings.model.label
                logger.warning("%s has no vectors of its own; these approximate its scores.", label)
            users, items = tables
            return Vectors(_to_numpy(users), _to_numpy(items), exact)

    @override
    def vectors(self) -> Vectors:
        return self._vectors

    @cached
    @override
    def item_vectors(self) -> Floats:
        return self._vectors.items

    @cached
    def _similarity_rows(self) -> Floats | None:
        with self._borrow_model() as torch_model:
            model = torch_model.model
            rows = model.similarity_rows() if isinstance(model, PluginRecommender) else None
            return None if rows is None else rows.numpy(force=True)

    @override
    def diversity_rows(self, items: NDArray[np.integer]) -> Floats:
        if self._similarity_rows is None:
            return super().diversity_rows(items)
        return self._similarity_rows[items]


class DeviceScorer(VectorScorer):
    """Ranks personal lists without rules on a torch device, and does all else in NumPy."""

    def __init__(self, serving_arrays: ServingArrays, device: torch.device) -> None:
        """Copy the item vectors of `serving_arrays` to `device`."""
        super().__init__(serving_arrays)
        self._item_table = torch.tensor(self.item_vectors, device=device)

    @override
    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        if blocked is not None or batch.source == "popular":
            return super().top(batch, count, blocked)
        users = torch.tensor(self.user_vectors(batch)).to(self._item_table)
        excluded = pair_matrix(*batch.excluded, batch.shape)
        kernels = choose("auto", users.device)
        scores, items = kernels.top_items(users, self._item_table, excluded, count)
        return scores.numpy(force=True), items.numpy(force=True)


def move_to_device(scorer: Scorer, device_name: str) -> Scorer:
    """Return a scorer that ranks on the device `device_name`, or `scorer` if there is none such.

    Raises:
        InputError: If the device cannot be used, whether or not the scorer would use it.
    """
    device = resolve_device(device_name)
    return DeviceScorer(scorer.serving_arrays, device) if scorer.ranks_by_vectors else scorer
