"""`benchmark()`: models x seeds on one split, and what is written about them."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.settings import FREE_ON_RESUME, ConfigFiles
from recbole_siurec.errors import InputError, TrainingError, one_of
from recbole_siurec.jobs.benchmark_plan import Job, Models, plan
from recbole_siurec.jobs.train import find_data, read_parts
from recbole_siurec.search.workers import uses_ray
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.archive import blaming
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import JobFolder, Kind, Manifest, Output, read_manifest

if TYPE_CHECKING:
    from recbole_siurec.data.parts import Parts

logger = logging.getLogger(__name__)
BENCHMARK = Kind("benchmark.json", 1)


def benchmark(
    models: Models = None,
    dataset: Any = None,
    *,
    seeds: int | None = None,
    study: str | os.PathLike[str] | None = None,
    tool: str | None = None,
    ray_address: str | None = None,
    cpus_per_trial: int = 1,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Run a benchmark, write its folder, and return its `result.json` with `output` added.

    `models` holds names and classes, or maps each label to its settings, `model` among them.
    """
    folder = JobFolder(BENCHMARK, output, resume)
    jobs, dataset = plan(
        models, dataset, seeds, study, recipe, config_files, settings, _started(folder)
    )
    on_ray = uses_ray(tool and one_of("tool", tool, ["ray"]), ray_address)
    folder.check()
    first, data = jobs[0].settings, _one_split(jobs, dataset)

    from recbole_siurec.jobs.benchmark_runs import run_here, run_on_ray

    _warn_of_idle_keys(jobs, data)
    prints = {family: parts.fingerprint() for family, parts in data.items()}
    fitted = [
        job.settings.for_catalogue(data[job.settings.model.family].train.item_num - 1)
        for job in jobs
    ]
    runs = {
        job.folder: own.manifest(prints[own.model.family])
        for job, own in zip(jobs, fitted, strict=True)
    }
    manifest = {"fingerprint": data[first.model.family].split_digest(), "runs": runs}
    with folder.claimed(
        manifest, {"runs"}, Path(first.machine.checkpoint_dir, f"benchmark-{first.dataset}")
    ):
        pending = [job for job in jobs if not _is_done(folder.path / job.folder, runs[job.folder])]
        if on_ray and pending:
            errors = run_on_ray(folder.path, pending, data, ray_address, cpus_per_trial)
        else:
            errors = run_here(folder.path, pending, data)
        return folder.finish(_conclude(folder.path, jobs, errors))


def _started(folder: JobFolder) -> dict[str, Manifest]:
    """What each run was planned or started with, by its folder."""
    if not folder.stored:
        return {}
    with blaming(folder.path / BENCHMARK.manifest):
        planned = {
            name: Manifest(format_version=run_folder.FORMAT_VERSION, **run)
            for name, run in getattr(folder.stored, "runs", {}).items()
        }
    begun = (file.parent for file in folder.path.glob(f"runs/*/{run_folder.MANIFEST}"))
    return planned | {f"runs/{run.name}": read_manifest(run, run_folder.RUN) for run in begun}


def _one_split(jobs: list[Job], dataset: Any) -> dict[str, "Parts"]:
    """The data as each family of models reads it."""
    readers = {job.settings.model.family: job.settings for job in jobs}
    data = {family: read_parts(own, find_data(own, dataset)) for family, own in readers.items()}
    if len({parts.split_digest() for parts in data.values()}) > 1:
        raise InputError(
            "The general and the knowledge-graph models would get different splits. Set "
            "keep_unlinked_items to true, or benchmark them apart."
        )
    if not all(len(parts.test) for parts in data.values()):
        raise InputError("A benchmark compares on test data, and this split has none.")
    return data


def _warn_of_idle_keys(jobs: list[Job], data: dict[str, "Parts"]) -> None:
    """A flag is for every model, so it is enough that one of them takes up its value."""
    from recbole_siurec.jobs.effects import idle_keys, warn_of

    contenders = {job.label: job.settings for job in reversed(jobs)}.values()
    with suppress(InputError):  # a model that lacks a package fails alone, when it is run
        idle = [(own, idle_keys(own, data[own.model.family])) for own in contenders]
        for own, reasons in idle:
            for key, reason in reasons.items():
                outer = key.partition(".")[0]
                alike = (
                    keys
                    for other, keys in idle
                    if outer in other.chosen and other[outer] == own[outer]
                )
                if all(key in keys for keys in alike):
                    warn_of({key: reason})


def _is_done(path: Path, manifest: dict[str, Any]) -> bool:
    """Also refuses a run that was started with other settings, before any run goes on."""
    if not (run := JobFolder(run_folder.RUN, path, resume=True)).stored:
        return False
    with run.claimed(manifest, FREE_ON_RESUME):
        return run.result() is not None


def _conclude(folder: Path, jobs: list[Job], errors: dict[str, str]) -> dict[str, Any]:
    from recbole_siurec.reports import page, statistics, tables
    from recbole_siurec.reports.analysis import analyse

    runs, failures = [], []
    per_user: dict[str, list[Any]] = {}
    for job in jobs:
        named = {"label": job.label, "seed": job.settings.training.seed, "run": job.folder}
        if job.folder in errors:
            logger.warning("%s, seed %d, failed. %s", job.label, named["seed"], errors[job.folder])
            failures.append(named | {"error": errors[job.folder]})
            continue
        analysis = analyse(folder / job.folder, job.settings.model.given)
        runs.append(named | analysis.result | {"analysis": analysis.figures})
        per_user.setdefault(job.label, []).append(analysis.per_user)
    if not runs:
        raise TrainingError("Every run failed.")
    result = {
        "dataset": runs[0]["dataset"],
        "mode": runs[0]["mode"],
        "summary": {
            label: statistics.summarise([run for run in runs if run["label"] == label])
            for label in per_user
        },
        "baselines": next((run["baselines"] for run in runs if run.get("baselines")), {}),
        "tests": statistics.paired_tests(
            {label: sum(each) / len(each) for label, each in per_user.items()}
        ),
        "failures": failures,
        "runs": runs,
    }
    table = tables.metric_table(result)
    texts = {
        "table.md": tables.as_markdown(table),
        "table.tex": tables.as_latex(table),
        "table.csv": tables.as_csv(result),
        "tests.md": tables.as_markdown(tables.significance_table(result)),
        "report.html": page.as_html(result),
    }
    for name, text in texts.items():
        write_text(folder / name, text)
    return result
