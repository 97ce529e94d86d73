"""What a search has tried and what it tries next. Both back ends ask and tell this one object."""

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
from recbole_siurec.evaluation.list_metrics import sign_of
from recbole_siurec.search.space import Dimension
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.atomic import read_json, write_json
from recbole_siurec.training.tensorboard import board_in
from recbole_siurec.training.wandb_run import RunName, open_wandb_run

logger = logging.getLogger(__name__)
logging.getLogger("hyperopt").setLevel(logging.WARNING)  # it narrates every draw
Params = dict[str, Any]
Trial = dict[str, Any]
_DRAWS_FOR_A_NEW_POINT = 200


class Study:
    def __init__(
        self, path: Path, space: list[Dimension], algo: str, max_evals: int, settings: Settings
    ) -> None:
        self.path, self.space, self.algo, self.seed = path, space, algo, settings.training.seed
        self.metric: str = settings.scoring.valid_metric.lower()
        self.sign = sign_of(self.metric)
        self.label = (
            f"valid {self.metric} {sampled_label(settings.data.eval_args, 'valid')}".strip()
        )
        self._axes = [dimension.points() for dimension in space] if algo == "exhaustive" else []
        self.size = math.prod(map(len, self._axes)) if self._axes else max_evals
        self.trials: list[Trial] = []
        if path.is_file():
            with corrupt_file_errors(path):
                keys = ("number", "params", "valid", "status")
                self.trials = [{key: t[key] for key in keys} | t for t in read_json(path)["trials"]]
        self._running: dict[int, Params] = {}
        self._first: Params = {}
        self.boards: str | None = None  # the folder of the trials' TensorBoard logs
        self.settings = settings
        # Each trial's name in W&B starts like this.
        self.wandb_name = RunName(
            f"{settings.model.label}-{settings.dataset}", "trial", path.parent.resolve().name
        )

    def start_near(self, settings: Settings) -> None:
        """Let the first trial be the point of the space that is nearest to these settings."""
        aliases = settings.model.aliases
        for dimension in self.space:
            value = settings.values.get(aliases.get(dimension.key, dimension.key))
            with suppress(LookupError):
                self._first[dimension.key] = dimension.nearest(value)

    def score(self, trial: Trial) -> float:
        """Higher is better."""
        return self.sign * trial["valid"][self.metric]

    def ask(self) -> tuple[int, Params] | None:
        """A trial's number and settings, or None when none is left to start."""
        taken = {trial["number"]: trial["params"] for trial in self.trials} | self._running
        number = next((number for number in range(1, self.size + 1) if number not in taken), None)
        if number is None:
            return None
        if self._axes:
            places = np.unravel_index(number - 1, [len(axis) for axis in self._axes])
            params = {
                d.key: axis[place]
                for d, axis, place in zip(self.space, self._axes, places, strict=True)
            }
        else:
            draws = (self._draw(number, attempt) for attempt in range(_DRAWS_FOR_A_NEW_POINT))
            params = next((draw for draw in draws if draw not in taken.values()), {})
            if not params:
                return None
            params |= self._first if number == 1 else {}
        self._running[number] = params
        return number, params

    def tell(self, number: int, outcome: Trial) -> None:
        """Record a trial's `status` (finished, pruned or failed) and `valid` metrics on disk."""
        trial: Trial = {
            "number": number,
            "params": self._running.pop(number),
            "valid": None,
        } | outcome
        with board_in(self.boards, f"trial-{number}") as board:
            board.conclude(trial)
        history = trial.pop("history", [])
        self.trials = sorted([*self.trials, trial], key=lambda each: each["number"])
        write_json(self.path, {"trials": self.trials})
        said = trial.get("error") or f"{self.label} {trial['valid'][self.metric]:.4f}"
        logger.info(
            "trial %d of %d %s: %s, %s", number, self.size, trial["params"], trial["status"], said
        )
        if self.settings.machine.log_wandb:
            self._log_to_wandb(trial | {"history": history})

    def _log_to_wandb(self, trial: Trial) -> None:
        try:
            settings = self.settings.updated(trial["params"], "trial").completed()
        except InputError:  # the trial failed for the same reason, and its run says so
            settings = replace(self.settings, values=self.settings.values | trial["params"])
        name = replace(self.wandb_name, name=f"{self.wandb_name.name}-trial-{trial['number']}")
        with open_wandb_run(settings, name) as run:
            run.log_result(trial)

    def _draw(self, number: int, attempt: int) -> Params:
        domain = Domain(
            lambda _: 0, {dimension.key: dimension.expression() for dimension in self.space}
        )
        seed = int(np.random.SeedSequence([self.seed, number, attempt]).generate_state(1)[0])
        if self.algo == "bayes" and attempt < 3:  # on a small grid TPE keeps offering its favourite
            startup = min(20, max(3, self.size // 4))
            (draw,) = tpe.suggest(
                [number], domain, self._history(domain), seed, n_startup_jobs=startup
            )
        else:
            (draw,) = rand.suggest([number], domain, Trials(), seed)
        return {
            dimension.key: dimension.value(draw["misc"]["vals"][dimension.key][0])
            for dimension in self.space
        }

    def _history(self, domain: Domain) -> Trials:
        history = Trials()
        for trial in self.trials:
            number = trial["number"]
            misc = {
                "tid": number,
                "cmd": domain.cmd,
                "idxs": {dimension.key: [number] for dimension in self.space},
                "vals": {d.key: [d.drawn(trial["params"][d.key])] for d in self.space},
            }
            result = {
                "status": STATUS_OK,
                "loss": -self.score(trial) if trial["valid"] else math.inf,
            }
            (document,) = history.new_trial_docs([number], [None], [result], [misc])
            document["state"] = JOB_STATE_DONE
            history.insert_trial_docs([document])
        history.refresh()
        return history
