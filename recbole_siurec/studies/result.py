"""Gathering a benchmark's `result.json` and `per_user.csv` from its finished runs."""

import logging
import platform
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from recbole_siurec import __version__
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.errors import TrainingError
from recbole_siurec.io.spreadsheets import as_spreadsheet_text
from recbole_siurec.reports.analysis import analyse
from recbole_siurec.reports.benchmark_result import Result
from recbole_siurec.reports.statistics import paired_tests, summarise
from recbole_siurec.storage.atomic import atomic_path, read_json
from recbole_siurec.storage.folder import RESULT, JobFolder, read_manifest
from recbole_siurec.studies.plan import (
    SHARED_KEYS,
    Contender,
    DatasetPlan,
    PlannedRun,
    SweepPoint,
    distinct_runs,
)
from recbole_siurec.studies.study_file import StudyFile

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TuningRecord:
    """What a model's tuning cost, and what it chose. The defaults are those of an untuned model.

    Attributes:
        n_trials: The number of trials.
        n_failed: How many of them failed.
        seconds: The time of all trials together.
        chosen: The winner's values of the searched settings.
        at_edge: The keys whose chosen value lies at the edge of the space.
    """

    n_trials: int = 0
    n_failed: int = 0
    seconds: float = 0
    chosen: dict[str, Any] = field(default_factory=dict)
    at_edge: list[str] = field(default_factory=list)


def gather_result(
    folder: JobFolder,
    plan: DatasetPlan,
    study: StudyFile,
    points: list[SweepPoint],
    tuning_records: Mapping[str, TuningRecord],
    errors: Mapping[str, str],
) -> Result:
    """Analyse one data set's runs, and write `per_user.csv`.

    A model with a failed run is left out of the summary, the tests and the sweeps. A mean over the
    seeds that happened to survive would flatter an unstable model.

    Args:
        folder: The data set's folder.
        plan: The plan, with each tuned model under its winner's settings.
        study: The study, for its `columns` and its `reference`.
        points: The sweeps' points that were run.
        tuning_records: The record of each model that was tuned, by its label.
        errors: Why each failed run failed, by its folder.

    Returns:
        The content of the data set's `result.json`, but for its `protocol`.

    Raises:
        TrainingError: No model has finished all its runs.
    """
    table_runs = plan.table_runs()
    failures = _report_failures(distinct_runs(table_runs, points), errors)
    finished_runs = [run for run in table_runs if run.folder not in errors]
    if not finished_runs:
        raise TrainingError("Every run failed.")
    run_results, per_user = _analyse_runs(folder.path, finished_runs)

    failed_labels = {run.label for run in table_runs if run.folder in errors}
    per_user = {label: frame for label, frame in per_user.items() if label not in failed_labels}
    if not per_user:
        raise TrainingError(
            f"Every model has a failed run, so there is no table. The rest are in {folder.path}."
        )
    results_by_label = {
        label: [result for result in run_results if result["label"] == label] for label in per_user
    }
    usable_points = [point for point in points if point.label not in failed_labels]

    first_result = run_results[0]
    columns, tested_metrics = _choose_metrics(study, list(first_result["test"]))
    per_seed = {
        label: pd.DataFrame([result["test"] for result in results])[tested_metrics]
        for label, results in results_by_label.items()
    }
    # Every run has the same baselines, unless it was stored before runs had any.
    baselines = [result["baselines"] for result in run_results if result.get("baselines")]
    return {
        "dataset": first_result["dataset"],
        "mode": first_result["mode"],
        "reference": study.reference,
        "columns": columns,
        "summary": {label: summarise(results) for label, results in results_by_label.items()},
        "baselines": baselines[0] if baselines else {},
        "recent_window": first_result.get("recent_window"),
        "tests": paired_tests(per_user, per_seed, study.reference),
        "sweeps": _summarise_sweeps(folder.path, usable_points, errors),
        "models": {
            contender.label: _describe_budget(contender, tuning_records.get(contender.label))
            for contender in plan.contenders
        },
        "tune": plan.tuning.model_dump() if plan.tuning else None,
        "fingerprint": read_manifest(folder.path, folder.format).fingerprint,
        "versions": _package_versions(),
        "failures": failures,
        "runs": run_results,
    }


