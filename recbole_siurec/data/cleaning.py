"""Dropping rows without an id, and repeated pairs, which would leak from training into the test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.columns import Table
from recbole_siurec.data.events import WEIGHT
from recbole_siurec.data.filters import passing_rows, repeats
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.errors import InputError


def rows_to_keep(
    columns: dict[str, Any], tables: dict[str, Table], settings: DataSettings, report: Report
) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """A mask over the rows of all the tables, and how many it keeps of each."""
    users, items = columns[settings.USER_ID_FIELD], columns[settings.ITEM_ID_FIELD]
    counts = [len(table.lines) for table in tables.values()]
    part_of = np.repeat(np.arange(len(tables), dtype=np.int8), counts)
    blank = (users == "") | (items == "")
    dropped = {"without a user or an item": np.flatnonzero(blank)}
    if WEIGHT in columns:  # the reader has told of these
        blank = blank | (columns[WEIGHT] <= 0)
    is_split = len(tables) > 1
    keeps_repeats = settings.repeatable or settings.split_dates
    # RecBole removes repeats itself when asked to, but not from data that came split.
    if not keeps_repeats and (settings.rm_dup_inter is None or is_split):
        # A row that the filter will drop must not displace one that passes it.
        precedence = part_of if is_split else ~passing_rows(columns, len(blank), settings)
        if WEIGHT in columns:  # nor may a return
            precedence = np.where(columns[WEIGHT] > 0, precedence, len(tables) + 1)
        times, last = columns.get(settings.TIME_FIELD or ""), settings.rm_dup_inter == "last"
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
                    f"{table.label}: dropped {counted(len(own), 'row')} {reason} ({table.at(own)})."
                )
    sizes = {part: int(keep[part_of == number].sum()) for number, part in enumerate(tables)}
    if not sizes[first := next(iter(tables))]:
        weighed = ", and a weight above 0" if WEIGHT in columns else ""
        raise InputError(f"{tables[first].source}: no row has both a user and an item{weighed}.")
    for what, ids in (("user", users), ("item", items)) if is_split else ():
        seen = ids[keep].unique()
        if len(cold := seen[~seen.isin(ids[keep & (part_of == 0)].unique())]):
            report.warnings.append(
                f"Not in train, so nothing is learned about {counted(len(cold), what)}: "
                f"{some(cold)}."
            )
    return keep, sizes
