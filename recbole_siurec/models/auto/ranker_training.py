"""Training `Auto`'s ranker: a softmax over each user's candidates, towards what they took."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.models.auto.ranker import Ranker, RankerTensors

PADDING_SCORE = -1e4  # in a softmax, where minus infinity times a gain of 0 would be no number

_OLDER_PERIOD_ODDS = 0.85  # how often a period's user is drawn, beside one of the period after it
_USERS_FOR_STATISTICS = 512
_SMALLEST_SPREAD = 0.1  # a rare feature must not become a huge one


@dataclass(frozen=True)
class RankerSchedule:
    """How a ranker descends. The defaults are those of the lists for the next period.

    Attributes:
        users_per_step: The size of a batch.
        learning_rate: AdamW's rate at the first step.
        weight_decay: AdamW's decay.
    """

    users_per_step: int = 96
    learning_rate: float = 0.02
    weight_decay: float = 0.05


@dataclass(frozen=True)
class RankerDataset:
    """Users at one moment, their candidates, and which of these they then took.

    Attributes:
        names: The names of the features.
        items: The candidates, shaped (users, candidates).
        features: Shaped (users, candidates, features).
        gains: Each candidate's share of its user's best possible NDCG, shaped like `items`. It is
            0 for one that they did not take.
    """

    names: list[str]
    items: ItemLists
    features: NDArray[np.float16]
    gains: NDArray[np.float32]

    def __getitem__(self, rows: NDArray[Any] | slice) -> "RankerDataset":
        return RankerDataset(self.names, self.items[rows], self.features[rows], self.gains[rows])

    @property
    def filled_width(self) -> int:
        """The number of columns of `items` after which there is only padding."""
        return int(np.flatnonzero(self.items.any(0)).max(initial=-1)) + 1

    def with_width(self, width: int) -> "RankerDataset":
        """Return the same users, with only their first so many candidates."""
        return RankerDataset(
            self.names, self.items[:, :width], self.features[:, :width], self.gains[:, :width]
        )

    def with_features(self, names: list[str]) -> "RankerDataset":
        """Return the same users and candidates, with only the features of these `names`."""
        if names == self.names:
            return self
        features = self.features.take(list(map(self.names.index, names)), axis=2)
        return RankerDataset(names, self.items, features, self.gains)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "names": self.names,
            "items": self.items,
            "features": self.features,
            "gains": self.gains,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RankerDataset":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            names=stored["names"],
            items=stored["items"],
            features=stored["features"],
            gains=stored["gains"],
        )


def init_ranker(dataset: RankerDataset, n_units: int, seed: int) -> Ranker:
    """Make an untrained ranker, which gives every candidate the score 0.

    Args:
        dataset: Its features are those that the ranker reads, and a sample of it standardises them.
        n_units: The width of the hidden layer.
        seed: For the hidden layer's weights.
    """
    n_features = len(dataset.names)
    sample = dataset[:: 1 + len(dataset.items) // _USERS_FOR_STATISTICS]
    rows = sample.features.reshape(-1, n_features).astype(np.float32)
    hidden = np.random.default_rng(seed).normal(0, n_features**-0.5, (n_features, n_units))
    return Ranker(
        names=dataset.names,
        centres=rows.mean(0),
        spreads=rows.std(0).clip(_SMALLEST_SPREAD),
        linear=np.zeros(n_features, np.float32),
        hidden=hidden.astype(np.float32),
        biases=np.zeros(n_units, np.float32),
        outputs=np.zeros(n_units, np.float32),
    )


def to_tensors(ranker: Ranker, names: list[str]) -> RankerTensors:
    """Return a copy of `ranker` with gradients, to score features that have these `names`."""
    return RankerTensors(
        columns=torch.tensor(list(map(names.index, ranker.names))),
        centres=torch.tensor(ranker.centres),
        spreads=torch.tensor(ranker.spreads),
        linear=torch.tensor(ranker.linear, requires_grad=True),
        hidden=torch.tensor(ranker.hidden, requires_grad=True),
        biases=torch.tensor(ranker.biases, requires_grad=True),
        outputs=torch.tensor(ranker.outputs, requires_grad=True),
    )


class _BatchSampler:
    """Draws users who took one of their candidates, and those of later periods more often."""

    def __init__(self, datasets: Sequence[RankerDataset], seed: int) -> None:
        # A small catalogue leaves many columns to padding, which would only cost time.
        width = max((dataset.filled_width for dataset in datasets), default=0)
        self.datasets = [dataset.with_width(width) for dataset in datasets]
        self.generator = np.random.default_rng(seed)
        self.pools = [np.flatnonzero(dataset.gains.any(1)) for dataset in datasets]
        self.odds = np.array(
            [len(pool) * _OLDER_PERIOD_ODDS**-period for period, pool in enumerate(self.pools)]
        )

    def draw(self, n_users: int) -> RankerDataset:
        counts = self.generator.multinomial(n_users, self.odds / self.odds.sum())
        drawn = [
            dataset[self.generator.choice(pool, count)]
            for dataset, pool, count in zip(self.datasets, self.pools, counts, strict=True)
            if count
        ]
        return RankerDataset(
            names=self.datasets[-1].names,
            items=np.concatenate([users.items for users in drawn]),
            features=np.concatenate([users.features for users in drawn]),
            gains=np.concatenate([users.gains for users in drawn]),
        )


def _loss(tensors: RankerTensors, batch: RankerDataset) -> torch.Tensor:
    scores = tensors.score(torch.from_numpy(batch.features))
    is_padding = torch.from_numpy(batch.items == 0)
    log_chances = scores.masked_fill(is_padding, PADDING_SCORE).log_softmax(1)
    gains = torch.from_numpy(batch.gains)
    return -(gains * log_chances).sum() / gains.sum()


@torch.enable_grad()
def fit_ranker(
    ranker: Ranker,
    datasets: Sequence[RankerDataset],
    steps: int,
    seed: int,
    schedule: RankerSchedule | None = None,
) -> Ranker:
    """Train a ranker further, at a rate that falls to zero.

    Args:
        ranker: The weights to start from.
        datasets: One for each period, oldest first, all with the same features.
        steps: The number of gradient steps.
        seed: For drawing the batches.
        schedule: The size of a batch and of a step, if they are not the defaults.

    Returns:
        The trained ranker, or the same one if no user took any of their candidates.
    """
    schedule = schedule or RankerSchedule()
    sampler = _BatchSampler(datasets, seed)
    if not sampler.odds.any():
        return ranker
    tensors = to_tensors(ranker, datasets[-1].names)
    parameters = [tensors.linear, tensors.hidden, tensors.biases, tensors.outputs]
    optimizer = torch.optim.AdamW(
        parameters, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    for step in range(steps):
        cosine = math.cos(math.pi * step / steps)
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * (1 + cosine) / 2
        loss = _loss(tensors, sampler.draw(schedule.users_per_step))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return replace(
        ranker,
        linear=tensors.linear.numpy(force=True),
        hidden=tensors.hidden.numpy(force=True),
        biases=tensors.biases.numpy(force=True),
        outputs=tensors.outputs.numpy(force=True),
    )
