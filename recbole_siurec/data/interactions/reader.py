"""The one reader of interactions, behind training, `inspect`, `update` and `--history`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.settings import evaluation_modes
from recbole_siurec.data.events import SIGNAL
from recbole_siurec.data.interactions.cleaning import mark_filtered, rows_to_keep, take_back_likes
from recbole_siurec.data.interactions.opening import (
    ExpectedIds,
    interaction_roles,
    open_interactions,
)
from recbole_siurec.data.interactions.table_reader import LogColumns, Requirements, TableReader
from recbole_siurec.data.logs.log import Log, no_pairs
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.time_units import SPREADSHEET_DAYS, to_seconds
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import merge_spellings
from recbole_siurec.storage.run_data import SPLITS

_MAX_TIED_SHARE = 0.1  # of the rows; more with a position twice are worth a warning


def read_interactions(
    source: DataSource,
    settings: DataSettings | Mapping[str, Any],
    require_fields: bool = True,
    earlier: Reading | None = None,
    items: ExpectedIds | None = None,
    of_sessions: bool = False,
) -> Log:
    """Read the rows that RecBole's filters will see. Of a repeated pair, one that passes stays.

    Args:
        source: One file, folder or DataFrame, or one for each split.
        settings: How to read it.
        require_fields: False for a history. A filter's missing column is then a warning and not an
            error, no time is needed, and guests are left out.
        earlier: A run's reading, which a later file follows.
        items: Gives ids that the item column is expected to hold, such as a catalogue's.
        of_sessions: Whether the rows are what visitors are doing now. Their visits and positions
            are then read, and guests are kept.
    """
    if not isinstance(settings, DataSettings):
        settings = DataSettings.from_values(settings)
    report = ReadReport(warnings=list(source.warnings))
    requirements = _requirements(settings, source.is_split, require_fields, earlier)
    if of_sessions:
        requirements = replace(requirements, reads_visits=True, keeps_guests=True)
    roles = interaction_roles(settings, earlier, items, requirements.needs_time)

    tables: dict[str, Table] = {}
    table_columns = []
    readings = []
    feature_types: dict[str, str] = {}
    for split, path in source.splits.items():
        beside_a_table = "train" in tables and not tables["train"].named
        table = open_interactions(path, settings, roles, beside_a_table, report)
        reader = TableReader(table, settings, requirements, earlier, report)
        table_columns.append(reader.read())
        missing_fields = requirements.fields - reader.columns.keys()
        _check_missing_fields(table, missing_fields, settings, require_fields, report)
        readings.append(reader.reading())
        feature_types |= reader.feature_types
        # Later messages need only the table's name and line numbers, so its cells are freed.
        tables[split] = replace(table, column=pa.table({}).column)
        del table, reader
        pa.default_memory_pool().release_unused()

    columns = _concatenate(table_columns, settings, report)
    rejected = no_pairs() if settings.split_dates else take_back_likes(columns, settings, report)
    is_kept, sizes = rows_to_keep(columns, tables, settings, report)
    if not settings.split_dates:
        columns.pop(SIGNAL, None)
    for field in columns:  # in place, so that only one column at a time is held twice
        columns[field] = np.asarray(columns[field][is_kept])
    frame = pd.DataFrame(columns, copy=False)

    reading = readings[0]
    if "position" in reading.columns and settings.TIME_FIELD in frame:
        frame = _sort_by_position(frame, settings, list(sizes.values()), report)
    if settings.split_dates:
        mark_filtered(frame, settings)
        reading = replace(reading, calendar=_convert_times(frame, settings, earlier, report))
    if settings.time_format and settings.TIME_FIELD not in frame:
        report.warnings.append("time_format has no effect: no time is read. See --time_column.")
    return Log(
        frame,
        settings,
        calendar=bool(reading.calendar),
        report=report,
        reading=reading,
        rejected=rejected,
        feature_types=feature_types,
        split_sizes=[sizes.get(split, 0) for split in SPLITS] if source.is_split else None,
    )


def splits_by_time(settings: DataSettings) -> bool:
    """Return whether the split that the `settings` ask for depends on the rows' times."""
    eval_args = settings.eval_args
    return eval_args["order"] == "TO" or "TS" in eval_args["split"] or bool(settings.split_dates)


def needed_fields(settings: DataSettings, is_split: bool) -> set[str]:
    """Return the fields that filters, the split and the evaluation use, whatever `load_col` says.

    Args:
        settings: The run's settings.
        is_split: Whether the data came split, and so needs no time.
    """
    fields = {*(settings.val_interval or ()), *(settings.threshold or ())}
    if splits_by_time(settings) and not is_split and settings.TIME_FIELD:
        fields.add(settings.TIME_FIELD)
    if _needs_label_column(settings):
        fields.add(settings.LABEL_FIELD)
    return fields


def _needs_label_column(settings: DataSettings) -> bool:
    """Return whether the evaluation needs labels, and no threshold makes them."""
    return "labeled" in evaluation_modes(settings.eval_args).values() and not settings.threshold


