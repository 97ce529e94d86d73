"""How far a run's lists crowd on a few items, beside how far its users do."""

import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import GUEST_PREFIX, Events
from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.storage.run_data import SPLITS

LIST_LENGTH = 10
_MOST_USERS = 1000  # a share of their lists is then right to about three points
_SHOWN_ITEMS = 10
_LONGEST_TITLE = 60  # characters
_RECENT_SHARE = 0.05  # of the events, in a run without periods
# Concentration is high when an item is in so many lists, and that is this many times both its
# share of the buyers and the share that it would have if all items were listed alike.
_HIGH_SHARE = 1 / 3
_HIGH_RATIO = 2


def sample_users(user_ids: NDArray[np.object_]) -> NDArray[np.int64]:
    """Return the indices of up to 1,000 users, drawn alike in every call.

    Args:
        user_ids: A run's users by index. Guests get no list, so they are taken only if all are.
    """
    users = np.flatnonzero([not user_id.startswith(GUEST_PREFIX) for user_id in user_ids])[1:]
    if not len(users):
        users = np.arange(1, len(user_ids))
    return np.sort(np.random.default_rng(0).permutation(users)[:_MOST_USERS])


def name_item(run: RunArrays, item_id: str) -> str:
    """Return an item's title in the catalogue of `run` with its `item_id`, or else that alone."""
    title = run.catalog.titles(np.array([item_id], object))[0] if run.catalog else ""
    return f"{title[:_LONGEST_TITLE]} ({item_id})" if title else item_id


def measure_concentration(run: RunArrays, scorer: Scorer) -> dict[str, Any]:
    """Return the result's `concentration`, for the lists that `scorer` gives the users of `run`.

    Returns:
        The number of sampled `lists` and their `length`, the number of `listed_items` and their
        `coverage` of all items, and the number of recent `buyers`. `items` has the most listed
        ones, each with `item_id`, `title`, `share_of_lists` and `share_of_buyers`. `warning` is a
        sentence if concentration is high, and else None.
    """
    n_items = len(run.item_ids) - 1
    length = min(LIST_LENGTH, n_items)
    lists = BatchRecommender(scorer, sample_users(run.user_ids)).top_items(length)
    share_of_lists = np.bincount(lists[lists > 0], minlength=n_items + 1) / len(lists)
    recent = _find_recent_events(run)
    n_buyers = len(np.unique(recent.users))
    share_of_buyers = recent.pairs(run.shape).sum(0) / n_buyers

    n_listed = np.count_nonzero(share_of_lists)
    most_listed = np.argsort(-share_of_lists, kind="stable")[: min(_SHOWN_ITEMS, n_listed)]
    ids = run.item_ids[most_listed]
    titles = run.catalog.titles(ids) if run.catalog else [""] * len(ids)
    items = [
        {
            "item_id": item_id,
            "title": title,
            "share_of_lists": float(share_of_lists[item]),
            "share_of_buyers": float(share_of_buyers[item]),
        }
        for item, item_id, title in zip(most_listed, ids, titles, strict=True)
    ]
    return {
        "lists": len(lists),
        "length": length,
        "listed_items": n_listed,
        "coverage": n_listed / n_items,
        "buyers": n_buyers,
        "items": items,
        "warning": _warn_if_high(run, items, length / n_items),
    }


def _find_recent_events(run: RunArrays) -> Events:
    """Return the last period's events or, without periods, the latest. Without times, all count."""
    if run.timeline:
        return run.split_events("test")
    events = run.events(SPLITS)
    if not run.latest_time:
        return events
    return events[events.times >= np.quantile(events.times, 1 - _RECENT_SHARE)]


def _warn_if_high(run: RunArrays, items: list[dict[str, Any]], even_share: float) -> str | None:
    for item in items:
        expected_share = max(item["share_of_buyers"], even_share)
        if item["share_of_lists"] >= max(_HIGH_SHARE, _HIGH_RATIO * expected_share):
            name = name_item(run, item["item_id"])
            boost = f"--boost=item_id={item['item_id']}:0.5"
            return (
                f"The lists are concentrated: {name} is in {item['share_of_lists']:.0%} of them, "
                f"though {item['share_of_buyers']:.0%} of recent users took it. To list it less, "
                f"pass {shlex.quote(boost)} to recommend, or put that boost in a rules file."
            )
    return None
