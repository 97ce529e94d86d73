"""A data set split into train, valid and test, and that split as plain values."""

import hashlib
import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import recbole.data.dataset
import torch
from pandas.util import hash_array
from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import Interaction, cat_interactions
from recbole.utils import FeatureSource, FeatureType, ModelType

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import Events
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.splits.perturbation import changed_rows, false_pairs, kept_pairs
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.errors import InputError
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.recbole_adapter.dataset import ReadDataset, ReadKnowledgeDataset
from recbole_siurec.storage.run_data import SPLITS, Column, RunData, Table


@cache
def _dataset_class(model: str, model_type: ModelType) -> type[Dataset]:
    if model_type == ModelType.KNOWLEDGE:
        return ReadKnowledgeDataset
    if model_type != ModelType.SEQUENTIAL:
        return ReadDataset
    stock = getattr(recbole.data.dataset, f"{model or 'Sequential'}Dataset", SequentialDataset)
    with_graph = issubclass(stock, recbole.data.dataset.KnowledgeBasedDataset)
    return type(stock.__name__, (ReadKnowledgeDataset if with_graph else ReadDataset, stock), {})


def dataset_class(config: Config) -> type[Dataset]:
    return _dataset_class(config.stock_name, config["MODEL_TYPE"])


def _rejected(dataset: Dataset) -> dict[str, Any]:
    """The filters may have left nothing of a user, who is therefore named by their id."""
    users, items = dataset.rejected
    places = pd.Index(dataset.field2id_token[dataset.iid_field]).get_indexer(items)
    if not (known := places > 0).any():
        return {}
    rows, ids = pd.factorize(users[known])
    matrix = pair_matrix(rows, places[known], (len(ids), dataset.item_num))
    return {"users": np.asarray(ids, str), "items": matrix}


def _emptied(part: Dataset) -> Dataset:
    empty = part.copy(part.inter_feat[:0])
    if getattr(part, "events", None) is not None:
        empty.events = Events.of()
    return empty


