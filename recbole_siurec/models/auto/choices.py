"""What validation decides: which sources stay, and whether the ranker beats every plain list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.folds import RankerFold, UserMetrics
from recbole_siurec.models.auto.pipeline import KNOWN_USERS, NEW_USERS, RANKER
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import PADDING_SCORE, RankerDataset, fit_ranker
from recbole_siurec.models.auto.sources.attributes import ATTRIBUTES
from recbole_siurec.models.auto.sources.base import CandidateSource
from recbole_siurec.models.auto.sources.fixed import POPULARITY, RECENT_POPULARITY

_FEWEST_NEW_USERS = 30
# Of many plain lists that are about as good as recent popularity, one always wins by chance.
_LEAST_LEAD = 0.03


@dataclass(frozen=True)
class SourceWorth:
    """What one source is worth on held-out users.

    Attributes:
        gain: By how much the metric falls when the ranker goes without the source's features.
        best_list: The metric of the best of its own lists, if it has any.
        pays: Whether it earns what its `min_gain` asks for.
    """

    gain: float
    best_list: float | None
    pays: bool


def weigh_sources(
    ranker: Ranker,
    sources: Sequence[CandidateSource],
    datasets: Sequence[RankerDataset],
    held_out: RankerFold,
    metrics: ListMetrics,
    steps: int,
) -> dict[str, SourceWorth]:
    """Let a ranker go on learning without each source's features in turn, and see what it loses.

    Args:
        ranker: One that was trained with all features.
        sources: The sources to weigh.
        datasets: What the ranker learns from, oldest first.
        held_out: What it is scored on.
        metrics: Scores its lists.
        steps: The gradient steps of each further training.

    Returns:
        Each source's worth, by its name.
    """

    def metric_and_loss(names: list[str]) -> tuple[float, float]:
        trained = fit_ranker(ranker.with_features(names), datasets, steps, seed=0)
        log_chances = log_softmax(held_out.score(trained).clip(PADDING_SCORE), axis=1)
        loss = float(-(held_out.dataset.gains * log_chances).sum())
        return held_out.per_user_metric(trained, metrics).mean(), loss

    metric, loss = metric_and_loss(ranker.names)
    worths = {}
    for source in sources:
        other_features = [name for name in ranker.names if not source.owns(name)]
        metric_without, loss_without = metric_and_loss(other_features)
        lowers_loss = loss < loss_without
        if source.min_gain is None:
            pays = True
        elif source.min_gain:
            pays = metric > metric_without * (1 + source.min_gain) and lowers_loss
        else:
            pays = metric > metric_without or lowers_loss
        list_means = [
            values.mean() for name, values in held_out.list_metrics.items() if source.owns(name)
        ]
        worths[source.name] = SourceWorth(
            gain=metric - metric_without, best_list=max(list_means, default=None), pays=bool(pays)
        )
    return worths


def choose_lists(
    list_metrics: Mapping[str, UserMetrics], is_new: NDArray[np.bool_]
) -> dict[str, str]:
    """Find the list that did best for known users, and the one for new users.

    A tie goes to the ranker, and then to the earlier name. Another plain list must lead recent
    popularity clearly. If there are too few new users to judge by, they get the best sellers: the
    ranker has then hardly met any either. Those are their attributes' best sellers if that list
    did better for all users together.

    Args:
        list_metrics: How well the ranker and each list did for each user, by name.
        is_new: Whether each user had no earlier events.

    Returns:
        A `Pipeline.ranked_by`.
    """
    names = sorted(list_metrics, key=lambda name: name != RANKER)

    def best_for(users: NDArray[np.bool_]) -> str:
        sums = {name: list_metrics[name][users].sum() for name in names}
        least_sum = (1 + _LEAST_LEAD) * sums.get(RECENT_POPULARITY, 0)
        contenders = [
            name for name in names if name in (RANKER, RECENT_POPULARITY) or sums[name] >= least_sum
        ]
        return max(contenders, key=sums.__getitem__)

    ranked_by = {KNOWN_USERS: best_for(~is_new), NEW_USERS: best_for(is_new)}
    if is_new.sum() < _FEWEST_NEW_USERS:
        popular = RECENT_POPULARITY if RECENT_POPULARITY in names else POPULARITY
        impersonal = [name for name in (popular, ATTRIBUTES) if name in names]
        ranked_by[NEW_USERS] = max(impersonal, key=lambda name: list_metrics[name].sum())
    return ranked_by


def served_metric(
    list_metrics: Mapping[str, UserMetrics], is_new: NDArray[np.bool_], ranked_by: Mapping[str, str]
) -> float:
    """Return the mean metric when each user gets the list that was chosen for their group.

    Args:
        list_metrics: How well the ranker and each list did for each user, by name.
        is_new: Whether each user had no earlier events.
        ranked_by: The choice.
    """
    of_new_users = list_metrics[ranked_by[NEW_USERS]]
    of_known_users = list_metrics[ranked_by[KNOWN_USERS]]
    return float(np.where(is_new, of_new_users, of_known_users).mean())
