"""A benchmark's runs, here or on Ray. A run's failure is returned, so that the others go on."""

import logging
import tempfile
import time
from pathlib import Path

from recbole_siurec.config.settings import Settings
from recbole_siurec.data.parts import Parts
from recbole_siurec.jobs.benchmark_plan import Job
from recbole_siurec.jobs.run_folder import train_into
from recbole_siurec.search.workers import run_each
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import read_json, replacing
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.training.assembly import Assembly
from recbole_siurec.training.board import board_in

logger = logging.getLogger(__name__)
Errors = dict[str, str]  # by the run's folder


def _attempt(folder: Path, settings: Settings, parts: Parts) -> str | None:
    started = time.perf_counter()  # EASE and ItemKNN do all their work while they are built
    try:
        train_into(
            JobFolder(run_folder.RUN, folder, True), Assembly(settings, parts), parts, started
        )
    except OSError:  # a full disk would fail every other run too
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def run_here(folder: Path, jobs: list[Job], data: dict[str, Parts]) -> Errors:
    errors = {}
    for number, job in enumerate(jobs, 1):
        logger.info(
            "Run %d of %d: %s, seed %d", number, len(jobs), job.label, job.settings.training.seed
        )
        if error := _attempt(folder / job.folder, job.settings, data[job.settings.model.family]):
            errors[job.folder] = error
    return errors


def _in_worker(settings: Settings, parts: Parts) -> dict[str, bytes] | str:
    """The run folder's files, or the error. A worker shares no disk with the driver."""
    with tempfile.TemporaryDirectory() as folder:
        error = _attempt(Path(folder), settings.updated({"tensorboard": None}, "Ray"), parts)
        return error or {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def run_on_ray(
    folder: Path, jobs: list[Job], data: dict[str, Parts], address: str | None, cpus: int
) -> Errors:
    errors = {}
    for place, outcome in run_each(_in_worker, [job.settings for job in jobs], data, address, cpus):
        job = jobs[place]
        if isinstance(outcome, str):
            errors[job.folder] = outcome
        else:
            _write_run(run := folder / job.folder, outcome)
            with board_in(job.settings.machine.tensorboard, run.name) as board:
                board.conclude(read_json(run / run_folder.RESULT))
        logger.info("%s, seed %d, has ended.", job.label, job.settings.training.seed)
    return errors


def _write_run(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
    order = {run_folder.MANIFEST: -1, run_folder.RESULT: 1}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        with replacing(folder / name) as temporary:
            temporary.write_bytes(files[name])
