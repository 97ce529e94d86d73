"""One data set's `result.json` and `per_user.csv`, from its finished runs."""

import logging
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_siurec import __version__
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.errors import TrainingError
from recbole_siurec.inference.writers import as_spreadsheet_text
from recbole_siurec.reports import statistics
from recbole_siurec.reports.analysis import analyse
from recbole_siurec.storage.atomic import atomic_path, read_json
from recbole_siurec.storage.folder import RESULT, JobFolder, read_manifest
from recbole_siurec.studies.plan import SAME_FOR_ALL, Comparison, Contender, Job
from recbole_siurec.studies.study_file import StudyFile

logger = logging.getLogger(__name__)
Points = list[tuple[str, Any, list[Job]]]


def conclude(
    folder: JobFolder,
    plan: Comparison,
    study: StudyFile,
    points: Points,
    winners: Mapping[str, dict[str, Any]],
    errors: Mapping[str, str],
) -> dict[str, Any]:
    jobs = {job.folder: job for job in [*plan.jobs(), *(j for *_, x in points for j in x)]}
    failures = [_named(jobs[name]) | {"error": errors[name]} for name in jobs if name in errors]
    for each in failures:
        logger.warning("%s, seed %d, failed. %s", each["label"], each["seed"], each["error"])
    finished = [job for job in plan.jobs() if job.folder not in errors]
    if not finished:
        raise TrainingError("Every run failed.")
    runs, per_user = _analysed(folder.path, finished)
    # A mean over the seeds that happened to survive would flatter an unstable model.
    failed = {job.label for job in plan.jobs() if job.folder in errors}
    per_user = {label: frame for label, frame in per_user.items() if label not in failed}
    if not per_user:
        raise TrainingError(
            f"Every model has a failed run, so there is no table. The rest are in {folder.path}."
        )
    by_label = {label: [run for run in runs if run["label"] == label] for label in per_user}
    swept = [(key, value, own) for key, value, own in points if own[0].label not in failed]
    measured = list(runs[0]["test"])
    usual = [name for name in measured if name.startswith(("recall@", "ndcg@"))] or measured
    is_for_a_paper = study.datasets or study.reference
    columns = list(dict.fromkeys(study.columns)) or (usual if is_for_a_paper else measured)
    tested = columns if study.columns else usual
    by_seed = {x: pd.DataFrame([run["test"] for run in by_label[x]])[tested] for x in by_label}
    return {
        "dataset": runs[0]["dataset"],
        "mode": runs[0]["mode"],
        "reference": study.reference,
        "columns": columns,
        "summary": {label: statistics.summarise(own) for label, own in by_label.items()},
        "baselines": next((run["baselines"] for run in runs if run.get("baselines")), {}),
        "recent_window": read_json(folder.path / finished[0].folder / RESULT).get("recent_window"),
        "tests": statistics.paired_tests(per_user, by_seed, study.reference),
        "sweeps": _sweeps(folder.path, swept, errors),
        "models": {x.label: _budget(x, winners.get(x.label)) for x in plan.contenders},
        "tune": plan.tuning and plan.tuning.model_dump(),
        "fingerprint": read_manifest(folder.path, folder.kind).fingerprint,
        "versions": _versions(),
        "failures": failures,
        "runs": runs,
    }


def _named(job: Job) -> dict[str, Any]:
    return {"label": job.label, "seed": job.settings.training.seed, "run": job.folder}


def _analysed(
    folder: Path, jobs: list[Job]
) -> tuple[list[dict[str, Any]], dict[str, pd.DataFrame]]:
    """The runs, and each label's metrics by user as means over its seeds."""
    runs: list[dict[str, Any]] = []
    sums: dict[str, Any] = {}
    with (
        atomic_path(folder / "per_user.csv") as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        for job in jobs:
            analysis = analyse(folder / job.folder, job.settings.model.given)
            frame = analysis.per_user
            ids = [as_spreadsheet_text(job.label)], [job.settings.training.seed]
            index = pd.MultiIndex.from_product(
                [*ids, frame.index.map(as_spreadsheet_text)], names=["model", "seed", "user_id"]
            )
            frame.set_axis(index).to_csv(
                file, header=not runs, float_format="%.9g", lineterminator="\n"
            )
            runs.append(_named(job) | analysis.result | {"analysis": analysis.figures})
            sums[job.label] = sums.get(job.label, 0) + frame
    labels = [job.label for job in jobs]
    return runs, {label: total / labels.count(label) for label, total in sums.items()}


def _sweeps(folder: Path, points: Points, errors: Mapping[str, str]) -> dict[str, Any]:
    sweeps: dict[str, list[dict[str, Any]]] = {}
    for key, value, jobs in points:
        names = [job.folder for job in jobs]
        if errors.keys().isdisjoint(names):
            results = [read_json(folder / name / RESULT) for name in names]
            point = {"label": jobs[0].label, "value": value, "runs": names}
            sweeps.setdefault(key, []).append(point | {"summary": statistics.summarise(results)})
    return sweeps


def _budget(contender: Contender, winner: dict[str, Any] | None) -> dict[str, Any]:
    settings, winner = contender.settings, winner or {}
    own = settings.chosen - SAME_FOR_ALL - MachineSettings.model_fields.keys()
    return {
        "model": settings.model.label,
        "seeds": contender.seeds,
        "epochs": settings.training.epochs,
        "trials": winner.get("trials", 0),
        "failed_trials": winner.get("failed_trials", 0),
        "tuning_seconds": winner.get("seconds", 0),
        "space": [[d.key, d.kind, d.arguments] for d in contender.space],
        "chosen": winner.get("params", {}),
        "at_edge": winner.get("at_edge", []),
        "settings": {key: settings[key] for key in sorted(own)},
    }


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("recbole", "torch", "numpy", "scipy")}
    return {"recbole-siurec": __version__, "python": platform.python_version(), **packages}
