"""`run()`: train and test one model.

Torch is imported only after the settings, the data's place and the output folder have been checked.
"""

import logging
import time
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import ConfigFiles, Settings, resolve
from recbole_siurec.errors import InputError
from recbole_siurec.io.datasets.source import Source, locate
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder, Output

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits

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
        from recbole_siurec.training.distributed.team import process_group

        with process_group(resolved):
            return {}
    folder.check()
    has_data = dataset is None and (folder.path / run_folder.DATA).is_file()
    source = None if has_data else find_data(resolved, dataset)

    from recbole_siurec.commands.stages.run_folder import stored_splits, train_into
    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
    from recbole_siurec.training.setup import TrainingSetup

    started = time.perf_counter()
    parts = read_splits(resolved, source) if source else stored_splits(folder, resolved)
    warn_of_unused(find_unused_settings(resolved, parts))
    return train_into(folder, TrainingSetup(resolved, parts), parts, started)


def require_command(folder: JobFolder, command: str) -> None:
    """Several commands write run folders, and each resumes only its own."""
    if folder.stored and (own := getattr(folder.stored, "command", "train")) != command:
        raise InputError(f"{folder.path} was started by {own}, so only that command resumes it.")


def find_data(settings: Settings, dataset: Any) -> Source:
    named = settings.dataset if dataset is None else dataset
    return locate(named, settings.data.data_path, settings.data.benchmark_filename)


def read_splits(settings: Settings, source: Source) -> "Splits":
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits

    parts, data = Splits.read(build_config(settings), source), settings.data
    parts = parts.disturbed(data.train_fraction, data.train_noise, settings["split_seed"])
    logger.info(
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} interactions in "
        "train / valid / test".format(**parts.counts())
    )
    return parts
