"""The steps of RecBole's data set that filter the rows."""

import numpy as np
import pandas as pd
from typing_extensions import override

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.interactions.filters import (
    UNLIMITED_COUNTS,
    meets_condition,
    passes_rm_dup_inter,
    passes_val_interval,
)
from recbole_siurec.data.logs.log import Log
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.dataset.loading import LoadingSteps
from recbole_siurec.wording import pluralise


class FilteringSteps(LoadingSteps):
    """Filters as RecBole does, notes the pairs that fail, and says why if nothing is left."""

    @override
    def _load_interactions(self, log: Log, settings: DataSettings) -> None:
        super()._load_interactions(log, settings)
        if log.split_sizes is not None:
            if settings.val_interval or self._limits_counts("user_inter", "item_inter"):
                self.report.warnings.append(
                    "The data came split, so RecBole applies no filter to it."
                )
        elif settings.rm_dup_inter and not self.is_stored:
            self._drop_repeats(log.frame, settings)

    def _drop_repeats(self, frame: pd.DataFrame, settings: DataSettings) -> None:
        """Apply `rm_dup_inter` by the file's times, if `load_col` keeps them from RecBole.

        Also warn of the pairs that are lost because that setting goes before `val_interval`.
        """
        is_sole = passes_rm_dup_inter(frame, settings)
        is_passing = passes_val_interval(frame, settings)
        if not is_passing.all():
            passing_pairs = frame.loc[is_passing, [self.uid_field, self.iid_field]]
            n_lost = len(passing_pairs.drop_duplicates()) - (is_passing & is_sole).sum()
            if n_lost:
                self.report.warnings.append(
                    "rm_dup_inter goes before val_interval, as in RecBole, which loses "
                    f"{pluralise(n_lost, 'pair')} that another row would keep. Without "
                    "rm_dup_inter, the filter goes first."
                )
        if self.time_field not in self.inter_feat:
            self.inter_feat = self.inter_feat[is_sole].reset_index(drop=True)

    def _limits_counts(self, *prefixes: str) -> bool:
        """Return whether any of these settings, each `PREFIX_num_interval`, can drop a row."""
        limits = (self.config[f"{prefix}_num_interval"] for prefix in prefixes)
        return any(limit not in UNLIMITED_COUNTS for limit in limits)

    @override
    def _data_filtering(self) -> None:
        if not self.is_stored:
            super()._data_filtering()
        elif self.log:  # a stored log has kept the rows that the limits on counts removed
            self._filter_by_inter_num()
            self._reset_index()

    @override
    def _filter_nan_user_or_item(self) -> None:
        """Do nothing, since the reader leaves no row without an id."""

    @override
    def _remove_duplication(self) -> None:
        # With times, RecBole also sorts the rows. Without, `_drop_repeats` has done all.
        if self.time_field in self.inter_feat:
            super()._remove_duplication()

    @override
    def _filter_by_field_value(self) -> None:
        conditions = self.config["val_interval"]
        if not conditions:
            return
        self._require_loaded("val_interval", conditions)
        pairs_before = self.inter_feat[[self.uid_field, self.iid_field]]
        for field, condition in conditions.items():
            for table in self.field2feats(field):
                is_passing = meets_condition(field, table[field].to_numpy(), condition)
                table.drop(table.index[~is_passing], inplace=True)
        self._reject_removed(pairs_before)

    def _reject_removed(self, pairs_before: pd.DataFrame) -> None:
        """Add those of these pairs to `rejected` that have no row left."""
        is_kept = pairs_before.index.isin(self.inter_feat.index)
        n_kept = int(is_kept.sum())
        # With the kept rows first, a pair that also has one of those is seen as a repeat.
        pairs = pd.concat([pairs_before[is_kept], pairs_before[~is_kept]])
        removed = pairs[n_kept:][~pairs.duplicated().to_numpy()[n_kept:]]
        users, items = self.rejected
        self.rejected = (
            np.append(users, removed[self.uid_field].to_numpy(str)),
            np.append(items, removed[self.iid_field].to_numpy(str)),
        )

    @override
    def _filter_by_inter_num(self) -> None:
        if self._limits_counts("user_inter", "item_inter"):  # RecBole would count even for nothing
            super()._filter_by_inter_num()

    @override
    def _reset_index(self) -> None:
        # This is the last of the filters' steps.
        if self.inter_feat.empty:
            raise InputError(
                "No interaction is left after val_interval, user_inter_num_interval and "
                "item_inter_num_interval."
            )
        for table_name in self.feat_name_list:
            if getattr(self, table_name).empty:
                noun = table_name.removesuffix("_feat").replace("kg", "triple")
                raise InputError(f"No {noun} is left after val_interval and the limits on counts.")
        super()._reset_index()
