"""The trainer of the DPP, whose batches are baskets rather than pairs."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from recbole.data.interaction import Interaction

from recbole_siurec.models.dpp.model import DPP
from recbole_siurec.training.gradient import GradientTrainer

_FEWEST_STEPS = 10  # an epoch, so that small data is trained long enough


class _BasketBatches:
    """A long history comes up as often as it takes windows to cover it."""

    def __init__(self, model: DPP, size: int) -> None:
        turns = (model.starts.diff() + model.most_items - 1) // model.most_items
        self.users, self.size, self.field = torch.repeat_interleave(turns), size, model.USER_ID

    def __len__(self) -> int:
        return max(math.ceil(len(self.users) / self.size), min(_FEWEST_STEPS, len(self.users)))

    def __iter__(self) -> Iterator[Interaction]:
        order = torch.randperm(len(self.users), device=self.users.device)
        return (
            Interaction({self.field: part}) for part in self.users[order].tensor_split(len(self))
        )


class DPPTrainer(GradientTrainer):
    model: DPP

    def _prepare(self, train_data: Any) -> Any:
        return _BasketBatches(self.model, self.settings.train_batch_size)
