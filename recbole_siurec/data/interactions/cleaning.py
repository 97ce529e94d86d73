"""Dropping the rows that cannot be used.

Those are rows without an id or a time, rows that are no likes, and repeats of a pair, which would
leak from training into the test. A log for `split_dates` keeps all but the rows without an id, and
only marks what the user's filters remove.
"""

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers, Mask
from recbole_siurec.data.events import AMOUNT, SIGNAL, WEIGHT
from recbole_siurec.data.interactions.filters import (
    find_repeats,
    passes_rm_dup_inter,
    passes_val_interval,
)
from recbole_siurec.data.interactions.table_reader import LogColumns
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows, standing_likes
from recbole_siurec.data.logs.log import no_pairs
from recbole_siurec.data.table_helpers import warn_of_rows
from recbole_siurec.errors import InputError
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.wording import pluralise, preview

# A few guests' rows may be all that a quiet day has. More point to a wrong column.
_MAX_ROWS_OF_QUIET_DAY = 20


def take_back_likes(
    columns: LogColumns, settings: DataSettings, report: ReadReport
) -> pd.DataFrame:
    """Apply the returns, removals and dislikes, for a log that will not keep those rows.

    Args:
        columns: The rows. Their `AMOUNT` is used up, and a like that falls gets `Signal.NOTHING`.
        settings: The names of the fields.
        report: Is told how many likes fall.

    Returns:
        The `user` and `item` of the pairs that are left without a like.
    """
    amounts = columns.pop(AMOUNT, None)
    signals = columns.get(SIGNAL)
    if signals is None:
        return no_pairs()
    is_against = signals >= Signal.REMOVAL
    if not is_against.any():
        return no_pairs()
    users = columns[settings.USER_ID_FIELD]
    items = columns[settings.ITEM_ID_FIELD]
    pairs = pair_keys(users, items)
    is_standing = standing_likes(pairs, signals, columns.get(settings.TIME_FIELD or ""), amounts)
    is_taken_back = (signals <= Signal.LOOK) & ~is_standing
    if is_taken_back.any():
        signals[is_taken_back] = Signal.NOTHING
        report.warnings.append(
            f"Left out {pluralise(is_taken_back.sum(), 'row')} that a return, a removal or a "
            "dislike took back."
        )
    rows = rejected_rows(pairs, is_against & (users != ""), is_standing)
    return pd.DataFrame({"user": np.asarray(users[rows]), "item": np.asarray(items[rows])})


def mark_filtered(frame: pd.DataFrame, settings: DataSettings) -> None:
    """Set the `SIGNAL` of the likes in a log's `frame` that the filters in `settings` remove."""
    signals = frame[SIGNAL].to_numpy() if SIGNAL in frame else np.zeros(len(frame), np.int8)
    is_like = signals <= Signal.LOOK
    signals = np.where(is_like & ~passes_val_interval(frame, settings), Signal.FILTERED, signals)
    counts_for_nothing = ~passes_rm_dup_inter(frame, settings)
    if WEIGHT in frame:
        counts_for_nothing |= frame[WEIGHT].to_numpy() <= 0
    frame[SIGNAL] = np.where(is_like & counts_for_nothing, Signal.NOTHING, signals).astype(np.int8)


def rows_to_keep(
    columns: LogColumns, tables: dict[str, Table], settings: DataSettings, report: ReadReport
) -> tuple[Mask, dict[str, int]]:
    """Choose the rows that the log keeps, and warn of the others.

    Args:
        columns: The rows of all the tables, end to end. The weight of a repeat is added, in place,
            to the row that stays.
        tables: The tables that the rows came from, by split, or one under "all".
        settings: Say whether repeats and rows without a like are kept.
        report: Takes the warnings.

    Returns:
        A mask over the rows, and how many it keeps of each table.
    """
    table_sizes = [len(table.lines) for table in tables.values()]
    table_of_row = np.repeat(np.arange(len(tables), dtype=np.int8), table_sizes)
    first_table = next(iter(tables.values()))
    lacks_id = (columns[settings.USER_ID_FIELD] == "") | (columns[settings.ITEM_ID_FIELD] == "")
    is_undated = _find_undated(columns, lacks_id, first_table, settings)
    dropped = {"without a user or an item": np.flatnonzero(lacks_id)}

    is_no_like = np.zeros(len(lacks_id), bool)
    if settings.split_dates:  # the log keeps undated rows, as items that their users have
        warn_of_rows(report, first_table, is_undated, "left out", "without a time")
    else:
        dropped["without a time"] = np.flatnonzero(is_undated)
        is_no_like |= is_undated
        # The rows without weight, and the negative ones, have had their warnings.
        is_no_like |= columns.get(WEIGHT, 1) <= 0
        is_no_like |= columns.get(SIGNAL, Signal.LIKE) > Signal.LOOK
    is_kept = ~(lacks_id | is_no_like)

    keeps_repeats = settings.repeatable or settings.split_dates
    # RecBole removes repeats itself when asked to, but not from data that came split.
    is_left_to_recbole = settings.rm_dup_inter is not None and len(tables) == 1
    if not keeps_repeats and not is_left_to_recbole:
        dropped |= _merge_repeats(
            columns, list(tables), table_of_row, is_kept, is_no_like, settings
        )
    for rows in dropped.values():
        is_kept[rows] = False
    _warn_of_dropped(dropped, tables, table_of_row, report)

    sizes = {name: int(is_kept[table_of_row == index].sum()) for index, name in enumerate(tables)}
    if not sizes[next(iter(tables))]:
        error = EmptyFileError if lacks_id.sum() <= _MAX_ROWS_OF_QUIET_DAY else InputError
        as_like = ", and counts as a like" if is_no_like.any() else ""
        raise error(f"{first_table.source}: no row has both a user and an item{as_like}.")
    if len(tables) > 1:
        _warn_of_untrained(columns, is_kept, table_of_row == 0, settings, report)
    return is_kept, sizes


