"""What users did before, as the fields of lists that RecBole's sequential models read."""

from collections.abc import Sequence

import numpy as np
import torch
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.events import Events

Fields = dict[str, Tensor]  # columns by their names, as in one of RecBole's `Interaction`s


class Pasts:
    """The rows of some splits, with each user's together and oldest first.

    Rows of equal times, and all rows of a log without times, keep their order. Row 0 is the
    padding's and holds zeros.

    Attributes:
        columns: The user, the item and whatever else was loaded, such as the time.
        rows: For each user, the indices of their rows.
    """

    def __init__(self, splits: Sequence[Dataset]) -> None:
        """Gather the rows of the `splits`, the earliest of which comes first."""
        first = splits[0]
        config = first.config
        self._user_field = first.uid_field
        self._item_field = first.iid_field
        self._time_field = first.time_field
        self._suffix = config["LIST_SUFFIX"]
        self._length_field = config["ITEM_LIST_LENGTH_FIELD"]
        self._max_length = config["MAX_ITEM_LIST_LENGTH"]

        tables = [self._read_columns(split) for split in splits]
        table = {field: torch.cat([table[field] for table in tables]) for field in tables[0]}
        events = Events.from_table(
            table, (first.uid_field, first.iid_field, first.time_field, None)
        )
        order = torch.from_numpy(np.lexsort((events.times, events.users)))
        if self._time_field in table and not table[self._time_field].is_floating_point():
            table[self._time_field] = table[self._time_field].double()
        self.columns: Fields = {
            field: torch.cat([values.new_zeros(1, *values.shape[1:]), values[order]])
            for field, values in table.items()
        }
        lengths = np.bincount(events.users, minlength=first.user_num)
        self.rows = Sequences(np.arange(1, len(events) + 1), lengths)
        self._ends = self.rows.ends + 1
        # Rows that hold their own lists may have one that is of no column, as DIEN's negatives are.
        self._blank_lists = {
            field: values.new_zeros(1, *values.shape[1:])
            for field, values in first.inter_feat.interaction.items()
            if field.endswith(self._suffix) and field.removesuffix(self._suffix) not in table
        }

    def _read_columns(self, split: Dataset) -> Fields:
        """Return the columns of a split that are no lists of earlier rows themselves."""
        config = split.config
        events = getattr(split, "events", None)
        if events is not None and config["repeats"] == "allow" and not config["repeatable"]:
            # The rows hold a pair once, and only the events have its repeats.
            columns = {
                self._user_field: torch.tensor(events.users).long(),
                self._item_field: torch.tensor(events.items).long(),
            }
            if self._time_field in split.inter_feat:
                columns[self._time_field] = torch.tensor(events.times)
            return columns
        return {
            field: values
            for field, values in split.inter_feat.interaction.items()
            if not field.endswith(self._suffix) and field != self._length_field
        }

    def items(self) -> Sequences:
        """Return each user's items."""
        return Sequences(self.columns[self._item_field][1:].numpy(), self.rows.lengths)

    def latest(self, users: Integers) -> Fields:
        """Return the lists of the latest rows of each of these `users`."""
        return self._lists(self._table_of_rows(self._ends[users], self.rows.lengths[users]))

    def prefixes(self) -> Fields:
        """Return every row but each user's first, with the lists of the rows before it."""
        n_before = self.rows.items - (self._ends - self.rows.lengths).repeat(self.rows.lengths)
        rows = self.rows.items[n_before > 0]
        targets = {field: values[rows] for field, values in self.columns.items()}
        return targets | self._lists(self._table_of_rows(rows, n_before[n_before > 0]))

    def extended(self, users: Integers, items: Sequences) -> Fields:
        """Return the lists of some users, whose items may go on beyond their rows.

        Args:
            users: The users' indices, with 0 for someone new.
            items: Each one's items. One without a row has the log's latest time, and 0 in any other
                column.
        """
        n_rows = self.rows.lengths[users].repeat(items.lengths)
        steps = np.arange(len(items.items)) - (items.ends - items.lengths).repeat(items.lengths)
        rows = (self._ends[users].repeat(items.lengths) - n_rows + steps) * (steps < n_rows)
        rows *= self.columns[self._item_field].numpy()[rows] == items.items
        row_table = torch.from_numpy(Sequences(rows, items.lengths).padded(self._max_length))
        item_table = torch.from_numpy(items.padded(self._max_length))
        lists = self._lists(row_table)
        lists[self._item_field + self._suffix] = item_table
        lists[self._length_field] = _count_entries(item_table)
        times = self.columns.get(self._time_field)
        if times is not None and times.ndim == 1:
            lists[self._time_field + self._suffix][(row_table == 0) & (item_table > 0)] = (
                times.max()
            )
        return lists

    def _table_of_rows(self, ends: Integers, lengths: Integers) -> Tensor:
        """Return the last of the `lengths` rows before each of the `ends`, followed by zeros."""
        lengths = np.minimum(lengths, self._max_length)[:, None]
        steps = np.arange(self._max_length)
        return torch.from_numpy((ends[:, None] - lengths + steps) * (steps < lengths))

    def _lists(self, row_table: Tensor) -> Fields:
        lists = {
            field + self._suffix: values[row_table]
            for field, values in self.columns.items()
            if field != self._user_field
        }
        for field, blank in self._blank_lists.items():
            lists[field] = blank.repeat_interleave(len(row_table), 0)
        return lists | {self._length_field: _count_entries(row_table)}


def _count_entries(table: Tensor) -> Tensor:
    """Return each row's length. No model takes an empty list, so that is one of the padding."""
    return table.count_nonzero(1).clamp_min(1)
