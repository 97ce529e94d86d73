"""`tune()`: trials on one split are ranked on validation, and only the winner is tested."""

import math
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.commands.train import DatasetLike, find_data, read_splits
from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    evaluation_modes,
    require_one_process,
    resolve,
)
from recbole_siurec.errors import InputError, match_choice
from recbole_siurec.search.running import (
    SEARCH,
    Winner,
    finish_search,
    open_search,
    require_validation_data,
    run_trials,
)
from recbole_siurec.search.space import (
    MAX_GRID_POINTS,
    Dimension,
    adapt_space,
    default_space,
    read_space,
)
from recbole_siurec.search.workers import prepare_ray
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.folder import JobFolder, Output
from recbole_siurec.storage.run_folder import RUN

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.search.state import Search

_ALGORITHMS = ("exhaustive", "random", "bayes")
_TOOLS = ("hyperopt", "ray")
_DEFAULT_MAX_EVALS = 20


def tune(
    model: Model | None = None,
    dataset: DatasetLike | None = None,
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
    """Search a model's settings on validation data, then train the winner again and test it.

    The data is read and split once. The trials are ranked by the setting `valid_metric`, and never
    see the test split. A trial that fails is recorded, and the others go on.

    Each line of a search file reads `key distribution values`, and is never evaluated as Python.
    Settings that change the data, the split or the metrics cannot be searched.

    - `reg_weight choice [2e-6, 8e-6]` lists the values.
    - `alpha_factor uniform 0.1,2` gives a range, and `n_layers quniform 1,4,1` one with a step.
    - `learning_rate loguniform -5,-2` gives natural logarithms, as in RecBole: 0.007 to 0.14.

    The folder gets the winner's run folder `trial-N`, the trials in `trials.csv` and `trials.png`,
    and `best.yaml` for `config_files`. That holds the model, the tuned keys and the settings that
    you gave, except those of the devices and the logging.

    Example:
        >>> result = tune("LightGCN", "ratings.csv", max_evals=10, output="search")
        >>> result["best"]["params"]

    Args:
        model: The model, as `run` takes it.
        dataset: The data set, as `run` takes it.
        params_file: A search file in RecBole's `hyper.test` format. By default the model's space is
            searched.
        tool: `Hyperopt` runs one trial after another in this process. `Ray` runs them in parallel.
        algo: `exhaustive` tries every point of a grid, `random` draws points, and `bayes` draws
            them by Hyperopt's TPE. The default is `exhaustive` for a grid without `max_evals`, and
            otherwise `bayes`.
        max_evals: The number of trials of `random` and `bayes`, by default 20. A larger one extends
            a resumed search.
        ray_address: The `HOST:PORT` of a Ray cluster to join. Without it, Ray starts on this
            machine. A cluster's workers need this package, but get the data through Ray.
        cpus_per_trial: On Ray, the cores for each trial. With GPUs, each trial takes one.
        prune_after: On Ray, the validations before a poor trial may be stopped. 0 stops none. ASHA
            stops the worse half then, and again after twice and four times as many, so raise it for
            settings that start slowly.
        recipe: A named set of settings: `paper`, `authors`, `table2` or `slides`.
        config_files: YAML files of settings: one path, several, or a text with spaces between them.
        output: The search's folder, which must be new or empty unless `resume` is set. By default
            it is a new folder under the setting `checkpoint_dir`.
        resume: Whether to continue the search in `output`. No trial that has ended is repeated.
        **settings: Any setting, for all trials.

    Returns:
        The content of `result.json`, with the folder's path added as `output`. `best` holds the
        winner's `number`, its `params`, the keys that are `at_edge` of the space, its `valid` and
        `test` metrics, and the name of its `run` folder. `trials` holds each trial's `number`,
        `params`, `valid` metrics and `status`, which is `finished`, `pruned` or `failed`.

    Raises:
        InputError: An argument, a setting, the space, the data or the output folder cannot be used,
            or the split has no validation data.
        TrainingError: Every trial failed, or the winner's last training did.
    """
    folder = JobFolder(SEARCH, output, resume)
    base, dataset = resolve(model, dataset, recipe, config_files, settings, folder.resumed_manifest)
    base = base.complete()
    require_one_process(base, "tune")
    algo = _requested_algorithm(algo, max_evals, folder)
    ray_options = prepare_ray(match_choice("tool", tool, _TOOLS), ray_address, cpus_per_trial)
    folder.check()
    space = _requested_space(params_file, base, folder)
    source = find_data(base, dataset)

    space = space or _model_space(base)  # this may import torch, so it comes last
    algo = algo or _default_algorithm(space, max_evals)
    if algo == "exhaustive":
        _require_small_grid(space)
    max_evals = max_evals or getattr(folder.resumed_manifest, "max_evals", _DEFAULT_MAX_EVALS)
    splits = read_splits(base, source)
    require_validation_data(splits)
    base = base.for_log(splits.train.reading).limit_cutoffs(splits.train.item_num - 1)

    from recbole_siurec.commands.unused_settings import (
        find_unused_settings,
        require_known_keys,
        warn_of_unused,
    )
    from recbole_siurec.training.tensorboard import require_folder
    from recbole_siurec.training.wandb_run import require_wandb

    searched_keys = [dimension.key for dimension in space]
    require_known_keys(base, splits, searched_keys)
    warn_of_unused(find_unused_settings(base, splits, searched_keys))
    require_folder(base.machine.tensorboard)
    require_wandb(base)
    with open_search(folder, base, splits.fingerprint(), space, algo, max_evals) as search:
        if base.machine.tensorboard:
            search.tensorboard_dir = str(Path(base.machine.tensorboard, folder.path.resolve().name))
        run_trials(search, splits, ray_options, prune_after)
        winner = finish_search(search, base.model.label)
        winner_result = _train_winner(search, winner, splits)
        return folder.finish(_search_result(search, winner, winner_result))


def _requested_algorithm(algo: str | None, max_evals: int | None, folder: JobFolder) -> str | None:
    """Return the algorithm that the user names or that a resumed search has, if there is one."""
    stored_algo = getattr(folder.resumed_manifest, "algo", None)
    if stored_algo == "exhaustive" and max_evals is not None:
        # That asks for another algorithm. Resuming then refuses it, rather than ignore the flag.
        stored_algo = None
    algo = algo or stored_algo
    return match_choice("algo", algo, _ALGORITHMS) if algo else None


def _default_algorithm(space: list[Dimension], max_evals: int | None) -> str:
    is_grid = all(dimension.is_discrete for dimension in space)
    return "exhaustive" if is_grid and max_evals is None else "bayes"


def _require_small_grid(space: list[Dimension]) -> None:
    if math.prod(len(dimension.points()) for dimension in space) > MAX_GRID_POINTS:
        raise InputError(f"The grid has more than {MAX_GRID_POINTS:,} points. Use --algo=bayes.")


def _requested_space(
    params_file: str | os.PathLike[str] | None, settings: Settings, folder: JobFolder
) -> list[Dimension] | None:
    """Return the space of the user's file or of a resumed search, if there is one."""
    if params_file is not None:
        return adapt_space(read_space(Path(params_file)), settings)
    if not folder.resumed_manifest:
        return None
    manifest_path = folder.path / SEARCH.manifest
    with corrupt_file_errors(manifest_path):
        stored_space = folder.resumed_manifest.model_dump()["space"]
        space = [Dimension.from_stored(stored, str(manifest_path)) for stored in stored_space]
        return adapt_space(space, settings)


def _model_space(settings: Settings) -> list[Dimension]:
    space = default_space(settings)
    if not space:
        raise InputError(
            f"{settings.model.label} has no default search space. Give one with --params_file."
        )
    return adapt_space(space, settings)


def _winner_folder_name(winner: Winner) -> str:
    return f"trial-{winner.number}"


def _train_winner(search: "Search", winner: Winner, splits: "Splits") -> dict[str, Any]:
    """Train the winner again into a run folder, test it, and return that run's result."""
    from recbole_siurec.commands.stages.run_folder import train_into
    from recbole_siurec.training.setup import TrainingSetup

    settings = winner.settings
    if search.tensorboard_dir:
        log_dir = Path(search.tensorboard_dir, "winner")
        settings = settings.with_layer({"tensorboard": log_dir}, "tensorboard")
    wandb_name = replace(
        search.wandb_name, name=f"{search.wandb_name.name}-winner", job_type="train"
    )
    folder = JobFolder(RUN, search.folder / _winner_folder_name(winner), resume=True)
    started = time.perf_counter()  # before the model is built, which is all that some of them do
    return train_into(
        folder, TrainingSetup(settings, splits), splits, started, wandb_name=wandb_name
    )


def _search_result(
    search: "Search", winner: Winner, winner_result: dict[str, Any]
) -> dict[str, Any]:
    settings = search.settings
    return {
        "model": settings.model.label,
        "dataset": settings.dataset,
        "algo": search.algo,
        "valid_metric": search.metric,
        "mode": evaluation_modes(settings.data.eval_args),
        "baselines": winner_result.get("baselines", {}),
        "recent_window": winner_result.get("recent_window"),
        "best": {
            "number": winner.number,
            "params": winner.params,
            "at_edge": winner.at_edge,
            "valid": winner_result["valid"],
            "test": winner_result["test"],
            "run": _winner_folder_name(winner),
        },
        "trials": search.trials,
    }
