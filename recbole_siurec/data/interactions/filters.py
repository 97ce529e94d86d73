"""Which rows a run keeps: RecBole's `rm_dup_inter` and `val_interval`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings, interval_text
from recbole_siurec.data.roles.event_kinds import answer_in
from recbole_siurec.errors import InputError

Rows = NDArray[np.int64]
KEEP_ALL = (None, "[0,inf)")  # the limits on counts that drop nothing


def kept_rows(frame: pd.DataFrame, settings: DataSettings) -> NDArray[np.bool_]:
    """Which rows of the reader's frame pass the settings' filters, as they would in training.

    A filter on a column that the frame lacks is passed. The limits on counts choose whom to
    train on, not which rows count, so they are left out.
    """
    return sole_rows(frame, settings) & passing_rows(frame, len(frame), settings)


def sole_rows(frame: pd.DataFrame, settings: DataSettings) -> NDArray[np.bool_]:
    """The rows that `rm_dup_inter` keeps: each pair's first or last in time, then in the file."""
    keep = np.ones(len(frame), bool)
    if settings.rm_dup_inter:
        users, items = (
            pd.Categorical.from_codes(*pd.factorize(frame[field]))
            for field in (settings.USER_ID_FIELD, settings.ITEM_ID_FIELD)
        )
        times = frame[settings.TIME_FIELD].to_numpy() if settings.TIME_FIELD in frame else None
        keep[repeats(users, items, times, None, settings.rm_dup_inter == "last")[0]] = False
    return keep


def repeats(
    users: pd.Categorical,
    items: pd.Categorical,
    times: NDArray[Any] | None,
    precedence: NDArray[Any] | None,
    keep_last: bool = False,
) -> tuple[Rows, Rows]:
    """The rows that repeat a pair, and for each the row that stays: the lowest in `precedence`."""
    pairs = users.codes.astype(np.int64) * len(items.categories) + items.codes
    ordered = np.sort(pairs)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    rows = np.flatnonzero(pd.Series(pairs, copy=False).isin(repeated))
    pairs = pairs[rows]
    when = [rows] if times is None else [rows, times[rows]]
    keys = [-key for key in when] if keep_last else when
    order = np.lexsort([*keys, *([] if precedence is None else [precedence[rows]]), pairs])
    rows, starts = rows[order], np.diff(pairs[order], prepend=-1) != 0
    return rows[~starts], rows[starts][starts.cumsum() - 1][~starts]


def passing_rows(
    columns: Mapping[str, Any] | pd.DataFrame, length: int, settings: DataSettings
) -> NDArray[np.bool_]:
    passing = np.ones(length, bool)
    for field, wanted in (settings.val_interval or {}).items():
        if field in columns:
            passing &= within(field, np.asarray(columns[field]), wanted)
    return passing


def within(field: str, values: NDArray[Any], wanted: str | list[Any]) -> NDArray[np.bool_]:
    """Numbers lie in intervals; texts are among those listed."""
    if values.dtype == object:
        if isinstance(wanted, str) or (len(values) and isinstance(values[0], np.ndarray)):
            raise InputError(
                f"val_interval: {field} holds text or lists, not numbers. An interval needs "
                'numbers; texts are chosen by a list such as ["a", "b"].'
            )
        # A flag's true and false have lost their spelling, which may have been any of several.
        answers = {value for value in wanted if isinstance(value, bool)}
        codes, texts = pd.factorize(values, use_na_sentinel=False)
        is_wanted = pd.Index(texts).isin(list(map(str, wanted)))
        if answers:
            is_wanted |= [answer_in(str(text)) in answers for text in texts]
        return is_wanted[codes]
    if (text := interval_text(wanted)) is None:
        raise InputError(
            f'val_interval: {field} holds numbers, so it takes an interval such as "[4,inf)", not '
            f"{wanted}."
        )
    inside = np.zeros(len(values), bool)
    for interval in map(str.strip, text.split(";")):
        low, high = map(float, interval[1:-1].split(","))
        above = values >= low if interval[0] == "[" else values > low
        inside |= above & (values <= high if interval[-1] == "]" else values < high)
    return inside
