"""`benchmark()`: models over seeds on one or several data sets, tuned and swept if asked."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from recbole_siurec.commands.train import find_data
from recbole_siurec.config.settings import ConfigFiles
from recbole_siurec.errors import InputError, one_of
from recbole_siurec.search.running import SEARCH, OnRay
from recbole_siurec.search.workers import cluster, uses_ray
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.folder import JobFolder, Kind, Manifest, Output, read_manifest
from recbole_siurec.studies.labels import Models, folder_names
from recbole_siurec.studies.plan import Comparison, Request, count_trainings

logger = logging.getLogger(__name__)
BENCHMARK = Kind("benchmark.json", 1)
_OF_SEVERAL = "several data sets"  # in place of a fingerprint: each set's folder has its own


def benchmark(
    models: Models = None,
    dataset: Any = None,
    *,
    seeds: int | None = None,
    study: str | os.PathLike[str] | None = None,
    reference: str | None = None,
    columns: str | list[str] | None = None,
    max_evals: int | None = None,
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
    request = Request.of(
        models, study, config_files, settings,
        seeds=seeds, recipe=recipe, reference=reference, columns=columns, max_evals=max_evals,
    )  # fmt: skip
    several = dataset is None and bool(request.study.datasets)
    if folder.stored and several != (folder.stored.fingerprint == _OF_SEVERAL):
        had = "one dataset" if several else "a list of datasets"
        raise InputError(f"Cannot resume {folder.path}: it was started with {had}.")
    entries = request.datasets() if several else dict([request.one_dataset(dataset)])
    names = folder_names(entries, _names(folder)) if several else {}
    plans = {
        title: _planned(request, title, entry, _inner(folder, names[title]) if several else folder)
        for title, entry in entries.items()
    }
    counts = count_trainings(plans.values())
    for plan in plans.values():
        plan.points()  # checks every value
    on_ray = uses_ray(tool and one_of("tool", tool, ["ray"]), ray_address)
    folder.check()
    for plan in plans.values():
        find_data(plan.contenders[0].settings, plan.dataset)

    from recbole_siurec.reports.files import write_reports
    from recbole_siurec.studies.dataset_runner import SetRunner
    from recbole_siurec.training.tensorboard import require_folder
    from recbole_siurec.training.wandb_run import require_wandb

    runners = {title: SetRunner(plan, request.study) for title, plan in plans.items()}
    machine = next(iter(plans.values())).contenders[0].settings.machine
    require_folder(machine.tensorboard)
    for plan in plans.values():
        for contender in plan.contenders:
            require_wandb(contender.settings)
    _announce(counts)
    with ExitStack() as held:
        if several:
            manifest = {"fingerprint": _OF_SEVERAL, "names": names}
            held.enter_context(
                folder.claimed(manifest, {"names"}, Path(machine.checkpoint_dir, "study"))
            )
            folder.record(names=names)
        for title, runner in runners.items():
            runner.claim(_inner(folder, names[title]) if several else folder, held)
        ray = OnRay(ray_address, cpus_per_trial) if on_ray else None
        if ray and not all(runner.is_done() for runner in runners.values()):
            held.enter_context(cluster(*ray, machine.use_gpu))
        group = folder.path.resolve().name
        results = {title: runner.run(ray, group) for title, runner in runners.items()}
        if not several:
            (result,) = results.values()
        else:
            result = _joined(results, names)
            for title, runner in runners.items():
                runner.folder.finish(results[title])
        write_reports(folder.path, result)
        return folder.finish(result)


def _inner(folder: JobFolder, name: str) -> JobFolder:
    return JobFolder(BENCHMARK, folder.output and folder.path / "datasets" / name, True)


def _names(folder: JobFolder) -> dict[str, str]:
    with corrupt_file_errors(Path(folder.output or "", BENCHMARK.manifest)):
        return {str(key): str(x) for key, x in getattr(folder.stored, "names", {}).items()}


def _planned(request: Request, title: str, entry: dict[str, Any], folder: JobFolder) -> Comparison:
    return request.comparison(title, entry, _started(folder), _names(folder))


def _started(folder: JobFolder) -> dict[str, Manifest]:
    """What each run was planned or started with, before any tuning, by its folder."""
    if not folder.stored:
        return {}
    with corrupt_file_errors(folder.path / BENCHMARK.manifest):
        planned = {
            name: Manifest(format_version=run_folder.FORMAT_VERSION, **run)
            for name, run in getattr(folder.stored, "runs", {}).items()
        }
    searched = {
        f"runs/{file.parent.name}-seed-": read_manifest(file.parent, SEARCH)
        for file in folder.path.glob(f"tuning/*/{SEARCH.manifest}")
    }
    begun = (file.parent for file in folder.path.glob(f"runs/*/{run_folder.MANIFEST}"))
    runs = {f"runs/{run.name}": read_manifest(run, run_folder.RUN) for run in begun}
    return searched | planned | runs


def _announce(counts: dict[str, int]) -> None:
    kinds = {kind: count for kind, count in counts.items() if count}
    logger.info(
        "This benchmark makes %s%s runs%s.",
        "at most " * ("for sweeps" in kinds),
        f"{sum(kinds.values()):,}",
        (": " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())) * (len(kinds) > 1),
    )


def _joined(results: dict[str, dict[str, Any]], names: dict[str, str]) -> dict[str, Any]:
    first, folders = next(iter(results.values())), {x: f"datasets/{names[x]}" for x in results}
    return {
        **{key: first[key] for key in ("reference", "versions")},
        "datasets": {title: x | {"folder": folders[title]} for title, x in results.items()},
        "failures": [
            failure | {"dataset": title, "run": f"{folders[title]}/{failure['run']}"}
            for title, result in results.items()
            for failure in result["failures"]
        ],
    }
