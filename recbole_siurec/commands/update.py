"""`update()`: a run, with more events and items, under the choices that it has already made."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.commands.fit import Catalog
from recbole_siurec.commands.later_events import join_later
from recbole_siurec.commands.train import require_command
from recbole_siurec.config.data_settings import READER_KEYS, DataSettings
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.config.settings import Settings, require_one_process
from recbole_siurec.data.catalog.table import Catalog as ReadCatalog
from recbole_siurec.data.catalog.table import read_catalog, warn_of_gaps
from recbole_siurec.data.events import WEIGHT
from recbole_siurec.data.interactions.reader import Interactions, no_pairs
from recbole_siurec.data.knowledge import CATALOG_PREFIX, Knowledge
from recbole_siurec.data.loading import (
    Loaded,
    LoadedSource,
    catalog_keys,
    catalog_source,
    events_of_log,
    heads_of,
)
from recbole_siurec.data.logs.log import select_events
from recbole_siurec.data.splits.by_date import timeline_of
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.runs.run_files import RunFiles
from recbole_siurec.io.datasets.source import Source, locate
from recbole_siurec.io.report import Report
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

# A ranker is outgrown by a log with so many times its events, or so many periods after it.
_GROWTH = 1.5
_PERIODS = 8


def update(
    run: str | os.PathLike[str],
    events: Any = None,
    *,
    catalog: Catalog = None,
    model: Model | None = None,
    sources: Model | Sequence[Model] | None = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train on a run's events and these, into a new folder, and return its `result.json`.

    Events that the run already has are not counted again. `catalog`'s rows replace or join the
    run's. Once the log has outgrown `Auto`'s ranker, it is fitted and tested again.
    `model` is the code of your own model, and `sources` that of your own sources of `Auto`. The
    settings are the reader's and the machine's.
    """
    started, folder = time.perf_counter(), JobFolder(run_folder.RUN, output, resume)
    if events is None and catalog is None:
        raise InputError("update needs --events, --catalog or both.")
    allowed = {*READER_KEYS, *MachineSettings.model_fields}
    for key in settings.keys() - allowed:
        raise InputError(
            f"update keeps the run's settings, so it has no --{key}.{suggestion(key, allowed)}"
        )
    if output is not None and Path(output).resolve() == Path(run).resolve():
        raise InputError(
            "update writes a new folder, and leaves the run as it is: choose --output."
        )
    require_command(folder, "update")
    folder.check()
    old = RunFiles(Path(run), model)
    _require_updatable(old)
    machine = {key: value for key, value in settings.items() if key not in READER_KEYS}
    own = {"refit": True, "nproc": 1, "world_size": -1, "tensorboard": None, "log_wandb": False}
    resolved = _with_code(old.settings, sources).for_later_events().updated(own | machine, "update")
    require_one_process(resolved, "update")
    source = None if events is None else locate(events, resolved.data.data_path)
    reader = {key: value for key, value in settings.items() if key in READER_KEYS}
    loaded, added = _load(old, resolved.data, source, catalog_source(catalog), reader)
    facts = {"added": added, "updates": old.result.get("updates", 0) + 1}
    anew = _fitted_again(old, resolved, loaded)

    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.commands.stages.update import FitAgainStages, UpdateStage
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.training.setup import TrainingSetup

    options: dict[str, Any]
    if anew:
        resolved, loaded = anew
        options = {"stages": FitAgainStages, "facts": facts | {"fitted_again": True}}
    else:
        resolved = resolved.updated(run_folder.choices_of(old.result), "update")
        facts |= {"fitted_again": False, "fitted_on": _fitted_on(old)}
        options = {"stages": UpdateStage, "facts": facts, "old": old}
    whole = LoadedSource({"all": loaded.interactions.frame}, None, loaded=loaded)
    parts = Splits.read(build_config(resolved), whole)
    return train_into(folder, TrainingSetup(resolved, parts), parts, started, **options)


def _with_code(settings: Settings, sources: Model | Sequence[Model] | None) -> Settings:
    """Return the run's settings with the code of the user's own sources, which it must not lack."""
    with_code = settings.with_flags({} if sources is None else {"sources": sources}, "update")
    if with_code.values.get("sources") != settings.values.get("sources"):
        raise InputError("update keeps the run's sources, so --sources only names your own code.")
    return with_code


def _require_updatable(run: RunFiles) -> None:
    entry = run.settings.model
    if entry.source == "outside" and not entry.given:
        raise InputError(entry.how_to_give)
    if not entry.abilities.learns_from_pairs or "baskets" in run.result:
        raise InputError("update takes runs of general and knowledge-graph models, made for users.")
    if run.data.tables.keys() - {"kg"} or "labeled" in run.result["mode"].values():
        raise InputError("update cannot add to a run with labels, or with .user or .item files.")


