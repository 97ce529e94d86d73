"""The one reader of interactions, behind training, `inspect` and `--history`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.settings import evaluation_modes
from recbole_siurec.data.cells import Cells
from recbole_siurec.data.cleaning import rows_to_keep
from recbole_siurec.data.columns import Dialect, Table
from recbole_siurec.data.doubts import check_ids
from recbole_siurec.data.events import ORDER, WEIGHT
from recbole_siurec.data.features import type_of
from recbole_siurec.data.files import plain_name
from recbole_siurec.data.filters import passing_rows
from recbole_siurec.data.formats import open_file
from recbole_siurec.data.lists import looks_like_adjacency, read_blocks, read_lists
from recbole_siurec.data.report import Report, counted
from recbole_siurec.data.roles import Role, key_of
from recbole_siurec.data.signals import QUANTITY, read_signals, times_of_orders
from recbole_siurec.data.source import PARTS, Source
from recbole_siurec.data.table import read_table
from recbole_siurec.data.timeline import in_seconds
from recbole_siurec.data.times import read_times
from recbole_siurec.data.values import code_ids, join_twins, read_field, read_numbers
from recbole_siurec.errors import InputError, suggestion

Columns = dict[str, Any]  # ids as categoricals, the rest as arrays


@dataclass
class Interactions:
    frame: pd.DataFrame  # under RecBole's field names; ids are text
    types: dict[str, str]
    part_sizes: list[int] | None  # train, valid and test, if the data came split
    report: Report
    calendar: bool = False  # whether the times were turned into seconds since 1970


def dialect_of(settings: DataSettings) -> Dialect:
    return Dialect(settings.encoding, settings.field_separator, settings.header, settings.sheet)


def roles_of(settings: DataSettings) -> list[Role]:
    return [
        Role("user", settings.USER_ID_FIELD, settings.user_column),
        Role("item", settings.ITEM_ID_FIELD, settings.item_column),
        Role("rating", settings.RATING_FIELD, settings.rating_column, required=False),
        Role("time", settings.TIME_FIELD, settings.time_column, required=False),
    ]


def splits_by_time(settings: DataSettings) -> bool:
    in_order = settings.eval_args["order"] == "TO" or "TS" in settings.eval_args["split"]
    return in_order or bool(settings.split_dates)


def _needs_labels(settings: DataSettings) -> bool:
    return "labeled" in evaluation_modes(settings.eval_args).values() and not settings.threshold


def needed_fields(settings: DataSettings, is_split: bool) -> set[str]:
    """The fields that filters, the split and the evaluation use, whatever `load_col` says."""
    needed = {*(settings.val_interval or ()), *(settings.threshold or ())}
    if splits_by_time(settings) and not is_split and settings.TIME_FIELD:
        needed.add(settings.TIME_FIELD)
    return needed | {settings.LABEL_FIELD} if _needs_labels(settings) else needed


def read_interactions(
    source: Source, settings: DataSettings | Mapping[str, Any], require_fields: bool = True
) -> Interactions:
    """The rows before RecBole's filters. Of a repeated pair, one that passes them is preferred.

    Without `require_fields`, a filter's missing column is a warning instead of an error.
    """
    settings = settings if isinstance(settings, DataSettings) else DataSettings.of(settings)
    report = Report(warnings=list(source.warnings))
    tables: dict[str, Table] = {}
    types: dict[str, str] = {}
    parts, needed = [], needed_fields(settings, source.is_split)
    for part, path in source.parts.items():
        table = _open(path, settings, "train" in tables and not tables["train"].named, report)
        parts.append(_read_columns(table, settings, needed, types, report))
        _check_needed(table, needed - set(parts[-1]), settings, require_fields, report)
        parts[-1] |= read_signals(table, settings, require_fields, report)
        _warn_of_dislikes(table, parts[-1], settings, not source.is_split, report)
        tables[part] = table = replace(table, column=pa.table({}).column)  # frees its cells
        pa.default_memory_pool().release_unused()
    id_fields = {settings.USER_ID_FIELD: "user", settings.ITEM_ID_FIELD: "item"}
    columns = {}
    for field in [field for field in parts[0] if all(field in part for part in parts)]:
        pieces = [part.pop(field) for part in parts]
        what = id_fields.get(field)
        columns[field] = join_twins(pieces, what, report) if what else np.concatenate(pieces)
    del pieces
    keep, sizes = rows_to_keep(columns, tables, settings, report)
    for field in columns:
        columns[field] = np.asarray(columns[field][keep])
    frame, types = pd.DataFrame(columns, copy=False), types | {WEIGHT: "float", ORDER: "float"}
    calendar = bool(settings.split_dates) and _put_in_seconds(frame, settings, report)
    if settings.time_format and settings.TIME_FIELD not in frame:
        report.warnings.append("time_format has no effect: no time is read. See --time_column.")
    part_sizes = [sizes.get(part, 0) for part in PARTS] if source.is_split else None
    return Interactions(
        frame, {field: types[field] for field in frame}, part_sizes, report, calendar
    )


def _put_in_seconds(frame: pd.DataFrame, settings: DataSettings, report: Report) -> bool:
    if settings.TIME_FIELD not in frame:
        return False
    frame[settings.TIME_FIELD], unit = in_seconds(frame[settings.TIME_FIELD].to_numpy())
    if unit != "seconds":
        report.decisions.append(f"The times are taken as {unit or 'plain numbers, not as dates'}.")
    if ORDER in frame:
        frame[settings.TIME_FIELD] = times_of_orders(frame, settings, bool(unit), report)
    return bool(unit)


def _open(
    source: Path | pd.DataFrame, settings: DataSettings, beside_a_table: bool, report: Report
) -> Table:
    dialect, layout, roles = dialect_of(settings), settings.format, roles_of(settings)
    content: Cells | Table | pd.DataFrame = source
    if isinstance(source, Path):
        content = open_file(source, roles, dialect, report, ragged=layout not in ("auto", "table"))
    if isinstance(content, Cells):
        txt = plain_name(content.path).lower().endswith(".txt")
        told = layout != "auto" or dialect.header or settings.user_column
        if txt and not told and looks_like_adjacency(content, beside_a_table):
            layout = "adjacency"
        if layout in ("adjacency", "baskets"):
            return read_lists(content, layout == "adjacency", bool(dialect.header), report)
        if (heading := layout.removesuffix("_blocks")) != layout:
            content = read_blocks(content, heading, report)
            roles = [
                replace(r, column=len(content.names)) if r.name == heading else r for r in roles
            ]
    return read_table(content, roles, dialect, report)


def _read_columns(
    table: Table, settings: DataSettings, needed: set[str], types: dict[str, str], report: Report
) -> Columns:
    """The ids, the rating, the time, and the other columns that the settings ask for."""
    ids = {role: code_ids(table, table.roles[role], report) for role in ("user", "item")}
    chosen = [role.name for role in roles_of(settings) if role.column is not None]
    check_ids(table, ids, chosen, report)
    columns: Columns = {settings.USER_ID_FIELD: ids["user"], settings.ITEM_ID_FIELD: ids["item"]}
    types |= dict.fromkeys(columns, "token")

    def add(role: str, field: str | None, read: Callable[[], NDArray[Any]], vital: bool) -> None:
        if field and role in table.roles:
            try:
                columns[field], types[field] = _filled(table, role, read(), report), "float"
            except InputError as error:
                if vital or field in needed:
                    raise
                user = "the split does not" if role == "time" else "no filter or label would"
                report.warnings.append(f"{error} The {role}s are left out, as {user} use them.")

    add(
        "rating",
        settings.RATING_FIELD,
        lambda: read_numbers(table, table.roles["rating"], "--rating_column"),
        vital=not table.named or "rating" not in table.guessed,
    )
    add(
        "time",
        settings.TIME_FIELD,
        lambda: read_times(table, settings.time_format, report),
        vital=bool(settings.time_format),
    )

    listed = (settings.load_col or {"inter": "*"}).get("inter", [])
    taken = [p for role, p in table.roles.items() if role in ids or role not in table.guessed]
    for place in range(len(table.names)):
        field = table.name_of(place)
        offered = (
            field and place not in taken and (table.named or place not in table.roles.values())
        )
        wanted = field in needed or (offered and (listed == "*" or field in listed))
        if wanted and field not in columns:
            types[field] = type_of(table, place, field, settings, report)
            columns[field] = read_field(table, place, types[field], settings.seq_separator)
    return columns


def _check_needed(
    table: Table, missing: set[str], settings: DataSettings, required: bool, report: Report
) -> None:
    names = list(map(table.name_of, range(len(table.names))))
    side_files = set(settings.load_col or ["user"]) - {"inter", "kg", "link"}
    in_graph = {
        settings.HEAD_ENTITY_ID_FIELD,
        settings.RELATION_ID_FIELD,
        settings.TAIL_ENTITY_ID_FIELD,
    }
    for field in sorted(missing - in_graph):
        if not required:
            if field in (settings.val_interval or ()):
                report.warnings.append(
                    f"{table.label} has no column {field}, so it is not filtered."
                )
        elif field == settings.TIME_FIELD and splits_by_time(settings):
            if settings.split_dates == "auto":
                continue
            raise InputError(
                f"{table.source}: the split is by time, but no column is clearly the time of an "
                f"event. Choose among {', '.join(table.names)} with --time_column."
            )
        elif field == settings.LABEL_FIELD and _needs_labels(settings):
            raise InputError(
                f"{table.source}: eval_args.mode=labeled needs labels, and there is no column "
                f"{field}. Name theirs with --LABEL_FIELD, or make them with --threshold.rating=4."
            )
        elif not side_files or field in (settings.threshold or ()):
            raise InputError(
                f"{table.source} has no column {field} to filter by.{suggestion(field, names)}"
            )


def _filled(table: Table, role: str, values: NDArray[Any], report: Report) -> NDArray[Any]:
    blank = np.isnan(values)
    if not blank.any():
        return values
    said, filler = ("the earliest", np.nanmin) if role == "time" else ("the mean", np.nanmean)
    report.warnings.append(
        f"{table.label}: no {role} on {table.at(blank)}; {said} {role} stands in."
    )
    return np.where(blank, 0 if blank.all() else filler(values), values)


def _warn_of_dislikes(
    table: Table, columns: Columns, settings: DataSettings, filtered: bool, report: Report
) -> None:
    """Thumbs down and returned goods count as positives, unless a filter or a label says not."""
    if settings.threshold or _needs_labels(settings):
        return
    against = {}
    if (ratings := columns.get(settings.RATING_FIELD or "")) is not None:
        yes_or_no = ratings.max() == 1 and ((ratings == 0) | (ratings == 1)).all()
        sign = "a rating of 0" if yes_or_no else "a negative rating"
        against[settings.RATING_FIELD] = sign, ratings == 0 if yes_or_no else ratings < 0
    for place, name in enumerate(table.names):
        if QUANTITY.search(key_of(name)) and place not in table.roles.values():
            with suppress(InputError):  # the column is not otherwise read
                against[table.name_of(place)] = (
                    "a negative quantity",
                    read_numbers(table, place) < 0,
                )
    for field, (sign, rows) in against.items():
        if WEIGHT in columns:
            rows &= columns[WEIGHT] > 0
        if rows.any() and filtered:
            rows &= passing_rows(columns, len(rows), settings)
        if rows.any():
            flag = f'--val_interval.{field}="(0,inf)"'
            advice = f"pass {flag}" if filtered else "remove them: val_interval skips split data"
            report.warnings.append(
                f"{table.label}: rows with {sign} count as positives: {counted(rows.sum(), 'row')} "
                f"({table.at(rows)}). To leave them out, {advice}."
            )
