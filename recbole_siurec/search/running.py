"""Running a search in its folder. `tune` has one search, and a study has one for each model.

Importing this module loads no torch, so that a command can check its flags first.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.schema import MachineSettings
from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.errors import InputError, TrainingError
from recbole_siurec.search.space import Dimension
from recbole_siurec.search.workers import RayOptions
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.folder import FolderFormat, JobFolder

if TYPE_CHECKING:
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.search.state import Search

logger = logging.getLogger(__name__)

SEARCH = FolderFormat("search.json", 1)


@dataclass(frozen=True)
class Winner:
    """The best trial of a search.

    Attributes:
        number: The trial's number.
        params: Its values of the searched settings.
        at_edge: The keys whose value lies at the edge of the space.
        settings: All its settings.
    """

    number: int
    params: dict[str, Any]
    at_edge: list[str]
    settings: Settings


def require_validation_data(splits: "Splits") -> None:
    """Raise an `InputError` if `splits` has no validation data to rank trials on."""
    if not len(splits.valid):
        raise InputError("Trials are ranked on validation data, and this split has none.")


@contextmanager
def open_search(
    folder: JobFolder,
    settings: Settings,
    fingerprint: str,
    space: list[Dimension],
    algo: str,
    max_evals: int,
) -> Iterator["Search"]:
    """Lock a search's folder, and start the search or go on with it.

    Args:
        folder: The search's folder. Without a path, it gets a new one under `checkpoint_dir`.
        settings: The settings that all trials share.
        fingerprint: That of the data.
        space: The settings to search, as `adapt_space` returns them.
        algo: `exhaustive`, `random` or `bayes`.
        max_evals: The number of trials, which may differ from the one that the folder had.

    Yields:
        The search, with the trials that the folder holds.

    Raises:
        InputError: The folder is in use, or was started with other settings or data.
    """
    from recbole_siurec.search.state import Search

    manifest = {
        "algo": algo,
        "max_evals": max_evals,
        "space": [dimension.to_stored() for dimension in space],
        **settings.manifest(fingerprint),
    }
    title = f"tune-{settings.model.name}-{settings.dataset}"
    default_path = Path(settings.machine.checkpoint_dir, title)
    with folder.claim(manifest, {*FREE_ON_RESUME, "max_evals"}, default_path):
        yield Search(folder.path, space, algo, max_evals, settings)


def run_trials(
    search: "Search", splits: "Splits", ray_options: RayOptions | None, prune_after: int
) -> None:
    """Run the trials that a search has left.

    Args:
        search: Hands out the trials, and records their outcomes.
        splits: The data. No trial is given its test split.
        ray_options: How to run the trials on Ray. Without them, they run in this process.
        prune_after: On Ray, the validations before a trial may be pruned. 0 never prunes.
    """
    from recbole_siurec.search.trial import run_trial

    if ray_options is None:
        while next_trial := search.ask():
            number, params = next_trial
            search.tell(number, run_trial(search.settings, params, splits.without_test()))
    elif search.has_trials_left:
        from recbole_siurec.search.ray_backend import run_trials_on_ray

        run_trials_on_ray(search, splits.without_test(), ray_options, prune_after)


def finish_search(search: "Search", label: str) -> Winner:
    """Choose the winner, and write `trials.csv`, `trials.png` and `best.yaml`.

    Args:
        search: A search whose trials have ended.
        label: The model's name in a warning.

    Returns:
        The best trial. Of equal ones, it is the first.

    Raises:
        TrainingError: Every trial failed.
    """
    from recbole_siurec.reports.trials import draw_trials, write_trials_table
    from recbole_siurec.search.trial import with_params

    table_path = search.folder / "trials.csv"
    write_trials_table(table_path, search)
    scored_trials = [trial for trial in search.trials if trial["valid"]]
    if not scored_trials:
        first_error = search.trials[0]["error"]
        raise TrainingError(f"Every trial failed; see {table_path}. The first: {first_error}")

    best_trial = max(scored_trials, key=search.score)
    params = best_trial["params"]
    settings = with_params(search.settings, params)
    # What the user gave stands beside the tuned keys, since the winner was trained with it too.
    keys = settings.chosen - MachineSettings.model_fields.keys()
    write_text(search.folder / "best.yaml", settings.as_yaml(keys))
    draw_trials(search.folder / "trials.png", search, best_trial)

    at_edge = [
        dimension.key
        for dimension in search.space
        if dimension.is_at_edge(params[dimension.key], search.settings)
    ]
    if at_edge:
        logger.warning(
            "%s on %s: the winner lies at the edge of its space, in %s. A wider one may do better.",
            label,
            settings.dataset,
            ", ".join(f"{key}={params[key]}" for key in at_edge),
        )
    return Winner(best_trial["number"], params, at_edge, settings)