def join_results(results: Mapping[str, Result], folders: Mapping[str, str]) -> Result:
    """Make the top `result.json` of a study of several data sets.

    Args:
        results: Each data set's result, by its title.
        folders: Each data set's folder inside the study's, by its title.

    Returns:
        The results under `datasets`, and the `failures` of all of them.
    """
    first_result = next(iter(results.values()))
    return {
        "reference": first_result["reference"],
        "versions": first_result["versions"],
        "datasets": {
            title: result | {"folder": folders[title]} for title, result in results.items()
        },
        "failures": [
            failure | {"dataset": title, "run": f"{folders[title]}/{failure['run']}"}
            for title, result in results.items()
            for failure in result["failures"]
        ],
    }


def _identify(run: PlannedRun) -> dict[str, Any]:
    return {"label": run.label, "seed": run.seed, "run": run.folder}


def _report_failures(runs: list[PlannedRun], errors: Mapping[str, str]) -> list[dict[str, Any]]:
    """Warn of each run that failed, and return the list of them for the result."""
    failures = []
    for run in runs:
        if run.folder in errors:
            logger.warning("%s, seed %d, failed. %s", run.label, run.seed, errors[run.folder])
            failures.append(_identify(run) | {"error": errors[run.folder]})
    return failures


def _choose_metrics(study: StudyFile, measured: list[str]) -> tuple[list[str], list[str]]:
    """Return the metrics that the table shows, and those on which the models are tested."""
    if study.columns:
        columns = list(dict.fromkeys(study.columns))
        return columns, columns
    usual = [metric for metric in measured if metric.startswith(("recall@", "ndcg@"))] or measured
    is_for_a_paper = study.datasets or study.reference
    columns = usual if is_for_a_paper else measured
    return columns, usual


def _analyse_runs(
    folder: Path, runs: list[PlannedRun]
) -> tuple[list[Result], dict[str, pd.DataFrame]]:
    """Write `per_user.csv`, one run at a time, so that only one run's rows are held at once.

    Returns:
        Each run's result with its analysis. And for each label, every user's metrics as means over
        the seeds.
    """
    results: list[Result] = []
    sums: dict[str, pd.DataFrame] = {}
    with (
        atomic_path(folder / "per_user.csv") as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        for run in runs:
            analysis = analyse(folder / run.folder, run.settings.model.model_cls)
            _write_user_rows(file, run, analysis.per_user, with_header=not results)
            results.append(_identify(run) | analysis.result | {"analysis": analysis.figures})
            sums[run.label] = sums.get(run.label, 0) + analysis.per_user
    n_runs = Counter(run.label for run in runs)
    return results, {label: total / n_runs[label] for label, total in sums.items()}


def _write_user_rows(
    file: TextIO, run: PlannedRun, per_user: pd.DataFrame, with_header: bool
) -> None:
    user_ids = per_user.index.map(as_spreadsheet_text)
    index = pd.MultiIndex.from_product(
        [[as_spreadsheet_text(run.label)], [run.seed], user_ids], names=["model", "seed", "user_id"]
    )
    rows = per_user.set_axis(index)
    rows.to_csv(file, header=with_header, float_format="%.9g", lineterminator="\n")


def _summarise_sweeps(
    folder: Path, points: list[SweepPoint], errors: Mapping[str, str]
) -> dict[str, list[dict[str, Any]]]:
    """Return each swept setting's points. A point with a failed run is left out."""
    sweeps: dict[str, list[dict[str, Any]]] = {}
    for point in points:
        run_folders = [run.folder for run in point.runs]
        if any(run_folder in errors for run_folder in run_folders):
            continue
        results = [read_json(folder / run_folder / RESULT) for run_folder in run_folders]
        sweeps.setdefault(point.key, []).append(
            {
                "label": point.label,
                "value": point.value,
                "runs": run_folders,
                "summary": summarise(results),
            }
        )
    return sweeps


def _describe_budget(contender: Contender, record: TuningRecord | None) -> dict[str, Any]:
    """Return what a model was allowed and what it was given, by which to judge a fair contest."""
    record = record or TuningRecord()
    settings = contender.settings
    model_keys = settings.chosen - SHARED_KEYS - MachineSettings.model_fields.keys()
    return {
        "model": settings.model.label,
        "seeds": contender.n_seeds,
        "epochs": settings.training.epochs,
        "trials": record.n_trials,
        "failed_trials": record.n_failed,
        "tuning_seconds": record.seconds,
        "space": [dimension.to_stored() for dimension in contender.space],
        "chosen": record.chosen,
        "at_edge": record.at_edge,
        "settings": {key: settings[key] for key in sorted(model_keys)},
    }


def _package_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("recbole", "torch", "numpy", "scipy")}
    return {"recbole-siurec": __version__, "python": platform.python_version(), **packages}
