"""RecBole's data sets over this package's reader. Its filters and splits keep their meaning."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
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
from recbole_siurec.config.fields import as_list
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import ORDER, WEIGHT, Events
from recbole_siurec.data.interactions.features import read_features
from recbole_siurec.data.interactions.filters import KEEP_ALL, passing_rows, sole_rows, within
from recbole_siurec.data.interactions.reader import needed_fields
from recbole_siurec.data.knowledge import read_knowledge
from recbole_siurec.data.loading import load_source
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.splits import by_ratio
from recbole_siurec.data.splits.by_date import pair_rows, random_parts
from recbole_siurec.data.splits.recent_window import choose_window
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.datasets.source import Source, locate
from recbole_siurec.io.report import Report
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise


@contextmanager
def _refusals_as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        if not frame.f_globals["__name__"].startswith("recbole.data."):
            raise
        raise InputError(f"RecBole refuses these settings: {error}") from None


def events_of(dataset: Dataset) -> Events:
    """All that a part knows of its events. Without `split_dates` they are its rows."""
    if (events := getattr(dataset, "events", None)) is not None:
        return events
    fields = dataset.uid_field, dataset.iid_field, dataset.time_field, WEIGHT
    return Events.of_table(dataset.inter_feat.interaction, fields)


class ReadDataset(Dataset):
    # The users and the items, as text, of the pairs that are no likes or that a filter removed.
    rejected: tuple[NDArray[np.str_], NDArray[np.str_]] = (np.array([], str), np.array([], str))
    events: Events | None = None  # a part's, under `split_dates`
    timeline: Timeline | None = None
    catalog: Catalog | None = None
    reading: Reading | None = None
    log: dict[str, Any] | None = None  # under `split_dates`, all rows as a run stores them

    def __init__(self, config: Config, source: Source | None = None) -> None:
        folder = Path(config["data_path"])
        self.source = source or locate(
            folder.name, str(folder.parent), config["benchmark_filename"]
        )
        self.report, self.in_own_run = Report(), source is not None
        with _refusals_as_input_errors():
            super().__init__(config)
        for warning in self.report.warnings:
            self.logger.warning(warning)
        del self.source, self.loaded  # they may hold the user's whole DataFrame

    def _load_data(self, token: str, dataset_path: str) -> None:
        settings = DataSettings.of(self.config)
        self.loaded = loaded = load_source(self.source, settings)
        data = loaded.interactions
        self.is_stored = loaded.is_stored
        self.is_final = loaded.is_final
        self.report = data.report
        self.reading = data.reading
        self.timeline = loaded.timeline
        self.catalog = loaded.catalog
        self.source_heads = loaded.source_heads
        self.log = loaded.log.to_stored() if loaded.log else None
        self.rejected = data.rejected["user"].to_numpy(str), data.rejected["item"].to_numpy(str)
        self._unsold = self._without_events(self.catalog.id_list if self.catalog else [])
        listed, unlisted = self._get_load_and_unload_col(FeatureSource.INTERACTION)
        needed = {self.uid_field, self.iid_field, WEIGHT, ORDER}
        needed |= (
            set(data.frame) if self.is_stored else needed_fields(settings, self.source.is_split)
        )
        fields = [
            field
            for field in data.frame
            if field in needed
            or ((listed is None or field in listed) and field not in (unlisted or ()))
        ]
        self.inter_feat = pd.DataFrame({field: data.frame[field] for field in fields})
        self._declare(self.inter_feat, data.types, FeatureSource.INTERACTION)
        if settings.rm_dup_inter and data.part_sizes is None and not self.is_stored:
            self._drop_repeats(data.frame, settings)
        if data.part_sizes is not None:
            self.benchmark_filename_list, self.file_size_list = list(SPLITS), data.part_sizes
            if settings.val_interval or not self._keeps_all("user_inter", "item_inter"):
                self.report.warnings.append(
                    "The data came split, so RecBole applies no filter to it."
                )

        self.user_feat = self._read_features(FeatureSource.USER, self.uid_field, settings)
        self.item_feat = self._read_features(FeatureSource.ITEM, self.iid_field, settings)
        for suffix in as_list(settings.additional_feat_suffix or []):
            if hasattr(self, f"{suffix}_feat"):
                raise InputError(f"additional_feat_suffix: {suffix} is one of RecBole's own files.")
            setattr(self, f"{suffix}_feat", self._read_features(suffix, None, settings))

    def _without_events(self, items: Any) -> NDArray[np.object_]:
        """An item that a filter or dislikes have removed does not come back by the catalogue."""
        items = np.asarray(items, object)
        taken = self.loaded.interactions.frame[self.iid_field].unique() if len(items) else ()
        return items[~pd.Index(items).isin([*taken, *self.loaded.unwanted_items])]

    def _get_remap_list(self, field_list: Any) -> list[Any]:
        """A log's ids are numbered in their own order, so that no tie is broken by the future."""
        found = super()._get_remap_list(field_list)
        for field, more in ((self.uid_field, []), (self.iid_field, self._unsold)):
            if field in field_list and self.config["split_dates"]:
                ids = np.sort(np.append(self.inter_feat[field].unique(), more))
                found.insert(0, (pd.DataFrame({field: ids}), field, FeatureType.TOKEN))
            elif field in field_list and len(more):
                found.append((pd.DataFrame({field: more}), field, FeatureType.TOKEN))
        return found

    def _data_filtering(self) -> None:
        if not self.is_stored:
            super()._data_filtering()
        elif self.log:  # it has kept the rows that the limits on counts removed
            self._filter_by_inter_num()
            self._reset_index()

    def _normalize(self) -> None:
        kept = {WEIGHT, ORDER, *([self.time_field] if self.config["split_dates"] else [])}
        before = {field: self.inter_feat[field].copy() for field in kept & set(self.inter_feat)}
        super()._normalize()
        for field, values in before.items():
            self.inter_feat[field] = values

    def _read_features(
        self, source: Any, id_field: str | None, settings: DataSettings
    ) -> pd.DataFrame | None:
        suffix = getattr(source, "value", source)
        known = self.inter_feat[id_field].unique() if id_field else None
        features = read_features(self.source, suffix, known, settings, self.report)
        if features:
            self._declare(features.frame, features.types, source)
        if id_field:
            self.field2source[id_field] = FeatureSource(f"{suffix}_id")
        return features.frame if features else None

    def _declare(self, frame: pd.DataFrame, types: Mapping[str, str], source: Any) -> None:
        for field in frame:
            length = 1
            if types[field].endswith("seq"):
                length = max(map(len, frame[field]))
                length = min(length, (self.config["seq_len"] or {}).get(field, length))
            self.set_field_property(field, FeatureType(types[field]), source, length)
            if "float" in types[field]:
                self.field2bucketnum[field] = 2

    def _data_processing(self) -> None:
        """RecBole takes for granted that the columns which these keys name are loaded."""
        named = {f"alias_of_{name}": fields for name, fields in self.alias.items()}
        for key in ("numerical_features", "normalize_field", "discretization", "preload_weight"):
            named[key] = self.config[key] or ()
        for key, fields in () if self.is_stored else named.items():
            self._require_loaded(key, fields)
        super()._data_processing()

    def _require_loaded(self, key: str, fields: Iterable[str]) -> None:
        for field in (field for field in fields if field not in self.field2type):
            raise InputError(
                f"{key}: no loaded column is named {field}. List it in load_col."
                f"{suggestion(field, self.field2type)}"
            )

    def _drop_repeats(self, rows: pd.DataFrame, settings: DataSettings) -> None:
        """First and last go by the time that was found, also when `load_col` leaves it out."""
        sole, passing = sole_rows(rows, settings), passing_rows(rows, len(rows), settings)
        pairs = rows[[self.uid_field, self.iid_field]]
        if (
            lost := not passing.all()
            and len(pairs[passing].drop_duplicates()) - (passing & sole).sum()
        ):
            self.report.warnings.append(
                f"rm_dup_inter goes before val_interval, as in RecBole, which loses "
                f"{pluralise(lost, 'pair')} that another row would keep. Without rm_dup_inter, the "
                "filter goes first."
            )
        if self.time_field not in self.inter_feat:
            self.inter_feat = self.inter_feat[sole].reset_index(drop=True)

    def _remove_duplication(self) -> None:
        if self.time_field in self.inter_feat:  # RecBole then also sorts the rows
            super()._remove_duplication()

    def _filter_by_field_value(self) -> None:
        if not self.config["val_interval"]:
            return
        before = self.inter_feat[[self.uid_field, self.iid_field]]
        self._require_loaded("val_interval", self.config["val_interval"])
        for field, wanted in self.config["val_interval"].items():
            for feat in self.field2feats(field):
                feat.drop(feat.index[~within(field, feat[field].to_numpy(), wanted)], inplace=True)
        stays = before.index.isin(self.inter_feat.index)
        # With the kept rows first, a pair that also has one of those is seen as a repeat.
        pairs = pd.concat([before[stays], before[~stays]])
        removed = pairs[int(stays.sum()) :][~pairs.duplicated().to_numpy()[stays.sum() :]]
        self.rejected = (
            np.append(self.rejected[0], removed[self.uid_field].to_numpy(str)),
            np.append(self.rejected[1], removed[self.iid_field].to_numpy(str)),
        )

    def _keeps_all(self, *names: str) -> bool:
        return all(self.config[f"{name}_num_interval"] in KEEP_ALL for name in names)

    def _filter_nan_user_or_item(self) -> None:
        """The reader leaves no row without an id."""

    def _filter_by_inter_num(self) -> None:
        if not self._keeps_all("user_inter", "item_inter"):
            super()._filter_by_inter_num()

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise InputError(
                "No interaction is left after val_interval, user_inter_num_interval and "
                "item_inter_num_interval."
            )
        for name in self.feat_name_list:
            if getattr(self, name).empty:
                what = name.removesuffix("_feat").replace("kg", "triple")
                raise InputError(f"No {what} is left after val_interval and the limits on counts.")
        super()._reset_index()

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        interaction = super()._dataframe_to_interaction(data)
        if ORDER in data:
            interaction[ORDER] = torch.tensor(data[ORDER].to_numpy(np.float64))
        if self.time_field in data and self.time_field not in self.config["numerical_features"]:
            # RecBole's float32 reorders events that are up to two minutes apart.
            times = data[self.time_field].to_numpy()
            if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
                times = times.astype(np.float64)
            interaction[self.time_field] = torch.tensor(times)
        return interaction

    def build(self) -> list[Dataset]:
        """RecBole 1.2.0 lacks the split TS."""
        if self.config["split_dates"] or self.is_final:
            return self._split_log()
        splitting = self.config["eval_args"]
        if "TS" not in splitting["split"] or self.benchmark_filename_list is not None:
            return super().build()
        self._change_feat_format()
        if splitting["order"] == "TO":
            self.sort(by=self.time_field)
        else:  # a resumed run keeps the split that it was begun with
            self.shuffle()
        rows, totals = by_ratio.groups_of(self.inter_feat[self.uid_field].numpy())
        times = self.inter_feat[self.time_field].numpy()[rows]
        return self._cut(rows, by_ratio.time_sizes(times, totals, splitting["split"]["TS"]))

    def _split_log(self) -> list[Dataset]:
        self._change_feat_format()
        settings, columns, events = DataSettings.of(self.config), self.inter_feat, events_of(self)
        rows = np.lexsort((events.weights, events.items, events.users, events.times))
        rows = rows if settings.split_dates else np.arange(len(rows))
        events = events[rows]
        repeats = bool(self.reading and self.reading.repeats == "allow")
        if self.is_final:
            parts = np.zeros(len(events), np.int64)
        elif self.timeline:
            parts = self.timeline.parts_of(events.times)
            train, valid = events[parts == 0], events[parts == 1]
            lists_own = repeats or bool(settings.repeatable)
            metric = self.config["valid_metric"]
            window = choose_window(self.timeline, train, valid, lists_own, metric)
            self.timeline = replace(self.timeline, best_window=window)
        else:
            orders = columns[ORDER].numpy().astype(np.int64)[rows] if ORDER in columns else None
            parts = random_parts(events, orders, repeats, settings.split_seed)
        kept = pair_rows(events, parts, repeats) | bool(settings.repeatable)
        for field in {WEIGHT, ORDER} & set(columns.columns) if settings.split_dates else ():
            self._del_col(columns, field)
        self._drop_unused_col()
        datasets = []
        for part in range(len(SPLITS)):
            datasets.append(self.copy(columns[torch.from_numpy(rows[kept & (parts == part)])]))
            datasets[-1].events = events[parts == part] if settings.split_dates else None
        return datasets

    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[Dataset]:
        if group_by is None:
            return self._cut(
                np.arange(len(self)), by_ratio.ratio_sizes(np.array([len(self)]), ratios)
            )
        rows, totals = by_ratio.groups_of(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, by_ratio.ratio_sizes(totals, ratios))

    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[Dataset]:
        rows, totals = by_ratio.groups_of(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, by_ratio.leave_one_out_sizes(totals, leave_one_mode))

    def _cut_by_user(self, rows: NDArray[np.int64], sizes: by_ratio.Sizes) -> list[Dataset]:
        for warning in by_ratio.split_warnings(sizes, self.item_num - 1):
            self.logger.warning(warning)
        return self._cut(rows, sizes)

    def _cut(self, rows: NDArray[np.int64], sizes: by_ratio.Sizes) -> list[Dataset]:
        if self.config["eval_args"]["order"] == "TO" and self.time_field in self.inter_feat:
            for warning in by_ratio.tie_warnings(
                self.inter_feat[self.time_field].numpy()[rows], sizes
            ):
                self.logger.warning(warning)
        self._drop_unused_col()
        columns = self.inter_feat.interaction
        return [
            self.copy(Interaction({field: values[part] for field, values in columns.items()}))
            for part in map(torch.from_numpy, by_ratio.cut(rows, sizes))
        ]


