"""Which penalties SIURec's probes try, at what rate, and on what batches."""

import copy
import math
from collections.abc import Callable
from typing import Any

from recbole_siurec.models.siurec.model import SIURec, scaled_reg_weight
from recbole_siurec.training.batches import Batches
from recbole_siurec.training.coordinate_search import Point, climb

SHORT_RUN = 4  # a run of no more than so many times a probe's epochs has no probes
_L2_FACTORS = tuple(3.0**power for power in range(-4, 6))
_AXES = {
    "hide_batch": (False, True),
    "alpha_factor": (0, 0.01, 0.1, 1, 2.5, 6.25),
    "reach_weight": (0, 2),
}
_AS_PUBLISHED: Point = {"hide_batch": False, "alpha_factor": 1, "reach_weight": 0}
# Where the published loss fails, all its neighbours fail too, and no climb would leave it.
_CAUTIOUS: Point = {"hide_batch": False, "alpha_factor": 0, "reach_weight": 2}
_MARGIN = 0.01  # a short probe is noisy
_STEPS_AN_EPOCH = 20
_RATE_SCALE, _MOST_RATE = 0.2, 0.6
_WEAKEST_FOR_RATE = 9  # a weaker L2 would not set the entries' size within a run
_PAIRS_FOR_ALL_TRIALS = 400_000
_LEAST_REACH_TO_HIDE = 0.1  # a pair's mean; below it, few pairs give themselves away


def batches_and_epochs(train_data: Any, probe_epochs: int) -> tuple[Any, int]:
    """A probe takes about as many steps, whatever the data and the training's own batch."""
    if isinstance(train_data, Batches) and len(train_data) > _STEPS_AN_EPOCH:
        train_data = copy.copy(train_data)
        train_data.size *= math.ceil(len(train_data) / _STEPS_AN_EPOCH)
    return train_data, max(1, round(probe_epochs * _STEPS_AN_EPOCH / len(train_data)))


def best_penalties(model: SIURec, score: Callable[[Point, float], float]) -> tuple[Point, float]:
    """The best of what `model.probed` leaves open, and its rate. `score` takes the two."""
    n_pairs = model.interactions.nnz
    usual = {"reg_weight": scaled_reg_weight(model.graph.n_nodes, n_pairs)}
    every = _AXES | {"reg_weight": tuple(usual["reg_weight"] * x for x in _L2_FACTORS)}
    axes = {name: every[name] for name in model.probed}
    if "hide_batch" in axes and model.reach.sum() < _LEAST_REACH_TO_HIDE * n_pairs:
        axes["hide_batch"] = (False,)
    start, fallback = (
        {name: (usual | x)[name] for name in axes} for x in (_AS_PUBLISHED, _CAUTIOUS)
    )

    def rate(point: Point) -> float:
        """The L2 sets the size of the table's entries, and so that of a good step."""
        l2 = max(point.get("reg_weight", model.reg_weight), usual["reg_weight"] / _WEAKEST_FOR_RATE)
        return min(_RATE_SCALE / math.sqrt(l2 * model.table.numel()), _MOST_RATE)

    share = min(1, math.sqrt(_PAIRS_FOR_ALL_TRIALS / n_pairs))
    trials = max(2, round(share * model.settings.graph_trials))
    best = climb(axes, start, lambda point: score(point, rate(point)), trials, _MARGIN, fallback)
    return best, rate(best)
