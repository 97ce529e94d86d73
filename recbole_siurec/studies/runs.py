"""Training a benchmark's runs, in this process or on Ray.

A run's failure is returned and not raised, so that the other runs go on.
"""

import logging
import tempfile
import time
from pathlib import Path

from recbole_siurec.commands.stages.run_folder import train_into
from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.search.workers import RayOptions, run_in_workers
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import atomic_path, read_json
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.studies.plan import SWEEPS_FOLDER, PlannedRun
from recbole_siurec.studies.shared_data import SharedData
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import open_board
from recbole_siurec.training.wandb_run import RunName, open_wandb_run

logger = logging.getLogger(__name__)

Errors = dict[str, str]  # why each failed run failed, by its folder


def train_here(folder: Path, runs: list[PlannedRun], data: SharedData, wandb_group: str) -> Errors:
    """Train runs one after another in this process. One that was stopped is resumed.

    Args:
        folder: The benchmark's folder for this data set.
        runs: The runs to train.
        data: The data of all these runs.
        wandb_group: The benchmark's name in W&B.

    Returns:
        The errors of the runs that failed.
    """
    errors = {}
    for number, run in enumerate(runs, 1):
        logger.info("Run %d of %d: %s, seed %d", number, len(runs), run.label, run.seed)
        splits = data.splits_for(run.settings)
        error = _try_training(
            folder / run.folder, run.settings, splits, _wandb_name(run, wandb_group)
        )
        if error:
            errors[run.folder] = error
    return errors


def train_on_ray(
    folder: Path, runs: list[PlannedRun], data: SharedData, wandb_group: str, options: RayOptions
) -> Errors:
    """Train runs in parallel on Ray. This process writes and logs each run when it has ended.

    Args:
        folder: The benchmark's folder for this data set.
        runs: The runs to train. There must be at least one.
        data: The data of all these runs.
        wandb_group: The benchmark's name in W&B.
        options: The cluster, and the cores for each run.

    Returns:
        The errors of the runs that failed.
    """
    errors = {}
    trainings = [(run.settings, data.splits_for(run.settings)) for run in runs]
    for index, files_or_error in run_in_workers(_train_in_worker, trainings, options):
        run = runs[index]
        if isinstance(files_or_error, str):
            errors[run.folder] = files_or_error
            result = {"error": files_or_error}
        else:
            run_path = folder / run.folder
            _write_run_folder(run_path, files_or_error)
            result = read_json(run_path / run_folder.RESULT)
            with open_board(run.settings.machine.tensorboard, run_path.name) as board:
                board.log_result(result)
        with open_wandb_run(run.settings, _wandb_name(run, wandb_group)) as wandb_run:
            wandb_run.log_result(result)
        logger.info("%s, seed %d, has ended.", run.label, run.seed)
    return errors


def _wandb_name(run: PlannedRun, group: str) -> RunName:
    """Return a name such as `SIURec-ml-100k-seed-2020`. In a sweep, `-key=value` follows."""
    name = f"{run.label}-{run.settings.dataset}-seed-{run.seed}"
    top_folder, subfolder, *_ = run.folder.split("/")
    if top_folder == SWEEPS_FOLDER:
        return RunName(f"{name}-{subfolder}", "sweep", group)
    return RunName(name, "train", group)


def _try_training(
    path: Path, settings: Settings, splits: Splits, wandb_name: RunName | None = None
) -> str | None:
    """Train into a run folder, and return the error if that fails."""
    started = time.perf_counter()  # EASE and ItemKNN do all their work while they are built
    try:
        folder = JobFolder(run_folder.RUN, path, resume=True)
        training = TrainingSetup(settings, splits)
        train_into(folder, training, splits, started, wandb_name=wandb_name, is_one_of_many=True)
    except OSError:  # a full disk would fail every other run too
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _train_in_worker(settings: Settings, splits: Splits) -> dict[str, bytes] | str:
    """Return the run folder's files by name, or the error. A worker may share no disk with us."""
    without_logs = settings.with_layer({"tensorboard": None, "log_wandb": False}, "Ray")
    with tempfile.TemporaryDirectory() as folder:
        if error := _try_training(Path(folder), without_logs, splits):
            return error
        paths = [path for path in Path(folder).iterdir() if not path.name.startswith(".")]
        return {path.name: path.read_bytes() for path in paths}


def _write_run_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Write the manifest first and the result last, so that a kill leaves a folder that resumes."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)  # of an earlier attempt without Ray
    other_names = files.keys() - {run_folder.MANIFEST, run_folder.RESULT}
    for name in [run_folder.MANIFEST, *sorted(other_names), run_folder.RESULT]:
        with atomic_path(folder / name) as temporary:
            temporary.write_bytes(files[name])
