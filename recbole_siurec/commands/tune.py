"""`tune()`: trials on one split, ranked on validation; only the winner is tested."""

import math
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    evaluation_modes,
    require_one_process,
    resolve,
)
from recbole_siurec.config.text import read_small_text
from recbole_siurec.errors import InputError, one_of
from recbole_siurec.search.running import SEARCH, OnRay, opened, run_trials, winner_of
from recbole_siurec.search.space import MAX_GRID_POINTS, Dimension, fit_space, parse_space
from recbole_siurec.search.workers import uses_ray
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.folder import JobFolder, Output
from recbole_siurec.storage.run_folder import RUN

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.search.study import Study

_DEFAULT_EVALS = 20


def _read_space(
    params_file: str | os.PathLike[str] | None, settings: Settings, folder: JobFolder
) -> list[Dimension]:
    if params_file is not None:
        return fit_space(
            parse_space(read_small_text(Path(params_file)), str(params_file)), settings
        )
    if folder.stored:
        with corrupt_file_errors(path := folder.path / SEARCH.manifest):
            lines = folder.stored.model_dump()["space"]
            return fit_space(
                [Dimension(key, kind, values, str(path)) for key, kind, values in lines], settings
            )
    text = settings.model.search_space()
    if text is None:
        raise InputError(
            f"{settings.model.label} has no default search space. Give one with --params_file."
        )
    return fit_space(parse_space(text, f"{settings.model.name}'s search space"), settings)


def _check_algo(algo: str | None, max_evals: int | None, space: list[Dimension]) -> str:
    is_grid = all(dimension.kind in ("choice", "quniform") for dimension in space)
    default = "exhaustive" if is_grid and max_evals is None else "bayes"
    algo = one_of("algo", algo or default, ("exhaustive", "random", "bayes"))
    if (
        algo == "exhaustive"
        and math.prod(len(dimension.points()) for dimension in space) > MAX_GRID_POINTS
    ):
        raise InputError(f"The grid has more than {MAX_GRID_POINTS:,} points. Use --algo=bayes.")
    return algo


def tune(
    model: Model | None = None,
    dataset: Any = None,
    *,
    params_file: str | os.PathLike[str] | None = None,
    tool: str = "Hyperopt",
    algo: str | None = None,
    max_evals: int | None = None,
    ray_address: str | None = None,
    cpus_per_trial: int = 1,
    prune_after: int = 5,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    output: Output = None,
    resume: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Search, write the search's folder, and return its `result.json` with `output` added."""
    folder = JobFolder(SEARCH, output, resume)
    base, dataset = resolve(model, dataset, recipe, config_files, settings, folder.stored)
    base = base.completed()
    require_one_process(base, "tune")
    space = _read_space(params_file, base, folder)
    if not algo and (max_evals is None or getattr(folder.stored, "algo", "") != "exhaustive"):
        algo = getattr(folder.stored, "algo", None)
    algo = _check_algo(algo, max_evals, space)
    max_evals = max_evals or getattr(folder.stored, "max_evals", _DEFAULT_EVALS)
    on_ray = uses_ray(one_of("tool", tool, ("hyperopt", "ray")), ray_address)
    folder.check()
    parts = read_splits(base, find_data(base, dataset))
    if not len(parts.valid):
        raise InputError("Trials are ranked on validation data, and this split has none.")
    base = base.for_log(parts.train.reading).for_catalogue(parts.train.item_num - 1)

    from recbole_siurec.commands.unused_settings import find_unused_settings, warn_of_unused
    from recbole_siurec.training.tensorboard import require_folder
    from recbole_siurec.training.wandb_run import require_wandb

    warn_of_unused(find_unused_settings(base, parts, [d.key for d in space]))
    require_folder(boards := base.machine.tensorboard)
    require_wandb(base)
    with opened(folder, base, parts.fingerprint(), space, algo, max_evals) as study:
        study.boards = boards and str(Path(boards, folder.path.resolve().name))
        ray = OnRay(ray_address, cpus_per_trial) if on_ray else None
        run_trials(study, base, parts, ray, prune_after)
        return folder.finish(_conclude(folder.path, study, base, parts))


def _conclude(folder: Path, study: "Study", base: Settings, parts: "Splits") -> dict[str, Any]:
    """Train the winner again into a run folder of its own, and test it."""
    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.training.setup import TrainingSetup

    winner, settings = winner_of(study, base, base.model.label)
    run_name = f"trial-{winner['number']}"
    if study.boards:
        settings = settings.updated({"tensorboard": Path(study.boards, "winner")}, "tensorboard")
    started = time.perf_counter()  # before the model is built, which is all that some of them do
    wandb_name = replace(study.wandb_name, name=f"{study.wandb_name.name}-winner", job_type="train")
    run_folder = JobFolder(RUN, folder / run_name, True)
    run = train_into(
        run_folder, TrainingSetup(settings, parts), parts, started, wandb_name=wandb_name
    )
    return {
        "model": base.model.label,
        "dataset": base.dataset,
        "algo": study.algo,
        "valid_metric": study.metric,
        "mode": evaluation_modes(base.data.eval_args),
        "baselines": run.get("baselines", {}),
        "recent_window": run.get("recent_window"),
        "best": {
            "number": winner["number"],
            "params": winner["params"],
            "at_edge": winner["at_edge"],
            "valid": run["valid"],
            "test": run["test"],
            "run": run_name,
        },
        "trials": study.trials,
    }
