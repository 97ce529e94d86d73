"""A benchmark's runs, here or on Ray. A run's failure is returned, so that the others go on."""

import logging
import tempfile
import time
from pathlib import Path

from recbole_siurec.commands.stages.run_folder import train_into
from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.search.workers import run_each
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import atomic_path, read_json
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.studies.plan import Job
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import board_in
from recbole_siurec.training.wandb_run import RunName, open_wandb_run

logger = logging.getLogger(__name__)
Errors = dict[str, str]  # by the run's folder


def _wandb_name(job: Job, group: str) -> RunName:
    """Such as SIURec-ml-100k-seed-2020; a sweep's run ends with its key and value."""
    name = f"{job.label}-{job.settings.dataset}-seed-{job.settings.training.seed}"
    if job.folder.startswith("sweeps/"):
        return RunName(f"{name}-{job.folder.split('/')[1]}", "sweep", group)
    return RunName(name, "train", group)


def _attempt(
    folder: Path, settings: Settings, parts: Splits, wandb_name: RunName | None = None
) -> str | None:
    started = time.perf_counter()  # EASE and ItemKNN do all their work while they are built
    try:
        output = JobFolder(run_folder.RUN, folder, True)
        train_into(output, TrainingSetup(settings, parts), parts, started, wandb_name=wandb_name)
    except OSError:  # a full disk would fail every other run too
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def run_here(folder: Path, jobs: list[Job], data: dict[str, Splits], group: str) -> Errors:
    errors = {}
    for number, job in enumerate(jobs, 1):
        logger.info(
            "Run %d of %d: %s, seed %d", number, len(jobs), job.label, job.settings.training.seed
        )
        parts = data[job.settings.model.family]
        if error := _attempt(folder / job.folder, job.settings, parts, _wandb_name(job, group)):
            errors[job.folder] = error
    return errors


def _in_worker(settings: Settings, parts: Splits) -> dict[str, bytes] | str:
    """The run folder's files, or the error. A worker shares no disk with the driver."""
    with tempfile.TemporaryDirectory() as folder:
        unlogged = settings.updated({"tensorboard": None, "log_wandb": False}, "Ray")
        error = _attempt(Path(folder), unlogged, parts)
        return error or {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def run_on_ray(
    folder: Path,
    jobs: list[Job],
    data: dict[str, Splits],
    group: str,
    address: str | None,
    cpus: int,
) -> Errors:
    errors = {}
    for place, outcome in run_each(_in_worker, [job.settings for job in jobs], data, address, cpus):
        job = jobs[place]
        if isinstance(outcome, str):
            errors[job.folder] = outcome
            result = {"error": outcome}
        else:
            _write_run(run := folder / job.folder, outcome)
            result = read_json(run / run_folder.RESULT)
            with board_in(job.settings.machine.tensorboard, run.name) as board:
                board.conclude(result)
        with open_wandb_run(job.settings, _wandb_name(job, group)) as wandb_run:
            wandb_run.log_result(result)
        logger.info("%s, seed %d, has ended.", job.label, job.settings.training.seed)
    return errors


def _write_run(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
    order = {run_folder.MANIFEST: -1, run_folder.RESULT: 1}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        with atomic_path(folder / name) as temporary:
            temporary.write_bytes(files[name])
