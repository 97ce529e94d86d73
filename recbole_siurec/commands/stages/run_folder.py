"""A run's folder, from its manifest to its result."""

import logging
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from recbole_siurec.commands.stages.assessment import as_stored, warn_if_beaten
from recbole_siurec.commands.stages.train import Checkpoints, Result, Stages
from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.inference.runs.packing import serving_values
from recbole_siurec.inference.torch_adapter.vectors import exact_tables
from recbole_siurec.recbole_adapter.checkpoint import describe
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import JobFolder, read_manifest
from recbole_siurec.training.distributed.team import process_group
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import board_in, require_folder
from recbole_siurec.training.wandb_run import RunName, open_wandb_run, require_wandb

logger = logging.getLogger(__name__)


def stored_splits(folder: JobFolder, settings: Settings) -> Splits:
    data = files.read_data(folder.path, read_manifest(folder.path, files.RUN))
    return Splits.from_values(build_config(settings), data)


def train_into(
    folder: JobFolder,
    training: TrainingSetup,
    parts: Splits,
    started: float,
    title: str = "",
    stages: type[Stages] = Stages,
    wandb_name: RunName | None = None,
    **options: Any,
) -> Result:
    """Train, test and save. `started` is the `time.perf_counter()` at which loading began."""
    settings, loading, data = training.settings, time.perf_counter() - started, parts.to_values()
    name = Path(
        settings.machine.checkpoint_dir, f"{title or settings.model.name}-{settings.dataset}"
    )
    job = settings.manifest(data.fingerprint()) | {"command": stages.command}
    require_folder(boards := settings.machine.tensorboard)
    require_wandb(settings)
    wandb_name = wandb_name or RunName(name.name, stages.command)
    with folder.claimed(job, FREE_ON_RESUME, name) as manifest, ExitStack() as closing:
        if finished := folder.result():
            logger.info("%s is already finished.", folder.path)
            return finished
        logger.info("Training %s into %s", settings.model.label, folder.path)
        board = closing.enter_context(board_in(boards, folder.path.resolve().name))
        wandb_run = closing.enter_context(open_wandb_run(settings, wandb_name))
        checkpoints = Checkpoints(folder.path, manifest, started, board, wandb_run)
        write_text(folder.path / files.SETTINGS, settings.as_yaml())
        archive.save(
            folder.path / files.DATA, data.to_stored(), {"fingerprint": manifest.fingerprint}
        )

        work = stages(training, parts, data, checkpoints, loading, **options)
        with process_group(settings):
            result = work.train()

        _save_weights(folder.path, work, files.stamp_of(manifest, result))
        board.conclude(result)
        work.describe(folder.path, result)
        result["seconds"]["total"] = time.perf_counter() - checkpoints.started
        result = folder.finish(result | {"format_version": files.FORMAT_VERSION})
        checkpoints.path.unlink(missing_ok=True)
        wandb_run.log_result(result)
        warn_if_beaten(result, settings)
        return result


def _save_weights(folder: Path, work: Stages, stamp: archive.Stamp) -> None:
    training, model = work.training, work.training.model
    run, entry = as_stored(training, work.data, work.settings.training.refit), work.settings.model
    # Without its code an outside model serves from its tables, and a stock one without torch.
    outside = entry.source == "outside" and not entry.abilities.needs_order
    stock = entry.source == "recbole" and entry.abilities.learns_from_pairs
    if not run.vectors and (outside or stock):
        tables = exact_tables(model, training.loaders.parts["train"], anywhere=outside)
        run.vectors = tables and (tables[0].numpy(force=True), tables[1].numpy(force=True))
    vectors = run.vectors and {"users": run.vectors[0], "items": run.vectors[1]}
    weights = training.trainer.weights() | {"vectors": vectors} | work.extra_weights
    weights["serving"] = archive.Shared(serving_values(run, model))
    written = {"written": datetime.now(UTC).isoformat("T", "seconds")}
    archive.save(folder / files.WEIGHTS, weights, stamp | written, describe)
