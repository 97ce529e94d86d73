"""What the log says of each item by itself: how popular it is, of late too, and how it is met."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.ordered_events import OrderedEvents

Statistics = dict[str, NDArray[np.float64]]  # a value for each item, by the statistic's name

POPULARITY = "popularity"  # the name of each statistic that is a log share of the events starts so
# All of these tell how many events an item has.
DEGREE_STATISTICS = (POPULARITY, "rarity")

# In events of the whole log.
HALF_LIVES = (256, 1024, 4096, 32768, 262144)
LATER_STEP_HALF_LIVES = (1024, 8192)
PRIOR_EVENTS = 3  # that a rate is smoothed with
_FLOOR_EVENTS = 0.1  # that an item without events is taken to have


def log_share(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the logarithm of each count's share of all `counts`, which is finite for 0 too."""
    return np.log((counts + _FLOOR_EVENTS) / max(1, counts.sum()))


def recover_counts(log_shares: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the counts that `log_share` made these `log_shares` of. The padding's was 0."""
    return _FLOOR_EVENTS * np.expm1(log_shares.astype(np.float64) - log_shares[0])


def measure_items(past: OrderedEvents, n_items: int, has_purchases: bool) -> Statistics:
    """Return the statistics of some events, each shaped (n_items,).

    Args:
        past: The events.
        n_items: The number of items, with the padding.
        has_purchases: Whether the log tells purchases from looks.
    """

    def count(weights: NDArray[np.generic] | None) -> NDArray[np.float64]:
        return np.bincount(past.items, weights, n_items).astype(np.float64)

    def rate(weights: NDArray[np.generic]) -> NDArray[np.float64]:
        return (count(weights) + PRIOR_EVENTS * weights.mean()) / (counts + PRIOR_EVENTS)

    counts = count(None)
    is_later_step = past.steps_in_visit > 0
    statistics = {
        POPULARITY: log_share(counts),
        "rarity": 1 / (1 + counts),
        "repeat_rate": rate(past.is_repeat),
        "later_step_rate": rate(is_later_step),
        "near_end_rate": np.log(rate(np.exp2(-past.steps_to_end / 2))),
    }
    if has_purchases:
        statistics["purchase_rate"] = np.sqrt(rate(past.is_purchase))
    if past.times is None:
        return statistics

    for half_life in HALF_LIVES:
        fading = np.exp2(-past.ages / half_life)
        statistics[f"{POPULARITY}_{half_life}"] = log_share(count(fading))
    for half_life in LATER_STEP_HALF_LIVES:
        fading = np.exp2(-past.ages / half_life) * is_later_step
        statistics[f"{POPULARITY}_later_steps_{half_life}"] = log_share(count(fading))
    first_ages = np.zeros(n_items, np.int64)
    np.maximum.at(first_ages, past.items, past.ages)
    return statistics | {"age": np.log1p(first_ages)}
