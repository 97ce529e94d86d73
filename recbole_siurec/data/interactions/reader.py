"""The one reader of interactions, behind training, `inspect`, `update` and `--history`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.settings import evaluation_modes
from recbole_siurec.data.events import AMOUNT, ORDER, SIGNAL, WEIGHT
from recbole_siurec.data.interactions.cleaning import rows_to_keep
from recbole_siurec.data.interactions.filters import passing_rows, sole_rows
from recbole_siurec.data.interactions.table_rows import Columns, Purpose, TableRows
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows, standing_likes
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.data.splits.timeline import in_seconds
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.files import plain_name
from recbole_siurec.io.formats import open_file
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.lists import looks_like_adjacency, read_blocks, read_lists
from recbole_siurec.io.values import join_twins
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

ExpectedIds = Callable[[], pd.Index]
OWN_TYPES = dict.fromkeys((WEIGHT, ORDER, SIGNAL, AMOUNT), "float")


def no_pairs() -> pd.DataFrame:
    """Return an empty table of pairs."""
    return pd.DataFrame({"user": [], "item": []}, dtype=object)


@dataclass
class Interactions:
    # Under RecBole's field names; ids are text. Under `split_dates` it has every row of the log,
    # with its `SIGNAL`, and `select_events` chooses among them.
    frame: pd.DataFrame
    types: dict[str, str]
    part_sizes: list[int] | None  # train, valid and test, if the data came split
    report: Report
    reading: Reading
    # The `user` and `item` of the pairs that are not in the frame and are never to be recommended.
    rejected: pd.DataFrame

    @property
    def calendar(self) -> bool:
        """Whether the times were turned into seconds since 1970."""
        return bool(self.reading.calendar)


def dialect_of(settings: DataSettings) -> Dialect:
    return Dialect(settings.encoding, settings.field_separator, settings.header, settings.sheet)


def roles_of(
    settings: DataSettings, earlier: Reading | None = None, items: ExpectedIds | None = None
) -> list[Role]:
    """Return the roles of a log's columns, with what the flags, a run and its items say of each."""
    roles = [
        Role("user", settings.USER_ID_FIELD, settings.user_column),
        Role("item", settings.ITEM_ID_FIELD, settings.item_column, expected=items),
        Role("rating", settings.RATING_FIELD, settings.rating_column, required=False),
        Role("time", settings.TIME_FIELD, settings.time_column, required=False),
    ]
    return [replace(x, stored=earlier.columns.get(x.name)) for x in roles] if earlier else roles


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
    source: Source,
    settings: DataSettings | Mapping[str, Any],
    require_fields: bool = True,
    earlier: Reading | None = None,
    items: ExpectedIds | None = None,
) -> Interactions:
    """Read the rows before RecBole's filters. Of a repeated pair, one that passes them stays.

    `earlier` is a run's reading, which a later file follows. `items` gives ids that the item column
    is expected to hold. Without `require_fields`, as for a history, a filter's missing column is a
    warning instead of an error, no time is needed, and guests are left out.
    """
    settings = settings if isinstance(settings, DataSettings) else DataSettings.of(settings)
    report = Report(warnings=list(source.warnings))
    purpose = _purpose(source, settings, require_fields, earlier)
    roles = roles_of(settings, earlier, items)
    roles[-1] = replace(roles[-1], matters=purpose.by_time)
    tables: dict[str, Table] = {}
    types = dict(OWN_TYPES)
    parts, readings = [], []
    for part, path in source.parts.items():
        table = _open(
            path, settings, roles, "train" in tables and not tables["train"].named, report
        )
        rows = TableRows(table, settings, purpose, report)
        _check_needed(
            table, set(purpose.needed) - set(rows.columns), settings, require_fields, report
        )
        parts.append(rows.columns)
        types |= rows.types
        readings.append(rows.reading())
        tables[part] = table = replace(table, column=pa.table({}).column)  # frees its cells
        del rows
        pa.default_memory_pool().release_unused()
    columns = _joined(parts, settings, report)
    rejected = no_pairs() if settings.split_dates else _apply_signals(columns, settings, report)
    keep, sizes = rows_to_keep(columns, tables, settings, report)
    if not settings.split_dates:
        columns.pop(SIGNAL, None)
    for name in columns:
        columns[name] = np.asarray(columns[name][keep])
    frame = pd.DataFrame(columns, copy=False)
    reading = readings[0]
    if settings.split_dates:
        _mark_filtered(frame, settings)
        reading = replace(reading, calendar=_put_in_seconds(frame, settings, earlier, report))
    if settings.time_format and settings.TIME_FIELD not in frame:
        report.warnings.append("time_format has no effect: no time is read. See --time_column.")
    part_sizes = [sizes.get(part, 0) for part in SPLITS] if source.is_split else None
    types = {name: types[name] for name in frame}
    return Interactions(frame, types, part_sizes, report, reading, rejected)


