"""`run()`: train and test one model.

Torch is imported only after the settings, the data's place and the output folder have been checked.
"""

import logging
import time
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.catalog import Model
from recbole_siurec.config.settings import ConfigFiles, Settings, resolve
from recbole_siurec.data.source import Source, locate
from recbole_siurec.errors import InputError
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

if TYPE_CHECKING:
    from recbole_siurec.data.parts import Parts

logger = logging.getLogger(__name__)


def run(
    model: Model | None = None,
    dataset: Any = None,
    *,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test a model, write its run folder, and return `result.json` with `output` added.

    `model` is a name, a class or FILE.py:Class. `dataset` is a name, a path, a DataFrame or a
    sparse matrix. Any setting is a keyword.
    A machine that only lends its processes, with `group_offset`, returns an empty result.
    """
    folder = JobFolder(run_folder.RUN, output, resume)
    require_command(folder, "train")
    resolved, dataset = resolve(model, dataset, recipe, config_files, settings, folder.stored)
    resolved = resolved.completed()
    if resolved.machine.group_offset:
        from recbole_siurec.training.distributed.team import team

        with team(resolved):
            return {}
    folder.check()
    has_data = dataset is None and (folder.path / run_folder.DATA).is_file()
    source = None if has_data else find_data(resolved, dataset)

    from recbole_siurec.jobs.effects import idle_keys, warn_of
    from recbole_siurec.jobs.run_folder import stored_parts, train_into
    from recbole_siurec.training.assembly import Assembly

    started = time.perf_counter()
    parts = read_parts(resolved, source) if source else stored_parts(folder, resolved)
    warn_of(idle_keys(resolved, parts))
    return train_into(folder, Assembly(resolved, parts), parts, started)


def require_command(folder: JobFolder, command: str) -> None:
    """Several commands write run folders, and each resumes only its own."""
    if folder.stored and (own := getattr(folder.stored, "command", "train")) != command:
        raise InputError(f"{folder.path} was started by {own}, so only that command resumes it.")


def find_data(settings: Settings, dataset: Any) -> Source:
    named = settings.dataset if dataset is None else dataset
    return locate(named, settings.data.data_path, settings.data.benchmark_filename)


def read_parts(settings: Settings, source: Source) -> "Parts":
    from recbole_siurec.data.parts import Parts
    from recbole_siurec.models.registry import build_config

    parts, data = Parts.read(build_config(settings), source), settings.data
    parts = parts.disturbed(data.train_fraction, data.train_noise, settings["split_seed"])
    logger.info(
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} interactions in "
        "train / valid / test".format(**parts.counts())
    )
    return parts
