"""What a shop has without any model: best sellers, recent best sellers, and buying again."""

from typing import Any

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
from recbole_siurec.data.profiles import BUY_AGAIN_PERIODS, Profiles
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.recbole_adapter.dataset import events_of

NAMES = {
    "popularity": "popularity",
    "recent_popularity": "recent popularity",
    "buy_again": "buy again",
}


def baseline_lists(
    past: Events, timeline: Timeline | None, users: NDArray[Any], hidden: sp.csr_array, count: int
) -> dict[str, ItemLists]:
    """`past` is in the order `by_user`, and `hidden` has a row for each of `users`."""
    windows = {"popularity": None, "recent_popularity": timeline.window if timeline else None}
    lists = {
        name: first_k_allowed(
            best_first(best_sellers(past, hidden.shape[1], window)), hidden, count
        )
        for name, window in windows.items()
    }
    period = timeline.period if timeline else None
    own = Profiles(past.of_users(users), hidden.shape, past.times.max(), period)
    again = top_k_sparse(own.matrix(own.faded_counts(BUY_AGAIN_PERIODS)), hidden, count)
    filled = first_k_distinct(np.hstack([again, lists["recent_popularity"]]), count)
    return lists | {"buy_again": filled}


class Popularity(torch.nn.Module):
    """Stands in for a model under any of RecBole's protocols. RecBole's `Pop` miscounts."""

    def __init__(self, train: Dataset, window: float | None = None) -> None:
        super().__init__()
        self.item_field, self.device = train.iid_field, train.config["device"]
        self.scores = best_sellers(events_of(train), train.item_num, window)
        if train.config["eval_args"]["mode"]["test"] == "labeled":  # an item's mean label
            items, labels = (
                train.inter_feat[x].numpy() for x in (train.iid_field, train.label_field)
            )
            sums, counts = (np.bincount(items, x, train.item_num) for x in (labels, None))
            self.scores = (sums + labels.mean()) / (counts + 1)
        self.table = torch.tensor(self.scores, dtype=torch.float32, device=self.device)

    def predict(self, interaction: Interaction) -> Tensor:
        return self.table[interaction[self.item_field]]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.table.repeat(len(interaction))

    def top_lists(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
        items = torch.from_numpy(first_k_allowed(best_first(self.scores), seen, k)).long()
        return self.table.cpu()[items], items
