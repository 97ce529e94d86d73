"""Trials in parallel on Ray Tune, where ASHA may prune them after each validation."""

import math
import os
import tempfile
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher
from typing_extensions import override

from recbole_siurec.config.settings import Settings
from recbole_siurec.evaluation.list_metrics import metric_sign
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.search.state import Search
from recbole_siurec.search.trial import Outcome, failure, run_trial
from recbole_siurec.search.workers import RayOptions, connect_to_ray, set_up_worker
from recbole_siurec.storage.run_data import RunData

_SCORE = "score"  # the name under which a trial reports to Ray. Higher is better
_MAX_VALIDATIONS = 1 << 20  # ASHA needs a limit, and this one is never reached


class _SearchAdapter(Searcher):
    """Lets Ray Tune take its trials from a `Search`.

    Settings and outcomes travel as lists of pairs, since Ray would take dictionaries apart.
    """

    def __init__(self, search: Search) -> None:
        super().__init__(metric=_SCORE, mode="max")
        self._search = search
        self._trial_numbers: dict[str, int] = {}

    @override
    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        next_trial = self._search.ask()
        if next_trial is None:
            return Searcher.FINISHED
        number, params = next_trial
        self._trial_numbers[trial_id] = number
        return {"params": list(params.items())}

    @override
    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        outcome = dict(result["outcome"]) if result and not error else failure("Its worker died.")
        self._search.tell(self._trial_numbers[trial_id], outcome)


def _run_trial_in_worker(
    config: dict[str, Any], settings: Settings, data: RunData, cpus: int
) -> None:
    """Run the trial whose `config` the adapter suggested, and report each validation to Ray."""
    metric = settings.scoring.valid_metric.lower()

    def report(outcome: Outcome) -> None:
        valid_metrics = outcome.get("valid")
        score = metric_sign(metric) * valid_metrics[metric] if valid_metrics else -math.inf
        tune.report({_SCORE: score, "outcome": list(outcome.items())})

    settings, splits = set_up_worker(settings, data, cpus)
    report(run_trial(settings, dict(config["params"]), splits, on_validation=report))


def run_trials_on_ray(
    search: Search, splits: Splits, options: RayOptions, prune_after: int
) -> None:
    """Run the trials that a search has left, as many at once as the cluster has room for.

    Args:
        search: Hands out the trials, and records their outcomes.
        splits: The data, without its test split.
        options: The cluster, and the cores for each trial.
        prune_after: ASHA stops the worse half of the trials after so many validations, and again
            after twice and four times as many, and so on. 0 never prunes.
    """
    # The search keeps its own files, so Ray's logs and its saving on Ctrl-C are not wanted.
    os.environ.setdefault("TUNE_DISABLE_SIGINT_HANDLER", "1")
    os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
    settings = search.settings
    pruner = None
    if prune_after:
        pruner = ASHAScheduler(max_t=_MAX_VALIDATIONS, grace_period=prune_after, reduction_factor=2)
    with (
        connect_to_ray(options.address, options.cpus, settings.machine.use_gpu) as capacity,
        tempfile.TemporaryDirectory() as storage,
    ):
        trainable = tune.with_parameters(
            _run_trial_in_worker, settings=settings, data=splits.to_run_data(), cpus=options.cpus
        )
        resources = {"cpu": options.cpus, "gpu": capacity.gpus_per_training}
        tune_config = tune.TuneConfig(
            metric=_SCORE,
            mode="max",
            search_alg=_SearchAdapter(search),
            scheduler=pruner,
            num_samples=-1,  # until the search has no trial left
            max_concurrent_trials=capacity.parallel_trainings,
            reuse_actors=True,
        )
        tuner = tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune_config,
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        )
        tuner.fit()
