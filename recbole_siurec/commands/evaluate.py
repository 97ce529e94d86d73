"""`evaluate()`: a stored run's figures, on later events or under other metrics."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.commands.fit import require_lists
from recbole_siurec.commands.later_events import join_later
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import MetricSettings
from recbole_siurec.config.settings import Settings, evaluation_modes, trained_splits
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.batch_recommender import BatchRecommender, RequestHistories
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_files import RunFiles
from recbole_siurec.io.datasets.source import locate
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)
_KEYS = {*MetricSettings.model_fields, *READER_KEYS, "eval_args.mode", "seed"}


def evaluate(
    run: str | os.PathLike[str], events: Any = None, *, model: Model | None = None, **settings: Any
) -> dict[str, Any]:
    """The metrics of a finished run, under `test`, beside its `baselines`. Nothing is written.

    With `events`, a path or a DataFrame, they are those of the lists that it serves now, against
    these events. Without, they are those of its own test, under the given `topk`, `metrics` or
    `eval_args.mode`.
    """
    nested = settings.pop("eval_args", {})
    settings |= {f"eval_args.{key}": value for key, value in nested.items()}
    for key in settings.keys() - _KEYS - {"eval_args.mode.test"}:
        raise InputError(f"evaluate has no --{key}.{suggestion(key, _KEYS)}")
    stored = (opened := OpenRun(Path(run), "cpu", model)).files
    if "baskets" in stored.result:
        raise InputError("evaluate scores users' lists, and this run completes baskets.")
    reader = {key: settings.pop(key) for key in READER_KEYS & settings.keys()}
    own = stored.settings.updated(settings | {"use_gpu": False, "backend": "auto"}, "settings")
    own = own.completed().for_catalogue(stored.shape[1] - 1)
    if events is not None:
        require_lists(own, "evaluate --events")
        figures = _on_events(opened, own, events, reader)
    elif reader:
        raise InputError(f"{', '.join(reader)}: there is no file to read without --events.")
    elif "tested" in stored.weights.value():
        require_lists(own, "evaluate, on a run of fit,")
        figures = _on_stored_lists(stored, own)
    elif "test" in trained_splits(own) or not stored.pairs(("test",)).nnz:
        raise InputError(f"{run} has no held-out events left to score. Give later ones: --events.")
    else:
        figures = _on_own_test(stored, own)
    named = {key: stored.result[key] for key in ("model", "dataset")}
    return (
        named
        | {"mode": evaluation_modes(own.data.eval_args), "repeats": own.data.repeats}
        | figures
    )


def _judged(trial: Any, settings: Settings) -> dict[str, Any]:
    from recbole_siurec.base.history import HistoryRecommender
    from recbole_siurec.evaluation.list_metrics import ListMetrics
    from recbole_siurec.recbole_adapter import PluginConfig

    # Any class will do for the metrics, and an outside model's may not be at hand.
    return trial.figures(ListMetrics(PluginConfig(settings, HistoryRecommender), trial.counts))


def _on_stored_lists(run: RunFiles, settings: Settings) -> dict[str, Any]:
    """The model of `fit`'s test is gone, but its lists were kept."""
    from recbole_siurec.evaluation.holdout_lists import MODEL, HoldoutLists

    trial = HoldoutLists.from_stored(run.weights.value()["tested"])
    if max(settings.scoring.topk) > (length := trial.lists[MODEL].shape[1]):
        raise InputError(
            f"topk: the test's lists were kept to {length} items. Give later --events."
        )
    return _judged(trial, settings)


def _on_own_test(run: RunFiles, settings: Settings) -> dict[str, Any]:
    from recbole_siurec.commands.stages.assessment import held_out_figures
    from recbole_siurec.recbole_adapter.checkpoint import TENSORS
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.training.setup import TrainingSetup

    settings = settings.updated({"nproc": 1, "world_size": -1, "check_memory": False}, "evaluate")
    parts = Splits.from_values(build_config(settings), run.data)
    training = TrainingSetup(settings, parts.merged(trained_splits(settings)))
    training.trainer.load_weights(run.weights.value(TENSORS))
    training.trainer._count_training_data(training.train_data)
    return held_out_figures(training, parts, settings.training.refit)


def _on_events(opened: OpenRun, settings: Settings, events: Any, reader: Any) -> dict[str, Any]:
    run, names = opened.files, opened.names
    data = run.settings.for_later_events().data
    joined = join_later(run, data, locate(events, data.data_path), reader)
    for warning in joined.report.warnings:
        logger.warning(warning)
    is_later, times = joined.is_later, joined.log.times
    # An event from before the run's end is no prediction, even if the run has not seen it.
    is_early = is_later & (times is not None and times <= run.latest_time)
    if (joined.n_overlapping or is_early.any()) and not (is_later & ~is_early).any():
        raise InputError("events: none is later than the run's own, which it has learned from.")
    if is_early.any():
        logger.warning(
            "Left out %s no later than the run's own.", pluralise(is_early.sum(), "event")
        )
    frame = joined.log.frame[joined.selection.is_event & is_later & ~is_early]
    rows, users = pd.factorize(frame[data.USER_ID_FIELD])
    places = pd.Index(run.user_ids).get_indexer(users).clip(0)
    columns, items = pd.factorize(np.append(run.item_ids, frame[data.ITEM_ID_FIELD]))
    truth = pair_matrix(rows, columns[run.shape[1] :], (len(users), len(items)))
    if not data.allows_repeats:
        owned = run.pairs(SPLITS)[places]
        owned.resize(truth.shape)
        truth = truth > owned
    if not (active := np.diff(truth.indptr) > 0).any():
        return {"events": len(frame), "users": 0, "test": {}, "baselines": {}}

    from recbole_siurec.commands.stages.assessment import trial_of

    length = max(settings.scoring.topk)
    rejected = RequestHistories(names.rejected, names.filtered_users.places(users[active]))
    lister = BatchRecommender(opened.scorer, places[active], rejected=(rejected,))
    trial = trial_of(run, lister, truth[active], SPLITS, length)
    return {"events": len(frame)} | _judged(trial, settings)