@dataclass(frozen=True)
class Splits:
    train: Dataset
    valid: Dataset
    test: Dataset

    @classmethod
    def read(cls, config: Config, source: Source, shuffle: bool = True) -> "Splits":
        dataset = dataset_class(config)(config, source)
        for decision in dataset.report.decisions:
            dataset.logger.info(decision)
        torch.manual_seed(config["split_seed"])
        if not shuffle:
            dataset.shuffle = lambda: None
        parts = cls(*dataset.build())
        if not len(parts.train):
            raise InputError("eval_args.split leaves nothing to train on.")
        for name in ("valid", "test") if config["split_dates"] and not dataset.is_final else ():
            if not len(getattr(parts, name)):
                raise InputError(
                    f"The split leaves {name} empty: after the filters, nobody takes an item there "
                    "that is new to them. Try --repeats=allow, or a longer --horizon."
                )
        if (
            not dataset.is_final
            and not len(parts.valid)
            and not len(parts.test)
            and config["eval_args"]["split"].get("RS", [1, 1])[1:] != [0, 0]
        ):
            raise InputError(
                "The split leaves valid and test empty: no user has a second interaction to hold "
                "out."
            )
        return parts

    def named(self) -> dict[str, Dataset]:
        return {name: getattr(self, name) for name in SPLITS}

    def merged(self, names: tuple[str, ...] = SPLITS) -> "Splits":
        """These parts as training data, and the others as they are."""
        rows = cat_interactions([getattr(self, name).inter_feat for name in names])
        emptied = dict.fromkeys(names, _emptied(self.train))
        train = self.train.copy(rows)
        if getattr(train, "events", None) is not None:
            train.events = Events.joined(*(getattr(self, name).events for name in names))
        return Splits(**self.named() | emptied | {"train": train})

    def disturbed(self, fraction: float, noise: float, seed: int) -> "Splits":
        """With this `fraction` of the training pairs, and `noise` times as many false ones."""
        if fraction == 1 and not noise:
            return self
        old, n_items = self.train, self.train.item_num
        user, item = old.uid_field, old.iid_field
        codes = [
            (x[user] * n_items + x[item]).numpy()
            for x in (p.inter_feat for p in self.named().values())
        ]
        kept = kept_pairs(codes[0], n_items, fraction, seed)
        false, originals = false_pairs(kept, np.concatenate(codes), n_items, noise, seed)
        stay, copied = (
            old.inter_feat[torch.from_numpy(x)] for x in changed_rows(codes[0], kept, originals)
        )
        copied[item] = torch.from_numpy(false % n_items)
        train = old.copy(cat_interactions([stay, copied]))
        if (events := old.events) is not None:
            own = events.users.astype(np.int64) * n_items + events.items
            stay, copied = (events[x] for x in changed_rows(own, kept, originals))
            added = replace(copied, items=(false % n_items).astype(np.int32))
            train.events = Events.joined(stay, added)
        return Splits(train, self.valid, self.test)

    def without_test(self) -> "Splits":
        return Splits(self.train, self.valid, _emptied(self.test))

    def counts(self) -> dict[str, int]:
        sizes = {name: len(part) for name, part in self.named().items()}
        ids = {"users": self.train.user_num - 1, "items": self.train.item_num - 1}
        return ids | {"interactions": sum(sizes.values())} | sizes

    def fingerprint(self) -> str:
        return self.to_values().fingerprint()

    def split_digest(self) -> str:
        """Equal for two readings with the same pairs in each part, however they number the ids."""
        digest = hashlib.sha256()
        for part in self.named().values():
            users, items = (
                hash_array(part.field2id_token[field].astype(object))[
                    part.inter_feat[field].numpy()
                ]
                for field in (part.uid_field, part.iid_field)
            )
            digest.update(b"part" + np.sort(hash_array(users) ^ items).tobytes())
        return digest.hexdigest()

    def to_values(self) -> RunData:
        dataset = self.train

        def named(kind: Any) -> str:
            return kind if isinstance(kind, str) else kind.name.lower()

        def arrays(table: Interaction) -> Table:
            return {field: values.numpy() for field, values in table.interaction.items()}

        columns = {
            field: Column(
                type=named(kind),
                source=named(dataset.field2source[field]),
                length=dataset.field2seqlen[field],
                buckets=dataset.field2bucketnum.get(field),
            )
            for field, kind in dataset.field2type.items()
        }
        sides = dataset.feat_name_list[1:]
        return RunData(
            columns,
            dataset.field2id_token,
            {name: arrays(part.inter_feat) for name, part in self.named().items()},
            {name.removesuffix("_feat"): arrays(getattr(dataset, name)) for name in sides},
            getattr(dataset, "item2entity", {}),
            dataset._preloaded_weight,
            _rejected(dataset),
            dataset.source_heads,
            {
                name: x.events.to_stored()
                for name, x in self.named().items()
                if x.events is not None
            },
            dataset.timeline.to_stored() if dataset.timeline else {},
            dataset.catalog.to_stored() if dataset.catalog else {},
            dataset.reading.to_stored() if dataset.reading else {},
            dataset.log or {},
        )

    @classmethod
    def from_values(cls, config: Config, data: RunData) -> "Splits":
        """RecBole's own steps set what follows from the settings; nothing is read or filtered."""

        def tensors(table: Table) -> Interaction:
            return Interaction({field: torch.tensor(values) for field, values in table.items()})

        dataset = object.__new__(dataset_class(config))
        dataset.config, dataset.dataset_name = config, config["dataset"]
        dataset.logger = logging.getLogger()
        dataset._get_preset()
        dataset._get_field_from_config()
        for field, column in data.columns.items():
            source = FeatureSource.__members__.get(column["source"].upper(), column["source"])
            dataset.set_field_property(field, FeatureType(column["type"]), source, column["length"])
            if column["buckets"] is not None:
                dataset.field2bucketnum[field] = column["buckets"]
        for field, ids in data.ids.items():
            dataset.field2id_token[field] = ids
            dataset.field2token_id[field] = {token: n for n, token in enumerate(ids.tolist())}
        dataset._init_alias()
        dataset.user_feat = dataset.item_feat = None
        vars(dataset).update({f"{name}_feat": tensors(x) for name, x in data.tables.items()})
        dataset.feat_name_list = [f"{name}_feat" for name in ("inter", *data.tables)]
        dataset._preloaded_weight, dataset.source_heads = data.preloaded, data.source_heads
        if data.rejected:
            rows, items = data.rejected["items"].nonzero()
            dataset.rejected = data.rejected["users"][rows], data.ids[dataset.iid_field][items]
        if "kg" in data.tables:
            dataset.item2entity = data.links
            dataset.entity2item = {entity: item for item, entity in data.links.items()}
        if isinstance(dataset, SequentialDataset):
            dataset.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
            dataset.item_list_length_field = config["ITEM_LIST_LENGTH_FIELD"]
            for field in data.columns:
                if (listed := field + config["LIST_SUFFIX"]) in data.columns:
                    setattr(dataset, f"{field}_list_field", listed)
        dataset.timeline = Timeline.from_stored(data.timeline) if data.timeline else None
        dataset.catalog = Catalog.from_stored(data.catalog) if data.catalog else None
        dataset.reading = Reading.from_stored(data.reading)
        dataset.log = data.log
        parts = {name: dataset.copy(tensors(data.parts[name])) for name in SPLITS}
        for name, events in data.events.items():
            parts[name].events = Events.from_stored(events)
        return cls(**parts)
