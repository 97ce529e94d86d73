"""A few users' lists, for `fit`'s page."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.runs.run_files import RunArrays
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.storage.run_data import SPLITS

_SAMPLED_USERS = 5


_LENGTH = 8


def sample_lists(run: RunArrays, scorer: Scorer, users: NDArray[Any]) -> list[dict[str, Any]]:
    """For a few of these users, from light to heavy, and for someone new."""
    by_size = users[np.argsort(np.diff(run.trained_pairs.indptr)[users], kind="stable")]
    picks = np.unique((np.arange(_SAMPLED_USERS) + 0.5) * len(users) // _SAMPLED_USERS).astype(int)
    places = np.append(by_size[picks], 0)
    lists = BatchRecommender(scorer, places).lists(min(_LENGTH, run.shape[1] - 1))

    def named(items: NDArray[Any]) -> list[tuple[str, str]]:
        ids = run.item_ids[items[items > 0]]
        return list(
            zip(ids, run.catalog.titles(ids) if run.catalog else [""] * len(ids), strict=True)
        )

    samples = []
    for place, items in zip(places, lists, strict=True):
        own = run.events(SPLITS).of_users([place]).items[::-1]
        latest = own[np.sort(np.unique(own, return_index=True)[1])]
        user = run.user_ids[place] if place else None
        samples.append(
            {
                "user": user,
                "size": len(latest),
                "had": named(latest[:_LENGTH]),
                "gets": named(items),
            }
        )
    return samples
