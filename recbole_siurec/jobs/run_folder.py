"""A training run that keeps its state in a folder and can be stopped at any moment."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from recbole_siurec.config.settings import (
    FREE_ON_RESUME,
    Settings,
    evaluation_modes,
    sampled_label,
    trained_parts,
)
from recbole_siurec.data.parts import Parts
from recbole_siurec.data.report import counted
from recbole_siurec.evaluation.ranking import ranking_vectors
from recbole_siurec.models.registry import build_config
from recbole_siurec.reports.curve import draw_curve
from recbole_siurec.serving.scoring.vectors import exact_tables
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.checkpoint import TENSORS, describe
from recbole_siurec.storage.folder import JobFolder, Manifest, read_manifest
from recbole_siurec.training.assembly import Assembly
from recbole_siurec.training.distributed.team import share, team
from recbole_siurec.training.plan import Plan

logger = logging.getLogger(__name__)
Result = dict[str, Any]
_MOST_TIME_ON_CHECKPOINTS = 0.05


def stored_parts(folder: JobFolder, settings: Settings) -> Parts:
    data = files.read_data(folder.path, read_manifest(folder.path, files.RUN))
    return Parts.from_values(build_config(settings), data)


class _Checkpoints:
    """The state to resume from, saved after an epoch unless that would slow the run down."""

    def __init__(self, folder: Path, manifest: Manifest, started: float) -> None:
        self.path, self.stamp, self.due = folder / files.CHECKPOINT, files.stamp_of(manifest), 0.0
        self.saved: dict[str, Any] = {"trainer": None, "result": None, "seconds": 0}
        if self.path.exists():
            saved = files.read_stamped(self.path, manifest, self.stamp).value(TENSORS)
            with archive.blaming(self.path):
                self.saved = {key: saved[key] for key in self.saved}
        self.started = started - self.saved["seconds"]

    def fit(self, training: Assembly, plan: Plan, result: Result | None = None) -> None:
        """`result` is the first training's, if this one is a refit."""
        trainer, state = training.trainer, self.saved.pop("trainer", None)
        self.due = 0.0

        def save() -> None:
            if (now := time.perf_counter()) >= self.due:
                saved = {
                    "trainer": trainer.state(),
                    "result": result,
                    "seconds": now - self.started,
                }
                archive.save(self.path, saved, self.stamp, describe)
                self.due = now + (time.perf_counter() - now) / _MOST_TIME_ON_CHECKPOINTS

        if state:
            with archive.blaming(self.path, "does not fit this run"):
                trainer.load_state(state)
            logger.info("Resuming after epoch %d.", trainer.start_epoch)
        share(training, replace(plan, state=state))
        training.fit(plan=replace(plan, after_epoch=save))


def train_into(
    folder: JobFolder, training: Assembly, parts: Parts, started: float, title: str = ""
) -> Result:
    """Train, test and save. `started` is the `time.perf_counter()` at which loading began."""
    settings, loading, data = training.settings, time.perf_counter() - started, parts.to_values()
    name = Path(
        settings.machine.checkpoint_dir, f"{title or settings.model.name}-{settings.dataset}"
    )
    with folder.claimed(settings.manifest(data.fingerprint()), FREE_ON_RESUME, name) as manifest:
        if finished := folder.result():
            logger.info("%s is already finished.", folder.path)
            return finished
        logger.info("Training %s into %s", settings.model.label, folder.path)
        checkpoints = _Checkpoints(folder.path, manifest, started)
        write_text(folder.path / files.SETTINGS, settings.as_yaml())
        archive.save(folder.path / files.DATA, vars(data), {"fingerprint": manifest.fingerprint})

        with team(settings):
            training, result = _train(training, parts, checkpoints, loading)

        weights = training.trainer.weights() | {"vectors": _vectors(training)}
        archive.save(
            folder.path / files.WEIGHTS, weights, files.stamp_of(manifest, result), describe
        )
        draw_curve(
            folder.path / files.CURVE, result, sampled_label(settings.data.eval_args, "valid")
        )
        result["seconds"]["total"] = time.perf_counter() - checkpoints.started
        result = folder.finish(result | {"format_version": files.FORMAT_VERSION})
        checkpoints.path.unlink(missing_ok=True)
        return result


def _vectors(training: Assembly) -> dict[str, Any] | None:
    """Those that give the model's scores. Without its code, an outside model serves from them."""
    entry, vectors = training.settings.model, ranking_vectors(training.model)
    if not vectors and entry.source == "outside" and entry.family != "sequential":
        vectors = exact_tables(training.model, training.loaders.parts["train"], anywhere=True)
    return {"users": vectors[0], "items": vectors[1]} if vectors else None


def _train(
    training: Assembly, parts: Parts, checkpoints: _Checkpoints, loading: float
) -> tuple[Assembly, Result]:
    """The result, and the training whose model is to be stored."""
    settings, result = training.settings, checkpoints.saved["result"]
    if result is None:
        if not training.valid_data and training.runs_epochs:
            logger.warning(
                "There is no validation data, so all %d epochs run and the last is kept.",
                settings.training.epochs,
            )
        checkpoints.fit(training, Plan())
        result = _result(training, parts, loading)
    if settings.training.refit:
        names, epochs = trained_parts(settings), result["best_epoch"]
        length = f" for {counted(epochs, 'epoch')}" if epochs else ""
        logger.info("Refitting on %s%s.", " + ".join(names), length)
        training = Assembly(
            settings.updated(result.get("chosen", {}), "refit"), parts.merged(names)
        )
        rates = [record["learning_rate"] for record in result["history"]]
        checkpoints.fit(training, Plan(epochs, rates), result)
        result["test"] = training.test() or result["test"]
    return training, result


def _result(training: Assembly, parts: Parts, loading: float) -> Result:
    settings, trainer, model = training.settings, training.trainer, training.model
    history, ours = trainer.history, settings.model.is_plugin
    validations = [record["validation_seconds"] for record in history if "valid" in record]
    return {
        "model": settings.model.label,
        "dataset": settings.dataset,
        "seed": settings.training.seed,
        "best_epoch": trainer.best["epoch"] + 1 if trainer.best else trainer.epochs,
        "epochs_run": len(history) or len(trainer.train_loss_dict),
        "valid_metric": trainer.valid_metric,
        "valid": trainer.best_valid_result or {},
        "test": {} if settings.training.refit == "valid" else training.test() or {},
        "mode": evaluation_modes(settings.data.eval_args),
        "refit": settings.training.refit,
        **training.summary(),
        "seconds": {
            "load": loading,
            "epoch": median([record["seconds"] for record in history] or [0.0]),
            "validation": median(validations or [0.0]),
        },
        "data": parts.counts(),
        "backend": model.kernels.name if ours else "recbole",
        "history": history,
    }
