"""The figures of a finished run's lists, on events that came after it."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.commands.later_events import JoinedLog
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.settings import Settings
from recbole_siurec.data.logs.visits import OrderedLog
from recbole_siurec.evaluation.holdout_lists import HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.inference.batch_recommender import BatchRecommender, RequestHistories
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.models.auto.next_item.later_lists import make_later_lists
from recbole_siurec.models.auto.next_item.predictor import NextItemPredictor
from recbole_siurec.storage.run_data import SPLITS

_NO_FIGURES = {"users": 0, "test": {}, "baselines": {}}


def score_lists(holdout: HoldoutLists, settings: Settings) -> dict[str, Any]:
    """Return the figures of the lists in `holdout`, under the metrics of `settings`."""
    return holdout.figures(ListMetrics(settings, holdout.item_counts))


def score_future_events(
    run: OpenRun, settings: Settings, joined: JoinedLog, is_future: NDArray[np.bool_]
) -> dict[str, Any]:
    """Score a run's lists beside the baselines', for the next period and for the next item.

    Args:
        run: The run.
        settings: They name the metrics.
        joined: The run's log with later rows.
        is_future: Marks the events of `joined` that the lists should have foretold.
    """
    figures: dict[str, Any] = {"events": int(is_future.sum())}
    if not settings.data.predicts_next_item_only:
        figures |= _score_next_period(run, settings, joined.log.frame[is_future])
    if run.next_item_arrays:
        figures["next_item"] = _score_next_item(run, settings, joined, is_future)
    return figures


def _score_next_item(
    run: OpenRun, settings: Settings, joined: JoinedLog, is_future: NDArray[np.bool_]
) -> dict[str, Any]:
    """Foretell each future event of the joined log from its user's events before it."""
    assert run.next_item_arrays is not None
    if not is_future.any():
        return dict(_NO_FIGURES)
    log = joined.log[joined.selection.is_event]
    ordered = OrderedLog(log)
    item_ids = pd.unique(np.append(run.arrays.item_ids, log.items))
    sequences = ordered.to_sequences(pd.unique(log.users), item_ids)
    tested = run.result["next_item"]
    is_scored = is_future[joined.selection.is_event][ordered.rows]
    if tested["within_visits"]:
        is_scored &= sequences.steps_in_visit > 0
    predictor = NextItemPredictor.from_stored(run.next_item_arrays["predictor"])
    length = max(settings.scoring.topk)
    holdout = make_later_lists(predictor, sequences, is_scored, tested["lists"], length)
    return score_lists(holdout, settings) if len(holdout.is_new) else dict(_NO_FIGURES)


def _score_next_period(run: OpenRun, settings: Settings, frame: pd.DataFrame) -> dict[str, Any]:
    """Score each user's list against their rows among the later events in the frame."""
    arrays = run.arrays
    user_ids, users, truth = _make_truth(frame, arrays, arrays.settings.data)
    has_truth = np.diff(truth.indptr) > 0
    if not has_truth.any():
        return dict(_NO_FIGURES)

    from recbole_siurec.commands.stages.assessment import make_holdout_lists

    vocabulary = run.vocabulary
    filtered_users = vocabulary.filtered_users.indices_of(user_ids[has_truth])
    rejected = RequestHistories(vocabulary.rejected, filtered_users)
    table = arrays.user_table
    attributes = table.attributes_of(user_ids[has_truth]) if table else None
    recommender = BatchRecommender(
        run.scorer, users[has_truth], rejected=(rejected,), attributes=attributes
    )
    length = max(settings.scoring.topk)
    holdout = make_holdout_lists(arrays, recommender, truth[has_truth], SPLITS, length)
    return score_lists(holdout, settings)


def _make_truth(
    events: pd.DataFrame, run: RunArrays, settings: DataSettings
) -> tuple[NDArray[np.object_], NDArray[np.int64], sp.csr_array]:
    """Work out what each user of the later events should have been recommended.

    Returns:
        The users' ids, their indices in the run with 0 for someone new, and a sparse row of items
        for each. An item that the run lacks has a column after the run's, and so counts as a miss.
    """
    rows, user_ids = pd.factorize(events[settings.USER_ID_FIELD].to_numpy())
    users = pd.Index(run.user_ids).get_indexer(user_ids).clip(0)
    codes, item_ids = pd.factorize(np.append(run.item_ids, events[settings.ITEM_ID_FIELD]))
    columns = codes[len(run.item_ids) :]
    truth = pair_matrix(rows, columns, (len(user_ids), len(item_ids)))
    if not settings.allows_repeats:  # no list holds an item that its user had already
        had_already = run.pairs(SPLITS)[users]
        had_already.resize(truth.shape)
        truth = truth > had_already
    return user_ids, users, truth
