"""`benchmark()`: models x seeds on one split, and what is written about them."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.settings import ConfigFiles
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.jobs.benchmark_plan import Job, Models, plan
from recbole_siurec.jobs.train import find_data, read_parts
from recbole_siurec.search.workers import prepare_ray
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import write_json, write_text
from recbole_siurec.storage.folder import (
    Output,
    begin_or_match,
    check_output,
    claimed,
    output_folder,
)

if TYPE_CHECKING:
    from recbole_siurec.data.parts import Parts

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
MANIFEST = "benchmark.json"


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

    `models` holds names, or maps each label to its settings, among which `model` is the name.
    """
    jobs, dataset = plan(models, dataset, seeds, study, recipe, config_files, settings)
    if (tool or ray_address) and str(tool).lower() != "ray":
        raise InputError("tool: a benchmark runs in this process, or with --tool=Ray.")
    if tool:
        prepare_ray(local=ray_address is None)
    check_output(output, MANIFEST, resume)
    first, data = jobs[0].settings, _one_split(jobs, dataset)

    from recbole_siurec.jobs.benchmark_runs import run_here, run_on_ray

    folder = output_folder(output, first["checkpoint_dir"], f"benchmark-{first.dataset}")
    with claimed(folder, MANIFEST, resume):
        split = data[first.model.family].split_digest()
        begin_or_match(
            folder / MANIFEST, {"format_version": FORMAT_VERSION, "fingerprint": split}, set()
        )
        pending = [
            job for job in jobs if not _is_done(folder, job, data[job.settings.model.family])
        ]
        if tool and pending:
            errors = run_on_ray(folder, pending, data, ray_address, cpus_per_trial)
        else:
            errors = run_here(folder, pending, data)
        return _conclude(folder, jobs, errors) | {"output": str(folder)}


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


def _is_done(folder: Path, job: Job, parts: "Parts") -> bool:
    """Also refuses a run that was started with other settings, before any run goes on."""
    from recbole_siurec.jobs.run_folder import match_manifest

    if (folder / job.folder / run_folder.MANIFEST).is_file():
        match_manifest(
            folder / job.folder, job.settings.for_catalogue(parts.train.item_num - 1), parts
        )
    return (folder / job.folder / run_folder.RESULT).is_file()


def _conclude(folder: Path, jobs: list[Job], errors: dict[str, str]) -> dict[str, Any]:
    from recbole_siurec.reports import page, statistics, tables
    from recbole_siurec.reports.analysis import analyse

    runs, failures = [], []
    per_user: dict[str, list[Any]] = {}
    for job in jobs:
        named = {"label": job.label, "seed": job.settings["seed"], "run": job.folder}
        if job.folder in errors:
            logger.warning("%s, seed %d, failed. %s", job.label, named["seed"], errors[job.folder])
            failures.append(named | {"error": errors[job.folder]})
            continue
        analysis = analyse(folder / job.folder)
        runs.append(named | analysis.result | {"analysis": analysis.figures})
        per_user.setdefault(job.label, []).append(analysis.per_user)
    if not runs:
        raise TrainingError("Every run failed.")
    result = {
        "format_version": FORMAT_VERSION,
        "dataset": runs[0]["dataset"],
        "mode": runs[0]["mode"],
        "summary": {
            label: statistics.summarise([run for run in runs if run["label"] == label])
            for label in per_user
        },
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
    write_json(folder / "result.json", result)
    return result
