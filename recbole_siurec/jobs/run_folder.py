"""A run's folder, from its manifest to its result."""

import logging
import time
from pathlib import Path
from typing import Any

from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.data.parts import Parts
from recbole_siurec.evaluation.ranking import ranking_vectors
from recbole_siurec.jobs.assessment import warn_if_beaten
from recbole_siurec.jobs.stages import Checkpoints, Result, Stages
from recbole_siurec.models.registry import build_config
from recbole_siurec.serving.scoring.vectors import exact_tables
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.checkpoint import describe
from recbole_siurec.storage.folder import JobFolder, read_manifest
from recbole_siurec.training.assembly import Assembly
from recbole_siurec.training.distributed.team import team

logger = logging.getLogger(__name__)


def stored_parts(folder: JobFolder, settings: Settings) -> Parts:
    data = files.read_data(folder.path, read_manifest(folder.path, files.RUN))
    return Parts.from_values(build_config(settings), data)


def train_into(
    folder: JobFolder,
    training: Assembly,
    parts: Parts,
    started: float,
    title: str = "",
    stages: type[Stages] = Stages,
    **options: Any,
) -> Result:
    """Train, test and save. `started` is the `time.perf_counter()` at which loading began."""
    settings, loading, data = training.settings, time.perf_counter() - started, parts.to_values()
    name = Path(
        settings.machine.checkpoint_dir, f"{title or settings.model.name}-{settings.dataset}"
    )
    job = settings.manifest(data.fingerprint()) | {"command": stages.command}
    with folder.claimed(job, FREE_ON_RESUME, name) as manifest:
        if finished := folder.result():
            logger.info("%s is already finished.", folder.path)
            return finished
        logger.info("Training %s into %s", settings.model.label, folder.path)
        checkpoints = Checkpoints(folder.path, manifest, started)
        write_text(folder.path / files.SETTINGS, settings.as_yaml())
        archive.save(folder.path / files.DATA, vars(data), {"fingerprint": manifest.fingerprint})

        work = stages(training, parts, data, checkpoints, loading, **options)
        with team(settings):
            result = work.train()

        weights = work.training.trainer.weights() | {"vectors": _vectors(work.training)}
        stamp = files.stamp_of(manifest, result)
        archive.save(folder.path / files.WEIGHTS, weights | work.extra_weights, stamp, describe)
        work.describe(folder.path, result)
        result["seconds"]["total"] = time.perf_counter() - checkpoints.started
        result = folder.finish(result | {"format_version": files.FORMAT_VERSION})
        checkpoints.path.unlink(missing_ok=True)
        warn_if_beaten(result, settings)
        return result


def _vectors(training: Assembly) -> dict[str, Any] | None:
    """Those that give the model's scores. Without its code, an outside model serves from them."""
    entry, vectors = training.settings.model, ranking_vectors(training.model)
    if not vectors and entry.source == "outside" and entry.family != "sequential":
        vectors = exact_tables(training.model, training.loaders.parts["train"], anywhere=True)
    return {"users": vectors[0], "items": vectors[1]} if vectors else None
