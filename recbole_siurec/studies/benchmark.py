"""`benchmark()`: models over seeds on one or several data sets, tuned and swept if asked.

Torch is imported only once the flags, the study file and the output folder have been checked.
"""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.commands.train import DatasetLike, find_data
from recbole_siurec.config.settings import ConfigFiles
from recbole_siurec.errors import InputError, match_choice
from recbole_siurec.search.workers import RayOptions, connect_to_ray, prepare_ray
from recbole_siurec.storage.folder import JobFolder, Output
from recbole_siurec.studies.labels import Models, name_folders
from recbole_siurec.studies.plan import DatasetPlan, count_trainings
from recbole_siurec.studies.planner import plan_dataset
from recbole_siurec.studies.request import StudyRequest
from recbole_siurec.studies.resuming import BENCHMARK, EarlierWork, stored_folder_names

if TYPE_CHECKING:
    from recbole_siurec.studies.dataset_runner import DatasetRunner

logger = logging.getLogger(__name__)

# The top folder of several data sets has this in place of a fingerprint of the data.
_SEVERAL_DATASETS = "several data sets"


def benchmark(
    models: Models = None,
    dataset: DatasetLike | None = None,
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
    """Compare models over several seeds on one split, and write tables, tests, charts and a page.

    Every entry is checked and every data set is read before the first training. A run that fails is
    recorded, and the others go on. An argument overrides the same key of the study file.

    A model with a failed run is left out of the table and the tests, since a mean over the
    surviving seeds would flatter it. The data, the split and the metrics cannot differ between
    models. A file that a study names is also looked for beside the study.

    Two tests compare each model with the reference, both two-sided at 5%:

    - The mark `*` is a paired t-test over users, with each user's metric averaged over the seeds.
    - The mark `†` is Welch's t-test over seeds. A model with one seed counts as a constant. A
      metric without a value for one user, such as coverage, has only this test.

    On each data set, Holm's method corrects the p-values over all pairs and metrics, and
    Bonferroni's the 95% intervals. The row "Improv." is the reference's lead over the best other
    model. Without a reference the table has no marks.

    The folder gets `report.html`; the table as `table.md`, `table.csv` and `table.tex`, which needs
    `booktabs`; `tests.md`, `sweeps.csv` and `figures/`; every test user's metrics in
    `per_user.csv`; and a run folder for each run.

    Example:
        >>> result = benchmark("SIURec,BPR", "ratings.csv", seeds=3, output="comparison")
        >>> result["summary"]["BPR"]["ndcg@10"]["mean"]

    Args:
        models: Models of any family. It is a list of names and classes, or a text
            with commas between the names. `NAME:key=value:key=value` is a variant of a model. It
            may also map each label to a class, or to an entry as in a study file.
        dataset: The data set, as `run` takes it. With a study of several data sets, it picks one.
        seeds: How many seeds each model is run with, counting up from the setting `seed`. By
            default it is 1.
        study: A YAML file that names models, data sets, tuning and sweeps.
        reference: The label of the model that each other one is tested against. Without it, each
            model is tested against the best other one.
        columns: The table's metrics, such as `["recall@20", "ndcg@20"]`, or a text with commas
            between them. The runs measure whatever these need.
        max_evals: If it is given, each model is first tuned with this many trials.
        tool: `Ray` runs the trials and the runs in parallel. A kill then loses the runs in
            progress.
        ray_address: The `HOST:PORT` of a Ray cluster to join. Without it, Ray starts on this
            machine.
        cpus_per_trial: On Ray, the cores for each training.
        recipe: A named set of settings: `paper`, `authors`, `table2` or `slides`.
        config_files: YAML files of settings: one path, several, or a text with spaces between them.
        output: The benchmark's folder, which must be new or empty unless `resume` is set. By
            default it is a new folder under the setting `checkpoint_dir`.
        resume: Whether to continue the benchmark in `output`. Only the runs that are unfinished,
            failed or new are trained.
        **settings: Any setting. It applies to every model that has it, unless that model's entry
            sets it too.

    Returns:
        The content of `result.json`, with the folder's path added as `output`. `summary` holds each
        label's test metrics as `mean` and `std`, and `runs` each run's result. `tests` holds the
        significance tests, `sweeps` the sweeps' figures, `models` each model's budget and settings,
        and `failures` the runs that failed. A study with `datasets` has one such result for each
        title, under `datasets`.

    Raises:
        InputError: An argument, the study file, a setting, the data or the output folder cannot be
            used, or the study has more than 10,000 trainings.
        TrainingError: On some data set, no model finished all its runs.
    """
    folder = JobFolder(BENCHMARK, output, resume)
    tool = match_choice("tool", tool, ["ray"]) if tool else None
    ray_options = prepare_ray(tool, ray_address, cpus_per_trial)
    request = StudyRequest.read(
        models,
        study,
        config_files,
        settings,
        seeds=seeds,
        recipe=recipe,
        reference=reference,
        columns=columns,
        max_evals=max_evals,
    )
    folder.check()
    has_several_datasets = dataset is None and bool(request.study.datasets)
    _require_same_layout(folder, has_several_datasets)
    if has_several_datasets:
        return _benchmark_several_datasets(request, folder, ray_options)
    return _benchmark_one_dataset(request, dataset, folder, ray_options)


def _require_same_layout(folder: JobFolder, has_several_datasets: bool) -> None:
    if not folder.resumed_manifest:
        return
    had_several_datasets = folder.resumed_manifest.fingerprint == _SEVERAL_DATASETS
    if had_several_datasets != has_several_datasets:
        started_with = "a list of datasets" if had_several_datasets else "one dataset"
        raise InputError(f"Cannot resume {folder.path}: it was started with {started_with}.")


def _benchmark_one_dataset(
    request: StudyRequest,
    dataset: DatasetLike | None,
    folder: JobFolder,
    ray_options: RayOptions | None,
) -> dict[str, Any]:
    title, entry = request.single_dataset(dataset)
    plan = plan_dataset(request, title, entry, EarlierWork.read(folder))
    (runner,) = _prepare_runners(request, [plan], ray_options)
    with ExitStack() as locks:
        runner.claim(folder, locks)
        (result,) = _run_all([runner], folder, ray_options, plan.shared_settings.machine.use_gpu)
        return _write_result(folder, result)


def _benchmark_several_datasets(
    request: StudyRequest, folder: JobFolder, ray_options: RayOptions | None
) -> dict[str, Any]:
    """Give each data set a benchmark's folder under `datasets/`, and report on all at the top."""
    entries = request.listed_datasets()
    names = name_folders(entries, stored_folder_names(folder))
    paths = {title: f"datasets/{names[title]}" for title in entries}
    plans = [
        plan_dataset(request, title, entry, EarlierWork.read(_subfolder(folder, paths[title])))
        for title, entry in entries.items()
    ]
    runners = _prepare_runners(request, plans, ray_options)

    from recbole_siurec.studies.result import join_results

    machine = plans[0].shared_settings.machine
    manifest = {"fingerprint": _SEVERAL_DATASETS, "names": names}
    default_path = Path(machine.checkpoint_dir, "study")
    with folder.claim(manifest, {"names"}, default_path), ExitStack() as locks:
        folder.record(names=names)
        for runner, path in zip(runners, paths.values(), strict=True):
            runner.claim(_subfolder(folder, path), locks)
        results = _run_all(runners, folder, ray_options, machine.use_gpu)
        for runner, result in zip(runners, results, strict=True):
            runner.folder.finish(result)
        results_by_title = dict(zip(entries, results, strict=True))
        return _write_result(folder, join_results(results_by_title, paths))


def _subfolder(folder: JobFolder, path: str) -> JobFolder:
    """Return a data set's folder. Without `--output`, it has a path only once `folder` has one."""
    return JobFolder(BENCHMARK, folder.path / path if folder.output else None, resume=True)


def _prepare_runners(
    request: StudyRequest, plans: list[DatasetPlan], ray_options: RayOptions | None
) -> list["DatasetRunner"]:
    """Check the plans, read their data, and announce how much will be trained."""
    counts = count_trainings(plans)
    for plan in plans:
        plan.sweep_points()  # raises for a value that its setting cannot take
    for plan in plans:
        find_data(plan.shared_settings, plan.dataset)  # raises for a data set that is missing

    from recbole_siurec.studies.dataset_runner import DatasetRunner

    runners = [DatasetRunner(plan, request.study, ray_options) for plan in plans]
    _require_loggers(plans)
    logger.info("%s", counts.describe())
    return runners


def _require_loggers(plans: list[DatasetPlan]) -> None:
    from recbole_siurec.training.tensorboard import require_folder
    from recbole_siurec.training.wandb_run import require_wandb

    require_folder(plans[0].shared_settings.machine.tensorboard)
    for plan in plans:
        for contender in plan.contenders:
            require_wandb(contender.settings)


def _run_all(
    runners: list["DatasetRunner"], folder: JobFolder, ray_options: RayOptions | None, use_gpu: bool
) -> list[dict[str, Any]]:
    """Return each runner's result. Ray is slow to start, so all searches and runs share a start."""
    with ExitStack() as connection:
        if ray_options and any(runner.has_work_left() for runner in runners):
            connection.enter_context(connect_to_ray(ray_options.address, ray_options.cpus, use_gpu))
        wandb_group = folder.path.resolve().name
        return [runner.run(wandb_group) for runner in runners]


def _write_result(folder: JobFolder, result: dict[str, Any]) -> dict[str, Any]:
    """Write the reports, and then `result.json`, which marks the folder as finished."""
    from recbole_siurec.reports.files import write_reports

    write_reports(folder.path, result)
    return folder.finish(result)
