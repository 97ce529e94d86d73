"""Ranking all items for all users at once, and handing the lists to RecBole's metric classes.

RecBole's loop takes `eval_batch_size // n_items` users a batch, which is one on most catalogues.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.dataset import Dataset
from recbole.evaluator import Collector
from recbole.evaluator.register import Register
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.evaluation.list_metrics import find_hits
from recbole_siurec.evaluation.long_lists import rank_with_reuse
from recbole_siurec.evaluation.ranking import top_items


def gather_pairs(*datasets: Dataset) -> sp.csr_array:
    """Return the user-item pairs of all `datasets` together, shaped (n_users, n_items)."""
    first = datasets[0]
    users = torch.cat([dataset.inter_feat[first.uid_field] for dataset in datasets])
    items = torch.cat([dataset.inter_feat[first.iid_field] for dataset in datasets])
    return pair_matrix(users, items, (first.user_num, first.item_num))


def top_lists_suffice(config: Config) -> bool:
    """Return whether one top list for each user is all that the metrics of `config` need.

    It is not for GAUC, which reads every item's rank.
    """
    return not Register(config).need("rec.meanrank")


@dataclass(frozen=True)
class FullRanking:
    """A held-out split, for whose users all items are ranked.

    Attributes:
        dataset: The held-out split.
        users: The users who have a held-out item, in rising order.
        positives: Their held-out items, shaped (users, n_items).
        seen: The items that their lists leave out, shaped (users, n_items).
    """

    dataset: Dataset
    users: Tensor
    positives: sp.csr_array
    seen: sp.csr_array

    @classmethod
    def from_split(cls, held_out: Dataset, hidden: sp.csr_array) -> "FullRanking":
        """Prepare the ranking of a split.

        Args:
            held_out: The split.
            hidden: The pairs that no list may hold, shaped (n_users, n_items). As in RecBole, a
                held-out item stays a candidate even if it is among them.
        """
        positives = gather_pairs(held_out)
        seen = hidden > positives
        users = np.flatnonzero(np.diff(positives.indptr))
        return cls(held_out, torch.from_numpy(users), positives[users], seen[users])

    @classmethod
    def from_loader(cls, loader: FullSortEvalDataLoader) -> "FullRanking":
        """Prepare the ranking that RecBole's `loader` would go through in batches."""
        dataset = loader._dataset
        users = loader.uid_list.numpy()
        histories: Sequence[Tensor] = loader.uid2history_item[users]
        pair_users = np.repeat(users, [len(history) for history in histories])
        pair_items = torch.cat(list(histories))
        hidden = pair_matrix(pair_users, pair_items, (dataset.user_num, dataset.item_num))
        return cls.from_split(dataset, hidden)

    def __len__(self) -> int:
        return len(self.users)

    def sample(self, max_users: int) -> "FullRanking":
        """Return the ranking of at most `max_users` random users, the same ones at every call."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:max_users])
        return FullRanking(self.dataset, self.users[rows], self.positives[rows], self.seen[rows])

    def collect(self, model: AbstractRecommender, collector: Collector) -> None:
        """Make the top lists of `model`, and put them into RecBole's `collector`."""
        rank = partial(top_items, model, self.dataset)
        lists = rank_with_reuse(model, self.users, self.seen, max(collector.topk), rank)
        self.collect_lists(lists, collector)

    def collect_lists(self, lists: Tensor, collector: Collector) -> None:
        """Put finished `lists`, shaped (users, largest cut-off), into RecBole's `collector`."""
        lists = lists.cpu()
        hits = find_hits(lists.numpy(), self.positives)
        n_relevant = np.diff(self.positives.indptr)
        # RecBole reads the number of relevant items from a last column, after the hits.
        table = np.column_stack([hits, n_relevant]).astype(np.int64)
        collector.data_struct.set("rec.topk", torch.from_numpy(table))
        collector.data_struct.set("rec.items", lists)
