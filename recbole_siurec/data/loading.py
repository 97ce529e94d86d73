"""A source's events, catalogue and user table, read and checked before torch is imported."""

import os
import time
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.catalog.table import Catalog, open_catalog, read_catalog, warn_of_gaps
from recbole_siurec.data.events import AMOUNT, ORDER, ORIGIN, POSITION, SESSION, SIGNAL
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.knowledge import KnowledgeGraph
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log
from recbole_siurec.data.logs.selection import Selection, select_events
from recbole_siurec.data.logs.visits import require_sequences
from recbole_siurec.data.roles.evidence import ColumnSample
from recbole_siurec.data.splits.by_date import plan_split_by_date
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.data.users.table import UserTable, read_user_table
from recbole_siurec.errors import InputError
from recbole_siurec.io.arrow_types import as_values
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.databases.urls import DatabaseTable, require_table
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.files import head_digest
from recbole_siurec.io.folders import find_shards
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table

TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None


def _source_without_files() -> DataSource:
    return DataSource({"all": pd.DataFrame()}, None)


@dataclass(frozen=True)
class LoadedData:
    """All that a RecBole data set is built from: a `Log`, and what was read beside it.

    A `DataSource` only says where the data is. This is that data in memory.

    Attributes:
        interactions: The rows to learn from, before RecBole's filters.
        catalog: The table of items, if there is one.
        user_table: The table of users, if there is one.
        timeline: Where a split by date cuts the rows.
        log: Under `split_dates`, every row that `interactions` were selected from. The run stores
            it for `update`.
        unwanted_items: The items that filters or dislikes removed. No catalogue brings them back.
        source: Where the side files are, such as NAME.item or NAME.kg.
        source_heads: Digests of how the input files start.
        forgotten: The people who were removed from the rows, as a run stores them.
        knowledge: A knowledge graph that comes from a run, and not from side files.
        is_stored: Whether the rows come from a run, and so have passed its row filters.
        is_final: Whether all the rows are for training, with none held out.
    """

    interactions: Log
    catalog: Catalog | None = None
    user_table: UserTable | None = None
    timeline: Timeline | None = None
    log: Log | None = None
    unwanted_items: TextIds = field(default_factory=lambda: np.zeros(0, object))
    source: DataSource = field(default_factory=_source_without_files)
    source_heads: list[str] = field(default_factory=list)
    forgotten: dict[str, Any] = field(default_factory=dict)
    knowledge: KnowledgeGraph | None = None
    is_stored: bool = False
    is_final: bool = False


def load_source(
    source: DataSource,
    settings: DataSettings,
    catalog: pd.DataFrame | None = None,
    user_table: pd.DataFrame | None = None,
) -> LoadedData:
    """Read a data set with its tables. Under `split_dates`, also select events and periods.

    Args:
        source: Where the interactions are.
        settings: How to read and split them.
        catalog: A table of items in memory, in place of the file that the settings name.
        user_table: A table of users in memory, likewise.
    """
    if settings.split_dates and source.is_split:
        raise InputError(
            "The data came split into train, valid and test, so it cannot be split by date. Give "
            "one file of all events, or use train without --split_dates."
        )
    named = {"catalog": settings.catalog, "user_table": settings.user_table, **source.side_tables}
    started = time.time()
    item_table = resolve_table(named["catalog"] if catalog is None else catalog, "catalog")
    user_rows = resolve_table(
        named["user_table"] if user_table is None else user_table, "user_table"
    )
    expected_items = None
    if item_table is not None:
        expected_items = cache(partial(read_catalog_keys, item_table, settings))
    log = read_interactions(source, settings, items=expected_items)

    loaded = LoadedData(log)
    if settings.split_dates:
        loaded = select_and_plan(log, log.report)
    if item_table is not None:
        known_items = pd.unique(loaded.interactions.items)
        item_catalog = read_catalog(item_table, known_items, settings, log.report, started=started)
        warn_of_gaps(item_catalog, known_items, log.report)
        loaded = replace(loaded, catalog=item_catalog)
    if user_rows is not None:
        known_users = pd.unique(loaded.interactions.users)
        users = read_user_table(user_rows, known_users, settings, log.report)
        loaded = replace(loaded, user_table=users)
    source_heads = digest_file_heads(*source.splits.values(), item_table, user_rows)
    return replace(loaded, source=source, source_heads=source_heads)


