"""Trials in parallel on Ray Tune, pruned by ASHA on each validation."""

import math
import os
import tempfile
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.search.study import Study
from recbole_siurec.search.trial import Outcome, run_trial
from recbole_siurec.search.workers import cluster, set_up
from recbole_siurec.storage.run_data import RunData


class _StudySearcher(Searcher):
    def __init__(self, study: Study) -> None:
        super().__init__(metric="score", mode="max")
        self.study = study
        self.numbers: dict[str, int] = {}

    def suggest(self, trial_id: str) -> Any:
        asked = self.study.ask()
        if asked is None:
            return Searcher.FINISHED
        self.numbers[trial_id] = asked[0]
        return {"pairs": list(asked[1].items())}  # as a list, so that Ray does not unpack it

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        lost = {"status": "failed", "error": "Its worker died."}
        self.study.tell(
            self.numbers[trial_id], lost if error or not result else dict(result["outcome"])
        )


def _trainable(
    config: dict[str, Any], settings: Settings, data: RunData, cpus: int, sign: int
) -> None:
    def report(outcome: Outcome) -> None:
        valid = outcome.get("valid")
        score = sign * valid[settings.scoring.valid_metric.lower()] if valid else -math.inf
        tune.report({"score": score, "outcome": list(outcome.items())})

    settings, parts = set_up(settings, data, cpus)
    report(run_trial(settings, dict(config["pairs"]), parts, report))


def run_on_ray(
    study: Study,
    settings: Settings,
    parts: Splits,
    address: str | None,
    cpus: int,
    prune_after: int,
) -> None:
    for name in ("SIGINT_HANDLER", "AUTO_CALLBACK_LOGGERS"):
        os.environ.setdefault(f"TUNE_DISABLE_{name}", "1")
    with (
        cluster(address, cpus, settings.machine.use_gpu) as room,
        tempfile.TemporaryDirectory() as storage,
    ):
        trainable = tune.with_parameters(
            _trainable, settings=settings, data=parts.to_values(), cpus=cpus, sign=study.sign
        )
        pruner = (
            ASHAScheduler(max_t=1 << 20, grace_period=prune_after, reduction_factor=2)
            if prune_after
            else None
        )
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": cpus, "gpu": room.gpus}),
            tune_config=tune.TuneConfig(
                metric="score",
                mode="max",
                search_alg=_StudySearcher(study),
                scheduler=pruner,
                num_samples=-1,
                max_concurrent_trials=room.at_once,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
