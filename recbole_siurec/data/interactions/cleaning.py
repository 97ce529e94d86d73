"""Dropping rows without an id, and repeated pairs, which would leak from training into the test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import SIGNAL, WEIGHT
from recbole_siurec.data.interactions.filters import passing_rows, repeats
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.errors import InputError
from recbole_siurec.io.columns import Table
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.report import Report
from recbole_siurec.wording import pluralise, preview

_WITHOUT_IDS = "without a user or an item"
_FEW_ROWS = 20


def rows_to_keep(
    columns: dict[str, Any], tables: dict[str, Table], settings: DataSettings, report: Report
) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """A mask over the rows of all the tables, and how many it keeps of each."""
    users, items = columns[settings.USER_ID_FIELD], columns[settings.ITEM_ID_FIELD]
    counts = [len(table.lines) for table in tables.values()]
    part_of = np.repeat(np.arange(len(tables), dtype=np.int8), counts)
    blank = (users == "") | (items == "")
    dropped = {_WITHOUT_IDS: np.flatnonzero(blank)}
    times = columns.get(settings.TIME_FIELD or "")
    is_undated = np.zeros(len(blank), bool) if times is None else np.isnan(times) & ~blank
    table = next(iter(tables.values()))  # only unsplit data has rows without a time
    if 2 * is_undated.sum() > (~blank).sum():
        raise InputError(
            f"{table.source}: most rows have no time ({table.at(is_undated)}). Name another column "
            "with --time_column, or pass --time_column=none to do without times."
        )
    if is_undated.any() and settings.split_dates:  # the log keeps them, as items that users have
        report.warnings.append(
            f"{table.label}: left out {pluralise(is_undated.sum(), 'row')} without a time "
            f"({table.at(is_undated)})."
        )
    # The reader has told of the rows that count for nothing. A log keeps those too.
    is_void = np.zeros(len(blank), bool)
    if not settings.split_dates:
        dropped["without a time"] = np.flatnonzero(is_undated)
        is_void |= is_undated
        is_void |= columns.get(WEIGHT, 1) <= 0
        is_void |= columns.get(SIGNAL, Signal.LIKE) > Signal.LOOK
        blank = blank | is_void
    is_split = len(tables) > 1
    keeps_repeats = settings.repeatable or settings.split_dates
    # RecBole removes repeats itself when asked to, but not from data that came split.
    if not keeps_repeats and (settings.rm_dup_inter is None or is_split):
        # A row that the filter will drop must not displace one that passes it.
        precedence = part_of if is_split else ~passing_rows(columns, len(blank), settings)
        if is_void.any():  # nor may a return
            precedence = np.where(is_void, len(tables) + 1, precedence)
        last = settings.rm_dup_inter == "last"
        rows, kept = repeats(users, items, times, precedence, last)
        rows, kept = rows[~blank[rows]], kept[~blank[rows]]
        if WEIGHT in columns:
            alike = precedence[rows] == precedence[kept]
            np.add.at(columns[WEIGHT], kept[alike], columns[WEIGHT][rows[alike]])
        other = "a later pair" if last else "an earlier pair"
        filtered = (precedence[rows] != precedence[kept]) & (not is_split)
        dropped[f"as duplicates of {other}"] = rows[(part_of[rows] == part_of[kept]) & ~filtered]
        dropped["that fail val_interval, for rows of the same pairs that pass"] = rows[filtered]
        for number, part in enumerate(tables):
            leaking = (part_of[kept] == number) & (part_of[rows] > number)
            dropped[f"whose pairs are also in {part}"] = rows[leaking]
    keep = ~blank
    for number, table in enumerate(tables.values()):
        for reason, rows in dropped.items():
            keep[rows] = False
            if len(own := np.sort(rows[part_of[rows] == number]) - sum(counts[:number])):
                report.warnings.append(
                    f"{table.label}: dropped {pluralise(len(own), 'row')} {reason} ({table.at(own)})."
                )
    sizes = {part: int(keep[part_of == number].sum()) for number, part in enumerate(tables)}
    if not sizes[first := next(iter(tables))]:
        counting = ", and counts as a like" if is_void.any() else ""
        # A few guests' rows may be all that a quiet day has. Many point to a wrong column.
        error = EmptyFileError if len(dropped[_WITHOUT_IDS]) <= _FEW_ROWS else InputError
        raise error(f"{tables[first].source}: no row has both a user and an item{counting}.")
    for what, ids in (("user", users), ("item", items)) if is_split else ():
        seen = ids[keep].unique()
        if len(cold := seen[~seen.isin(ids[keep & (part_of == 0)].unique())]):
            report.warnings.append(
                f"Not in train, so nothing is learned about {pluralise(len(cold), what)}: "
                f"{preview(cold)}."
            )
    return keep, sizes
