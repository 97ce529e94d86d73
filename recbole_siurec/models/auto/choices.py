"""What validation decides: which sources stay, and whether the ranker beats every plain list."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.engine import RANKER
from recbole_siurec.models.auto.lessons import RankerFold
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import RankerDataset, reading_only, taught
from recbole_siurec.models.auto.snapshot import source_of

# The share that a costly source must add. The others take no time to speak of, or `similar` and
# items without events need them.
PRICES = {"graph": 0.01, "softmax": 0.0, "als": 0.0, "spectrum": 0.0, "transitions": 0.0}
_FEWEST_NEW_USERS = 30
Merits = dict[str, NDArray[np.float64]]


def _loss(ranker: Ranker, exercise: RankerFold) -> float:
    chances = log_softmax(exercise.scores(ranker).clip(-1e4), axis=1)
    return float(-(exercise.lesson.gains * chances).sum())


def weigh_sources(
    ranker: Ranker,
    sources: Sequence[str],
    lessons: Sequence[RankerDataset],
    check: RankerFold,
    judge: ListMetrics,
    steps: int,
) -> dict[str, dict[str, Any]]:
    """What the ranker loses when it goes on learning without each source's features."""

    def outcome(left_out: str | None) -> tuple[float, float]:
        names = [name for name in ranker.names if source_of(name) != left_out]
        own = taught(reading_only(ranker, names), lessons, steps, seed=0)
        return check.merits(own, judge).mean(), _loss(own, check)

    (whole, loss), found = outcome(None), {}
    for source in sources:
        without, loss_without = outcome(source)
        # The metric of one period is noisy, and the loss less so: a dear source must win in both,
        # and a cheap one in either.
        signs = whole > without * (1 + PRICES.get(source, 0)), loss < loss_without
        pays = source not in PRICES or (all if PRICES[source] else any)(signs)
        alone = [x.mean() for name, x in check.alone.items() if source_of_list(name) == source]
        found[source] = {"adds": whole - without, "alone": max(alone, default=None), "kept": pays}
    return found


def source_of_list(name: str) -> str:
    return "repeats" if name == "buy_again" else source_of(name)


def best_of(merits: Merits, is_new: NDArray[np.bool_]) -> dict[str, str]:
    """Return the list that did best for known users, and for new ones.

    A tie goes to the ranker, and then to the earlier name. If there are too few new users to judge
    by, they get the best sellers: the ranker has then hardly met any either.
    """
    names = sorted(merits, key=lambda name: name != RANKER)
    choice = {
        group: max(names, key=lambda name: merits[name][rows].sum())
        for group, rows in (("known_users", ~is_new), ("new_users", is_new))
    }
    if is_new.sum() < _FEWEST_NEW_USERS:
        choice["new_users"] = "recent_popularity" if "recent_popularity" in merits else "popularity"
    return choice


def as_chosen(merits: Merits, is_new: NDArray[np.bool_], choice: dict[str, str]) -> float:
    return float(
        np.where(is_new, *(merits[choice[x]] for x in ("new_users", "known_users"))).mean()
    )
