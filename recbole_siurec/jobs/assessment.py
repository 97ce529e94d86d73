"""Scoring the lists that a run serves, beside the baselines."""

import copy
import logging
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from recbole.evaluator import smaller_metrics

from recbole_siurec.config.settings import Settings, trained_parts
from recbole_siurec.data.parts import Parts
from recbole_siurec.evaluation.baselines import NAMES, Popularity, baseline_lists
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.judge import Judge
from recbole_siurec.evaluation.ranking import ranking_vectors
from recbole_siurec.evaluation.trial import MODEL, Trial
from recbole_siurec.serving.lister import Lister, tested_without
from recbole_siurec.serving.run_files import RunArrays
from recbole_siurec.serving.scoring.scorers import Scorer, scorer_for
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.assembly import Assembly
from recbole_siurec.training.loop import LoopTrainer

logger = logging.getLogger(__name__)


def served_by(training: Assembly, data: RunData, refit: bool | str) -> Scorer:
    """As if the model were stored and loaded. `refit` says which parts it was trained on."""
    run = RunArrays(training.settings.updated({"refit": refit}, "refit"), data)
    if vectors := ranking_vectors(training.model):
        run.vectors = vectors[0].numpy(force=True), vectors[1].numpy(force=True)
    run.fitted = getattr(training.model, "_fitted", None) or {}
    scorer = scorer_for(run, str(training.config["device"]))
    vars(scorer).update(model=training.model, dataset=training.loaders.parts["train"])
    return scorer


def trial_of(
    scorer: Scorer, places: NDArray[Any], truth: sp.csr_array, exclude: Any, length: int
) -> Trial:
    run, lister = scorer.run, Lister(scorer.run, scorer, places, exclude)
    lists = baseline_lists(run.events(lister.parts), run.timeline, places, lister.hidden, length)
    lists = {MODEL: lister.lists(length).astype(np.int32)} | lists
    return Trial(truth, lister.sources == "popular", lists, run.trained_pairs.sum(0))


def trial_on(part: str, scorer: Scorer, length: int) -> Trial:
    """On the part that follows those that the model was trained on."""
    truth, settings = scorer.run.pairs((part,)), scorer.run.settings
    places = np.flatnonzero(np.diff(truth.indptr))
    exclude = () if settings.data.allows_repeats else trained_parts(settings)
    return trial_of(scorer, places, truth[places], exclude, length)


def held_out_figures(training: Assembly, parts: Parts, refit: bool | str = False) -> dict[str, Any]:
    """`test` and `baselines`, under the run's own protocol. `parts` are as they were split."""
    if not (test := training.test()):
        return {"test": {}, "baselines": {}}
    if "baselines" in (own := training.summary()):  # it has a protocol of its own
        return {"test": test, "baselines": own["baselines"]}
    train, held_out = training.loaders.parts["train"], training.loaders.held_out("test")
    if isinstance(held_out, FullRanking):
        places, trained = held_out.users.numpy(), train.inter_feat[train.uid_field].numpy()
        if not np.isin(places, trained).all():  # their vectors were never trained, nor are served
            scorer = served_by(training, parts.to_values(), refit)
            judge = Judge(training.config, scorer.run.trained_pairs.sum(0))
            lister = Lister(scorer.run, scorer, places, tested_without(training.settings))
            test = judge.metrics(lister.lists(judge.length), held_out.positives)
    windows = {"popularity": None} | (
        {"recent_popularity": train.timeline.window} if train.timeline else {}
    )
    stand_in, baselines = copy.copy(training.trainer), {}
    for name, window in windows.items():
        stand_in.model = Popularity(train, window)
        baselines[name] = LoopTrainer.evaluate(stand_in, held_out, load_best_model=False)
    return {"test": test, "baselines": baselines}


def warn_if_beaten(result: dict[str, Any], settings: Settings) -> None:
    metric, test = settings.scoring.valid_metric.lower(), result["test"]
    metric = metric if metric in test else next(iter(test), "")
    sign = -1 if metric.partition("@")[0] in smaller_metrics else 1
    rivals = {name: x[metric] for name, x in result["baselines"].items() if name in NAMES and x}
    best = max(rivals, key=lambda name: sign * rivals[name], default=None)
    if best and sign * test[metric] < sign * rivals[best]:
        logger.warning(
            "%s is below %s on the test: %s %.4f against %.4f.",
            *(settings.model.label, NAMES[best], metric, test[metric], rivals[best]),
        )
