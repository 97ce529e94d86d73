"""The one reader of interactions, behind training, `inspect` and `--history`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.lists import looks_like_adjacency, read_lists
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, split_type
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.table import Dialect, Table, read_table
from recbole_siurec.data.values import as_text, join_twins, read_ids, read_numbers, read_times
from recbole_siurec.errors import InputError, suggestion

Columns = dict[str, NDArray[Any]]


@dataclass
class Interactions:
    frame: pd.DataFrame  # under RecBole's field names; ids are text
    types: dict[str, str]
    part_sizes: list[int] | None  # train, valid and test, if the data came split
    report: Report


def dialect_of(settings: DataSettings) -> Dialect:
    return Dialect(settings.encoding, settings.field_separator, settings.header)


def needed_fields(settings: DataSettings, is_split: bool) -> set[str]:
    """The fields that filters and the split use, whatever `load_col` says."""
    needed = {*(settings.val_interval or ()), *(settings.threshold or ())}
    by_time = settings.eval_args["order"] == "TO" or "TS" in settings.eval_args["split"]
    timed = by_time and not is_split and settings.TIME_FIELD
    return needed | {timed} if timed else needed


def read_interactions(source: Source, settings: DataSettings) -> Interactions:
    report = Report()
    user, item = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD
    tables = {part: _open(path, settings, report) for part, path in source.parts.items()}
    types: dict[str, str] = {}
    needed = needed_fields(settings, source.is_split)
    parts = [_read_columns(table, settings, needed, types, report) for table in tables.values()]
    for field, what in ((user, "user"), (item, "item")):
        joined = join_twins([columns[field] for columns in parts], what, report)
        for columns, ids in zip(parts, joined, strict=True):
            columns[field] = ids
    shared = [field for field in parts[0] if all(field in columns for columns in parts)]
    frame = pd.DataFrame(
        {field: np.concatenate([columns[field] for columns in parts]) for field in shared}
    )
    part_of = np.repeat(np.arange(len(parts)), [len(table.lines) for table in tables.values()])
    keep = _rows_to_keep(frame, part_of, tables, settings, report)
    sizes = dict(
        zip(tables, np.bincount(part_of[keep], minlength=len(parts)).tolist(), strict=True)
    )
    if not next(iter(sizes.values())):
        raise InputError(
            f"{next(iter(tables.values())).source}: no row has both a user and an item."
        )
    frame = frame if keep.all() else frame[keep].reset_index(drop=True)
    part_sizes = [sizes.get(part, 0) for part in PARTS] if source.is_split else None
    return Interactions(frame, {field: types[field] for field in shared}, part_sizes, report)


def _open(source: Path | pd.DataFrame, settings: DataSettings, report: Report) -> Table:
    dialect, layout = dialect_of(settings), settings.format
    if isinstance(source, Path):
        if (
            layout == "auto"
            and settings.user_column is None
            and looks_like_adjacency(source, dialect)
        ):
            layout = "adjacency"
        if layout in ("adjacency", "baskets"):
            return read_lists(source, dialect, layout == "adjacency", report)
    roles = [
        Role("user", settings.USER_ID_FIELD, settings.user_column),
        Role("item", settings.ITEM_ID_FIELD, settings.item_column),
        Role("rating", settings.RATING_FIELD, settings.rating_column, required=False),
        Role("time", settings.TIME_FIELD, settings.time_column, required=False),
    ]
    return read_table(source, roles, dialect, report)


def _read_columns(
    table: Table, settings: DataSettings, needed: set[str], types: dict[str, str], report: Report
) -> Columns:
    """The ids, the rating, the time, and the other columns that the settings ask for."""
    columns: Columns = {}
    for role, field in (("user", settings.USER_ID_FIELD), ("item", settings.ITEM_ID_FIELD)):
        columns[field], types[field] = read_ids(table, table.roles[role], report), "token"
    rating, time = settings.RATING_FIELD, settings.TIME_FIELD
    if rating and "rating" in table.roles:
        ratings = read_numbers(table, table.roles["rating"], "--rating_column")
        columns[rating] = _filled(table, "rating", ratings, np.nanmean, "the mean", report)
        types[rating] = "float"
    if time and "time" in table.roles:
        try:
            times = read_times(table, table.roles["time"], settings.time_format)
        except InputError as error:
            if time in needed or settings.time_format:
                raise
            report.warnings.append(
                f"{error} The times are left out, as the split does not use them."
            )
        else:
            columns[time] = _filled(table, "time", times, np.nanmin, "the earliest", report)
            types[time] = "float"
    elif time in needed:
        raise InputError(
            f"{table.source}: the split is by time, but no column is named like one. Choose among "
            f"{', '.join(table.names)} with --time_column."
        )

    listed = (settings.load_col or {"inter": "*"}).get("inter", [])
    for place, name in enumerate(table.names):
        field, kind = split_type(name)
        wanted = field in needed or (field and (listed == "*" or field in listed))
        if wanted and place not in table.roles.values() and field not in columns:
            types[field] = kind or _kind_of(field, settings)
            columns[field] = _other_column(table, place, types[field], settings.seq_separator)
    side_files = set(settings.load_col or ["user"]) - {"inter", "kg", "link"}
    for field in sorted(needed - set(columns)) if not side_files else []:
        raise InputError(
            f"{table.source} has no column {field} to filter by."
            f"{suggestion(field, map(table.name_of, range(len(table.names))))}"
        )
    return columns


def _kind_of(field: str, settings: DataSettings) -> str:
    """The type of an untyped column, from the way the settings use it."""
    interval = isinstance((settings.val_interval or {}).get(field), str)
    numeric = [
        *(settings.threshold or ()),
        *settings.numerical_features,
        settings.LABEL_FIELD,
    ]
    return "float" if interval or field in numeric else "token"


def _other_column(table: Table, place: int, kind: str, separator: str) -> NDArray[Any]:
    if kind == "float":
        return read_numbers(table, place)
    texts = as_text(table.column(place)).to_numpy(zero_copy_only=False)
    if kind == "token":
        texts[texts == ""] = None
        return texts
    sequences = np.empty(len(texts), object)
    for row, text in enumerate(texts):
        try:
            sequences[row] = np.array(
                [p for p in text.split(separator) if p], str if kind == "token_seq" else float
            )
        except ValueError:
            raise InputError(
                f"{table.source}, {table.at([row])}: column {table.name_of(place)} is not a list "
                "of numbers."
            ) from None
    return sequences


def _filled(
    table: Table, role: str, values: NDArray[Any], filler: Any, said: str, report: Report
) -> NDArray[Any]:
    blank = np.isnan(values)
    if not blank.any():
        return values
    report.warnings.append(
        f"{Path(table.source).name}: no {role} on {table.at(blank)}; {said} {role} stands in."
    )
    return np.where(blank, 0 if blank.all() else filler(values), values)


def _rows_to_keep(
    frame: pd.DataFrame,
    part_of: NDArray[np.int64],
    tables: dict[str, Table],
    settings: DataSettings,
    report: Report,
) -> NDArray[np.bool_]:
    """Drop rows without an id, and repeated pairs, which would leak from training into the test."""
    (users, user_ids), (items, item_ids) = (
        pd.factorize(frame[field].to_numpy())
        for field in (settings.USER_ID_FIELD, settings.ITEM_ID_FIELD)
    )
    blank = (user_ids == "")[users] | (item_ids == "")[items]
    dropped = {"without a user or an item": blank}
    keep = ~blank
    # RecBole removes repeats itself when asked to, but not from data that came split.
    if not settings.repeatable and (settings.rm_dup_inter is None or len(tables) > 1):
        pairs = users * len(item_ids) + items
        if (np.diff(np.sort(pairs)) == 0).any():
            times = frame.get(settings.TIME_FIELD, np.zeros(len(frame)))
            order = np.lexsort((times, part_of))
            _, first, group = np.unique(pairs[order], return_index=True, return_inverse=True)
            original = np.empty(len(frame), np.int64)
            original[order] = order[first][group]
            repeat = keep & (original != np.arange(len(frame)))
            dropped["as duplicates of an earlier pair"] = repeat & (part_of[original] == part_of)
            for number, part in enumerate(tables):
                dropped[f"whose pairs are also in {part}"] = (
                    repeat & (part_of[original] == number) & (part_of > number)
                )
            keep &= ~repeat
    for number, table in enumerate(tables.values()):
        for reason, rows in dropped.items():
            if (own := rows[part_of == number]).any():
                report.warnings.append(
                    f"{Path(table.source).name}: dropped {counted(own.sum(), 'row')} {reason} "
                    f"({table.at(own)})."
                )
    for what, codes, ids in (
        (("user", users, user_ids), ("item", items, item_ids)) if len(tables) > 1 else ()
    ):
        seen, trained = (
            np.bincount(codes[rows], minlength=len(ids)) > 0
            for rows in (keep, keep & (part_of == 0))
        )
        if len(cold := ids[seen & ~trained]):
            report.warnings.append(
                f"Not in train, so nothing is learned about {counted(len(cold), what)}: "
                f"{some(cold)}."
            )
    return keep
