"""Which penalties SIURec's probes try, and at what rate. A probe is a short training."""

import math
from collections.abc import Callable, Sequence

from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.penalties import scaled_reg_weight
from recbole_siurec.models.siurec.start import LEARNING_RATE, gentle_settings
from recbole_siurec.training.coordinate_search import Point, search_coordinates

MIN_RUN_TO_PROBE_RATIO = 4  # a run of no more than this many times a probe's epochs has no probes

_L2_FACTORS = tuple(3.0**power for power in range(-4, 6))
_CANDIDATES: dict[str, Sequence[float]] = {
    "hide_batch": (False, True),
    "alpha_factor": (0, 0.01, 0.1, 1, 2.5, 6.25),
    "reach_weight": (0, 2),
}
_AS_PUBLISHED: Point = {"hide_batch": False, "alpha_factor": 1, "reach_weight": 0}
# Where the published loss fails, all its neighbours fail too, so the search needs a second start.
_CAUTIOUS: Point = {"hide_batch": False, "alpha_factor": 0, "reach_weight": 2}
_MIN_GAIN = 0.01  # a short probe is noisy
_USUAL_TRIALS = 12
_MIN_ORDINARY_PAIRS = 65_536
_MAX_PAIRS_FOR_ALL_TRIALS = 400_000
_MIN_REACH_TO_HIDE = 0.1  # for each pair; below it, few pairs give themselves away

_RATE_SCALE = 0.2
_MAX_RATE = 0.6
# An L2 this many times weaker than the start would not set the entries' size within a run.
_MAX_L2_WEAKENING = 9


def count_trials(model: SIURec) -> int:
    """Return the most probes that the search may take for this `model`, or 0 if it needs none.

    The start from ALS needs them only on small data, and where pairs give themselves away.
    """
    settings = model.settings
    if not settings.probed:
        return 0
    n_pairs = model.interactions.nnz
    is_ordinary = n_pairs >= _MIN_ORDINARY_PAIRS and not _gives_pairs_away(model)
    if settings.graph_trials is None and settings.start_sweeps != 0 and is_ordinary:
        return 0
    share_of_trials = min(1, math.sqrt(_MAX_PAIRS_FOR_ALL_TRIALS / n_pairs))
    return max(2, round(share_of_trials * (settings.graph_trials or _USUAL_TRIALS)))


def gentle_choices(model: SIURec) -> Point:
    """Return the gentle values that a `model` tries in place of those that it has chosen.

    There are none after a random start, or if the user has limited the probes.
    """
    if model.settings.graph_trials is not None:
        return {}
    gentle = gentle_settings(model.n_items)
    return {key: value for key, value in gentle.items() if value < model.chosen.get(key, 0)}


def _gives_pairs_away(model: SIURec) -> bool:
    """Return whether many pairs are the only ones, or nearly, of their user or of their item."""
    return bool(model.reach.sum() >= _MIN_REACH_TO_HIDE * model.interactions.nnz)


def search_penalties(model: SIURec, score: Callable[[Point, float], float]) -> tuple[Point, float]:
    """Search the settings that the user has left empty, one at a time.

    If the start is left empty too, the search goes on from the window's table, and its result must
    then beat one more probe, from ALS.

    Args:
        model: The model at the end of its window. Its `settings.probed` names them.
        score: Runs a probe with some values of them at a learning rate, and gives its validation
            score. Higher is better.

    Returns:
        The best values, and the learning rate that suits them.
    """
    start_l2 = scaled_reg_weight(model.graph.n_nodes, model.interactions.nnz)
    axes = _search_axes(model, start_l2)
    usual = model.usual_choices()
    is_start_open = model.settings.start_sweeps is None
    not_searched: Point = {"start_sweeps": 0} if is_start_open else usual

    def start_from(point: Point) -> Point:
        values = point | {"reg_weight": start_l2}
        return not_searched | {name: values[name] for name in axes}

    def learning_rate(point: Point) -> float:
        """The L2 sets the size of the table's entries, and so that of a good step."""
        if point.get("start_sweeps", model.settings.start_sweeps):
            return LEARNING_RATE
        l2 = max(point.get("reg_weight", model.reg_weight), start_l2 / _MAX_L2_WEAKENING)
        return min(_RATE_SCALE / math.sqrt(l2 * model.table.numel()), _MAX_RATE)

    scores: dict[tuple[float, ...], float] = {}

    def score_point(point: Point) -> float:
        key = tuple(point.values())
        scores[key] = score(point, learning_rate(point))
        return scores[key]

    start = start_from(_AS_PUBLISHED)
    fallback = start_from(_CAUTIOUS)
    best = search_coordinates(axes, start, score_point, count_trials(model), _MIN_GAIN, fallback)
    if is_start_open and score_point(start | usual) > scores[tuple(best.values())]:
        best = start | usual
    return best, learning_rate(best)


def _search_axes(model: SIURec, start_l2: float) -> dict[str, Sequence[float]]:
    """Return the values to try for each probed setting, in ascending order."""
    candidates = dict(_CANDIDATES)
    candidates["reg_weight"] = tuple(start_l2 * factor for factor in _L2_FACTORS)
    if not _gives_pairs_away(model):
        candidates["hide_batch"] = (False,)
    return {name: candidates[name] for name in model.settings.probed}
