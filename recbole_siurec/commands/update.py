"""`update()`: a run with more events and items, under the choices that it has already made.

Whatever needs torch is imported only once the input has been read, so that a mistake is told at
once.
"""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recbole_siurec.commands.catalog_update import CatalogUpdate
from recbole_siurec.commands.later_events import JoinedLog, join_later_events
from recbole_siurec.commands.live_inputs import (
    LiveInputs,
    StoreLike,
    as_store,
    find_stores,
    refuse_reader_flags,
)
from recbole_siurec.commands.publish import RESULT_KEY, update_and_publish
from recbole_siurec.commands.publishing.limits import LimitsLike
from recbole_siurec.commands.stored_knowledge import restore_knowledge_graph
from recbole_siurec.commands.train import require_command
from recbole_siurec.config.data_settings import READER_KEYS, DataSettings
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.config.settings import Settings, require_one_process
from recbole_siurec.data.catalog.table import warn_of_gaps
from recbole_siurec.data.events import WEIGHT
from recbole_siurec.data.loading import (
    LoadedData,
    TableLike,
    apply_selection,
    digest_file_heads,
    read_catalog_keys,
    resolve_table,
    select_and_plan,
)
from recbole_siurec.data.users.table import UserTable, open_user_rows
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.query import Ids
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.io.databases.urls import DatabaseTable, take_tables
from recbole_siurec.io.datasets.source import DataSource, locate
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.live.bulk import StoreEvents
from recbole_siurec.live.forgotten_people import ForgottenPeople
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits

logger = logging.getLogger(__name__)

# A log has outgrown its ranker when it has this many times the events that the ranker was fitted
# to, or when this many periods have passed since.
_OUTGROWN_AT_GROWTH = 1.5
_OUTGROWN_AFTER_PERIODS = 8
# An update trains on everything, in one process, and does not report where the old run did.
_UPDATE_SETTINGS = {
    "refit": True,
    "nproc": 1,
    "world_size": -1,
    "tensorboard": None,
    "log_wandb": False,
}


