"""`run()`: train and test one model.

Torch is imported only after the settings, the data's place and the output folder have been checked.
"""

import logging
import time
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.settings import ConfigFiles, Settings, resolve
from recbole_siurec.data.source import Source, locate
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import Output, check_output, output_folder

if TYPE_CHECKING:
    from recbole_siurec.data.parts import Parts

logger = logging.getLogger(__name__)


def run(
    model: str | None = None,
    dataset: Any = None,
    *,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test a model, write its run folder, and return `result.json` with `output` added.

    `dataset` is a name, a path, a DataFrame or a sparse matrix. Any setting is a keyword.
    A machine that only lends its processes, with `group_offset`, returns an empty result.
    """
    resolved, dataset = resolve(model, dataset, recipe, config_files, settings)
    resolved = resolved.completed()
    if resolved["group_offset"]:
        from recbole_siurec.training.distributed.team import team

        with team(resolved):
            return {}
    check_output(output, run_folder.MANIFEST, resume)
    source = find_data(resolved, dataset)

    from recbole_siurec.jobs.run_folder import train_into
    from recbole_siurec.training.assembly import Assembly

    started = time.perf_counter()
    parts = read_parts(resolved, source)
    training = Assembly(resolved, parts)
    name = f"{resolved.model.name}-{resolved.dataset}"
    folder = output_folder(output, resolved["checkpoint_dir"], name)
    logger.info("Training %s into %s", resolved.model.label, folder)
    return train_into(folder, training, parts, resume, started) | {"output": str(folder)}


def find_data(settings: Settings, dataset: Any) -> Source:
    return locate(dataset, settings["data_path"], settings["benchmark_filename"])


def read_parts(settings: Settings, source: Source) -> "Parts":
    from recbole_siurec.data.parts import Parts
    from recbole_siurec.models.registry import build_config

    parts = Parts.read(build_config(settings), source)
    logger.info(
        "{users:,} users, {items:,} items; {train:,} / {valid:,} / {test:,} interactions in "
        "train / valid / test".format(**parts.counts())
    )
    return parts