def _find_undated(
    columns: LogColumns, lacks_id: Mask, table: Table, settings: DataSettings
) -> Mask:
    """Return which rows have both ids and no time. Stop if most rows are such.

    Only data that did not come split has rows without a time, so there is just one table.
    """
    times = columns.get(settings.TIME_FIELD or "")
    if times is None:
        return np.zeros(len(lacks_id), bool)
    is_undated = np.isnan(times) & ~lacks_id
    if 2 * is_undated.sum() > (~lacks_id).sum():
        raise InputError(
            f"{table.source}: most rows have no time ({table.describe_rows(is_undated)}). Name "
            "another column with --time_column, or pass --time_column=none to do without times."
        )
    return is_undated


def _merge_repeats(
    columns: LogColumns,
    table_names: list[str],
    table_of_row: Integers,
    is_usable: Mask,
    is_no_like: Mask,
    settings: DataSettings,
) -> dict[str, Integers]:
    """Add up the weights of each pair's rows, and return the rows that go, by their reason."""
    is_split = len(table_names) > 1
    # Train goes before valid and test. Otherwise a row that the filter will drop must not displace
    # one that passes it. Nor may a return.
    precedence = table_of_row if is_split else ~passes_val_interval(columns, settings)
    if is_no_like.any():
        precedence = np.where(is_no_like, len(table_names) + 1, precedence)
    keep_last = settings.rm_dup_inter == "last"
    repeats, survivors = find_repeats(
        columns[settings.USER_ID_FIELD],
        columns[settings.ITEM_ID_FIELD],
        columns.get(settings.TIME_FIELD or ""),
        keep_last,
        precedence,
    )
    survivors = survivors[is_usable[repeats]]
    repeats = repeats[is_usable[repeats]]

    is_duplicate = precedence[repeats] == precedence[survivors]
    if WEIGHT in columns:
        weights = columns[WEIGHT]
        np.add.at(weights, survivors[is_duplicate], weights[repeats[is_duplicate]])
    survivor = "a later pair" if keep_last else "an earlier pair"
    dropped = {f"as duplicates of {survivor}": repeats[is_duplicate]}
    if is_split:
        for index, name in enumerate(table_names):
            would_leak = ~is_duplicate & (table_of_row[survivors] == index)
            dropped[f"whose pairs are also in {name}"] = repeats[would_leak]
    else:
        reason = "that fail val_interval, for rows of the same pairs that pass"
        dropped[reason] = repeats[~is_duplicate]
    return dropped


def _warn_of_dropped(
    dropped: dict[str, Integers],
    tables: dict[str, Table],
    table_of_row: Integers,
    report: ReadReport,
) -> None:
    """Add a warning for each table and reason, with the lines in that table's file."""
    first_row = 0
    for index, table in enumerate(tables.values()):
        for reason, rows in dropped.items():
            table_rows = np.sort(rows[table_of_row[rows] == index]) - first_row
            warn_of_rows(report, table, table_rows, "dropped", reason)
        first_row += len(table.lines)


def _warn_of_untrained(
    columns: LogColumns, is_kept: Mask, is_train: Mask, settings: DataSettings, report: ReadReport
) -> None:
    """Warn of the users and items that only the held-out files have."""
    for role, field in (("user", settings.USER_ID_FIELD), ("item", settings.ITEM_ID_FIELD)):
        all_ids = columns[field][is_kept].unique()
        untrained = all_ids[~all_ids.isin(columns[field][is_kept & is_train].unique())]
        if len(untrained):
            report.warnings.append(
                f"Not in train, so nothing is learned about {pluralise(len(untrained), role)}: "
                f"{preview(untrained)}."
            )
