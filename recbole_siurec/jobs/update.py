"""`update()`: a run, with more events and items, under the choices that it has already made."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.config.catalog import Model
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.config.settings import require_one_process
from recbole_siurec.data.catalog import Catalog as ReadCatalog
from recbole_siurec.data.catalog import read_catalog, warn_of_gaps
from recbole_siurec.data.events import WEIGHT, Events
from recbole_siurec.data.files import head_digest
from recbole_siurec.data.interactions import Interactions
from recbole_siurec.data.knowledge import CATALOG_PREFIX, Knowledge
from recbole_siurec.data.reading import Reading, ReadSource
from recbole_siurec.data.report import Report, counted
from recbole_siurec.data.source import PARTS, Source, locate
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.jobs.fit import Catalog
from recbole_siurec.jobs.train import require_command
from recbole_siurec.serving.later_events import read_later
from recbole_siurec.serving.run_files import RunFiles
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output


def update(
    run: str | os.PathLike[str],
    events: Any = None,
    *,
    catalog: Catalog = None,
    model: Model | None = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train on a run's events and these, into a new folder, and return its `result.json`.

    Events that the run already has are not counted again. `catalog`'s rows replace or join the
    run's. `model` is the code of your own model; the settings are the reader's and the machine's.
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
    own = {"refit": True, "nproc": 1, "world_size": -1, "tensorboard": None}
    resolved = old.settings.updated(run_folder.choices_of(old.result) | own | machine, "update")
    require_one_process(resolved, "update")
    source = Source({}, None) if events is None else locate(events, resolved.data.data_path)
    reader = {key: value for key, value in settings.items() if key in READER_KEYS}
    reading, rejected, added = _joined(old, source, catalog, reader)

    from recbole_siurec.data.parts import Parts
    from recbole_siurec.jobs.run_folder import train_into
    from recbole_siurec.jobs.update_stage import UpdateStage
    from recbole_siurec.models.registry import build_config
    from recbole_siurec.training.assembly import Assembly

    whole = ReadSource({"all": reading.interactions.frame}, None, reading=reading)
    parts = Parts.read(build_config(resolved), whole)
    for part in parts.named().values():
        part.rejected, part.source_heads = rejected, old.data.source_heads + _heads(source)
    training = Assembly(resolved, parts)
    return train_into(folder, training, parts, started, stages=UpdateStage, old=old, added=added)


def _heads(source: Source) -> list[str]:
    return [head_digest(part) for part in source.parts.values() if isinstance(part, Path)]


def _require_updatable(run: RunFiles) -> None:
    entry = run.settings.model
    if entry.source == "outside" and not entry.given:
        raise InputError(entry.how_to_give)
    if entry.family not in ("general", "knowledge") or "baskets" in run.result:
        raise InputError("update takes runs of general and knowledge-graph models, made for users.")
    if run.data.tables.keys() - {"kg"} or "labeled" in run.result["mode"].values():
        raise InputError("update cannot add to a run with labels, or with .user or .item files.")


def _stored_rows(run: RunFiles) -> pd.DataFrame:
    settings = run.settings.data
    fields = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, settings.TIME_FIELD, WEIGHT
    events = Events.joined(*map(run.events_of, PARTS))
    columns = run.user_ids[events.users], run.item_ids[events.items], events.times, events.weights
    frame = pd.DataFrame(dict(zip(fields, columns, strict=True)))
    return frame if run.latest_time else frame.drop(columns=settings.TIME_FIELD)


def _without_known(new: pd.DataFrame, old: pd.DataFrame, run: RunFiles, report: Report) -> Any:
    """An export often overlaps the one before. Without times, a repeat looks like an overlap."""
    keys = [field for field in old if field != WEIGHT]
    if not run.latest_time and run.settings.data.allows_repeats:
        return new
    overlap = old[old[keys[2]] >= new[keys[2]].min()] if run.latest_time else old
    seen = pd.concat(
        [overlap[keys].drop_duplicates().assign(old=True), new[keys].assign(old=False)]
    )
    is_known = seen.groupby(keys)["old"].transform("any").to_numpy()[len(seen) - len(new) :]
    if is_known.any():
        report.warnings.append(f"Left out {counted(is_known.sum(), 'event')} that the run has.")
    return new[~is_known]


def _joined(
    run: RunFiles, source: Source, catalog: Catalog, reader: dict[str, Any]
) -> tuple[Reading, tuple[Any, Any], dict[str, int]]:
    """All the rows, the pairs that the filters removed, and the counts of what is new."""
    settings, frame, report = run.settings.data, _stored_rows(run), Report()
    user, item, before = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD, len(frame)
    rejected = pd.DataFrame({user: [], item: []})
    if stored := run.data.rejected:
        rows, columns = stored["items"].nonzero()
        rejected = pd.DataFrame({user: stored["users"][rows], item: run.item_ids[columns]})
    if source.parts:
        later, failing = read_later(run, source, reader)
        report, rejected = later.report, pd.concat([rejected, failing])
        new = _without_known(later.frame, frame, run, report)
        frame = pd.concat([frame, new], ignore_index=True).fillna({WEIGHT: 1})
    if (frame[WEIGHT] == 1).all():
        del frame[WEIGHT]
    known = frame[item].unique()
    if items := _catalog(run, catalog, known, report):
        warn_of_gaps(items, known, report)
    types = {field: "token" if field in (user, item) else "float" for field in frame}
    every = np.append(known, items.id_list if items else [])
    added = {
        "events": len(frame) - before,
        "users": len(pd.Index(frame[user].unique()).difference(run.user_ids)),
        "items": len(pd.Index(every).difference(run.item_ids)),
    }
    reading = Reading(
        Interactions(frame, types, None, report), items, run.timeline, _graph(run), True
    )
    return reading, (rejected[user].to_numpy(str), rejected[item].to_numpy(str)), added


def _catalog(run: RunFiles, given: Catalog, known: Any, report: Report) -> ReadCatalog | None:
    if given is None:
        return run.catalog
    if not run.catalog and "engine" in run.fitted:
        raise InputError("catalog: this run's ranker was taught without one. Use fit to add it.")
    table = given if isinstance(given, pd.DataFrame) else Path(given).expanduser()
    if isinstance(table, Path) and not table.exists():
        raise InputError(f"catalog: there is no file {table}.")
    if not run.catalog:
        return read_catalog(table, known, run.settings.data, report)
    known = pd.unique(np.append(known, run.catalog.id_list))
    return run.catalog.updated(read_catalog(table, known, run.settings.data, report, adds=True))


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
