"""A source's events and its catalogue, read and checked before torch is imported."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog import Catalog, read_catalog, warn_of_gaps
from recbole_siurec.data.interactions import Interactions, read_interactions
from recbole_siurec.data.knowledge import Knowledge
from recbole_siurec.data.log_split import timeline_of
from recbole_siurec.data.source import Source
from recbole_siurec.data.timeline import Timeline
from recbole_siurec.errors import InputError


@dataclass(frozen=True)
class Reading:
    interactions: Interactions
    catalog: Catalog | None
    timeline: Timeline | None
    knowledge: Knowledge | None = None  # a graph that is not in files
    is_final: bool = False  # then the rows are filtered already, and all of them are for training


@dataclass(frozen=True)
class ReadSource(Source):
    """A source that need not be read again."""

    reading: Reading | None = None

    @classmethod
    def of(cls, source: Source, reading: Reading) -> "ReadSource":
        return cls(source.parts, source.prefix, source.warnings, reading)


def read_source(
    source: Source, settings: DataSettings, catalog: pd.DataFrame | None = None
) -> Reading:
    """`catalog` stands in for the file that the settings name."""
    if isinstance(source, ReadSource) and source.reading:
        return source.reading
    given = Path(settings.catalog).expanduser() if catalog is None and settings.catalog else catalog
    if isinstance(given, Path) and not given.exists():
        raise InputError(f"catalog: there is no file {given}.")
    data, items = read_interactions(source, settings), None
    timeline = timeline_of(data, settings) if settings.split_dates else None
    if given is not None:
        known = data.frame[settings.ITEM_ID_FIELD].unique()
        items = read_catalog(given, known, settings, data.report)
        warn_of_gaps(items, known, data.report)
    return Reading(data, items, timeline)
