"""A few users' histories and lists, for the page that `fit` writes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.storage.run_data import SPLITS

_SAMPLED_USERS = 5
_SHOWN_ITEMS = 8  # of a history, and of a list
_NEW_USER = 0  # the padding's index stands for anyone whom the run does not know


def make_sample_lists(
    run: RunArrays, scorer: Scorer, users: NDArray[np.integer]
) -> list[dict[str, Any]]:
    """Return the lists of a few users, from light to heavy, and last the list of someone new.

    Args:
        run: The run's arrays.
        scorer: The scorer that serves the run.
        users: The indices of the users to choose from.

    Returns:
        A dictionary for each. `user` is the id, or None for someone new, and `size` the number of
        their distinct items. `had` holds the latest of those and `gets` their list, both as pairs
        of an item's id and its title.
    """
    sampled_users = np.append(_spread_by_activity(run, users), _NEW_USER)
    length = min(_SHOWN_ITEMS, len(run.item_ids) - 1)
    lists = BatchRecommender(scorer, sampled_users).top_items(length)
    samples = []
    for user, recommended in zip(sampled_users, lists, strict=True):
        newest_first = run.events(SPLITS).select_users([user]).items[::-1]
        _, first_positions = np.unique(newest_first, return_index=True)
        history = newest_first[np.sort(first_positions)]
        samples.append(
            {
                "user": None if user == _NEW_USER else run.user_ids[user],
                "size": len(history),
                "had": _name_items(run, history[:_SHOWN_ITEMS]),
                "gets": _name_items(run, recommended),
            }
        )
    return samples


def _spread_by_activity(run: RunArrays, users: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the middle user of each group, when the users are grouped by number of items."""
    n_items_by_user = np.diff(run.trained_pairs.indptr)[users]
    sorted_users = users[np.argsort(n_items_by_user, kind="stable")]
    middles = (np.arange(_SAMPLED_USERS) + 0.5) * len(users) // _SAMPLED_USERS
    return sorted_users[np.unique(middles).astype(int)]


def _name_items(run: RunArrays, items: NDArray[np.integer]) -> list[tuple[str, str]]:
    """Return the id and the title of each item. The padding that fills a short list is dropped."""
    ids = run.item_ids[items[items > 0]]
    titles = run.catalog.titles(ids) if run.catalog else [""] * len(ids)
    return list(zip(ids, titles, strict=True))
