"""`evaluate()`: a stored run's figures, on later events or under other metrics.

Whatever needs torch is imported only once the input has been checked, so that a mistake is told
at once.
"""

import logging
import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.commands.fit import require_top_lists
from recbole_siurec.commands.later_events import JoinedLog, join_later_events
from recbole_siurec.commands.later_scores import score_future_events, score_lists
from recbole_siurec.commands.live_inputs import StoreLike, as_store, refuse_reader_flags
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.log_settings import SECONDS_PER_UNIT
from recbole_siurec.config.registry import Model
from recbole_siurec.config.schema import MetricSettings
from recbole_siurec.config.settings import Settings, evaluation_modes, trained_splits
from recbole_siurec.data.time_units import MINUTE
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.io.databases.urls import take_tables
from recbole_siurec.io.datasets.source import DataSource, locate
from recbole_siurec.live.bulk import StoreEvents, read_store_events
from recbole_siurec.live.hit_rate import measure_hit_rate
from recbole_siurec.live.store import EventStore
from recbole_siurec.storage.run_folder import MARKS
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)

_DEFAULT_WITHIN = "30m"
_SECONDS_PER_UNIT = {"s": 1, "m": MINUTE, **SECONDS_PER_UNIT}
_DURATION = re.compile(r"(?P<length>\d+\.?\d*) ?(?P<unit>[smhdw])")
_SETTING_KEYS = {*MetricSettings.model_fields, *READER_KEYS, "eval_args.mode", "seed"}


