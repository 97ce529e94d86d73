"""A source's events and its catalogue, read and checked before torch is imported."""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.table import Catalog, open_catalog, read_catalog, warn_of_gaps
from recbole_siurec.data.events import AMOUNT, ORDER, SIGNAL
from recbole_siurec.data.interactions.reader import Interactions, read_interactions
from recbole_siurec.data.knowledge import Knowledge
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log, Selection, select_events
from recbole_siurec.data.roles.evidence import Contents
from recbole_siurec.data.splits.by_date import timeline_of
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.columns import as_values
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.files import head_digest
from recbole_siurec.io.folders import shards_in
from recbole_siurec.io.report import Report


@dataclass(frozen=True)
class Loaded:
    """All that a data set is built from."""

    interactions: Interactions
    catalog: Catalog | None = None
    timeline: Timeline | None = None
    log: Log | None = None  # under `split_dates`, every row that the events were chosen from
    # The items that the filters or the users' dislikes removed. No catalogue brings them back.
    unwanted_items: NDArray[np.object_] = field(default_factory=lambda: np.zeros(0, object))
    source_heads: list[str] = field(default_factory=list)  # digests of how the files start
    knowledge: Knowledge | None = None  # a graph that is not in files
    is_stored: bool = False  # whether the rows come from a run, and have passed its row filters
    is_final: bool = False  # whether all of them are for training


@dataclass(frozen=True)
class LoadedSource(Source):
    """A source that need not be read again."""

    loaded: Loaded | None = None

    @classmethod
    def of(cls, source: Source, loaded: Loaded) -> "LoadedSource":
        return cls(source.parts, source.prefix, source.warnings, loaded)


def catalog_source(catalog: str | Path | pd.DataFrame | None) -> Path | pd.DataFrame | None:
    """Return the catalogue as a table in memory, or as a path that exists."""
    if catalog is None or isinstance(catalog, pd.DataFrame):
        return catalog
    path = Path(catalog).expanduser()
    if not path.exists():
        raise InputError(f"catalog: there is no file {path}.")
    return path


def catalog_keys(source: Path | pd.DataFrame, settings: DataSettings) -> pd.Index:
    """Return every value by which a catalogue might know an item: its ids, SKUs and titles."""
    table = open_catalog(
        source, Role("item", settings.ITEM_ID_FIELD, required=False), settings, Report()
    )
    keys = [np.zeros(0, object)]
    for index in range(len(table.names)):
        column = Contents(table, index)
        if column.could_be_id and 2 * len(column.distinct) > column.is_filled.sum():
            keys.append(as_values(table.column(index)).drop_null().unique().to_numpy(False))
    return pd.Index(np.concatenate(keys)).unique()


def heads_of(*sources: Path | pd.DataFrame | None) -> list[str]:
    """Return the digests by which these files are known again, so that no list overwrites one."""
    paths = [source for source in sources if isinstance(source, Path)]
    files = [file for path in paths for file in (shards_in(path) if path.is_dir() else [path])]
    return list(map(head_digest, files))


def load_source(
    source: Source, settings: DataSettings, catalog: pd.DataFrame | None = None
) -> Loaded:
    """Read a data set. `catalog` stands in for the file that the settings name."""
    if isinstance(source, LoadedSource) and source.loaded:
        return source.loaded
    if settings.split_dates and source.is_split:
        raise InputError(
            "The data came split into train, valid and test, so it cannot be split by date. Give "
            "one file of all events, or use train without --split_dates."
        )
    table = catalog_source(settings.catalog if catalog is None else catalog)
    expected = None if table is None else cache(partial(catalog_keys, table, settings))
    data = read_interactions(source, settings, items=expected)
    loaded = Loaded(data)
    if settings.split_dates:
        log = Log(data.frame, settings, data.calendar)
        loaded = events_of_log(log, select_events(log, data.report), data)
        loaded = replace(loaded, timeline=timeline_of(loaded.interactions, settings))
    if table is not None:
        known = loaded.interactions.frame[settings.ITEM_ID_FIELD].unique()
        items = read_catalog(table, known, settings, data.report)
        warn_of_gaps(items, known, data.report)
        loaded = replace(loaded, catalog=items)
    return replace(loaded, source_heads=heads_of(*source.parts.values(), table))


def events_of_log(log: Log, selection: Selection, data: Interactions) -> Loaded:
    """Return the selected events as interactions, with the report, types and reading of `data`."""
    settings, rows = log.settings, selection.is_event
    if not rows.any() and (log.column(SIGNAL) == Signal.FILTERED).any():
        raise InputError(f"No row passes val_interval: {settings.val_interval}.")
    frame = log.frame.loc[rows, log.frame.columns.difference([SIGNAL, AMOUNT, FILE], sort=False)]
    frame = frame.reset_index(drop=True)
    if selection.times is not None:
        frame[settings.TIME_FIELD] = selection.times[rows]
    if ORDER in frame:
        orders = frame[ORDER].to_numpy()
        frame[ORDER] = np.where(orders < 0, -1, np.unique(orders, return_inverse=True)[1])
    rejected = {"user": log.users[selection.rejected], "item": log.items[selection.rejected]}
    events = replace(
        data,
        frame=frame,
        types={name: data.types.get(name, "float") for name in frame},
        reading=replace(data.reading, repeats=selection.repeats),
        rejected=pd.DataFrame(rejected),
    )
    return Loaded(events, log=log, unwanted_items=selection.unwanted_items)
