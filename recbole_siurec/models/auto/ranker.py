"""The learned order of candidates: a linear score plus one hidden layer.

With x = (features - centres) / spreads, a candidate's score is

    x @ linear + relu(x @ hidden + biases) @ outputs.

That pass is written twice, side by side: in NumPy, so that serving needs no torch, and for tensors,
so that it has gradients. A test holds the two to the formula. Both fold the standardising into the
small weights, and so never apply it to the many rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Ranker:
    """The ranker's weights.

    Attributes:
        names: The features that it reads.
        centres: Each feature's mean.
        spreads: Each feature's standard deviation.
        linear: Each feature's weight in the linear score.
        hidden: The hidden layer's weights, shaped (features, units).
        biases: The bias of each hidden unit.
        outputs: The weight of each hidden unit in the score.
    """

    names: list[str]
    centres: Floats
    spreads: Floats
    linear: Floats
    hidden: Floats
    biases: Floats
    outputs: Floats

    def score(self, names: list[str], features: NDArray[np.floating], items: ItemLists) -> Floats:
        """Score candidates.

        Args:
            names: The names of the features. They include the ranker's, in any order.
            features: Their values, shaped (users, candidates, features).
            items: The candidates, shaped (users, candidates).

        Returns:
            The scores, shaped like `items`, with minus infinity where the item is 0.
        """
        weights, offsets = self._fold_for(tuple(names))
        rows = features.reshape(-1, len(names)).astype(np.float32, copy=False)
        sums = rows @ weights
        sums += offsets
        scores = sums[:, 0].copy()
        np.maximum(sums, 0.0, out=sums)
        scores += sums[:, 1:] @ self.outputs
        scores = scores.reshape(items.shape)
        scores[items == 0] = -np.inf
        return scores

    @cached
    def _folded(self) -> dict[tuple[str, ...], tuple[Floats, Floats]]:
        """What `_fold_for` has given so far. A served ranker always gets the same names."""
        return {}

    def _fold_for(self, names: tuple[str, ...]) -> tuple[Floats, Floats]:
        """Return the first layer's weights and offsets for raw features with these names."""
        if names not in self._folded:
            scaled = np.column_stack([self.linear, self.hidden]) / self.spreads[:, None]
            weights = np.zeros((len(names), scaled.shape[1]), np.float32)
            weights[list(map(names.index, self.names))] = scaled
            offsets = np.append(0, self.biases) - self.centres @ scaled
            self._folded[names] = weights, offsets.astype(np.float32)
        return self._folded[names]

    def with_features(self, names: Sequence[str]) -> "Ranker":
        """Return a ranker that reads only the features with these `names`."""
        kept = list(map(self.names.index, names))
        return replace(
            self,
            names=list(names),
            centres=self.centres[kept],
            spreads=self.spreads[kept],
            linear=self.linear[kept],
            hidden=self.hidden[kept],
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "names": self.names,
            "centres": self.centres,
            "spreads": self.spreads,
            "linear": self.linear,
            "hidden": self.hidden,
            "biases": self.biases,
            "outputs": self.outputs,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Ranker":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            names=stored["names"],
            centres=stored["centres"],
            spreads=stored["spreads"],
            linear=stored["linear"],
            hidden=stored["hidden"],
            biases=stored["biases"],
            outputs=stored["outputs"],
        )


@dataclass(frozen=True)
class RankerTensors:
    """A `Ranker` while it is trained.

    Attributes:
        columns: Where each of the ranker's features is among those that `score` gets.
        centres: As in `Ranker`.
        spreads: As in `Ranker`.
        linear: As in `Ranker`, with gradients.
        hidden: As in `Ranker`, with gradients.
        biases: As in `Ranker`, with gradients.
        outputs: As in `Ranker`, with gradients.
    """

    columns: "Tensor"
    centres: "Tensor"
    spreads: "Tensor"
    linear: "Tensor"
    hidden: "Tensor"
    biases: "Tensor"
    outputs: "Tensor"

    def score(self, features: "Tensor") -> "Tensor":
        """Score the candidates with these `features`, shaped (users, candidates, features).

        The linear score is not centred, as a shift of all scores leaves a softmax as it is.
        """
        joined = self.hidden.new_empty(len(self.linear), 1 + len(self.biases))
        joined[:, 0] = self.linear
        joined[:, 1:] = self.hidden
        scaled = joined / self.spreads[:, None]
        weights = scaled.new_zeros(features.shape[2], scaled.shape[1])
        weights = weights.index_copy(0, self.columns, scaled)
        rows = features.float().flatten(0, 1)
        offsets = self.biases - self.centres @ scaled[:, 1:]
        units = offsets.addmm(rows, weights[:, 1:]).relu_()
        scores = rows @ weights[:, 0] + units @ self.outputs
        return scores.view(features.shape[:2])
