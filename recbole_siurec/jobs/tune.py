"""`tune()`: trials on one split, ranked on validation; only the winner is tested."""

import math
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    evaluation_mode,
    require_one_process,
    resolve,
)
from recbole_siurec.config.text import read_small_text
from recbole_siurec.errors import InputError, TrainingError, one_of
from recbole_siurec.jobs.train import find_data, read_parts
from recbole_siurec.search.space import MAX_GRID_POINTS, Dimension, fit_space, parse_space
from recbole_siurec.search.workers import prepare_ray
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
    from recbole_siurec.search.study import Study

FORMAT_VERSION = 1
MANIFEST = "search.json"
_DEFAULT_EVALS = 20


def _read_space(params_file: str | os.PathLike[str] | None, settings: Settings) -> list[Dimension]:
    if params_file is not None:
        return fit_space(
            parse_space(read_small_text(Path(params_file)), str(params_file)), settings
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
    model: str | None = None,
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
    base, dataset = resolve(model, dataset, recipe, config_files, settings)
    base = base.completed()
    require_one_process(base, "tune")
    space = _read_space(params_file, base)
    algo = _check_algo(algo, max_evals, space)
    on_ray = one_of("tool", tool, ("hyperopt", "ray")) == "ray"
    if ray_address and not on_ray:
        raise InputError("ray_address needs --tool=Ray.")
    if on_ray:
        prepare_ray(local=ray_address is None)
    check_output(output, MANIFEST, resume)
    parts = read_parts(base, find_data(base, dataset))
    if not len(parts.valid):
        raise InputError("Trials are ranked on validation data, and this split has none.")
    base = base.for_catalogue(parts.train.item_num - 1)

    from recbole_siurec.jobs.run_folder import FREE_ON_RESUME, manifest_of
    from recbole_siurec.search.study import Study
    from recbole_siurec.search.trial import run_trial

    name = f"tune-{base.model.name}-{base.dataset}"
    folder = output_folder(output, base["checkpoint_dir"], name)
    with claimed(folder, MANIFEST, resume):
        searched = {"algo": algo, "space": [[d.key, d.kind, d.arguments] for d in space]}
        manifest = {"format_version": FORMAT_VERSION, **searched, **manifest_of(base, parts)}
        begin_or_match(folder / MANIFEST, manifest, FREE_ON_RESUME)
        study = Study(folder / "trials.json", space, algo, max_evals or _DEFAULT_EVALS, base)
        if on_ray and len(study.trials) < study.size:
            from recbole_siurec.search.ray_backend import run_on_ray

            run_on_ray(study, base, parts.without_test(), ray_address, cpus_per_trial, prune_after)
        while not on_ray and (asked := study.ask()):
            study.tell(asked[0], run_trial(base, asked[1], parts.without_test()))
        return _conclude(folder, study, base, parts) | {"output": str(folder)}


def _conclude(folder: Path, study: "Study", base: Settings, parts: "Parts") -> dict[str, Any]:
    """Train the winner again into a run folder of its own, test it, and write the reports."""
    from recbole_siurec.jobs.run_folder import settings_yaml, train_into
    from recbole_siurec.reports.trials import draw_settings, write_table
    from recbole_siurec.search.trial import with_params
    from recbole_siurec.training.assembly import Assembly

    write_table(folder / "trials.csv", study)
    scored = [trial for trial in study.trials if trial["valid"]]
    if not scored:
        raise TrainingError(
            f"Every trial failed; see {folder / 'trials.csv'}. The first: "
            f"{study.trials[0]['error']}"
        )
    winner = max(scored, key=study.score)
    settings, run_name = with_params(base, winner["params"]), f"trial-{winner['number']}"
    write_text(folder / "best.yaml", settings_yaml(settings))
    draw_settings(folder / "trials.png", study, winner)
    started = time.perf_counter()  # before the model is built, which is all that some of them do
    run = train_into(folder / run_name, Assembly(settings, parts), parts, True, started)
    result = {
        "format_version": FORMAT_VERSION,
        "model": base.model.label,
        "dataset": base.dataset,
        "algo": study.algo,
        "valid_metric": study.metric,
        "mode": {phase: evaluation_mode(base["eval_args"], phase) for phase in ("valid", "test")},
        "best": {
            "number": winner["number"],
            "params": winner["params"],
            "valid": run["valid"],
            "test": run["test"],
            "run": run_name,
        },
        "trials": study.trials,
    }
    write_json(folder / "result.json", result)
    return result
