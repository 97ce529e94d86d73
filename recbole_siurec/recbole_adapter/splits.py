"""A data set's train, valid and test, as RecBole's models and loaders take them."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from pandas.util import hash_array
from recbole.config import Config
from recbole.data.interaction import cat_interactions

from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.events import Events, encode_pairs
from recbole_siurec.data.loading import LoadedData
from recbole_siurec.data.splits.perturbation import draw_false_pairs, draw_kept_pairs, locate_rows
from recbole_siurec.errors import InputError
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.recbole_adapter.dataset import ReadDataset, dataset_class
from recbole_siurec.recbole_adapter.dataset.storing import splits_from_run_data, splits_to_run_data
from recbole_siurec.storage.run_data import SPLITS, RunData


@dataclass(frozen=True)
class Splits:
    """Three of RecBole's data sets, which share their ids and side tables.

    `RunData` holds the same as NumPy arrays, for a run folder or for another process.

    Attributes:
        train: The rows to learn from.
        valid: The rows to choose settings and the best epoch on. It may be empty.
        test: The rows to report on. It may be empty.
    """

    train: ReadDataset
    valid: ReadDataset
    test: ReadDataset

    @classmethod
    def read(
        cls, config: Config, source: DataSource | LoadedData, shuffle: bool = True
    ) -> "Splits":
        """Load, filter and split a data set. This seeds torch with `split_seed`.

        Args:
            config: RecBole's configuration of the run.
            source: Where the data is, or the data itself.
            shuffle: False keeps the rows in the file's order, even under RecBole's order RO.
        """
        dataset = dataset_class(config)(config, source)
        dataset.report.log_choices()
        torch.manual_seed(config["split_seed"])
        if not shuffle:
            dataset.shuffle = lambda: None
        splits = cls(*dataset.build())
        if not len(splits.train):
            raise InputError("eval_args.split leaves nothing to train on.")
        if not dataset.is_final:
            splits._require_held_out(config)
        return splits

    def _require_held_out(self, config: Config) -> None:
        """Stop if there is nothing to evaluate on, unless the settings ask for just that."""
        empty = [name for name in ("valid", "test") if not len(getattr(self, name))]
        if empty and config["split_dates"]:
            raise InputError(
                f"The split leaves {empty[0]} empty: after the filters, nobody takes an item there "
                "that is new to them. Try --repeats=allow, or a longer --horizon."
            )
        ratios = config["eval_args"]["split"].get("RS")
        asks_for_none = ratios is not None and ratios[1:] == [0, 0]
        if empty == ["valid", "test"] and not asks_for_none:
            raise InputError(
                "The split leaves valid and test empty: no user has a second interaction to hold "
                "out."
            )

    def by_name(self) -> dict[str, ReadDataset]:
        """Return the three data sets by name, in the order train, valid, test."""
        return {name: getattr(self, name) for name in SPLITS}

    def merge_into_train(self, names: tuple[str, ...] = SPLITS) -> "Splits":
        """Return splits whose train has the rows of all those in `names`, which are left empty."""
        merging = [getattr(self, name) for name in names]
        train = self.train.copy(cat_interactions([split.inter_feat for split in merging]))
        if getattr(train, "events", None) is not None:
            train.events = Events.concatenate(*(split.events for split in merging))
        emptied = dict.fromkeys(names, _copy_without_rows(self.train))
        return replace(self, **emptied | {"train": train})

    def without_test(self) -> "Splits":
        """Return the splits with an empty test, for code that must not see it."""
        return replace(self, test=_copy_without_rows(self.test))

    def perturb(self, fraction: float, noise: float, seed: int) -> "Splits":
        """Return the splits with fewer training pairs, or with false ones among them.

        Args:
            fraction: The share of the training pairs that is kept.
            noise: How many false pairs are added for each pair that is kept.
            seed: The seed of both draws.
        """
        if fraction == 1 and not noise:
            return self
        n_items = self.train.item_num
        train_pairs = _pairs_of_rows(self.train)
        true_pairs = np.concatenate([_pairs_of_rows(split) for split in self.by_name().values()])
        kept_pairs = draw_kept_pairs(train_pairs, n_items, fraction, seed)
        false_pairs, originals = draw_false_pairs(kept_pairs, true_pairs, n_items, noise, seed)
        false_items = false_pairs % n_items

        # A false row is a copy of a real one, with its time and features, but another item.
        kept_rows, copied_rows = locate_rows(train_pairs, kept_pairs, originals)
        table = self.train.inter_feat
        false_table = table[torch.from_numpy(copied_rows)]
        false_table[self.train.iid_field] = torch.from_numpy(false_items)
        train = self.train.copy(cat_interactions([table[torch.from_numpy(kept_rows)], false_table]))

        events = self.train.events
        if events is not None:
            event_pairs = encode_pairs(events.users, events.items, n_items)
            kept_rows, copied_rows = locate_rows(event_pairs, kept_pairs, originals)
            false_events = replace(events[copied_rows], items=false_items.astype(np.int32))
            train.events = Events.concatenate(events[kept_rows], false_events)
        return replace(self, train=train)

    def counts(self) -> dict[str, int]:
        """Return the numbers of `users`, `items` and `interactions`, and the size of each split."""
        sizes = {name: len(split) for name, split in self.by_name().items()}
        return {
            "users": self.train.user_num - 1,  # without the padding
            "items": self.train.item_num - 1,
            "interactions": sum(sizes.values()),
            **sizes,
        }

    def fingerprint(self) -> str:
        """Return a digest that changes with any id, row, order of rows or side feature."""
        return self.to_run_data().fingerprint()

    def split_digest(self) -> str:
        """Return a digest of each split's pairs, whatever their order and the ids' numbers."""
        digest = hashlib.sha256()
        for split in self.by_name().values():
            users = _hash_ids(split, split.uid_field)
            items = _hash_ids(split, split.iid_field)
            # Hashing the users again keeps a pair apart from the one with its ids swapped.
            digest.update(b"part" + np.sort(hash_array(users) ^ items).tobytes())
        return digest.hexdigest()

    def to_run_data(self) -> RunData:
        """Return the splits as NumPy arrays."""
        return splits_to_run_data(self.by_name())

    @classmethod
    def from_run_data(cls, config: Config, data: RunData) -> "Splits":
        """Return the splits whose `to_run_data` gave the `data`, for RecBole's `config`."""
        return cls(**splits_from_run_data(config, data))


def _copy_without_rows(split: ReadDataset) -> ReadDataset:
    empty = split.copy(split.inter_feat[:0])
    if getattr(split, "events", None) is not None:
        empty.events = Events.from_arrays()
    return empty


def _pairs_of_rows(split: ReadDataset) -> Integers:
    users = split.inter_feat[split.uid_field].numpy()
    items = split.inter_feat[split.iid_field].numpy()
    return encode_pairs(users, items, split.item_num)


def _hash_ids(split: ReadDataset, field: str) -> Integers:
    """Return for each row a hash of its id in this field, as text."""
    return hash_array(split.field2id_token[field].astype(object))[split.inter_feat[field].numpy()]
