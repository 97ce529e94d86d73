"""A benchmark's runs, here or on Ray. A run's failure is returned, so that the others go on."""

import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from recbole_siurec.config.settings import Settings
from recbole_siurec.data.parts import Parts
from recbole_siurec.jobs.benchmark_plan import Job
from recbole_siurec.jobs.run_folder import train_into
from recbole_siurec.models.registry import build_config
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import replacing
from recbole_siurec.training.assembly import Assembly

logger = logging.getLogger(__name__)
Errors = dict[str, str]  # by the run's folder


def _attempt(folder: Path, settings: Settings, parts: Parts) -> str | None:
    started = time.perf_counter()  # EASE and ItemKNN do all their work while they are built
    try:
        train_into(folder, Assembly(settings, parts), parts, True, started)
    except OSError:  # a full disk would fail every other run too
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def run_here(folder: Path, jobs: list[Job], data: dict[str, Parts]) -> Errors:
    errors = {}
    for number, job in enumerate(jobs, 1):
        logger.info("Run %d of %d: %s, seed %d", number, len(jobs), job.label, job.settings["seed"])
        if error := _attempt(folder / job.folder, job.settings, data[job.settings.model.family]):
            errors[job.folder] = error
    return errors


def _in_worker(settings: Settings, values: dict[str, Any], cpus: int) -> dict[str, bytes] | str:
    """The run folder's files, or the error. A worker shares no disk with the driver."""
    torch.set_num_threads(cpus)
    settings = settings.updated({"gpu_id": 0}, "Ray")  # a worker sees only the GPU it was given
    with tempfile.TemporaryDirectory() as folder:
        error = _attempt(Path(folder), settings, Parts.from_values(build_config(settings), values))
        return error or {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def run_on_ray(
    folder: Path, jobs: list[Job], data: dict[str, Parts], address: str | None, cpus: int
) -> Errors:
    import ray

    from recbole_siurec.search.workers import cluster

    errors = {}
    with cluster(address, cpus) as resources:
        shared = {family: ray.put(parts.to_values()) for family, parts in data.items()}
        gpus = int(jobs[0].settings["use_gpu"] and resources.get("GPU", 0) >= 1)
        task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0)(_in_worker)
        running = {
            task.remote(job.settings, shared[job.settings.model.family], cpus): job for job in jobs
        }
        while running:
            (done,), _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = f"Its worker failed: {error}"
            if isinstance(outcome, str):
                errors[job.folder] = outcome
            else:
                _write_run(folder / job.folder, outcome)
            logger.info("%s, seed %d, has ended.", job.label, job.settings["seed"])
    return errors


def _write_run(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    order = {run_folder.MANIFEST: -1, run_folder.RESULT: 1}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        with replacing(folder / name) as temporary:
            temporary.write_bytes(files[name])
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
