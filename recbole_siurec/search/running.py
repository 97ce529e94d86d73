"""A search's trials, run in its folder. `tune` has one search, and a study one for each model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.errors import TrainingError
from recbole_siurec.search.space import Dimension
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import JobFolder, Kind

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.search.study import Study

logger = logging.getLogger(__name__)
SEARCH = Kind("search.json", 1)


class OnRay(NamedTuple):
    address: str | None
    cpus: int  # for each training


@contextmanager
def opened(
    folder: JobFolder,
    base: Settings,
    fingerprint: str,
    space: list[Dimension],
    algo: str,
    max_evals: int,
) -> Iterator["Study"]:
    from recbole_siurec.search.study import Study

    lines = [[d.key, d.kind, d.arguments] for d in space]
    job = {"algo": algo, "max_evals": max_evals, "space": lines} | base.manifest(fingerprint)
    name = Path(base.machine.checkpoint_dir, f"tune-{base.model.name}-{base.dataset}")
    with folder.claimed(job, {*FREE_ON_RESUME, "max_evals"}, name):
        yield Study(folder.path / "trials.json", space, algo, max_evals, base)


def run_trials(
    study: "Study", base: Settings, parts: "Splits", ray: OnRay | None, prune_after: int
) -> None:
    from recbole_siurec.search.trial import run_trial

    if ray and len(study.trials) < study.size:
        from recbole_siurec.search.ray_backend import run_on_ray

        run_on_ray(study, base, parts.without_test(), *ray, prune_after)
    while not ray and (asked := study.ask()):
        study.tell(asked[0], run_trial(base, asked[1], parts.without_test()))


def winner_of(study: "Study", base: Settings, label: str) -> tuple[dict[str, Any], Settings]:
    """The best trial, with its keys `at_edge`, and its settings. Also writes the reports."""
    from recbole_siurec.reports.trials import draw_settings, write_table
    from recbole_siurec.search.trial import with_params

    folder = study.path.parent
    write_table(folder / "trials.csv", study)
    scored = [trial for trial in study.trials if trial["valid"]]
    if not scored:
        raise TrainingError(
            f"Every trial failed; see {folder / 'trials.csv'}. The first: "
            f"{study.trials[0]['error']}"
        )
    winner = max(scored, key=study.score)
    params, settings = winner["params"], with_params(base, winner["params"])
    write_text(folder / "best.yaml", settings.updated({"tensorboard": None}, "tune").as_yaml())
    draw_settings(folder / "trials.png", study, winner)
    if at_edge := [d.key for d in study.space if d.is_at_edge(params[d.key], base)]:
        logger.warning(
            "%s on %s: the winner lies at the edge of its space, in %s. A wider one may do better.",
            label, base.dataset, ", ".join(f"{key}={params[key]}" for key in at_edge),
        )  # fmt: skip
    return winner | {"at_edge": at_edge}, settings
