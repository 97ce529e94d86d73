"""An epoch's batches, shuffled and given their negatives in a few whole-array operations."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import ModelType
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.evaluation.full_ranking import pairs_of
from recbole_siurec.nn.sampling import NegativeSampler

_ROWS_IN_CACHE = 2_000_000


def samples_plainly(config: Config | dict[str, Any]) -> bool:
    """Whether `Batches` can stand in for RecBole's loader."""
    sampling = config["train_neg_sample_args"] or {}
    return (
        sampling.get("distribution") != "popularity"
        and not sampling.get("dynamic")
        and not config["repeatable"]
    )


def batch_size(config: Config, rows: int) -> int:
    """A step costs the whole graph, so the batch grows once an epoch has `max_batches` steps."""
    if not config["max_batches"]:
        return config["train_batch_size"]
    # Once the tables outgrow the caches, an edge costs twice as much; fewer steps make up for it.
    fewer = min(2.0, max(1.0, math.sqrt(rows / _ROWS_IN_CACHE)))
    return max(config["train_batch_size"], math.ceil(fewer * rows / config["max_batches"]))


class Batches:
    """One pass over the training pairs. As in RecBole, a pair with n negatives fills n rows."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        device, sampling, pairs = (
            config["device"],
            config["train_neg_sample_args"],
            pairs_of(dataset),
        )
        self.users, self.items = (
            dataset.inter_feat[field].to(device) for field in (dataset.uid_field, dataset.iid_field)
        )
        self.sampler, self.repeats = None, 1
        if sampling["distribution"] != "none":
            self.sampler, self.repeats = NegativeSampler(pairs).to(device), sampling["sample_num"]
            has_negative = self.sampler.free[self.users] > 0
            if has_negative.any():
                self.users, self.items = self.users[has_negative], self.items[has_negative]
        self.size = batch_size(config, len(self.users) * self.repeats)
        self.triples = (
            _Triples(config, dataset) if config["MODEL_TYPE"] == ModelType.KNOWLEDGE else None
        )

    def __len__(self) -> int:
        return math.ceil(len(self.users) / max(1, self.size // self.repeats))

    def _drawn_by_user(self) -> Tensor:
        """As many rows as there are, each a uniform user's uniform pair, in the users' order."""
        counts = self.users.bincount()
        known = counts.nonzero().flatten()
        users = known[torch.randint_like(self.users, len(known))].sort().values
        places = torch.randint_like(users, 1 << 62) % counts[users]
        return self.users.argsort(stable=True)[(counts.cumsum(0) - counts)[users] + places]

    def __iter__(self) -> Iterator[Interaction]:
        user, item = self.dataset.uid_field, self.dataset.iid_field
        users, items = self.users, self.items
        if self.config["draw_users"]:
            drawn = self._drawn_by_user()
            users, items = users[drawn], items[drawn]
        arrange = torch.randperm if self.config["shuffle"] else torch.arange
        order = arrange(len(users), device=users.device)
        # Drawn in the data's order, which is by user, so that the searches stay in the cache.
        negatives = (
            self.sampler(users.repeat(self.repeats)).view(self.repeats, -1)
            if self.sampler
            else None
        )
        triples = self.triples.batches(self.size) if self.triples else None
        for rows in order.tensor_split(len(self)):
            repeated = rows.repeat(self.repeats)
            fields = {
                user: users.index_select(0, repeated),
                item: items.index_select(0, repeated),
            }
            if negatives is not None:
                fields[self.config["NEG_PREFIX"] + item] = negatives[:, rows].flatten()
            yield Interaction(fields | (next(triples) if triples else {}))


class _Triples:
    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.head, self.tail = dataset.head_entity_field, dataset.tail_entity_field
        self.corrupt = config["NEG_PREFIX"] + self.tail
        fields = (self.head, dataset.relation_field, self.tail)
        self.columns = {field: dataset.kg_feat[field].to(config["device"]) for field in fields}
        known = pair_matrix(
            dataset.kg_feat[self.head], dataset.kg_feat[self.tail], (dataset.entity_num,) * 2
        )
        self.sampler = NegativeSampler(known).to(config["device"])

    def batches(self, size: int) -> Iterator[dict[str, Tensor]]:
        """Shuffled passes over the triples, without end."""
        heads = self.columns[self.head]
        while True:
            for rows in torch.randperm(len(heads), device=heads.device).tensor_split(
                math.ceil(len(heads) / size)
            ):
                batch = {field: column[rows] for field, column in self.columns.items()}
                yield batch | {self.corrupt: self.sampler(batch[self.head]).clamp_min(1)}
