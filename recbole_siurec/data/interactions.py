"""The one reader of interactions, behind training, `inspect` and `--history`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.cells import Cells
from recbole_siurec.data.lists import looks_like_adjacency, read_lists
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, split_type
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.table import Dialect, Table, open_file, read_table
from recbole_siurec.data.values import as_text, code_ids, join_twins, read_numbers, read_times
from recbole_siurec.errors import InputError, suggestion

Columns = dict[str, NDArray[Any] | pd.Categorical]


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
    tables, parts = {}, []
    types: dict[str, str] = {}
    needed = needed_fields(settings, source.is_split)
    for part, path in source.parts.items():
        table = _open(path, settings, report)
        parts.append(_read_columns(table, settings, needed, types, report))
        tables[part] = table = replace(table, column=pa.table({}).column)  # frees its cells
        pa.default_memory_pool().release_unused()
    columns = {}
    for field in [field for field in parts[0] if all(field in part for part in parts)]:
        pieces = [part.pop(field) for part in parts]
        what = {user: "user", item: "item"}.get(field)
        columns[field] = join_twins(pieces, what, report) if what else np.concatenate(pieces)
    del pieces
    counts = [len(table.lines) for table in tables.values()]
    part_of = np.repeat(np.arange(len(parts), dtype=np.int8), counts)
    keep = _rows_to_keep(columns, part_of, tables, settings, report)
    sizes = {part: int(keep[part_of == number].sum()) for number, part in enumerate(tables)}
    if not next(iter(sizes.values())):
        raise InputError(
            f"{next(iter(tables.values())).source}: no row has both a user and an item."
        )
    for field in columns:
        columns[field] = np.asarray(columns[field][keep])
    frame = pd.DataFrame(columns, copy=False)
    part_sizes = [sizes.get(part, 0) for part in PARTS] if source.is_split else None
    return Interactions(frame, {field: types[field] for field in frame}, part_sizes, report)


def _open(source: Path | pd.DataFrame, settings: DataSettings, report: Report) -> Table:
    dialect, layout = dialect_of(settings), settings.format
    content: Cells | Table | pd.DataFrame = source
    if isinstance(source, Path):
        content = open_file(source, dialect, report, ragged=layout in ("adjacency", "baskets"))
    if isinstance(content, Cells):
        txt = content.path.name.lower().removesuffix(".gz").endswith(".txt")
        told = layout != "auto" or dialect.header or settings.user_column
        if txt and not told and looks_like_adjacency(content):
            layout = "adjacency"
        if layout in ("adjacency", "baskets"):
            return read_lists(content, layout == "adjacency", bool(dialect.header), report)
    roles = [
        Role("user", settings.USER_ID_FIELD, settings.user_column),
        Role("item", settings.ITEM_ID_FIELD, settings.item_column),
        Role("rating", settings.RATING_FIELD, settings.rating_column, required=False),
        Role("time", settings.TIME_FIELD, settings.time_column, required=False),
    ]
    return read_table(content, roles, dialect, report)


def _read_columns(
    table: Table, settings: DataSettings, needed: set[str], types: dict[str, str], report: Report
) -> Columns:
    """The ids, the rating, the time, and the other columns that the settings ask for."""
    columns: Columns = {}
    for role, field in (("user", settings.USER_ID_FIELD), ("item", settings.ITEM_ID_FIELD)):
        columns[field], types[field] = code_ids(table, table.roles[role], report), "token"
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
    texts = as_text(table.column(place)).to_numpy()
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


def repeated_pairs(
    users: pd.Categorical, items: pd.Categorical
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows whose pair occurs more than once, and a number for each one's pair."""
    pairs = users.codes.astype(np.int64) * len(items.categories) + items.codes
    ordered = np.sort(pairs)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    rows = np.flatnonzero(pd.Series(pairs, copy=False).isin(repeated))
    return rows, pairs[rows]


def _rows_to_keep(
    columns: Columns,
    part_of: NDArray[np.int8],
    tables: dict[str, Table],
    settings: DataSettings,
    report: Report,
) -> NDArray[np.bool_]:
    """Drop rows without an id, and repeated pairs, which would leak from training into the test."""
    users, items = (
        pd.Categorical(columns[f]) for f in (settings.USER_ID_FIELD, settings.ITEM_ID_FIELD)
    )
    blank = (users == "") | (items == "")
    dropped = {"without a user or an item": blank}
    keep = ~blank
    # RecBole removes repeats itself when asked to, but not from data that came split.
    if not settings.repeatable and (settings.rm_dup_inter is None or len(tables) > 1):
        rows, pairs = repeated_pairs(users, items)
        times = columns[settings.TIME_FIELD][rows] if settings.TIME_FIELD in columns else rows
        order = np.lexsort((times, part_of[rows], pairs))
        rows, starts = rows[order], np.diff(pairs[order], prepend=-1) != 0
        first_part = part_of[rows[starts]][starts.cumsum() - 1]
        repeat = ~starts & keep[rows]
        reasons = {"as duplicates of an earlier pair": first_part == part_of[rows]} | {
            f"whose pairs are also in {part}": (first_part == number) & (part_of[rows] > number)
            for number, part in enumerate(tables)
        }
        for reason, fits in reasons.items():
            dropped[reason] = np.zeros(len(keep), bool)
            dropped[reason][rows[repeat & fits]] = True
        keep[rows[repeat]] = False
    for number, table in enumerate(tables.values()):
        for reason, rows in dropped.items():
            if (own := rows[part_of == number]).any():
                report.warnings.append(
                    f"{Path(table.source).name}: dropped {counted(own.sum(), 'row')} {reason} "
                    f"({table.at(own)})."
                )
    for what, ids in (("user", users), ("item", items)) if len(tables) > 1 else ():
        seen = ids[keep].unique()
        if len(cold := seen[~seen.isin(ids[keep & (part_of == 0)].unique())]):
            report.warnings.append(
                f"Not in train, so nothing is learned about {counted(len(cold), what)}: "
                f"{some(cold)}."
            )
    return keep
