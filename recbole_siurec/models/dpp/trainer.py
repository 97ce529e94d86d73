"""The trainer of the DPP, whose batches are baskets and not pairs."""

import math
from collections.abc import Iterator

import torch
from recbole.data.interaction import Interaction
from typing_extensions import override

from recbole_siurec.models.dpp.model import DPP
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.interfaces import TrainData

_MIN_STEPS_PER_EPOCH = 10  # so that small data is trained long enough


class _BasketBatches:
    """Shuffled batches of users. A user comes up as often as it takes baskets to cover them."""

    def __init__(self, model: DPP, batch_size: int) -> None:
        lengths = model.history_starts.diff()
        n_baskets = (lengths + model.max_basket_size - 1) // model.max_basket_size
        self._users = torch.repeat_interleave(n_baskets)
        self._batch_size = batch_size
        self._user_field = model.USER_ID

    def __len__(self) -> int:
        n_baskets = len(self._users)
        return max(math.ceil(n_baskets / self._batch_size), min(_MIN_STEPS_PER_EPOCH, n_baskets))

    def __iter__(self) -> Iterator[Interaction]:
        order = torch.randperm(len(self._users), device=self._users.device)
        batches = self._users[order].tensor_split(len(self))
        return (Interaction({self._user_field: users}) for users in batches)


class DPPTrainer(GradientTrainer):
    """Trains on batches of users, from whose histories the model draws its baskets."""

    model: DPP

    @override
    def _prepare(self, train_data: TrainData) -> _BasketBatches:
        return _BasketBatches(self.model, self.settings.train_batch_size)
