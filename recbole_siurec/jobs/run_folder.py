"""A training run that keeps its state in a folder and can be stopped at any moment."""

import logging
import time
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from recbole_siurec import __version__
from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.config.settings import Settings, evaluation_mode, sampled_label, trained_parts
from recbole_siurec.data.parts import Parts
from recbole_siurec.data.report import counted
from recbole_siurec.models.base import PluginRecommender, VectorRecommender
from recbole_siurec.reports.curve import draw_curve
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import read_json, write_json, write_text
from recbole_siurec.storage.folder import begin_or_match, claimed
from recbole_siurec.training.assembly import Assembly
from recbole_siurec.training.distributed.team import share, team
from recbole_siurec.training.gradient import GradientTrainer

logger = logging.getLogger(__name__)
Result = dict[str, Any]
FREE_ON_RESUME = {*MachineSettings.model_fields, "data_path"}
_MOST_TIME_ON_CHECKPOINTS = 0.05


def manifest_of(settings: Settings, parts: Parts) -> dict[str, Any]:
    return {
        "written_by": __version__,
        "model": settings.model.label,
        "dataset": settings.dataset,
        "fingerprint": parts.fingerprint(),
        "settings": settings.values,
    }


def match_manifest(folder: Path, settings: Settings, parts: Parts) -> None:
    manifest = {"format_version": files.FORMAT_VERSION, **manifest_of(settings, parts)}
    begin_or_match(folder / files.MANIFEST, manifest, FREE_ON_RESUME)


def settings_yaml(settings: Settings) -> str:
    """The settings as a file for `--config_files`."""
    return yaml.safe_dump({"model": settings.model.label, **settings.values}, allow_unicode=True)


def train_into(
    folder: Path, training: Assembly, parts: Parts, resume: bool, started: float
) -> Result:
    """Train, test and save. `started` is the `time.perf_counter()` at which loading began."""
    settings, loading = training.settings, time.perf_counter() - started
    with claimed(folder, files.MANIFEST, resume):
        match_manifest(folder, settings, parts)
        if (folder / files.RESULT).is_file():
            logger.info("%s is already finished.", folder)
            return read_json(folder / files.RESULT)
        saved = (
            archive.load(folder / files.CHECKPOINT) if (folder / files.CHECKPOINT).exists() else {}
        )
        started -= saved.get("seconds", 0)
        write_text(folder / files.SETTINGS, settings_yaml(settings))
        archive.save(folder / files.DATA, parts.to_values())

        with team(settings):
            training, result = _train(training, folder, parts, saved, started, loading)

        model = training.model
        by_vectors = isinstance(model, VectorRecommender) and model.ranks_by_vectors
        vectors = model.vectors() if by_vectors else None
        archive.save(folder / files.WEIGHTS, training.trainer.weights() | {"vectors": vectors})
        draw_curve(folder / files.CURVE, result, sampled_label(settings["eval_args"], "valid"))
        result["seconds"]["total"] = time.perf_counter() - started
        write_json(folder / files.RESULT, result)
        (folder / files.CHECKPOINT).unlink(missing_ok=True)
        return result


def _train(
    training: Assembly,
    folder: Path,
    parts: Parts,
    saved: dict[str, Any],
    started: float,
    loading: float,
) -> tuple[Assembly, Result]:
    """The result, and the training whose model is to be stored."""
    settings = training.settings
    result = saved.get("result")
    if result is None:
        if not training.valid_data:
            logger.warning(
                "There is no validation data, so all %d epochs run and the last is kept.",
                training.trainer.epochs,
            )
        _fit(training, folder, saved, None, started)
        result, saved = _result(training, parts, loading), {}
    if settings["refit"]:
        training = _refit_training(settings, parts, result)
        _fit(training, folder, saved, result, started)
        result["test"] = training.test() or result["test"]
    return training, result


def _fit(
    training: Assembly, folder: Path, saved: dict[str, Any], result: Result | None, started: float
) -> None:
    """Train from `saved`, checkpointing after an epoch unless that would slow the run down."""
    trainer, due = training.trainer, 0.0
    if saved:
        trainer.load_state(saved["trainer"])
        logger.info("Resuming after epoch %d.", trainer.start_epoch)

    def checkpoint() -> None:
        nonlocal due
        if (now := time.perf_counter()) >= due:
            state = {"trainer": trainer.state(), "result": result, "seconds": now - started}
            archive.save(folder / files.CHECKPOINT, state)
            due = now + (time.perf_counter() - now) / _MOST_TIME_ON_CHECKPOINTS

    trainer.after_epoch = checkpoint
    share(training, saved.get("trainer"))
    training.fit()


def _refit_training(settings: Settings, parts: Parts, result: Result) -> Assembly:
    names = trained_parts(settings)
    logger.info(
        "Refitting on %s for %s.", " + ".join(names), counted(result["best_epoch"], "epoch")
    )
    training = Assembly(settings.updated(result.get("chosen", {}), "refit"), parts.merged(names))
    training.trainer.epochs = result["best_epoch"]
    if isinstance(training.trainer, GradientTrainer):
        training.trainer.planned_rates = [record["learning_rate"] for record in result["history"]]
    return training


def _result(training: Assembly, parts: Parts, loading: float) -> Result:
    settings, trainer, model = training.settings, training.trainer, training.model
    history, ours = trainer.history, isinstance(model, PluginRecommender)
    validations = [record["validation_seconds"] for record in history if "valid" in record]
    return {
        "format_version": files.FORMAT_VERSION,
        "model": settings.model.label,
        "dataset": settings.dataset,
        "seed": settings["seed"],
        "best_epoch": trainer.best["epoch"] + 1 if trainer.best else trainer.epochs,
        "epochs_run": len(history) or len(trainer.train_loss_dict),
        "valid_metric": trainer.valid_metric,
        "valid": trainer.best_valid_result or {},
        "test": {} if settings["refit"] == "valid" else training.test() or {},
        "mode": {
            phase: evaluation_mode(settings["eval_args"], phase) for phase in ("valid", "test")
        },
        "refit": settings["refit"],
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
