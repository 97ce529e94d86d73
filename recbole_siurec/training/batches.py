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
from recbole_siurec.evaluation.full_ranking import gather_pairs
from recbole_siurec.nn.sampling import NegativeSampler

_ROWS_IN_CACHE = 2_000_000
_MAX_EXTRA_GROWTH = 2.0
_RANDOM_RANGE = 1 << 62  # It is so large that a remainder by any count is uniform.


def samples_uniformly(config: Config | dict[str, Any]) -> bool:
    """Return whether `Batches` can stand in for RecBole's loader under this `config`."""
    sampling = config["train_neg_sample_args"] or {}
    return (
        sampling.get("distribution") != "popularity"
        and not sampling.get("dynamic")
        and not config["repeatable"]
    )


def batch_size(config: Config | dict[str, Any], n_rows: int) -> int:
    """Return the batch size under this `config`, for an epoch of `n_rows`.

    A step costs the whole graph, so the batch grows once an epoch would exceed `max_batches` steps.
    """
    if not config["max_batches"]:
        return config["train_batch_size"]
    # Once the tables outgrow the caches, an edge costs twice as much. Fewer steps make up for it.
    extra_growth = min(_MAX_EXTRA_GROWTH, max(1.0, math.sqrt(n_rows / _ROWS_IN_CACHE)))
    return max(config["train_batch_size"], math.ceil(extra_growth * n_rows / config["max_batches"]))


class Batches:
    """The training pairs in batches, on the training's device. Each iteration is one epoch.

    As in RecBole, a pair with n negatives fills n rows.

    Attributes:
        config: RecBole's configuration of the run.
        dataset: The training split.
        users: The user of each pair.
        items: The item of each pair.
        sampler: Draws the negative items, if the model takes any.
        rows_per_pair: The number of negatives for each pair, or 1 without negatives.
        size: The most rows in a batch.
        triples: The knowledge graph's triples, if the model takes them. They join each batch.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Move the pairs of `dataset` to the device that `config` names."""
        self.config = config
        self.dataset = dataset
        device = config["device"]
        self.users = dataset.inter_feat[dataset.uid_field].to(device)
        self.items = dataset.inter_feat[dataset.iid_field].to(device)

        sampling = config["train_neg_sample_args"]
        self.sampler: NegativeSampler | None = None
        self.rows_per_pair = 1
        if sampling["distribution"] != "none":
            self.sampler = NegativeSampler(gather_pairs(dataset)).to(device)
            self.rows_per_pair = sampling["sample_num"]
            # A user who has every item has no negative, and is left out unless all users are so.
            has_negative = self.sampler.free[self.users] > 0
            if has_negative.any():
                self.users = self.users[has_negative]
                self.items = self.items[has_negative]

        self.size = batch_size(config, len(self.users) * self.rows_per_pair)
        has_triples = config["MODEL_TYPE"] == ModelType.KNOWLEDGE
        self.triples = _Triples(config, dataset) if has_triples else None

    def limit_to(self, max_batches: int) -> None:
        """Size the batches as if the setting `max_batches` had this value."""
        sizes = {"train_batch_size": self.config["train_batch_size"], "max_batches": max_batches}
        self.size = batch_size(sizes, len(self.users) * self.rows_per_pair)

    def __len__(self) -> int:
        pairs_per_batch = max(1, self.size // self.rows_per_pair)
        return math.ceil(len(self.users) / pairs_per_batch)

    def __iter__(self) -> Iterator[Interaction]:
        users, items = self._pairs_of_epoch()
        arrange = torch.randperm if self.config["shuffle"] else torch.arange
        order = arrange(len(users), device=users.device)
        negatives = None
        if self.sampler is not None:
            # They are drawn in the data's order, which is by user, so the searches stay in cache.
            negatives = self.sampler(users.repeat(self.rows_per_pair)).view(self.rows_per_pair, -1)
        triples = self.triples.batches(self.size) if self.triples else None

        negative_field = self.config["NEG_PREFIX"] + self.dataset.iid_field
        for pair_idx in order.tensor_split(len(self)):
            rows = pair_idx.repeat(self.rows_per_pair)
            fields = {
                self.dataset.uid_field: users.index_select(0, rows),
                self.dataset.iid_field: items.index_select(0, rows),
            }
            if negatives is not None:
                fields[negative_field] = negatives[:, pair_idx].flatten()
            if triples is not None:
                fields |= next(triples)
            yield Interaction(fields)

    def _pairs_of_epoch(self) -> tuple[Tensor, Tensor]:
        """Return the users and the items of one epoch's pairs, before shuffling.

        Under `draw_users`, each of as many pairs is a uniform user's uniform pair, sorted by user.
        """
        if not self.config["draw_users"]:
            return self.users, self.items
        counts = self.users.bincount()
        active_users = counts.nonzero().flatten()
        users = active_users[torch.randint_like(self.users, len(active_users))].sort().values
        offsets = torch.randint_like(users, _RANDOM_RANGE) % counts[users]
        starts = counts.cumsum(0) - counts
        pair_idx = self.users.argsort(stable=True)[starts[users] + offsets]
        return self.users[pair_idx], self.items[pair_idx]


class _Triples:
    """A knowledge graph's triples on the training's device, and a sampler of wrong tails."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.head_field = dataset.head_entity_field
        tail_field = dataset.tail_entity_field
        self.negative_field = config["NEG_PREFIX"] + tail_field
        fields = (self.head_field, dataset.relation_field, tail_field)
        self.columns = {field: dataset.kg_feat[field].to(config["device"]) for field in fields}
        shape = (dataset.entity_num, dataset.entity_num)
        linked = pair_matrix(dataset.kg_feat[self.head_field], dataset.kg_feat[tail_field], shape)
        self.sampler = NegativeSampler(linked).to(config["device"])

    def batches(self, size: int) -> Iterator[dict[str, Tensor]]:
        """Yield batches of at most this `size` from shuffled passes, without end."""
        heads = self.columns[self.head_field]
        n_batches = math.ceil(len(heads) / size)
        while True:
            order = torch.randperm(len(heads), device=heads.device)
            for rows in order.tensor_split(n_batches):
                batch = {field: column[rows] for field, column in self.columns.items()}
                batch[self.negative_field] = self.sampler(batch[self.head_field]).clamp_min(1)
                yield batch