def select_and_plan(log: Log, report: ReadReport) -> LoadedData:
    """Select the events of a `log`, and plan its periods. The `report` is told what is left out.

    Raises:
        InputError: The log is too short for the lists that are to be learned, or has no order.
    """
    settings = log.settings
    selection = select_events(log, report)
    loaded = apply_selection(log, selection)
    if settings.requires_next_item:
        require_sequences(log[selection.is_event])
    if settings.predicts_next_item_only:  # it holds out events in its own way
        return replace(loaded, is_final=True)
    return replace(loaded, timeline=plan_split_by_date(loaded.interactions, settings))


def apply_selection(log: Log, selection: Selection) -> LoadedData:
    """Return a log's selected rows as the interactions to learn from.

    Args:
        log: All the rows. The interactions share its report.
        selection: What `select_events` chose among them.
    """
    settings = log.settings
    if not selection.is_event.any() and (log.column(SIGNAL) == Signal.FILTERED).any():
        raise InputError(f"No row passes val_interval: {settings.val_interval}.")
    log_only = [SIGNAL, AMOUNT, FILE, SESSION, POSITION, ORIGIN]
    fields = log.frame.columns.difference(log_only, sort=False)
    frame = log.frame.loc[selection.is_event, fields].reset_index(drop=True)
    if selection.times is not None:
        frame[settings.TIME_FIELD] = selection.times[selection.is_event]
    if ORDER in frame:
        orders = frame[ORDER].to_numpy()
        frame[ORDER] = np.where(orders < 0, -1, np.unique(orders, return_inverse=True)[1])
    rejected = {"user": log.users[selection.rejected], "item": log.items[selection.rejected]}
    interactions = replace(
        log,
        frame=frame,
        reading=replace(log.reading, repeats=selection.repeats),
        rejected=pd.DataFrame(rejected),
    )
    return LoadedData(interactions, log=log, unwanted_items=selection.unwanted_items)


def resolve_table(table: TableLike | DatabaseTable, key: str) -> Path | pd.DataFrame | Table | None:
    """Return the `table` that was given as `key`: in memory, as a path that exists, or None.

    A database's table is read here, once, so that all later steps see the same rows.
    """
    require_table(table, key)
    if isinstance(table, DatabaseTable):
        return table.read()
    if table is None or isinstance(table, pd.DataFrame):
        return table
    path = Path(table).expanduser()
    if not path.exists():
        raise InputError(f"{key}: there is no file {path}.")
    return path


def read_catalog_keys(source: Path | pd.DataFrame | Table, settings: DataSettings) -> pd.Index:
    """Return every value by which a catalogue might know an item: its ids, SKUs and titles.

    Args:
        source: The catalogue's file or table.
        settings: How to read it.
    """
    role = Role("item", settings.ITEM_ID_FIELD, required=False)
    table = open_catalog(source, role, settings, ReadReport())
    keys = [np.zeros(0, object)]
    for index in range(len(table.names)):
        column = ColumnSample(table, index)
        if column.could_be_id and 2 * len(column.distinct) > column.is_filled.sum():
            distinct = as_values(table.column(index)).drop_null().unique()
            keys.append(distinct.to_numpy(zero_copy_only=False))
    return pd.Index(np.concatenate(keys)).unique()


def digest_file_heads(*sources: object) -> list[str]:
    """Return a digest of the start of each file among the `sources`, and in their folders.

    A run keeps them to know its input files again, so that no list is written over one.
    """
    files: list[Path] = []
    for source in sources:
        if isinstance(source, Path):
            files += find_shards(source) if source.is_dir() else [source]
    return [head_digest(file) for file in files]