class ReadKnowledgeDataset(ReadDataset, KnowledgeBasedDataset):
    def _load_data(self, token: str, dataset_path: str) -> None:
        super()._load_data(token, dataset_path)
        items, settings = self.inter_feat[self.iid_field].unique(), DataSettings.of(self.config)
        knowledge = self.loaded.knowledge
        # Inside RecBole's own scripts, all models must rank the same items.
        adds = bool(self.in_own_run and self.config["add_linked_items"])
        if not self.is_stored and (not self.catalog or self.source.side_file("kg")):
            known = np.append(items, self._unsold)
            knowledge = read_knowledge(self.source, known, settings, self.report, adds)
        if knowledge and adds:
            linked = self._without_events(list(knowledge.links))
            self._unsold = pd.unique(np.append(self._unsold, linked))
        if self.catalog:
            from recbole_siurec.data.catalog.graph import with_catalog  # scikit-learn

            knowledge = with_catalog(knowledge, self.catalog, settings)
        assert knowledge
        self.kg_feat, self.item2entity = knowledge.triples, knowledge.links
        self._declare(self.kg_feat, dict.fromkeys(self.kg_feat, "token"), FeatureSource.KG)

    def _filter_kg_by_triple_num(self) -> None:
        if not self._keeps_all("entity_kg", "relation_kg"):
            super()._filter_kg_by_triple_num()
        if self.kg_feat.empty:
            raise InputError(
                "No triple is left after entity_kg_num_interval and relation_kg_num_interval."
            )

    def _filter_link(self) -> None:
        """Left to `_remap_ID_all`, which RecBole also runs on data that came split."""

    def _remap_ID_all(self) -> None:  # noqa: N802 (RecBole's name)
        items, entities = self._get_rec_item_token(), self._get_entity_token()
        self.item2entity = {
            item: entity
            for item, entity in self.item2entity.items()
            if item in items and entity in entities
        }
        if not self.item2entity:
            raise InputError(
                "No item is linked to the knowledge graph after the filters on the interactions, "
                "entity_kg_num_interval and relation_kg_num_interval."
            )
        self.entity2item = {entity: item for item, entity in self.item2entity.items()}
        if not self.config["keep_unlinked_items"]:
            linked = self.inter_feat[self.iid_field].isin(self.item2entity).to_numpy()
            if self.benchmark_filename_list is not None:
                parts = np.split(linked, np.cumsum(self.file_size_list)[:-1])
                self.file_size_list = [int(part.sum()) for part in parts]
            self.inter_feat = self.inter_feat[linked].reset_index(drop=True)
        super()._remap_ID_all()
