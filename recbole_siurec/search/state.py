"""The state of a search: what it has tried, and what it tries next."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from hyperopt import JOB_STATE_DONE, STATUS_OK, Domain, Trials, rand, tpe

from recbole_siurec.config.settings import Settings, sampled_label
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.list_metrics import metric_sign
from recbole_siurec.search.space import Dimension
from recbole_siurec.search.trial import Outcome, Params, with_params
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.atomic import read_json, write_json
from recbole_siurec.training.tensorboard import open_board
from recbole_siurec.training.wandb_run import RunName, open_wandb_run

logger = logging.getLogger(__name__)
logging.getLogger("hyperopt").setLevel(logging.WARNING)  # it narrates every draw

# A trial as `trials.json` holds it: its `number`, which counts from 1, its `params`, and the keys
# of its `Outcome`. `valid` is None if it failed.
Trial = dict[str, Any]

_TRIALS_FILE = "trials.json"
_REQUIRED_TRIAL_KEYS = ("number", "params", "valid", "status")
_MAX_DRAWS = 200  # if so many draws give no new point, the space is taken to be exhausted
_MAX_TPE_DRAWS = 3  # on a small grid TPE keeps offering its favourite, so later draws are random
_MIN_STARTUP_TRIALS = 3
_MAX_STARTUP_TRIALS = 20


class Search:
    """Hands out trials through `ask`, and records their outcomes through `tell`.

    Trials in this process and trials on Ray both go through it, so both search alike. The outcomes
    are saved at once, and a new object on the same folder goes on from them.

    Attributes:
        folder: The search's folder.
        space: The settings that are searched.
        algo: `exhaustive`, `random` or `bayes`.
        settings: The settings on which each trial's own are laid.
        metric: The validation metric that ranks the trials, such as `ndcg@10`.
        metric_label: That metric as tables and messages name it.
        max_trials: The number of trials in the whole search. A small space may give fewer.
        trials: The trials that have ended, by rising number.
        tensorboard_dir: Where each trial's TensorBoard log goes, if anywhere.
        wandb_name: The name in W&B, to which each trial adds its number.
    """

    def __init__(
        self, folder: Path, space: list[Dimension], algo: str, max_evals: int, settings: Settings
    ) -> None:
        """Start a search, or go on with the one in a folder.

        Args:
            folder: The search's folder, which the caller has locked.
            space: The settings to search, as `adapt_space` returns them.
            algo: `exhaustive`, `random` or `bayes`.
            max_evals: The number of trials, unless the search is exhaustive.
            settings: The settings that all trials share.
        """
        self.folder = folder
        self.space = space
        self.algo = algo
        self.settings = settings
        self.metric: str = settings.scoring.valid_metric.lower()
        protocol = sampled_label(settings.data.eval_args, "valid")
        self.metric_label = f"valid {self.metric} {protocol}".strip()
        self._grid = [dimension.points() for dimension in space] if algo == "exhaustive" else []
        self.max_trials = math.prod(map(len, self._grid)) if self._grid else max_evals
        self.trials = _read_trials(folder / _TRIALS_FILE)
        self.tensorboard_dir: str | None = None
        title = f"{settings.model.label}-{settings.dataset}"
        self.wandb_name = RunName(title, "trial", folder.resolve().name)
        self._running: dict[int, Params] = {}
        self._first_params: Params = {}

    @property
    def has_trials_left(self) -> bool:
        """Whether fewer than `max_trials` trials have ended."""
        return len(self.trials) < self.max_trials

    def start_near_settings(self) -> None:
        """Let the first trial be the point of the space that is nearest to `settings`."""
        aliases = self.settings.model.aliases
        for dimension in self.space:
            value = self.settings.values.get(aliases.get(dimension.key, dimension.key))
            with suppress(LookupError):  # this key is then drawn as usual
                self._first_params[dimension.key] = dimension.nearest(value)

    def score(self, trial: Trial) -> float:
        """Return the validation metric of `trial`, with the sign that makes higher better."""
        return metric_sign(self.metric) * trial["valid"][self.metric]

    def ask(self) -> tuple[int, Params] | None:
        """Start a trial, and return its number and its settings. `None` means that none is left."""
        started = {trial["number"]: trial["params"] for trial in self.trials} | self._running
        # A search that was killed on Ray may lack a number below the highest.
        free_numbers = (number for number in range(1, self.max_trials + 1) if number not in started)
        number = next(free_numbers, None)
        if number is None:
            return None
        if self._grid:
            params = self._grid_point(number)
        else:
            params = self._draw_new_point(number, list(started.values()))
        if not params:
            return None
        self._running[number] = params
        return number, params

    def tell(self, number: int, outcome: Outcome) -> None:
        """Save and log the `outcome` of the trial that `ask` started under this `number`."""
        params = self._running.pop(number)
        trial: Trial = {"number": number, "params": params, "valid": None, **outcome}
        with open_board(self.tensorboard_dir, f"trial-{number}") as board:
            board.log_result(trial)
        history = trial.pop("history", [])  # it is only for TensorBoard and W&B
        self.trials = sorted([*self.trials, trial], key=lambda trial: trial["number"])
        write_json(self.folder / _TRIALS_FILE, {"trials": self.trials})

        detail = trial.get("error") or f"{self.metric_label} {trial['valid'][self.metric]:.4f}"
        logger.info(
            "trial %d of %d %s: %s, %s", number, self.max_trials, params, trial["status"], detail
        )
        if self.settings.machine.log_wandb:
            self._log_to_wandb(trial | {"history": history})

    def _log_to_wandb(self, trial: Trial) -> None:
        try:
            settings = with_params(self.settings, trial["params"])
        except InputError:  # the trial failed for the same reason, and its run says so
            settings = replace(self.settings, values=self.settings.values | trial["params"])
        name = replace(self.wandb_name, name=f"{self.wandb_name.name}-trial-{trial['number']}")
        with open_wandb_run(settings, name) as run:
            run.log_result(trial)

    def _grid_point(self, number: int) -> Params:
        indices = np.unravel_index(number - 1, [len(axis) for axis in self._grid])
        return {
            dimension.key: axis[index]
            for dimension, axis, index in zip(self.space, self._grid, indices, strict=True)
        }

    def _draw_new_point(self, number: int, started: list[Params]) -> Params:
        """Return a point that no trial has had, or an empty one if none turns up."""
        for attempt in range(_MAX_DRAWS):
            params = self._draw(number, attempt)
            if params not in started:
                return params | self._first_params if number == 1 else params
        return {}

    def _draw(self, number: int, attempt: int) -> Params:
        """Draw with a seed of this trial and attempt alone, so that resuming changes no draw."""
        expressions = {dimension.key: dimension.to_hyperopt() for dimension in self.space}
        domain = Domain(lambda _: 0, expressions)  # Hyperopt only draws, and never calls this
        seeds = np.random.SeedSequence([self.settings.training.seed, number, attempt])
        seed = int(seeds.generate_state(1)[0])
        if self.algo == "bayes" and attempt < _MAX_TPE_DRAWS:
            # TPE draws the first quarter of the trials at random.
            n_startup = min(_MAX_STARTUP_TRIALS, max(_MIN_STARTUP_TRIALS, self.max_trials // 4))
            history = self._as_hyperopt_trials(domain)
            (document,) = tpe.suggest([number], domain, history, seed, n_startup_jobs=n_startup)
        else:
            (document,) = rand.suggest([number], domain, Trials(), seed)
        draws = document["misc"]["vals"]
        return {
            dimension.key: dimension.decode(draws[dimension.key][0]) for dimension in self.space
        }

    def _as_hyperopt_trials(self, domain: Domain) -> Trials:
        """Return the ended trials in the form that TPE reads. A failed one counts as the worst."""
        history = Trials()
        for trial in self.trials:
            number = trial["number"]
            draws = {
                dimension.key: [dimension.encode(trial["params"][dimension.key])]
                for dimension in self.space
            }
            misc = {
                "tid": number,
                "cmd": domain.cmd,
                "idxs": {key: [number] for key in draws},
                "vals": draws,
            }
            loss = -self.score(trial) if trial["valid"] else math.inf
            result = {"status": STATUS_OK, "loss": loss}
            (document,) = history.new_trial_docs([number], [None], [result], [misc])
            document["state"] = JOB_STATE_DONE
            history.insert_trial_docs([document])
        history.refresh()
        return history


def _read_trials(path: Path) -> list[Trial]:
    if not path.is_file():
        return []
    trials = []
    with corrupt_file_errors(path):
        for stored in read_json(path)["trials"]:
            # A key that is missing shows here as damage to the file, and not later as a crash.
            required = {key: stored[key] for key in _REQUIRED_TRIAL_KEYS}
            trials.append(required | stored)
    return trials