def update(
    run: str | os.PathLike[str],
    events: str | os.PathLike[str] | pd.DataFrame | None = None,
    *,
    catalog: TableLike = None,
    user_table: TableLike = None,
    forget: Ids | None = None,
    store: StoreLike | None = None,
    model: Model | None = None,
    sources: Model | Sequence[Model] | None = None,
    output: Output = None,
    resume: bool = False,
    publish: str | os.PathLike[str] | None = None,
    limits: LimitsLike = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train on a run's events and on later ones, into a new folder. The run stays as it is.

    The settings that the run chose are kept, and so are its test's figures. Only when the log has
    grown by half since `fit` made a run of `Auto`, or eight periods have passed, is everything
    chosen and tested again, which takes as long as `fit`. A catalogue alone that changes only
    numbers and filter-only columns is taken without any training.

    A file of events is read as the run's first file was:

    - An empty file, as on a day without sales, is no error.
    - A row with the user, item and time of one that the run has counts once. Without times, the
      position or the order tells rows apart; without those, a repeat is taken for an overlap.
    - Returns, dislikes, robots and wrong dates are treated as in `fit`. A run of `fit` keeps every
      row, so a return finds its purchase in any earlier file.
    - A file is refused if it has hardly any known item, users of another form, swapped columns, ids
      that lost their leading zeros, or only dates far from the run's. So is one whose times lack
      the zone offsets that the run's had, or the reverse.

    From a store of live events, those after the run's mark, `live_events` in its result, are taken.
    The server may go on writing meanwhile.

    - An event without a user belongs to whoever signs in during its session, or else to a guest.
    - A kind of event counts as in the run's log, and an event without a kind always counts. Views,
      clicks and carts are left out, with a warning, if the log has only purchases. If the log does
      not show what its rows are, they are left out if the store has purchases too, unless the log
      has order within visits. To learn from views, `fit` on a log that has them.
    - Live events have no quantity, so under `weight_column` alone they get the median weight.
    - The store and exports may be mixed in any order. A live event and an export's row are one
      event if they have the same user and item and lie within a minute, or on one day if the export
      has only days. An export's local time is allowed for. An event counts twice if the times are
      plain numbers, or if the export knows a guest by another id than the session's.
    - An event that is dated after its arrival, or before the log began, counts as of its arrival. A
      pause of over 14 days before live events counts as one hour, so that a run from an old export
      does not learn its trends from the first few clicks alone.

    Someone who is forgotten leaves the new run's log, ids and user table. Older runs, exports,
    written lists and backups still hold them, and you must delete those. `fit` on a file knows of
    no earlier request, so follow it with an update that is given the `store`. The run keeps the
    time of the request and a hash of the id, from which a short id can be guessed. Later events
    under that id are a new person's if they are dated after the request, by 14 hours in a file
    whose times have no zone. Any other row with that id stays out, also in a user table.

    Args:
        run: The run's folder.
        events: The later events, as a file, a DataFrame or a store of live events. Those that the
            run already has are not counted again.
        catalog: Cells that replace those of the run's catalogue, and rows that join it, as a file
            or a DataFrame. A column that it lacks keeps its cells.
        user_table: Rows that replace those of the run's user table or join them, likewise. It must
            have the columns that the run uses.
        forget: The users to remove from the store, from the new run and from all later ones: an id,
            ids with commas between them, a list, or a file. An id that is no user's may be that of
            a guest's session.
        store: The store of live events, whose deleted users are removed too. It need not be given
            if it is `events`, or lies beside `run` under its default name.
        model: The class of your own model, or its `FILE.py:Class`, if the run is of one.
        sources: The code of your own sources of `Auto`, if the run has any.
        output: The new folder. By default it is made under `saved/`.
        resume: Whether to go on with an unfinished update in `output`. From a store it takes the
            events that it began with, and it starts anew if someone in them was deleted since.
        publish: A symbolic link, which is moved to the new run if that passes the checks against
            the run that the link serves. It is made if it does not exist. The function `publish`
            describes the checks. Of two updates at once, the second waits, and then opens `run`.
        limits: Other limits for some of those checks, such as `{"change": 0.8}`.
        **settings: The reader's settings for `events`, and the machine's, such as `use_gpu`. Where
            `events`, `catalog` or `user_table` is a database's URL, `table`, `query`,
            `catalog_table` and the like say what is read.

    Returns:
        The content of the new `result.json`, with the folder added as `output`. Its `added` counts
        the new events, users and items, and `removed` the users who were forgotten. `trained` is
        false if the run's scores were kept. `publish` holds the checks, if there were any.

    Raises:
        InputError: If the run cannot be updated, or the events do not belong to it.
        HeldBackError: If a check failed. The new run is kept, and the link is as it was.
    """
    if publish is not None:
        return update_and_publish(update, dict(locals()))
    if limits is not None:
        raise InputError("limits: they are those of the checks of --publish, which is not given.")
    started = time.perf_counter()
    tables = {"events": events, "catalog": catalog, "user_table": user_table}
    events, catalog, user_table = take_tables(tables, settings)
    if all(given is None for given in (events, catalog, user_table, forget, store)):
        raise InputError("update needs --events, --catalog, --user_table, --forget or --store.")
    reader_flags, machine_flags = _sort_flags(settings)
    folder = _check_output(run, output, resume)
    old_run = OpenRun(Path(run), model=model, for_serving=False)
    _require_updatable(old_run)
    old_run.result.pop(RESULT_KEY, None)  # the new run has not passed those checks
    old_arrays = old_run.arrays
    resolved = _attach_source_code(old_arrays.settings, sources).for_later_events()
    resolved = resolved.with_layer(_UPDATE_SETTINGS | machine_flags, "update")
    require_one_process(resolved, "update")

    events_store = as_store(events)
    source: DataSource | StoreEvents | None = None
    if events_store:
        refuse_reader_flags(reader_flags)
    elif events is not None:
        source = locate(events, resolved.data.data_path)
    catalog_update = None if catalog is None else CatalogUpdate(old_run, catalog)
    new_users = resolve_table(user_table, "user_table")
    live = LiveInputs(old_run, folder, forget)
    for location in find_stores(run, store, events_store):
        live.follow_store(location)
    if events_store:
        source = live.take_events(events_store)
    changes = {"updates": old_run.result.get("updates", 0) + 1} | live.result_entries()
    kept_choices = {"fitted_again": False, "fitted_on": _describe_last_fit(old_run)}
    has_only_cells = source is None and new_users is None and not live.forgotten.new_times
    if catalog_update and has_only_cells and not catalog_update.needs_training():
        return catalog_update.store_without_training(folder, changes | kept_choices, started)

    loaded, added = _load_all(
        old_arrays, resolved.data, source, catalog_update, new_users, reader_flags, live.forgotten
    )
    live.warn_of_unmatched()
    changes |= {"added": added, "trained": True}
    new_fit = None
    if _has_outgrown_ranker(old_run, resolved, loaded):
        new_fit = _prepare_new_fit(old_run, resolved, loaded)

    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.commands.stages.update import FitAgainStages, UpdateStage
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.training.setup import TrainingSetup

    stage_options: dict[str, Any]
    if new_fit:
        resolved, loaded = new_fit
        changes |= {"fitted_again": True}
        stage_options = {"stages": FitAgainStages, "changes": changes}
    else:
        resolved = resolved.with_layer(run_folder.chosen_settings(old_run.result), "update")
        changes |= kept_choices
        stage_options = {"stages": UpdateStage, "changes": changes, "old_run": old_run}
    splits = Splits.read(build_config(resolved), loaded)
    live.start_anew_if_outdated(splits.fingerprint)
    if isinstance(events, DatabaseTable) and forget is None:
        splits = _keep_stored_order(folder, resolved, splits)
    stage_options["job_entries"] = live.manifest_entries()
    return train_into(folder, TrainingSetup(resolved, splits), splits, started, **stage_options)


def _keep_stored_order(folder: JobFolder, settings: Settings, splits: "Splits") -> "Splits":
    """Return a resumed run's stored splits, if as many rows were read again from a database.

    A database gives its rows in no fixed order, so they would otherwise count as other data.
    """
    from recbole_siurec.commands.stages.run_folder import read_stored_splits

    if not folder.resumed_manifest or not (folder.path / run_folder.DATA).is_file():
        return splits
    stored = read_stored_splits(folder, settings)
    if stored.counts() != splits.counts():
        return splits
    logger.info("Resuming with the rows that %s read from the database.", folder.path)
    return stored


def _sort_flags(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the reader's settings and the machine's, and refuse any other."""
    allowed = {*READER_KEYS, *MachineSettings.model_fields}
    reader_flags = {}
    machine_flags = {}
    for key, value in settings.items():
        if key in READER_KEYS:
            reader_flags[key] = value
        elif key in allowed:
            machine_flags[key] = value
        else:
            raise InputError(
                f"update keeps the run's settings, so it has no --{key}.{suggestion(key, allowed)}"
            )
    return reader_flags, machine_flags


def _check_output(run: str | os.PathLike[str], output: Output, resume: bool) -> JobFolder:
    """Return the new run's folder, once it is known that it can be used."""
    if output is not None and Path(output).resolve() == Path(run).resolve():
        raise InputError(
            "update writes a new folder, and leaves the run as it is: choose --output."
        )
    folder = JobFolder(run_folder.RUN, output, resume)
    require_command(folder, "update")
    folder.check()
    return folder


def _attach_source_code(settings: Settings, sources: Model | Sequence[Model] | None) -> Settings:
    """Return the run's settings with the code of the user's sources, which it must not lack."""
    with_code = settings.with_flags({} if sources is None else {"sources": sources}, "update")
    if with_code.values.get("sources") != settings.values.get("sources"):
        raise InputError("update keeps the run's sources, so --sources only names your own code.")
    return with_code


def _require_updatable(run: OpenRun) -> None:
    entry = run.arrays.settings.model
    if entry.source == "outside" and not entry.model_cls:
        raise InputError(entry.missing_code_message)
    if entry.abilities.needs_features or run.is_basket_run:
        raise InputError(
            "update takes runs of general, knowledge-graph and sequential models, made for users."
        )
    settings = run.arrays.settings.data
    if settings.ITEM_ID_FIELD + settings.LIST_SUFFIX in run.arrays.data.splits["train"]:
        raise InputError("update cannot add to a run whose rows are ready-made sequences.")
    if run.arrays.data.tables.keys() - {"kg"} or "labeled" in run.result["mode"].values():
        raise InputError("update cannot add to a run with labels, or with .user or .item files.")


def _load_all(
    run: RunArrays,
    settings: DataSettings,
    source: DataSource | StoreEvents | None,
    catalog_update: CatalogUpdate | None,
    new_users: Path | pd.DataFrame | Table | None,
    reader_flags: dict[str, Any],
    forgotten: ForgottenPeople,
) -> tuple[LoadedData, dict[str, int]]:
    """Return the old and the new events with their tables, and the counts of what is new."""
    new_catalog = catalog_update.source if catalog_update else None
    if new_users is not None and not run.user_table:
        raise InputError("user_table: this run was made without one. Use fit to add it.")
    new_items = None
    if source and new_catalog is not None:  # they only serve to recognise the events' items
        new_items = read_catalog_keys(new_catalog, settings).to_numpy()
    joined = join_later_events(run, settings, source, reader_flags, new_items, forgotten)
    loaded = _to_training_events(joined)

    items_with_events = loaded.interactions.frame[settings.ITEM_ID_FIELD].unique()
    catalog = catalog_update.read(items_with_events) if catalog_update else run.catalog
    if catalog:
        warn_of_gaps(catalog, items_with_events, joined.report)
    event_files = source.splits.values() if isinstance(source, DataSource) else ()
    source_heads = [
        *run.data.source_heads,
        *digest_file_heads(*event_files, new_catalog, new_users),
    ]
    user_table = _update_user_table(run, new_users, loaded, joined.report)
    loaded = replace(
        loaded,
        catalog=catalog,
        user_table=forgotten.remove_from(user_table) if user_table else None,
        forgotten=forgotten.to_stored(),
        timeline=run.timeline,
        log=loaded.log if settings.split_dates else None,
        source_heads=list(dict.fromkeys(source_heads)),
        knowledge=restore_knowledge_graph(run),
        is_stored=True,
        is_final=True,
    )
    return loaded, _count_additions(run, joined, loaded, settings)


def _to_training_events(joined: JoinedLog) -> LoadedData:
    """Return the rows of the joined log that are events, in the form that training reads."""
    log = replace(joined.log, report=joined.report)
    loaded = apply_selection(log, joined.selection)
    frame = loaded.interactions.frame
    if WEIGHT in frame and (frame[WEIGHT] == 1).all():  # as for a file without weights
        del frame[WEIGHT]
    return loaded


def _update_user_table(
    run: RunArrays,
    new_users: Path | pd.DataFrame | Table | None,
    loaded: LoadedData,
    report: ReadReport,
) -> UserTable | None:
    """Return the run's user table, with the new one's rows in place of its own or added to them."""
    table = run.user_table
    if not table or new_users is None:
        return table
    known = pd.unique(np.append(loaded.interactions.users, table.id_list))
    return table.updated(
        open_user_rows(new_users, known, run.settings.data, report, table.id_column)
    )


def _count_additions(
    run: RunArrays, joined: JoinedLog, loaded: LoadedData, settings: DataSettings
) -> dict[str, int]:
    """Return the result's `added`: how many events, users and items the run did not have."""
    frame = loaded.interactions.frame
    users = pd.Index(frame[settings.USER_ID_FIELD].unique())
    catalog_items = pd.Index(loaded.catalog.id_list if loaded.catalog else [])
    catalog_items = catalog_items.difference(loaded.unwanted_items)
    items = catalog_items.union(frame[settings.ITEM_ID_FIELD].unique())
    return {
        "events": int((joined.selection.is_event & joined.is_later).sum()),
        "users": len(users.difference(run.user_ids)),
        "items": len(items.difference(run.item_ids)),
    }


def _describe_last_fit(run: OpenRun) -> dict[str, float]:
    """Return the number of events, and their last time, when the run's choices were last made."""
    if run.result.get("fitted_again") is False:  # it is an update, which kept earlier choices
        return run.result["fitted_on"]
    n_events = sum(len(run.arrays.split_events(split)) for split in SPLITS)
    return {"events": n_events, "until": run.arrays.latest_time}


def _has_outgrown_ranker(run: OpenRun, settings: Settings, loaded: LoadedData) -> bool:
    """Return whether this is a run of `fit` whose ranker is too old for the updated log."""
    is_from_fit = "comparison" in run.result
    if not (settings.model.abilities.has_ranker and is_from_fit and loaded.log):
        return False
    frame = loaded.interactions.frame
    last_fit = _describe_last_fit(run)
    if len(frame) >= _OUTGROWN_AT_GROWTH * last_fit["events"]:
        return True
    timeline = run.arrays.timeline
    if timeline is None:
        return False
    time_passed = frame[settings.data.TIME_FIELD].max() - last_fit["until"]
    return time_passed >= _OUTGROWN_AFTER_PERIODS * timeline.period


def _prepare_new_fit(
    run: OpenRun, settings: Settings, loaded: LoadedData
) -> tuple[Settings, LoadedData] | None:
    """Return the settings and the data that `fit` would have, or None if it would refuse."""
    assert loaded.log is not None
    settings = settings.with_layer({"split_dates": "auto"}, "update")
    if "repeats" not in settings.chosen:
        settings = settings.with_layer({"repeats": "auto"}, "update")
    log = replace(loaded.log, settings=settings.data)
    # The first selection has given the warnings, so only this one's choices are kept.
    selection_report = ReadReport()
    try:
        planned = select_and_plan(log, selection_report)
    except InputError as error:  # the next update tries again
        log.report.warnings.append(f"The ranker cannot be fitted again yet. {error}")
        return None
    events = planned.interactions
    fitted_events = pluralise(int(_describe_last_fit(run)["events"]), "event")
    events.report.add_choices_of(selection_report)
    events.report.notices.append(
        f"The ranker was fitted to {fitted_events}, and the log has outgrown it, so everything is "
        "chosen and tested again."
    )
    loaded = replace(
        loaded, interactions=events, timeline=planned.timeline, is_final=planned.is_final
    )
    return settings.for_log(events.reading), loaded
