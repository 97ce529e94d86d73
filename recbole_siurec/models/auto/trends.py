"""What everyone's events say about each item: how well it sells, and which way that is going."""

import numpy as np

from recbole_siurec.data.popularity import log_share
from recbole_siurec.data.profiles import Columns, Profiles

_HALF_LIVES = (1 / 16, 1 / 4, 1, 4)  # in periods
_OLD = 8  # periods; any older item is alike, whenever the log began


def of_popularity(everyone: Profiles) -> Columns:
    n_items, events = everyone.shape[1], everyone.events
    buyers = np.bincount(everyone.items, minlength=n_items)
    reach = np.bincount(everyone.items, np.log1p(everyone.sizes)[everyone.users], n_items)
    typical = reach.sum() / max(1, buyers.sum())
    return {
        "unsold": buyers == 0,
        "buyers": log_share(buyers),
        "events": log_share(np.bincount(events.items, events.weights, n_items)),
        "buyers_activity": (reach + 2 * typical) / (buyers + 2) - typical,
    }


def of_loyalty(everyone: Profiles) -> Columns:
    n_items = everyone.shape[1]
    buyers = np.bincount(everyone.items, minlength=n_items)
    again = np.bincount(everyone.items, everyone.times_taken > 1, n_items)
    return {"repeat_buyers": (again + 3 * again.sum() / max(1, buyers.sum())) / (buyers + 3)}


def of_trends(everyone: Profiles, repeats: bool) -> Columns:
    """Without `repeats` it is first purchases that are to be foretold, so those are counted."""
    n_items, events, ages = everyone.shape[1], everyone.events, everyone.ages
    counted = slice(None) if repeats else everyone.firsts
    items, weights, since = events.items[counted], events.weights[counted], ages[counted]
    shares, prior = {}, np.zeros(n_items)
    for half_life in reversed(_HALF_LIVES):  # a short memory is noisy, and leans on a longer one
        counts = np.bincount(items, weights * np.exp2(-since / half_life), n_items)
        shares[half_life], prior = log_share(counts, prior), counts / 32
    newcomers = everyone.moments_ago == everyone.n_moments[events.users] - 1
    first_seen, last_seen = np.zeros(n_items), np.full(n_items, float(_OLD))
    np.maximum.at(first_seen, events.items, ages)
    np.minimum.at(last_seen, events.items, ages)
    return {
        **{f"share_{half_life:g}": share for half_life, share in shares.items()},
        "rise": shares[1 / 4] - shares[1],
        "slow_rise": shares[1] - shares[4],
        "newcomers": log_share(
            np.bincount(events.items, newcomers * np.exp2(-ages), n_items), np.exp(shares[1]) * 100
        ),
        "age": np.log1p(4 * first_seen.clip(max=_OLD)),
        "quiet": np.log1p(8 * last_seen),
    }
