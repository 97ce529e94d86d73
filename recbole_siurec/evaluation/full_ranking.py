"""Full ranking of all users at once, in the form that RecBole's metric classes read."""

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
from recbole.utils import ModelType
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.evaluation.list_metrics import hits_of
from recbole_siurec.evaluation.long_lists import lists_of
from recbole_siurec.evaluation.ranking import top_items


def pairs_of(*datasets: Dataset) -> sp.csr_array:
    """The users x items matrix of the interactions in all of these parts."""
    first = datasets[0]
    users, items = (
        torch.cat([dataset.inter_feat[field] for dataset in datasets])
        for field in (first.uid_field, first.iid_field)
    )
    return pair_matrix(users, items, (first.user_num, first.item_num))


def top_lists_suffice(config: Config) -> bool:
    """Whether the metrics need no more than each user's top list, of a non-sequential model."""
    return config["MODEL_TYPE"] != ModelType.SEQUENTIAL and not Register(config).need(
        "rec.meanrank"
    )


@dataclass(frozen=True)
class FullRanking:
    """The users to evaluate and, a row for each, their held-out items and their hidden ones."""

    dataset: Dataset
    users: Tensor
    positives: sp.csr_array
    seen: sp.csr_array

    @classmethod
    def of(cls, held_out: Dataset, hidden: sp.csr_array) -> "FullRanking":
        positives = pairs_of(held_out)
        users = np.flatnonzero(np.diff(positives.indptr))
        # As in RecBole, a held-out item stays a candidate even if the user had it before.
        return cls(held_out, torch.from_numpy(users), positives[users], (hidden > positives)[users])

    @classmethod
    def of_loader(cls, loader: FullSortEvalDataLoader) -> "FullRanking":
        dataset = loader._dataset
        histories: Sequence[Tensor] = loader.uid2history_item[loader.uid_list.numpy()]
        users = np.repeat(loader.uid_list.numpy(), [len(history) for history in histories])
        shape = (dataset.user_num, dataset.item_num)
        return cls.of(dataset, pair_matrix(users, torch.cat(list(histories)), shape))

    def __len__(self) -> int:
        return len(self.users)

    def sample(self, most_users: int) -> "FullRanking":
        """The same users at every call."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:most_users])
        return FullRanking(self.dataset, self.users[rows], self.positives[rows], self.seen[rows])

    def collect(self, model: AbstractRecommender, collector: Collector) -> None:
        rank = partial(top_items, model, self.dataset)
        items = lists_of(model, self.users, self.seen, max(collector.topk), rank)
        self.collect_lists(items, collector)

    def collect_lists(self, items: Tensor, collector: Collector) -> None:
        items = items.cpu()
        hits = hits_of(items.numpy(), self.positives)
        table = np.column_stack([hits, np.diff(self.positives.indptr)]).astype(np.int64)
        collector.data_struct.set("rec.topk", torch.from_numpy(table))
        collector.data_struct.set("rec.items", items)
