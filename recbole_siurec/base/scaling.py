"""Rules that give a setting its value from the training pairs, if it is left empty."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import scipy.sparse as sp

# Data is sparse up to the first density, and dense from the second on.
_SPARSE = 0.01
_DENSE = 0.2
_MAX_NOISE_LEVEL = 0.8  # With a pair or two for each node, the estimate would exceed 1.


@dataclass(frozen=True)
class DataProfile:
    """What the rules read of the training pairs.

    Attributes:
        n_pairs: Their number.
        density: The chance that the user of one random pair has taken the item of another. Busy
            users and popular items count more, so a long tail does not hide a dense core.
        noise_level: About the second singular value of a random normalised graph with the same
            mean degrees. What lies below it in the data's own spectrum is noise.
    """

    n_pairs: int
    density: float
    noise_level: float

    @classmethod
    def measure(cls, interactions: sp.csr_array) -> Self:
        """Return the profile of a 0/1 matrix of pairs, shaped (users, items)."""
        n_pairs = max(1, interactions.nnz)
        user_shares = np.diff(interactions.indptr) / n_pairs
        item_shares = np.bincount(interactions.indices, minlength=interactions.shape[1]) / n_pairs
        density = float(user_shares @ (interactions @ item_shares))
        noise_level = sum(
            math.sqrt(np.count_nonzero(shares) / n_pairs) for shares in (user_shares, item_shares)
        )
        return cls(n_pairs, density, min(noise_level, _MAX_NOISE_LEVEL))


class Rule(Protocol):
    """Gives one setting its value."""

    def value_for(self, data: DataProfile) -> float:
        """Return the setting's value for this `data`."""


@dataclass(frozen=True)
class ByDensity:
    """One value for sparse data, and another for dense data.

    A contrast pushes a batch's rows apart, on the premise that they are unrelated. On dense data
    many of them are related, and a weight that suits sparse data does harm.

    Between the two kinds of data, a float moves from one value to the other on logarithmic scales.
    A count or a switch takes the nearer value.
    """

    sparse: float
    dense: float

    def value_for(self, data: DataProfile) -> float:
        """Return the setting's value for this `data`."""
        density = min(max(data.density, _SPARSE), _DENSE)
        position = math.log(density / _SPARSE) / math.log(_DENSE / _SPARSE)
        if not isinstance(self.sparse, float):
            return self.dense if position > 0.5 else self.sparse
        return _round(self.sparse * (self.dense / self.sparse) ** position)


@dataclass(frozen=True)
class UniformityWeight:
    """Like `ByDensity`, but the value for dense data is multiplied by 1 − `noise_level`.

    Against an alignment of weight 1, a uniformity of weight γ spreads the vectors along each
    direction of the graph whose singular value exceeds 1 − 2γ. Dense data ranks best if those
    directions end where the noise begins.
    """

    sparse: float
    dense: float

    def value_for(self, data: DataProfile) -> float:
        """Return the setting's value for this `data`."""
        return ByDensity(self.sparse, self.dense * (1 - data.noise_level)).value_for(data)


@dataclass(frozen=True)
class PerPair:
    """A `total` divided by the number of pairs, as suits an L2 term on a whole table."""

    total: float

    def value_for(self, data: DataProfile) -> float:
        """Return the setting's value for this `data`."""
        return _round(self.total / data.n_pairs)


def _round(value: float) -> float:
    """Keep two significant digits, so that a user can copy the value."""
    return float(f"{value:.2g}")
