"""`fit()`: a run that is chosen on a log's past, tested on its end, and trained on all of it."""

import os
import time
from typing import Any, TypeAlias

import pandas as pd

from recbole_siurec.commands.train import find_data, read_splits, require_command
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import METRICS_WITHOUT_CUTOFF
from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    evaluation_modes,
    read_files,
    require_one_process,
    require_undisturbed,
    resolve,
)
from recbole_siurec.data.loading import LoadedSource, load_source
from recbole_siurec.errors import InputError
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

Catalog: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None
DEFAULT_MODEL = "Auto"


def fit(
    events: Any = None,
    *,
    catalog: Catalog = None,
    model: Model | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Fit a model to a log, write its run folder, and return `result.json` with `output` added.

    `events` and `catalog` are paths or DataFrames. Any setting is a keyword, such as `horizon`,
    `repeats`, `weight_column`, `event_column` and `event_weights`.
    """
    started, folder = time.perf_counter(), JobFolder(run_folder.RUN, output, resume)
    require_command(folder, "fit")
    if events is None and not folder.stored:
        raise InputError("fit needs the file of events, as in: fit events.csv --output=run")
    frame, flags = split_catalog(catalog)
    if not (model or folder.stored or any("model" in x for x in read_files(config_files).values())):
        model = DEFAULT_MODEL
    resolved, events = resolve(model, events, None, config_files, settings | flags, folder.stored)
    resolved = fit_settings(resolved)
    folder.check()
    source = None
    if events is not None or not (folder.path / run_folder.DATA).is_file():
        source = find_data(resolved, events)
        source = LoadedSource.of(source, load_source(source, resolved.data, frame))

    from recbole_siurec.commands.stages.fit import FitStages
    from recbole_siurec.commands.stages.run_folder import stored_splits, train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
    from recbole_siurec.training.setup import TrainingSetup

    parts = read_splits(resolved, source) if source else stored_splits(folder, resolved)
    del source
    warn_of_unused(find_unused_settings(resolved, parts))
    return train_into(folder, TrainingSetup(resolved, parts), parts, started, stages=FitStages)


def split_catalog(catalog: Catalog) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    """A table in memory, or else the setting that names a file."""
    if isinstance(catalog, pd.DataFrame):
        return catalog, {}
    return None, {} if catalog is None else {"catalog": catalog}


def require_lists(settings: Settings, command: str) -> None:
    """These commands score each user's top list out of all items."""
    if not settings.model.abilities.learns_from_pairs:
        raise InputError(
            f"{command} takes general and knowledge-graph models, and {settings.model.label} is "
            f"a {settings.model.family} one. train --split_dates takes any."
        )
    if set(evaluation_modes(settings.data.eval_args).values()) != {"full"}:
        raise InputError(f"eval_args.mode: {command} scores the lists that are served: only full.")
    for name in settings.scoring.metrics:
        if name.lower() in METRICS_WITHOUT_CUTOFF:
            raise InputError(
                f"metrics: {command} scores top lists, and {name} is no metric of one."
            )


def fit_settings(settings: Settings) -> Settings:
    """Return the settings under which `fit` reads and trains, or refuse those that it cannot."""
    if "refit" in settings.chosen and settings.training.refit is not True:
        raise InputError("refit: fit always ends on all the events. train --split_dates does not.")
    if settings.data.repeatable and not settings.model.abilities.needs_order:
        raise InputError("repeatable: fit has --repeats=allow for that.")
    own = {"split_dates": settings.data.split_dates or "auto", "refit": True}
    settings = settings.updated(own, "fit").completed()
    require_lists(settings, "fit")
    require_undisturbed(settings, "fit makes lists for real use")
    require_one_process(settings, "fit")
    return settings