def _purpose(
    source: Source, settings: DataSettings, require_fields: bool, earlier: Reading | None
) -> Purpose:
    needed = needed_fields(settings, source.is_split)
    has_labels = bool(settings.threshold) or _needs_labels(settings)
    by_time = splits_by_time(settings) and not source.is_split and require_fields
    return Purpose(
        needed=frozenset(needed),
        strict=require_fields,
        by_time=by_time and (earlier is None or "time" in earlier.columns),
        with_signals=settings.dislikes == "drop" and not has_labels,
        with_guests=require_fields,
        earlier=earlier,
    )


def _joined(parts: list[Columns], settings: DataSettings, report: Report) -> Columns:
    """Return the columns that all parts have, end to end. The parts are emptied as it goes."""
    id_fields = {settings.USER_ID_FIELD: "user", settings.ITEM_ID_FIELD: "item"}
    columns = {}
    for name in [name for name in parts[0] if all(name in part for part in parts)]:
        pieces = [part.pop(name) for part in parts]
        what = id_fields.get(name)
        columns[name] = join_twins(pieces, what, report) if what else np.concatenate(pieces)
    return columns


def _apply_signals(columns: Columns, settings: DataSettings, report: Report) -> pd.DataFrame:
    """Mark the likes that are taken back, and return the pairs that are left without a like."""
    amounts = columns.pop(AMOUNT, None)
    signals = columns.get(SIGNAL)
    if signals is None or not (is_against := signals >= Signal.REMOVAL).any():
        return no_pairs()
    users, items = columns[settings.USER_ID_FIELD], columns[settings.ITEM_ID_FIELD]
    pairs = pair_keys(users, items)
    stands = standing_likes(pairs, signals, columns.get(settings.TIME_FIELD or ""), amounts)
    if (is_taken_back := (signals <= Signal.LOOK) & ~stands).any():
        signals[is_taken_back] = Signal.NOTHING
        report.warnings.append(
            f"Left out {pluralise(is_taken_back.sum(), 'row')} that a return, a removal or a dislike "
            "took back."
        )
    rows = rejected_rows(pairs, is_against & (users != ""), stands)
    return pd.DataFrame({"user": np.asarray(users[rows]), "item": np.asarray(items[rows])})


def _mark_filtered(frame: pd.DataFrame, settings: DataSettings) -> None:
    """Give the likes that the user's filters remove a signal of their own."""
    signals = frame[SIGNAL].to_numpy() if SIGNAL in frame else np.zeros(len(frame), np.int8)
    is_like = signals <= Signal.LOOK
    signals = np.where(
        is_like & ~passing_rows(frame, len(frame), settings), Signal.FILTERED, signals
    )
    is_spare = is_like & ~sole_rows(frame, settings)
    if WEIGHT in frame:
        is_spare |= is_like & (frame[WEIGHT].to_numpy() <= 0)
    frame[SIGNAL] = np.where(is_spare, Signal.NOTHING, signals).astype(np.int8)


def _put_in_seconds(
    frame: pd.DataFrame, settings: DataSettings, earlier: Reading | None, report: Report
) -> bool:
    """Return whether the times are dates. A run's plain numbers are not taken for day numbers."""
    if settings.TIME_FIELD not in frame:
        return False
    times = frame[settings.TIME_FIELD].to_numpy()
    seconds, unit = in_seconds(times)
    if earlier and earlier.calendar is False and unit == "a spreadsheet's days":
        seconds, unit = times.astype(np.float64), None
    frame[settings.TIME_FIELD] = seconds
    if unit != "seconds":
        report.decisions.append(f"The times are taken as {unit or 'plain numbers, not as dates'}.")
    return bool(unit)


def _open(
    source: Path | pd.DataFrame,
    settings: DataSettings,
    roles: list[Role],
    beside_a_table: bool,
    report: Report,
) -> Table:
    dialect, layout = dialect_of(settings), settings.format
    content: Cells | Table | pd.DataFrame = source
    if isinstance(source, Path):
        content = open_file(source, roles, dialect, report, ragged=layout not in ("auto", "table"))
    if isinstance(content, Cells):
        txt = plain_name(content.path).lower().endswith(".txt")
        told = layout != "auto" or dialect.header or settings.user_column
        if txt and not told and looks_like_adjacency(content, beside_a_table):
            layout = "adjacency"
        if layout in ("adjacency", "baskets"):
            pairs = read_lists(content, layout == "adjacency", bool(dialect.header), report)
            return replace(pairs, names=[f"{name}:token" for name in pairs.names])
        if (heading := layout.removesuffix("_blocks")) != layout:
            content = read_blocks(content, heading, report)
            roles = [
                replace(r, column=len(content.names)) if r.name == heading else r for r in roles
            ]
    return read_table(content, roles, dialect, report)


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
            if settings.split_dates == "auto":  # the reader has stopped if any column may be one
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