def _requirements(
    settings: DataSettings, is_split: bool, require_fields: bool, earlier: Reading | None
) -> Requirements:
    run_has_times = earlier is None or "time" in earlier.columns
    is_by_order = settings.eval_args["order"] == "TO" and "TS" not in settings.eval_args["split"]
    # With labels, the negative rows are what the model learns from too.
    has_labels = bool(settings.threshold) or _needs_label_column(settings)
    return Requirements(
        fields=frozenset(needed_fields(settings, is_split)),
        needs_flagged_columns=require_fields,
        needs_time=splits_by_time(settings) and not is_split and require_fields and run_has_times,
        needs_order="position" in earlier.columns if earlier else is_by_order,
        reads_signals=settings.dislikes == "drop" and not has_labels,
        reads_visits=bool(settings.split_dates) and settings.predict != "next_period",
        keeps_guests=require_fields,
    )


def _check_missing_fields(
    table: Table,
    missing: frozenset[str],
    settings: DataSettings,
    required: bool,
    report: ReadReport,
) -> None:
    """Stop at a needed field that the table lacks, unless a side file may have it."""
    has_side_files = bool(set(settings.load_col or ["user"]) - {"inter", "kg", "link"})
    graph_fields = {
        settings.HEAD_ENTITY_ID_FIELD,
        settings.RELATION_ID_FIELD,
        settings.TAIL_ENTITY_ID_FIELD,
    }
    for field in sorted(missing - graph_fields):
        if not required:
            if field in (settings.val_interval or ()):
                report.warnings.append(
                    f"{table.label} has no column {field}, so it is not filtered."
                )
        elif field == settings.TIME_FIELD and splits_by_time(settings):
            # "auto" can split at random. The reader has stopped if any column may be the time.
            if settings.split_dates != "auto":
                raise InputError(
                    f"{table.source}: the split is by time, but no column is clearly the time of "
                    f"an event. Choose among {', '.join(table.names)} with --time_column."
                )
        elif field == settings.LABEL_FIELD and _needs_label_column(settings):
            raise InputError(
                f"{table.source}: eval_args.mode=labeled needs labels, and there is no column "
                f"{field}. Name theirs with --LABEL_FIELD, or make them with --threshold.rating=4."
            )
        elif not has_side_files or field in (settings.threshold or ()):
            names = list(map(table.name_of, range(len(table.names))))
            raise InputError(
                f"{table.source} has no column {field} to filter by.{suggestion(field, names)}"
            )


def _concatenate(
    table_columns: list[LogColumns], settings: DataSettings, report: ReadReport
) -> LogColumns:
    """Return the columns that all tables have, end to end. To save memory, it takes them out."""
    role_of_field = {settings.USER_ID_FIELD: "user", settings.ITEM_ID_FIELD: "item"}
    joined: LogColumns = {}
    for field in list(table_columns[0]):
        if not all(field in columns for columns in table_columns):
            continue
        pieces = [columns.pop(field) for columns in table_columns]
        if field in role_of_field:
            joined[field] = merge_spellings(pieces, role_of_field[field], report)
        else:
            joined[field] = np.concatenate(pieces)
    return joined


def _sort_by_position(
    frame: pd.DataFrame, settings: DataSettings, sizes: list[int], report: ReadReport
) -> pd.DataFrame:
    """Return the rows in the order of their positions, which are no times and so are taken out.

    Args:
        frame: The rows, with the positions in the field of the time.
        settings: The names of the fields.
        sizes: How many rows each table gave. A table's rows stay together.
        report: Is warned if the positions do not tell a user's events apart.
    """
    n_tied = frame.duplicated([settings.USER_ID_FIELD, settings.TIME_FIELD]).sum()
    if n_tied > _MAX_TIED_SHARE * len(frame) and len(sizes) == 1:
        report.warnings.append(
            f"{n_tied:,} of {len(frame):,} rows have the position of another row of their user. If "
            "the positions start anew in each session, name the sessions with --user_column."
        )
    positions = frame.pop(settings.TIME_FIELD).to_numpy()
    table_of_row = np.repeat(np.arange(len(sizes)), sizes)
    return frame.iloc[np.lexsort((positions, table_of_row))].reset_index(drop=True)


def _convert_times(
    frame: pd.DataFrame, settings: DataSettings, earlier: Reading | None, report: ReadReport
) -> bool:
    """Turn the frame's times into seconds since 1970 if they are dates, and return whether so."""
    if settings.TIME_FIELD not in frame:
        return False
    times = frame[settings.TIME_FIELD].to_numpy()
    seconds, unit = to_seconds(times)
    # A run's plain numbers may have grown into the range of a spreadsheet's days.
    if earlier and earlier.calendar is False and unit == SPREADSHEET_DAYS:
        seconds = times.astype(np.float64)
        unit = None
    frame[settings.TIME_FIELD] = seconds
    if unit != "seconds":
        report.decisions.append(f"The times are taken as {unit or 'plain numbers, not as dates'}.")
    return unit is not None
