"""Writing a run's folder, from its manifest to its result."""

import logging
import time
from datetime import UTC, datetime
from pathlib import Path

from recbole_siurec.commands.stages.assessment import make_run_arrays, warn_if_beaten
from recbole_siurec.commands.stages.checkpoints import Checkpoints, Result
from recbole_siurec.commands.stages.train import RunInputs, Stages
from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.inference.pages.grouping import make_page_values
from recbole_siurec.inference.runs.packing import make_serving_values
from recbole_siurec.inference.runs.run_arrays import VectorTables
from recbole_siurec.inference.torch_adapter.vectors import find_exact_vectors
from recbole_siurec.recbole_adapter.checkpoint import encode_torch_value
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import archive, run_folder
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import JobFolder, read_manifest
from recbole_siurec.storage.packed_values import Shared
from recbole_siurec.training.distributed.process_group import process_group
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import open_board, require_folder
from recbole_siurec.training.wandb_run import RunName, open_wandb_run, require_wandb

logger = logging.getLogger(__name__)


def read_stored_splits(folder: JobFolder, settings: Settings) -> Splits:
    """Return the splits that the run in `folder` stored, as data sets under `settings`."""
    data = run_folder.read_data(folder.path, read_manifest(folder.path, run_folder.RUN))
    return Splits.from_run_data(build_config(settings), data)


def train_into(
    folder: JobFolder,
    training: TrainingSetup,
    splits: Splits,
    started: float,
    title: str = "",
    stages: type[Stages] = Stages,
    wandb_name: RunName | None = None,
    job_entries: dict[str, object] | None = None,
    is_one_of_many: bool = False,
    **stage_options: object,
) -> Result:
    """Train, test and store a run, or go on with the one that the folder holds.

    Args:
        folder: The run's folder, which is claimed here.
        training: The first training, which has not run yet.
        splits: The data as it was split.
        started: The `time.perf_counter()` at which reading the data began.
        title: What a new folder is named after, in place of the model.
        stages: The class that says what is trained.
        wandb_name: The run's name in Weights & Biases. By default it is named as the folder is.
        job_entries: What the job is started with beside its settings, for the manifest.
        is_one_of_many: Whether the run is part of a benchmark or a backtest. Its start and its
            epochs are then told only under `--verbose`.
        **stage_options: Further arguments for `stages`.

    Returns:
        The content of `result.json`, with the folder added as `output`.
    """
    settings = training.settings
    machine = settings.machine
    load_seconds = time.perf_counter() - started
    data = splits.to_run_data()
    name = Path(machine.checkpoint_dir, f"{title or settings.model.name}-{settings.dataset}")
    job = settings.manifest(data.fingerprint()) | {"command": stages.command} | (job_entries or {})
    require_folder(machine.tensorboard)
    require_wandb(settings)
    wandb_name = wandb_name or RunName(name.name, stages.command)

    with folder.claim(job, FREE_ON_RESUME, name) as manifest:
        if finished_result := folder.result():
            logger.info("%s is already finished.", folder.path)
            return finished_result
        shows_steps = not is_one_of_many or logger.isEnabledFor(logging.DEBUG)
        if shows_steps:
            logger.info("Training %s into %s", settings.model.label, folder.path)
        with (
            open_board(machine.tensorboard, folder.path.resolve().name) as board,
            open_wandb_run(settings, wandb_name) as wandb_run,
        ):
            checkpoints = Checkpoints(folder.path, manifest, started, board, wandb_run, shows_steps)
            write_text(folder.path / run_folder.SETTINGS, settings.as_yaml())
            data_stamp = run_folder.make_data_stamp(manifest)
            archive.save(folder.path / run_folder.DATA, data.to_stored(), data_stamp)

            inputs = RunInputs(splits, data, checkpoints, load_seconds)
            run_stages = stages(training, inputs, **stage_options)
            with process_group(settings):
                result = run_stages.train()
            if marks := getattr(manifest, run_folder.MARKS, None):
                result[run_folder.MARKS] = marks

            _save_weights(folder.path, run_stages, run_folder.make_weights_stamp(manifest, result))
            board.log_result(result)
            run_stages.write_report(folder.path, result)
            result["seconds"]["total"] = time.perf_counter() - checkpoints.started
            result = folder.finish(result | {"format_version": run_folder.FORMAT_VERSION})
            checkpoints.path.unlink(missing_ok=True)
            wandb_run.log_result(result)
            warn_if_beaten(result, settings)
            return result


def _save_weights(folder: Path, stages: Stages, stamp: archive.Stamp) -> None:
    """Store the last training's weights, with its vectors and the arrays that it is served from."""
    training = stages.training
    run = make_run_arrays(training, stages.inputs.data, stages.settings.training.refit)
    run.vectors = run.vectors or _find_undeclared_vectors(training)
    run.next_item = stages.next_item
    vectors = {"users": run.vectors[0], "items": run.vectors[1]} if run.vectors else None
    weights = training.trainer.weights() | {"vectors": vectors} | stages.extra_weights
    weights["pages"] = make_page_values(run)
    weights["serving"] = Shared(make_serving_values(run, training.model))
    written = datetime.now(UTC).isoformat("T", "seconds")
    archive.save(
        folder / run_folder.WEIGHTS, weights, stamp | {"written": written}, encode_torch_value
    )


def _find_undeclared_vectors(training: TrainingSetup) -> VectorTables | None:
    """Return tables that give the scores of a model which declares no vectors, if it has any.

    With them a user's model is served without its code, and one of RecBole's without torch.
    """
    entry = training.settings.model
    is_custom = entry.source == "outside" and not entry.abilities.needs_order
    is_stock = entry.source == "recbole" and entry.abilities.learns_from_pairs
    if not is_custom and not is_stock:
        return None
    dataset = training.loaders.splits["train"]
    tables = find_exact_vectors(training.model, dataset, search_everywhere=is_custom)
    if not tables:
        return None
    users, items = tables
    return users.numpy(force=True), items.numpy(force=True)
