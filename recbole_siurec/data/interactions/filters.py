"""Which rows a run keeps: RecBole's `rm_dup_inter` and `val_interval`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings, interval_text
from recbole_siurec.data.array_types import FieldValues, Integers, Mask, Numbers
from recbole_siurec.data.events import encode_pairs
from recbole_siurec.data.roles.event_types import parse_answer
from recbole_siurec.errors import InputError

UNLIMITED_COUNTS = (None, "[0,inf)")  # values of `user_inter_num_interval` that drop nothing
Condition = str | list[Any]  # a value of `val_interval`: intervals, or the texts to keep


def passes_filters(frame: pd.DataFrame, settings: DataSettings) -> Mask:
    """Return which rows of a log's `frame` pass the filters in `settings`, as in training.

    A filter on a column that the frame lacks is passed. The limits on counts choose whom to
    train on, not which rows count, so they are left out.
    """
    return passes_rm_dup_inter(frame, settings) & passes_val_interval(frame, settings)


def passes_rm_dup_inter(frame: pd.DataFrame, settings: DataSettings) -> Mask:
    """Return which rows of a log's `frame` the `rm_dup_inter` in `settings` keeps.

    That is each pair's first or last row, by time and then by the order in the file.
    """
    is_kept = np.ones(len(frame), bool)
    if settings.rm_dup_inter:
        users = pd.Categorical.from_codes(*pd.factorize(frame[settings.USER_ID_FIELD]))
        items = pd.Categorical.from_codes(*pd.factorize(frame[settings.ITEM_ID_FIELD]))
        times = frame[settings.TIME_FIELD].to_numpy() if settings.TIME_FIELD in frame else None
        repeats, _ = find_repeats(users, items, times, keep_last=settings.rm_dup_inter == "last")
        is_kept[repeats] = False
    return is_kept


def find_repeats(
    users: pd.Categorical,
    items: pd.Categorical,
    times: Numbers | None,
    keep_last: bool,
    precedence: Integers | None = None,
) -> tuple[Integers, Integers]:
    """Choose one row of each pair that has several.

    Args:
        users: Each row's user.
        items: Each row's item.
        times: Each row's time, if there are times.
        keep_last: Whether the latest row stays, and not the earliest. Among equal times, the order
            of the rows decides.
        precedence: A number for each row. A lower one stays, whatever the times say.

    Returns:
        The indices of the rows that go, and for each the index of the row that stays in its stead.
    """
    pairs = encode_pairs(users.codes, items.codes, len(items.categories))
    # Most pairs occur once. Only the others are sorted by all the keys.
    sorted_pairs = np.sort(pairs)
    repeated_pairs = sorted_pairs[1:][sorted_pairs[1:] == sorted_pairs[:-1]]
    del sorted_pairs
    rows = np.flatnonzero(pd.Series(pairs, copy=False).isin(repeated_pairs))
    pairs = pairs[rows]

    sort_keys: list[Numbers] = [rows] if times is None else [rows, times[rows]]
    if keep_last:
        sort_keys = [-key for key in sort_keys]
    if precedence is not None:
        sort_keys.append(precedence[rows])
    order = np.lexsort([*sort_keys, pairs])
    rows = rows[order]
    is_first = np.diff(pairs[order], prepend=-1) != 0
    first_of_pair = rows[is_first][is_first.cumsum() - 1]
    return rows[~is_first], first_of_pair[~is_first]


def passes_val_interval(
    columns: Mapping[str, FieldValues | pd.Categorical] | pd.DataFrame, settings: DataSettings
) -> Mask:
    """Return which rows of a log's `columns` pass the `val_interval` in `settings`.

    A condition on a column that is not there is passed.
    """
    passes = np.ones(len(columns[settings.USER_ID_FIELD]), bool)
    for field, condition in (settings.val_interval or {}).items():
        if field in columns:
            passes &= meets_condition(field, np.asarray(columns[field]), condition)
    return passes


def meets_condition(field: str, values: FieldValues, condition: Condition) -> Mask:
    """Return which values meet one condition of `val_interval`.

    Args:
        field: The column's name, for an error.
        values: The column.
        condition: Intervals for a column of numbers, or a list for a column of text.
    """
    if values.dtype == object:
        return _is_listed(field, values, condition)
    intervals = interval_text(condition)
    if intervals is None:
        raise InputError(
            f'val_interval: {field} holds numbers, so it takes an interval such as "[4,inf)", not '
            f"{condition}."
        )
    is_inside = np.zeros(len(values), bool)
    for interval in map(str.strip, intervals.split(";")):
        low, high = map(float, interval[1:-1].split(","))
        is_above = values >= low if interval[0] == "[" else values > low
        is_below = values <= high if interval[-1] == "]" else values < high
        is_inside |= is_above & is_below
    return is_inside


def _is_listed(field: str, values: FieldValues, condition: Condition) -> Mask:
    """Return which texts are among those that the condition lists."""
    holds_lists = len(values) and isinstance(values[0], np.ndarray)
    if isinstance(condition, str) or holds_lists:
        raise InputError(
            f"val_interval: {field} holds text or lists, not numbers. An interval needs "
            'numbers; texts are chosen by a list such as ["a", "b"].'
        )
    codes, texts = pd.factorize(values, use_na_sentinel=False)
    is_listed = pd.Index(texts).isin(list(map(str, condition)))
    # A flag's true and false have lost their spelling, which may have been any of several.
    answers = {value for value in condition if isinstance(value, bool)}
    if answers:
        is_listed |= [parse_answer(str(text)) in answers for text in texts]
    return is_listed[codes]
