"""The steps of RecBole's data set that cut it into train, valid and test."""

from dataclasses import replace

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from typing_extensions import override

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.events import ORDER, WEIGHT, Events
from recbole_siurec.data.splits import by_ratio
from recbole_siurec.data.splits.by_date import choose_pair_rows, split_at_random, split_off_last
from recbole_siurec.data.splits.recent_window import choose_window
from recbole_siurec.recbole_adapter.dataset.loading import LoadingSteps
from recbole_siurec.storage.run_data import SPLITS


def extract_events(dataset: Dataset) -> Events:
    """Return the events of a split: all of them under `split_dates`, and otherwise its rows.

    Args:
        dataset: A split of one of this package's data sets, or of one of RecBole's.
    """
    events = getattr(dataset, "events", None)
    if events is not None:
        return events
    fields = (dataset.uid_field, dataset.iid_field, dataset.time_field, WEIGHT)
    return Events.from_table(dataset.inter_feat.interaction, fields)


class SplittingSteps(LoadingSteps):
    """Splits by date, or gives the very rows of RecBole's splits without its loop over users."""

    @property
    def _keeps_order_of_rows(self) -> bool:
        """Whether the order of the rows says something, so that a split by date leaves it."""
        return self.is_in_order

    @override
    def build(self) -> list[Dataset]:
        if self.config["split_dates"] or self.is_final:
            return self._split_log()
        came_split = self.benchmark_filename_list is not None
        if "TS" in self.config["eval_args"]["split"] and not came_split:
            return self._split_at_moment()
        return super().build()

    @override
    def sort(self, by: str | list[str], ascending: bool = True) -> None:
        if not (by == self.time_field and self.is_in_order):
            super().sort(by, ascending)

    @override
    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[Dataset]:
        if group_by is None:
            sizes = by_ratio.ratio_sizes(np.array([len(self)]), ratios)
            return self._cut(np.arange(len(self)), sizes)
        rows, group_sizes = by_ratio.group_rows(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, by_ratio.ratio_sizes(group_sizes, ratios))

    @override
    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[Dataset]:
        rows, group_sizes = by_ratio.group_rows(self.inter_feat[group_by].numpy())
        return self._cut_by_user(rows, by_ratio.leave_one_out_sizes(group_sizes, leave_one_mode))

    def _split_at_moment(self) -> list[Dataset]:
        """Return the splits of TS, which RecBole 1.2.0 lacks."""
        eval_args = self.config["eval_args"]
        self._change_feat_format()
        if eval_args["order"] == "TO":
            self.sort(by=self.time_field)
        else:  # a resumed run keeps the split that it was begun with
            self.shuffle()
        rows, group_sizes = by_ratio.group_rows(self.inter_feat[self.uid_field].numpy())
        times = self.inter_feat[self.time_field].numpy()[rows]
        return self._cut(rows, by_ratio.time_sizes(times, group_sizes, eval_args["split"]["TS"]))

    def _cut_by_user(self, rows: Integers, sizes: by_ratio.Sizes) -> list[Dataset]:
        for warning in by_ratio.user_warnings(sizes, self.item_num - 1):
            self.logger.warning(warning)
        return self._cut(rows, sizes)

    def _cut(self, rows: Integers, sizes: by_ratio.Sizes) -> list[Dataset]:
        """Return a data set for each split, from rows that are in groups of these sizes."""
        if self.config["eval_args"]["order"] == "TO" and self.time_field in self.inter_feat:
            times = self.inter_feat[self.time_field].numpy()[rows]
            for warning in by_ratio.tie_warnings(times, sizes):
                self.logger.warning(warning)
        self._drop_unused_col()
        columns = self.inter_feat.interaction
        return [
            self.copy(Interaction({field: values[split_rows] for field, values in columns.items()}))
            for split_rows in map(torch.from_numpy, by_ratio.cut_rows(rows, sizes))
        ]

    def _split_log(self) -> list[Dataset]:
        """Return the splits under `split_dates`, or those of an update, which trains on all."""
        self._change_feat_format()
        settings = DataSettings.from_values(self.config)
        table = self.inter_feat
        events = extract_events(self)
        if settings.split_dates and not self._keeps_order_of_rows:
            # So that the order of the file's rows decides nothing.
            rows = np.lexsort((events.weights, events.items, events.users, events.times))
        else:
            rows = np.arange(len(events))
        events = events[rows]
        allows_repeats = bool(self.reading and self.reading.repeats == "allow")

        if self.is_final:
            splits = np.zeros(len(events), np.int64)
        elif self.timeline:
            splits = self.timeline.split_times(events.times)
            window = choose_window(
                self.timeline,
                train=events[splits == 0],
                valid=events[splits == 1],
                repeats=allows_repeats or settings.repeatable,
                valid_metric=self.config["valid_metric"],
            )
            self.timeline = replace(self.timeline, best_window=window)
        elif self.is_in_order:
            splits = split_off_last(events)
        else:
            orders = table[ORDER].numpy().astype(np.int64)[rows] if ORDER in table else None
            splits = split_at_random(events, orders, allows_repeats, settings.split_seed)

        # Under `repeatable` every event is a row.
        is_row = choose_pair_rows(events, splits, allows_repeats) | settings.repeatable
        if settings.split_dates:  # the events keep the weights, and the orders have done their job
            for field in {WEIGHT, ORDER} & set(table.columns):
                self._del_col(table, field)
        self._drop_unused_col()
        datasets = []
        for split in range(len(SPLITS)):
            is_in_split = splits == split
            dataset = self.copy(table[torch.from_numpy(rows[is_row & is_in_split])])
            dataset.events = events[is_in_split] if settings.split_dates else None
            datasets.append(dataset)
        return datasets