def _load(
    run: RunFiles,
    settings: DataSettings,
    source: Source | None,
    table: Path | pd.DataFrame | None,
    reader: dict[str, Any],
) -> tuple[Loaded, dict[str, int]]:
    """Return the old and the new events with the catalogue, and the counts of what is new."""
    if table is not None and not run.catalog and run.settings.model.abilities.has_ranker:
        raise InputError("catalog: this run's ranker was taught without one. Use fit to add it.")
    new_items = None if table is None else catalog_keys(table, settings).to_numpy()
    joined = join_later(run, settings, source, reader, new_items)
    ids = dict.fromkeys((settings.USER_ID_FIELD, settings.ITEM_ID_FIELD), "token")
    data = Interactions(joined.log.frame, ids, None, joined.report, run.reading, no_pairs())
    loaded = events_of_log(joined.log, joined.selection, data)
    frame = loaded.interactions.frame
    if WEIGHT in frame and (frame[WEIGHT] == 1).all():
        del frame[WEIGHT]
    known = frame[settings.ITEM_ID_FIELD].unique()
    if items := _catalog(run, table, known, joined.report):
        warn_of_gaps(items, known, joined.report)
    listed = pd.Index(items.id_list if items else []).difference(loaded.unwanted_items)
    added = {
        "events": int((joined.selection.is_event & joined.is_later).sum()),
        "users": len(pd.Index(frame[settings.USER_ID_FIELD].unique()).difference(run.user_ids)),
        "items": len(listed.union(known).difference(run.item_ids)),
    }
    heads = heads_of(*(source.parts.values() if source else ()), table)
    loaded = replace(
        loaded,
        catalog=items,
        timeline=run.timeline,
        log=loaded.log if settings.split_dates else None,
        source_heads=list(dict.fromkeys([*run.data.source_heads, *heads])),
        knowledge=_graph(run),
        is_stored=True,
        is_final=True,
    )
    return loaded, added


def _catalog(
    run: RunFiles, table: Path | pd.DataFrame | None, known: Any, report: Report
) -> ReadCatalog | None:
    if table is None:
        return run.catalog
    if not run.catalog:
        return read_catalog(table, known, run.settings.data, report)
    known = pd.unique(np.append(known, run.catalog.id_list))
    return run.catalog.updated(read_catalog(table, known, run.settings.data, report, adds=True))


def _fitted_on(run: RunFiles) -> dict[str, float]:
    """Return the number of events, and their last time, when the run's choices were last made."""
    if run.result.get("fitted_again") is False:
        return run.result["fitted_on"]
    return {"events": sum(len(run.events_of(part)) for part in SPLITS), "until": run.latest_time}


def _fitted_again(
    run: RunFiles, settings: Settings, loaded: Loaded
) -> tuple[Settings, Loaded] | None:
    """Return what to fit anew, if the run is a `fit` of `Auto` that its log has outgrown."""
    if not settings.model.abilities.has_ranker or "comparison" not in run.result or not loaded.log:
        return None
    frame, before = loaded.interactions.frame, _fitted_on(run)
    has_grown = len(frame) >= _GROWTH * before["events"]
    is_old = run.timeline is not None and (
        frame[settings.data.TIME_FIELD].max() - before["until"] >= _PERIODS * run.timeline.period
    )
    if not has_grown and not is_old:
        return None
    settings = settings.updated({"split_dates": "auto"}, "update")
    if "repeats" not in settings.chosen:
        settings = settings.updated({"repeats": "auto"}, "update")
    log, report = replace(loaded.log, settings=settings.data), Report()
    events = events_of_log(log, select_events(log, report), loaded.interactions).interactions
    try:
        timeline = timeline_of(events, settings.data)
    except InputError as error:  # the next update tries again
        events.report.warnings.append(f"The ranker cannot be fitted again yet. {error}")
        return None
    events.report.decisions += report.decisions
    events.report.decisions.append(
        f"The ranker was fitted to {pluralise(int(before['events']), 'event')}, and the log has "
        "outgrown it, so everything is chosen and tested again."
    )
    loaded = replace(loaded, interactions=events, timeline=timeline, is_final=False)
    return settings.for_log(events.reading), loaded


def _graph(run: RunFiles) -> Knowledge | None:
    """The run's own triples, without those that the catalogue gave or RecBole added."""
    settings, table = run.settings.data, run.data.tables.get("kg")
    if table is None:
        return None
    fields = (
        settings.HEAD_ENTITY_ID_FIELD,
        settings.RELATION_ID_FIELD,
        settings.TAIL_ENTITY_ID_FIELD,
    )
    own = slice(len(table[fields[0]]) // (2 if settings.kg_reverse_r else 1))
    triples = pd.DataFrame({x: run.data.ids[x].astype(object)[table[x][own]] for x in fields})
    triples = triples[~triples[fields[1]].str.startswith(CATALOG_PREFIX)].reset_index(drop=True)
    return Knowledge(triples, dict(run.data.links)) if len(triples) else None
