"""RecBole's data sets over this package's reader. Its filters and splits keep their meaning."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataset import Dataset, KnowledgeBasedDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data import splits
from recbole_siurec.data.interactions import needed_fields, read_interactions
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.data.report import Report
from recbole_siurec.data.source import PARTS, Source, locate
from recbole_siurec.errors import InputError

_KEEP_ALL = (None, "[0,inf)")


class ReadDataset(Dataset):
    def __init__(self, config: Config, source: Source | None = None) -> None:
        folder = Path(config["data_path"])
        self.source = source or locate(
            folder.name, str(folder.parent), config["benchmark_filename"]
        )
        self.report = Report()
        super().__init__(config)
        for warning in self.report.warnings:
            self.logger.warning(warning)
        del self.source  # it may hold the user's whole DataFrame

    def _load_data(self, token: str, dataset_path: str) -> None:
        settings = DataSettings.of(self.config)
        data = read_interactions(self.source, settings)
        self.report = data.report
        listed, unlisted = self._get_load_and_unload_col(FeatureSource.INTERACTION)
        needed = {self.uid_field, self.iid_field, *needed_fields(settings, self.source.is_split)}
        fields = [
            field
            for field in data.frame
            if field in needed
            or ((listed is None or field in listed) and field not in (unlisted or ()))
        ]
        self.inter_feat = pd.DataFrame({field: data.frame[field] for field in fields})
        for field in fields:
            self._declare(field, FeatureType(data.types[field]), FeatureSource.INTERACTION)
        if data.part_sizes is not None:
            self.benchmark_filename_list, self.file_size_list = list(PARTS), data.part_sizes
            if settings.val_interval or not self._keeps_all("user_inter", "item_inter"):
                self.report.warnings.append(
                    "The data came split, so RecBole applies no filter to it."
                )

        prefix = self.source.prefix or Path(dataset_path, token)
        side = prefix.name, str(prefix.parent)
        self.user_feat = self._load_user_or_item_feat(*side, FeatureSource.USER, "uid_field")
        self.item_feat = self._load_user_or_item_feat(*side, FeatureSource.ITEM, "iid_field")
        self._load_additional_feat(*side)

    def _declare(self, field: str, kind: FeatureType, source: FeatureSource) -> None:
        length = 1
        if kind.value.endswith("seq"):
            length = max(map(len, self.inter_feat[field]))
            length = min(length, (self.config["seq_len"] or {}).get(field, length))
        self.set_field_property(field, kind, source, length)
        if "float" in kind.value:
            self.field2bucketnum[field] = 2

    def _load_feat(self, filepath: str, source: Any) -> pd.DataFrame | None:
        """Files of user and item features go through RecBole's reader, which needs a separator."""
        given = self.config["field_separator"]
        self.config["field_separator"] = given or "\t"
        try:
            return super()._load_feat(filepath, source)
        except ValueError as error:
            raise InputError(f"{filepath} is not an atomic file: {error}") from None
        finally:
            self.config["field_separator"] = given

    def _keeps_all(self, *names: str) -> bool:
        return all(self.config[f"{name}_num_interval"] in _KEEP_ALL for name in names)

    def _filter_nan_user_or_item(self) -> None:
        if self.user_feat is not None or self.item_feat is not None:  # the reader leaves none
            super()._filter_nan_user_or_item()

    def _filter_by_inter_num(self) -> None:
        if not self._keeps_all("user_inter", "item_inter"):
            super()._filter_by_inter_num()

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise InputError(
                "No interaction is left after val_interval, user_inter_num_interval and "
                "item_inter_num_interval."
            )
        super()._reset_index()

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        interaction = super()._dataframe_to_interaction(data)
        if self.time_field in data and self.time_field not in self.config["numerical_features"]:
            # RecBole's float32 reorders events that are up to two minutes apart.
            times = data[self.time_field].to_numpy()
            if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
                times = times.astype(np.float64)
            interaction[self.time_field] = torch.tensor(times)
        return interaction

    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[Dataset]:
        if group_by is None:
            return self._cut(
                np.arange(len(self)), splits.ratio_sizes(np.array([len(self)]), ratios)
            )
        rows, totals = splits.groups_of(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, splits.ratio_sizes(totals, ratios))

    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[Dataset]:
        rows, totals = splits.groups_of(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, splits.leave_one_out_sizes(totals, leave_one_mode))

    def _cut_by_user(self, rows: NDArray[np.int64], sizes: splits.Sizes) -> list[Dataset]:
        for warning in splits.split_warnings(sizes, self.item_num - 1):
            self.logger.warning(warning)
        return self._cut(rows, sizes)

    def _cut(self, rows: NDArray[np.int64], sizes: splits.Sizes) -> list[Dataset]:
        self._drop_unused_col()
        columns = self.inter_feat.interaction
        return [
            self.copy(Interaction({field: values[part] for field, values in columns.items()}))
            for part in map(torch.from_numpy, splits.cut(rows, sizes))
        ]


class ReadKnowledgeDataset(ReadDataset, KnowledgeBasedDataset):
    def _load_data(self, token: str, dataset_path: str) -> None:
        super()._load_data(token, dataset_path)
        items = self.inter_feat[self.iid_field].unique()
        knowledge = read_knowledge(self.source, items, DataSettings.of(self.config), self.report)
        self.kg_feat, self.item2entity = knowledge.triples, knowledge.links
        for field in self.kg_feat:
            self._declare(field, FeatureType.TOKEN, FeatureSource.KG)

    def _filter_kg_by_triple_num(self) -> None:
        if not self._keeps_all("entity_kg", "relation_kg"):
            super()._filter_kg_by_triple_num()

    def _filter_link(self) -> None:
        """Left to `_remap_ID_all`, which RecBole also runs on data that came split."""

    def _remap_ID_all(self) -> None:  # noqa: N802 (RecBole's name)
        items, entities = self._get_rec_item_token(), self._get_entity_token()
        self.item2entity = {
            item: entity
            for item, entity in self.item2entity.items()
            if item in items and entity in entities
        }
        self.entity2item = {entity: item for item, entity in self.item2entity.items()}
        if not self.config["keep_unlinked_items"]:
            linked = self.inter_feat[self.iid_field].isin(self.item2entity).to_numpy()
            if self.benchmark_filename_list is not None:
                parts = np.split(linked, np.cumsum(self.file_size_list)[:-1])
                self.file_size_list = [int(part.sum()) for part in parts]
            self.inter_feat = self.inter_feat[linked].reset_index(drop=True)
        super()._remap_ID_all()
