"""The learned order of candidates: a linear score plus one hidden layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Ranker:
    names: list[str]  # of the features that it reads
    centres: Floats
    spreads: Floats
    linear: Floats
    hidden: Floats  # features x units
    biases: Floats
    outputs: Floats

    def scores(self, names: list[str], features: NDArray[np.floating]) -> Floats:
        """For users x candidates x features, with these names."""
        weights = np.zeros((len(names), 1 + len(self.biases)), np.float32)
        own = np.column_stack([self.linear, self.hidden]) / self.spreads[:, None]
        weights[list(map(names.index, self.names))] = own
        sums = features.reshape(-1, len(names)).astype(np.float32, copy=False) @ weights
        sums += np.append(0, self.biases) - self.centres @ own
        scores = sums[:, 0] + np.maximum(sums[:, 1:], 0) @ self.outputs
        return scores.reshape(features.shape[:2])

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
        """Return the object whose `to_stored` gave these values."""
        return cls(
            names=stored["names"],
            centres=stored["centres"],
            spreads=stored["spreads"],
            linear=stored["linear"],
            hidden=stored["hidden"],
            biases=stored["biases"],
            outputs=stored["outputs"],
        )
