"""What a shop has without any model: best sellers, recent best sellers, and buying again."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.arrays.item_lists import (
    ItemLists,
    best_first,
    first_k_allowed,
    first_k_distinct,
)
from recbole_siurec.arrays.topk import top_k_sparse
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.profiles import Profiles
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.recbole_adapter.dataset import extract_events


def make_baseline_lists(
    past: Events,
    timeline: Timeline | None,
    users: NDArray[np.integer],
    hidden: sp.csr_array,
    length: int,
) -> dict[str, ItemLists]:
    """Make each baseline's top lists.

    Args:
        past: The events that the baselines may know, in the order of `Events.sort_by_user`.
        timeline: The log's periods, or `None` if it has no times.
        users: The users who get a list.
        hidden: The items that a list must not hold, shaped (users, n_items).
        length: The number of items in a list.

    Returns:
        The lists of `popularity`, `recent_popularity` and `buy_again`, shaped (users, length).
    """
    n_items = hidden.shape[1]
    recent_window = timeline.window if timeline else None
    period = timeline.period if timeline else None

    def list_best_sellers(window: float | None) -> ItemLists:
        order = best_first(best_sellers(past, n_items, window))
        return first_k_allowed(order, hidden, length)

    popular = list_best_sellers(None)
    recently_popular = list_best_sellers(recent_window)

    profiles = Profiles(past.select_users(users), hidden.shape, past.times.max(), period)
    faded_counts = profiles.matrix(profiles.buy_again_counts)
    taken_before = top_k_sparse(faded_counts, hidden, length)
    # The recent best sellers fill up the list of a user who has taken few items.
    buy_again = first_k_distinct(np.hstack([taken_before, recently_popular]), length)
    return {"popularity": popular, "recent_popularity": recently_popular, "buy_again": buy_again}


def _mean_labels(train: Dataset) -> NDArray[np.float64]:
    """Return each item's mean label, smoothed by one more row that has the mean of all labels."""
    items = train.inter_feat[train.iid_field].numpy()
    labels = train.inter_feat[train.label_field].numpy()
    sums = np.bincount(items, labels, minlength=train.item_num)
    counts = np.bincount(items, minlength=train.item_num)
    return (sums + labels.mean()) / (counts + 1)


class Popularity(torch.nn.Module):
    """The popularity baseline, which can stand in for a model under any of RecBole's protocols.

    RecBole's `Pop` would not do: it counts an item once for each batch that holds it.

    Attributes:
        scores: Each item's score, shaped (n_items,). Where the test compares scores with labels,
            it is the item's mean label.
    """

    def __init__(self, train: Dataset, window: float | None = None) -> None:
        """Count the items.

        Args:
            train: The training split.
            window: If it is given, only the events of this last stretch of time count, and the
                earlier ones break ties.
        """
        super().__init__()
        self.device = train.config["device"]
        self._item_field = train.iid_field
        if train.config["eval_args"]["mode"]["test"] == "labeled":
            self.scores = _mean_labels(train)
        else:
            self.scores = best_sellers(extract_events(train), train.item_num, window)
        self._device_scores = torch.tensor(self.scores, dtype=torch.float32, device=self.device)

    def predict(self, interaction: Interaction) -> Tensor:
        """Return the score of the item in each row of `interaction`."""
        return self._device_scores[interaction[self._item_field]]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """Return all items' scores once for each row of `interaction`, in one flat tensor."""
        return self._device_scores.repeat(len(interaction))

    def top_lists(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
        """List the most popular items that each user has not seen.

        Args:
            users: The users, who all have the same scores.
            seen: The items to leave out, in a row for each user.
            k: The number of items in a list.

        Returns:
            The scores and the items, both shaped (users, k).
        """
        lists = first_k_allowed(best_first(self.scores), seen, k)
        items = torch.from_numpy(lists).long()
        return self._device_scores.cpu()[items], items