def evaluate(
    run: str | os.PathLike[str],
    events: str | os.PathLike[str] | pd.DataFrame | None = None,
    *,
    within: str | None = None,
    model: Model | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score a finished run beside the baselines. Nothing is written.

    Events that are no later than the run's own are left out. A run of `fit` keeps 50 items of each
    tested list, which bounds `topk` when its test is scored again.

    If the server has logged its lists to the store, the live hit rate is given too, overall and by
    source and run. `lists` counts them all, `followed` those after which the same user or session
    acted in time, and `hits` those where that next action was on a listed item. `hit_rate` is hits
    divided by lists. An action is the events that were stored together, such as an order's lines;
    an impression, a removal, a return or a dislike is none. The rate does not say that a list
    caused the action, and since sources serve different people, it does not rank them.

    Args:
        run: The run's folder.
        events: Events that came after the run, as a file, a DataFrame, a store of live events, or a
            database's URL with the setting `table` or `query`. The lists that the run serves are
            scored against them. Without them, the run's test is scored again.
        within: How soon after a served list an event must come to count for the live hit rate, such
            as `90s` or `2h`. The default is `30m`.
        model: The class of your own model, or its `FILE.py:Class`, if the run needs its code.
        **settings: How to score, such as `topk`, `metrics` or `eval_args={"mode": "uni100"}`, and
            the reader's settings for `events`.

    Returns:
        The model's metrics under `test` and the baselines' under `baselines`, with `model`,
        `dataset`, `mode` and `repeats`. With `events`, and for a run of `fit`, it also has the
        figures of known and of new users, and the comparison with the best baseline. If the
        run has lists of the next item, `next_item` holds the same for those. If a store has the
        log of served lists, `live` holds their hit rate.

    Raises:
        InputError: If a setting is unknown, or there is nothing that the run has not learned from.
    """
    (events,) = take_tables({"events": events}, settings)
    flags = _flatten_settings(settings)
    open_run = OpenRun(Path(run), model=model, for_serving=False)
    arrays = open_run.arrays
    if open_run.is_basket_run:
        raise InputError("evaluate scores users' lists, and this run completes baskets.")
    reader_flags = {key: value for key, value in flags.items() if key in READER_KEYS}
    scoring_flags = {key: value for key, value in flags.items() if key not in READER_KEYS}
    scoring_flags |= {"use_gpu": False, "backend": "auto"}
    resolved = arrays.settings.with_layer(scoring_flags, "settings").complete()
    resolved = resolved.limit_cutoffs(len(arrays.item_ids) - 1)

    store = as_store(events)
    if within is not None and not store:
        raise InputError("within: it is for the live hit rate. Give the store as --events.")
    if store:
        require_top_lists(resolved, "evaluate --events")
        refuse_reader_flags(reader_flags)
        figures = _score_store(open_run, resolved, store, _parse_within(within or _DEFAULT_WITHIN))
    elif events is not None:
        require_top_lists(resolved, "evaluate --events")
        source = locate(events, arrays.settings.data.data_path)
        figures = _score_later_events(open_run, resolved, source, reader_flags)
    elif reader_flags:
        raise InputError(f"{', '.join(reader_flags)}: there is no file to read without --events.")
    elif open_run.weights.value(key="tested") or open_run.weights.value(key="tested_next_item"):
        require_top_lists(resolved, "evaluate, on a run of fit,")
        figures = _score_stored_tests(open_run, resolved)
    elif "test" in trained_splits(resolved) or not arrays.pairs(("test",)).nnz:
        raise InputError(f"{run} has no held-out events left to score. Give later ones: --events.")
    else:
        figures = _repeat_test(open_run, resolved)
    is_next_item_only = resolved.data.predicts_next_item_only
    return {
        "model": open_run.result["model"],
        "dataset": open_run.result["dataset"],
        "mode": evaluation_modes(resolved.data.eval_args),
        "repeats": resolved.data.repeats,
        **figures,
        **(figures["next_item"] | {"predict": ["next_item"]} if is_next_item_only else {}),
    }


def _flatten_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with `eval_args` spelt as flags, and refuse any that cannot be set."""
    flags = {key: value for key, value in settings.items() if key != "eval_args"}
    for key, value in settings.get("eval_args", {}).items():
        flags[f"eval_args.{key}"] = value
    for key in flags:
        if key not in _SETTING_KEYS and key != "eval_args.mode.test":
            raise InputError(f"evaluate has no --{key}.{suggestion(key, _SETTING_KEYS)}")
    return flags


def _score_stored_tests(run: OpenRun, settings: Settings) -> dict[str, Any]:
    """Score the lists of `fit`'s tests, which were kept since their models are gone."""
    figures = {}
    if stored_lists := run.weights.value(key="tested"):
        figures = _score_stored_lists(stored_lists, settings)
    if stored_lists := run.weights.value(key="tested_next_item"):
        figures["next_item"] = _score_stored_lists(stored_lists, settings)
    return figures


def _score_stored_lists(stored_lists: dict[str, Any], settings: Settings) -> dict[str, Any]:
    holdout = HoldoutLists.from_stored(stored_lists)
    length = holdout.lists[MODEL_KEY].shape[1]
    if max(settings.scoring.topk) > length:
        raise InputError(
            f"topk: the test's lists were kept to {length} items. Give later --events."
        )
    return score_lists(holdout, settings)


def _repeat_test(run: OpenRun, settings: Settings) -> dict[str, Any]:
    """Score the stored model on the run's test split, as training did."""
    from recbole_siurec.commands.stages.assessment import score_test_split
    from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS
    from recbole_siurec.recbole_adapter.model_builder import build_config
    from recbole_siurec.recbole_adapter.splits import Splits
    from recbole_siurec.training.setup import TrainingSetup

    settings = settings.with_layer(
        {"nproc": 1, "world_size": -1, "check_memory": False}, "evaluate"
    )
    splits = Splits.from_run_data(build_config(settings), run.arrays.data)
    training = TrainingSetup(settings, splits.merge_into_train(trained_splits(settings)))
    training.trainer.load_weights(run.weights.value(TORCH_BUILDERS))
    # Some metrics need the items' popularity, which a trainer counts when it starts to train.
    training.trainer._count_training_data(training.train_data)
    return score_test_split(training, splits, settings.training.refit)


def _parse_within(text: object) -> float:
    """Return the seconds in a text such as `30m`."""
    match = _DURATION.fullmatch(str(text).strip())
    if not match or not float(match["length"]):
        raise InputError(f"within: expected a length such as 90s, 30m, 2h or 1d, not {text!r}.")
    return float(match["length"]) * _SECONDS_PER_UNIT[match["unit"]]


def _score_store(
    run: OpenRun, settings: Settings, location: StoreLike, within: float
) -> dict[str, Any]:
    """Score the run's lists against a store's later events, and the lists that were served."""
    with closing(EventStore(location)) as store:
        store_id, last_event, _ = store.read_state()
        after = run.result.get(MARKS, {}).get(store_id, 0)
        figures = _score_later_events(
            run, settings, read_store_events(store, after, last_event), {}
        )
        live = measure_hit_rate(store, within)
    return figures | ({"live": live} if live else {})


def _score_later_events(
    run: OpenRun,
    settings: Settings,
    source: DataSource | StoreEvents,
    reader_flags: dict[str, Any],
) -> dict[str, Any]:
    """Score the lists that the run serves against events that came after it."""
    arrays = run.arrays
    data_settings = arrays.settings.for_later_events().data
    joined = join_later_events(arrays, data_settings, source, reader_flags)
    for warning in joined.report.warnings:
        logger.warning(warning)
    is_future = _find_future_events(joined, arrays.latest_time, isinstance(source, DataSource))
    return score_future_events(run, settings, joined, is_future)


def _find_future_events(joined: JoinedLog, run_end: float, is_file: bool) -> NDArray[np.bool_]:
    """Return which rows are the later file's events that happened after the run's last."""
    # An event from before the run's end is no prediction, even if the run has not seen it.
    is_early = np.zeros_like(joined.is_later)
    if joined.log.times is not None:
        is_early = joined.is_later & (joined.log.times <= run_end)
    is_future = joined.is_later & ~is_early
    if is_file and (joined.n_overlapping or is_early.any()) and not is_future.any():
        raise InputError("events: none is later than the run's own, which it has learned from.")
    if is_early.any():
        early_events = pluralise(is_early.sum(), "event")
        logger.warning("Left out %s no later than the run's own.", early_events)
    return joined.selection.is_event & is_future
