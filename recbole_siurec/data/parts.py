"""A data set split into train, valid and test, and that split as plain values."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import recbole.data.dataset
import torch
from pandas.util import hash_array
from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import cat_interactions
from recbole.utils import ModelType

from recbole_siurec.data.dataset import ReadDataset, ReadKnowledgeDataset
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.errors import InputError

_NOT_STORED = ("config", "logger", "report", "shuffle", "inter_feat", "field2token_id")


@cache
def _dataset_class(model: str, model_type: ModelType) -> type[Dataset]:
    if model_type == ModelType.KNOWLEDGE:
        return ReadKnowledgeDataset
    if model_type != ModelType.SEQUENTIAL:
        return ReadDataset
    stock = getattr(recbole.data.dataset, f"{model}Dataset", SequentialDataset)
    with_graph = issubclass(stock, recbole.data.dataset.KnowledgeBasedDataset)
    return type(stock.__name__, (ReadKnowledgeDataset if with_graph else ReadDataset, stock), {})


@dataclass(frozen=True)
class Parts:
    train: Dataset
    valid: Dataset
    test: Dataset

    @classmethod
    def read(cls, config: Config, source: Source, shuffle: bool = True) -> "Parts":
        if "TS" in config["eval_args"]["split"] and not hasattr(Dataset, "time_based_split"):
            raise InputError("eval_args.split: TS needs RecBole 1.2.1.")
        dataset = _dataset_class(config["model"], config["MODEL_TYPE"])(config, source)
        for decision in dataset.report.decisions:
            dataset.logger.info(decision)
        torch.manual_seed(config["split_seed"])
        if not shuffle:
            dataset.shuffle = lambda: None
        parts = cls(*dataset.build())
        if (
            not len(parts.valid)
            and not len(parts.test)
            and config["eval_args"]["split"].get("RS", [1, 1])[1:] != [0, 0]
        ):
            raise InputError(
                "The split leaves valid and test empty: no user has a second interaction to hold "
                "out."
            )
        return parts

    def named(self) -> dict[str, Dataset]:
        return {name: getattr(self, name) for name in PARTS}

    def merged(self, names: tuple[str, ...] = PARTS) -> "Parts":
        """These parts as training data, and the others as they are."""
        rows = cat_interactions([getattr(self, name).inter_feat for name in names])
        emptied = dict.fromkeys(names, self.train.copy(rows[:0]))
        return Parts(**self.named() | emptied | {"train": self.train.copy(rows)})

    def without_test(self) -> "Parts":
        return Parts(self.train, self.valid, self.test.copy(self.test.inter_feat[:0]))

    def counts(self) -> dict[str, int]:
        sizes = {name: len(part) for name, part in self.named().items()}
        ids = {"users": self.train.user_num - 1, "items": self.train.item_num - 1}
        return ids | {"interactions": sum(sizes.values())} | sizes

    def fingerprint(self) -> str:
        """Changes with any id, row, row order or side feature."""
        digest = hashlib.sha256()
        tokens = {field: ids.tolist() for field, ids in self.train.field2id_token.items()}
        digest.update(json.dumps(tokens, sort_keys=True).encode())
        features = [getattr(self.train, name) for name in self.train.feat_name_list]
        for table in (*features, self.valid.inter_feat, self.test.inter_feat):
            for field in sorted(table.columns):
                digest.update(f"{field}{len(table)}".encode())
                digest.update(table[field].contiguous().numpy().tobytes())
        return digest.hexdigest()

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

    def to_values(self) -> dict[str, Any]:
        """The id maps, the rows, and whatever else a model's constructor may read."""
        shared = {key: value for key, value in vars(self.train).items() if key not in _NOT_STORED}
        return {
            "dataset": shared,
            "rows": {name: part.inter_feat for name, part in self.named().items()},
        }

    @classmethod
    def from_values(cls, config: Config, values: dict[str, Any]) -> "Parts":
        kind = _dataset_class(config["model"], config["MODEL_TYPE"])
        dataset = object.__new__(kind)
        vars(dataset).update(values["dataset"], config=config, logger=logging.getLogger())
        # Models add fields of their own to these.
        for name in ("field2type", "field2source", "field2seqlen"):
            setattr(dataset, name, dict(getattr(dataset, name)))
        dataset.field2token_id = {
            field: {token: number for number, token in enumerate(tokens.tolist())}
            for field, tokens in dataset.field2id_token.items()
        }
        return cls(*(dataset.copy(values["rows"][name][:]) for name in PARTS))
