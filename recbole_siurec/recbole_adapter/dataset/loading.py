"""The steps of RecBole's data set that load the rows and number the ids."""

import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType
from typing_extensions import override

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import as_list
from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import ORDER, WEIGHT, Events
from recbole_siurec.data.interactions.features import read_features
from recbole_siurec.data.interactions.reader import needed_fields
from recbole_siurec.data.loading import LoadedData, load_source
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.data.users.table import UserTable
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.datasets.source import DataSource, locate
from recbole_siurec.storage.run_data import SPLITS

_DEFAULT_BUCKETS = 2  # what RecBole gives a float field that is not discretised
# Beside the aliases, these settings name columns that RecBole takes to be loaded.
_COLUMN_SETTINGS = ("numerical_features", "normalize_field", "discretization", "preload_weight")


@contextmanager
def _refusals_as_input_errors() -> Iterator[None]:
    """Turn a `ValueError` that RecBole's data code raises into an `InputError`."""
    try:
        yield
    except ValueError as error:
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        if not frame.f_globals["__name__"].startswith("recbole.data."):
            raise
        raise InputError(f"RecBole refuses these settings: {error}") from None


class LoadingSteps(Dataset):
    """Loads a data set through this package's reader, and keeps what RecBole has no room for.

    RecBole makes each split a shallow copy of the data set, so a split has these attributes too.

    Attributes:
        rejected: The users and the items, as text, of the pairs that are no likes or that a filter
            removed.
        events: A split's events under `split_dates`, repeats included. Its rows hold a pair once.
        timeline: Where a split by date cuts the events.
        catalog: The table of items.
        user_table: The table of users.
        reading: Which column of the file was what.
        log: Under `split_dates`, every row that was read, as `Log.to_stored` gives them.
        forgotten: The people who were removed from the rows, as a run stores them.
        source_heads: Digests of how the input files start.
        report: What the reader decided, repaired or dropped.
        is_stored: Whether the rows come from a run, and so have passed its row filters.
        is_final: Whether all the rows are for training.
    """

    rejected: tuple[NDArray[np.str_], NDArray[np.str_]] = (np.array([], str), np.array([], str))
    events: Events | None = None
    timeline: Timeline | None = None
    catalog: Catalog | None = None
    user_table: UserTable | None = None
    reading: Reading | None = None
    log: dict[str, Any] | None = None
    forgotten: dict[str, Any] | None = None

    def __init__(self, config: Config, source: DataSource | LoadedData | None = None) -> None:
        """Load, filter and number the data. `build` then splits it.

        Args:
            config: RecBole's configuration of the run.
            source: Where the data is, or the data itself. RecBole's own scripts give none, and
                the data is then found by `data_path`.
        """
        self._in_recbole_script = source is None
        if source is None:
            folder = Path(config["data_path"])
            source = locate(folder.name, str(folder.parent), config["benchmark_filename"])
        if isinstance(source, DataSource):
            source = load_source(source, DataSettings.from_values(config))
        self._loaded = source
        with _refusals_as_input_errors():
            super().__init__(config)
        for warning in self.report.warnings:
            self.logger.warning(warning)
        del self._loaded  # it may hold the user's whole DataFrame

    @property
    def is_in_order(self) -> bool:
        """Whether the log has no times, and the reader has put its rows in their order."""
        return bool(self.reading and "position" in self.reading.columns)

    @override
    def _load_data(self, token: str, dataset_path: str) -> None:
        loaded = self._loaded
        interactions = loaded.interactions
        self.is_stored = loaded.is_stored
        self.is_final = loaded.is_final
        self.timeline = loaded.timeline
        self.catalog = loaded.catalog
        self.user_table = loaded.user_table
        self.source_heads = loaded.source_heads
        self.log = loaded.log.to_stored() if loaded.log else None
        self.forgotten = loaded.forgotten
        self.report = interactions.report
        self.reading = interactions.reading
        rejected = interactions.rejected
        self.rejected = (rejected["user"].to_numpy(str), rejected["item"].to_numpy(str))
        self._unsold_items = self._find_unsold(self.catalog.id_list if self.catalog else [])

        settings = DataSettings.from_values(self.config)
        self._load_interactions(interactions, settings)
        self.user_feat = self._load_side_file(FeatureSource.USER, self.uid_field, settings)
        self.item_feat = self._load_side_file(FeatureSource.ITEM, self.iid_field, settings)
        for suffix in as_list(settings.additional_feat_suffix or []):
            if hasattr(self, f"{suffix}_feat"):
                raise InputError(f"additional_feat_suffix: {suffix} is one of RecBole's own files.")
            setattr(self, f"{suffix}_feat", self._load_side_file(suffix, None, settings))

    def _load_interactions(self, log: Log, settings: DataSettings) -> None:
        """Make `inter_feat` of the columns that are needed, or that `load_col` asks for."""
        needed = {self.uid_field, self.iid_field, WEIGHT, ORDER}
        if self.is_stored:
            needed |= set(log.frame)
        else:
            needed |= needed_fields(settings, is_split=log.split_sizes is not None)
        if self.config["MODEL_TYPE"] == ModelType.SEQUENTIAL:  # also of data that came split
            needed.add(self.time_field)
        listed, unlisted = self._get_load_and_unload_col(FeatureSource.INTERACTION)
        columns = {}
        for field in log.frame:
            is_listed = (listed is None or field in listed) and field not in (unlisted or ())
            if is_listed or field in needed:
                columns[field] = log.frame[field]
        self.inter_feat = pd.DataFrame(columns)
        self._declare_fields(self.inter_feat, log.field_types, FeatureSource.INTERACTION)
        if log.split_sizes is not None:
            # By these two attributes RecBole knows data that came split.
            self.benchmark_filename_list = list(SPLITS)
            self.file_size_list = log.split_sizes

    def _load_side_file(
        self, source: FeatureSource | str, id_field: str | None, settings: DataSettings
    ) -> pd.DataFrame | None:
        """Return the users' or the items' features, or an additional file, if any are loaded."""
        suffix = source if isinstance(source, str) else source.value
        known_ids = self.inter_feat[id_field].unique() if id_field else None
        features = read_features(self._loaded.source, suffix, known_ids, settings, self.report)
        if features:
            self._declare_fields(features.frame, features.field_types, source)
        if id_field:
            self.field2source[id_field] = FeatureSource(f"{suffix}_id")
        return features.frame if features else None

    def _declare_fields(
        self, frame: pd.DataFrame, field_types: Mapping[str, str], source: FeatureSource | str
    ) -> None:
        """Tell RecBole the type, the source and the length of each of a frame's columns."""
        for field in frame:
            field_type = field_types[field]
            length = 1
            if field_type.endswith("seq"):
                longest = max(map(len, frame[field]))
                length = min(longest, (self.config["seq_len"] or {}).get(field, longest))
            self.set_field_property(field, FeatureType(field_type), source, length)
            if "float" in field_type:
                self.field2bucketnum[field] = _DEFAULT_BUCKETS

    def _find_unsold(self, items: Sequence[str] | TextIds) -> TextIds:
        """Return those items that have no events. One that was filtered or disliked stays out."""
        item_ids = np.asarray(items, object)
        if not len(item_ids):
            return item_ids
        left_out = [*pd.unique(self._loaded.interactions.items), *self._loaded.unwanted_items]
        return item_ids[~pd.Index(item_ids).isin(left_out)]

    @override
    def _data_processing(self) -> None:
        if not self.is_stored:
            for name, fields in self.alias.items():
                self._require_loaded(f"alias_of_{name}", fields)
            for setting in _COLUMN_SETTINGS:
                self._require_loaded(setting, self.config[setting] or ())
        super()._data_processing()

    def _require_loaded(self, setting: str, fields: Iterable[str]) -> None:
        """Stop if one of the fields that a setting names is not loaded."""
        for field in fields:
            if field not in self.field2type:
                raise InputError(
                    f"{setting}: no loaded column is named {field}. List it in load_col."
                    f"{suggestion(field, self.field2type)}"
                )

    @override
    def _get_remap_list(
        self, field_list: NDArray[np.str_]
    ) -> list[tuple[pd.DataFrame, str, FeatureType]]:
        # RecBole numbers the ids in the order in which it meets them in these columns.
        columns = super()._get_remap_list(field_list)
        for field, unused_ids in ((self.uid_field, []), (self.iid_field, self._unsold_items)):
            if field not in field_list:
                continue
            if self.config["split_dates"]:
                # A log's ids are numbered in sorted order, so that no tie is broken by the future.
                ids = np.sort(np.append(self.inter_feat[field].unique(), unused_ids))
                columns.insert(0, (pd.DataFrame({field: ids}), field, FeatureType.TOKEN))
            elif len(unused_ids):
                columns.append((pd.DataFrame({field: unused_ids}), field, FeatureType.TOKEN))
        return columns

    @override
    def _normalize(self) -> None:
        # `normalize_all` is meant for features, and these are none.
        fields = {WEIGHT, ORDER}
        if self.config["split_dates"]:
            fields.add(self.time_field)
        unscaled = {field: self.inter_feat[field].copy() for field in fields & set(self.inter_feat)}
        super()._normalize()
        for field, values in unscaled.items():
            self.inter_feat[field] = values

    @override
    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        # RecBole's float32 would merge orders, and reorder events up to two minutes apart.
        interaction = super()._dataframe_to_interaction(data)
        if ORDER in data:
            interaction[ORDER] = torch.tensor(data[ORDER].to_numpy(np.float64))
        if self.time_field in data and self.time_field not in self.config["numerical_features"]:
            interaction[self.time_field] = torch.tensor(data[self.time_field].to_numpy())
        return interaction
