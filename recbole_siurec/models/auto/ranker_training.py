"""Teaching `Auto`'s ranker: a softmax over each user's candidates, towards what they took."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_siurec.models.auto.ranker import Ranker

_USERS_PER_STEP = 96
_RATE = 0.02
_DECAY = 0.05
_OLDER_LESSON = 0.85  # how often a lesson is drawn from, beside the one after it


@dataclass(frozen=True)
class RankerDataset:
    """Users at one moment, their candidates, and which of these they then took."""

    names: list[str]
    items: NDArray[np.int32]  # users x candidates
    features: NDArray[np.float16]  # users x candidates x names
    gains: NDArray[np.float32]  # users x candidates: each hit's part of the user's best NDCG

    def with_names(self, names: list[str]) -> "RankerDataset":
        if names == self.names:
            return self
        features = self.features.take(list(map(self.names.index, names)), axis=2)
        return RankerDataset(names, self.items, features, self.gains)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "RankerDataset":
        return RankerDataset(self.names, self.items[rows], self.features[rows], self.gains[rows])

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
        """Return the object whose `to_stored` gave these values."""
        return cls(
            names=stored["names"],
            items=stored["items"],
            features=stored["features"],
            gains=stored["gains"],
        )


def untaught(lesson: RankerDataset, units: int, seed: int) -> Ranker:
    names, some = lesson.names, lesson[:: 1 + len(lesson.items) // 512]
    sample = some.features.reshape(-1, len(names)).astype(np.float32)
    hidden = np.random.default_rng(seed).normal(0, len(names) ** -0.5, (len(names), units))
    return Ranker(
        names,
        sample.mean(0),
        sample.std(0).clip(0.1),  # a rare feature must not become a huge one
        np.zeros(len(names), np.float32),
        hidden.astype(np.float32),
        *np.zeros((2, units), np.float32),
    )


def reading_only(ranker: Ranker, names: Sequence[str]) -> Ranker:
    kept = list(map(ranker.names.index, names))
    by_feature = ("centres", "spreads", "linear", "hidden")
    return replace(ranker, names=list(names), **{x: getattr(ranker, x)[kept] for x in by_feature})


@torch.enable_grad()
def taught(ranker: Ranker, lessons: Sequence[RankerDataset], steps: int, seed: int) -> Ranker:
    """`lessons` come oldest first. It goes on from `ranker`, at a rate that falls to zero."""
    pools = [np.flatnonzero(lesson.gains.any(1)) for lesson in lessons]
    odds = np.array([len(pool) * _OLDER_LESSON**-place for place, pool in enumerate(pools)])
    if not odds.any():
        return ranker
    generator, names = np.random.default_rng(seed), lessons[-1].names
    columns = torch.tensor(list(map(names.index, ranker.names)))
    centres, spreads = torch.tensor(ranker.centres), torch.tensor(ranker.spreads)
    learned = {
        name: torch.tensor(getattr(ranker, name), requires_grad=True)
        for name in ("linear", "hidden", "biases", "outputs")
    }
    optimizer = torch.optim.AdamW(learned.values(), _RATE, weight_decay=_DECAY, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * step / steps)) / 2
        counts = generator.multinomial(_USERS_PER_STEP, odds / odds.sum())
        drawn = [
            lesson[generator.choice(pool, count)]
            for lesson, pool, count in zip(lessons, pools, counts, strict=True)
            if count
        ]
        items, features, gains = (
            torch.from_numpy(np.concatenate([getattr(part, name) for part in drawn]))
            for name in ("items", "features", "gains")
        )
        # Standardising is folded into the small weights, not applied to the many rows.
        own = torch.column_stack([learned["linear"], learned["hidden"]]) / spreads[:, None]
        weights = own.new_zeros(len(names), own.shape[1]).index_copy(0, columns, own)
        rows = features.float().flatten(0, 1)
        offsets = learned["biases"] - centres @ own[:, 1:]
        units = torch.addmm(offsets, rows, weights[:, 1:]).relu_()
        scores = (rows @ weights[:, 0] + units @ learned["outputs"]).view(items.shape)
        chances = scores.masked_fill(items == 0, -1e4).log_softmax(1)
        optimizer.zero_grad()
        (-(gains * chances).sum() / gains.sum()).backward()
        optimizer.step()
    arrays: dict[str, Any] = {name: x.numpy(force=True) for name, x in learned.items()}
    return replace(ranker, **arrays)
