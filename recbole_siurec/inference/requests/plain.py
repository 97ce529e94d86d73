"""The commonest call in Python: one person's list, perhaps after a history, without any rule.

`Query`, `RequestHandler` and `BatchRecommender` serve any request, and for one user they take about
half as long as `Auto` does to score. A plain call goes straight to the scorer. Whatever is unusual,
or needs a warning or an error, is left to them, and a test holds both ways to the same answers.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import Events
from recbole_siurec.inference.requests.columns import Columns
from recbole_siurec.inference.requests.history import date_after
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.runs.histories import ALL_SPLITS, Pairs
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import UserBatch

_OTHER_DEFAULTS = {
    name: field.default
    for name, field in Query.model_fields.items()
    if name not in ("user", "users", "top", "history", "reader")
}


class PlainList(NamedTuple):
    """One person's list.

    Attributes:
        user_id: The person's id.
        item_ids: The items, best first.
        scores: Their scores.
        source: What the list was made from: `model` or `history`.
    """

    user_id: str
    item_ids: list[str]
    scores: list[float]
    source: str

    def to_columns(self) -> Columns:
        """Return the rows that `RequestHandler.recommend` would."""
        n_rows = len(self.item_ids)
        texts = np.array([[self.user_id] * n_rows, self.item_ids, [self.source] * n_rows], object)
        return {
            "user_id": texts[0],
            "item_id": texts[1],
            "rank": np.arange(1, n_rows + 1),
            "score": np.array(self.scores),
            "source": texts[2],
        }


def sets_no_option(arguments: Mapping[str, Any]) -> bool:
    """Return whether a call's `locals()` give at most users, a history and the list's length."""
    for name, value in arguments.items():
        if value is not _OTHER_DEFAULTS.get(name, value):
            default = _OTHER_DEFAULTS[name]
            if type(value) is not type(default) or value != default:
                return False
    return True


def list_for_only_person(
    run: OpenRun, users: object, top: object, history: object
) -> PlainList | None:
    """Return `make_plain_list` for the arguments of `recommend`, if they are about one person."""
    if history is None:
        # A text that is no user's id may be a path, and gets no plain list.
        user = users[0] if isinstance(users, list) and len(users) == 1 else users
        return make_plain_list(run, user, top, None)
    if isinstance(history, dict) and len(history) == 1:
        ((person, items),) = history.items()
        names_person = isinstance(users, list) and list(map(str, users)) == [str(person)]
        if items is not None and (users is None or names_person):
            return make_plain_list(run, person, top, items)
    return None


def make_plain_list(run: OpenRun, user: object, top: object, history: object) -> PlainList | None:
    """Return one person's list, or None if the call must take the general way.

    Args:
        run: The run that answers.
        user: The person's id, unchecked.
        top: The length of the list, unchecked.
        history: Their items that count beside the run's, or None, unchecked.
    """
    vocabulary = run.vocabulary
    scorer = run.scorer
    if not isinstance(user, str | int) or type(top) is not int or top < 1:
        return None
    if run.is_basket_run or vocabulary.user_index or scorer.reads_prefixes:
        return None
    user_id = str(user).strip()
    if user_id.startswith("'"):  # which a spreadsheet may have added
        return None
    batch = _make_batch(run, user_id, history)
    if batch is None:
        return None
    scores, items = scorer.top(batch, min(top, batch.n_items - 1), None)
    picks = [item for item in items[0].tolist() if item]
    item_ids = vocabulary.items.take_list(picks)
    return PlainList(user_id, item_ids, scores[0, : len(picks)].tolist(), batch.source)


def _make_batch(run: OpenRun, user_id: str, history: object) -> UserBatch | None:
    """Return what `BatchRecommender` tells the scorer, unless nothing is known of the person."""
    arrays = run.serving_arrays
    vocabulary = run.vocabulary
    user = vocabulary.users.index_of(user_id)
    users = np.array([user])
    own_items = arrays.histories.pairs(users) if user else Pairs()
    if history is None:
        if not arrays.is_trained_user.item(user):
            return None
        splits = ALL_SPLITS if run.scorer.reads_order else arrays.trained_splits
        source = "model"
        seen = own_items if splits == ALL_SPLITS else arrays.histories.pairs(users, splits)
        events = arrays.event_histories.events(users, splits) if arrays.event_histories else None
    else:
        added = _find_known_items(run, history)
        if added is None:
            return None
        source = "history"
        seen = own_items = own_items.followed_by(Pairs(np.zeros(len(added), np.int64), added))
        events = _append_events(run, users, added) if arrays.event_histories else None

    excluded = Pairs() if arrays.allows_repeats else own_items
    filtered_users = vocabulary.filtered_users
    if len(filtered_users) > 1:  # more than the padding
        rejected = vocabulary.rejected.pairs(filtered_users.indices_of([user_id]))
        excluded = excluded.followed_by(rejected)
    return UserBatch(source, users, arrays.n_items, seen, excluded, events)


def _find_known_items(run: OpenRun, history: object) -> NDArray[np.int32] | None:
    """Return the indices of a list of items, if the run has them all and its model knows one."""
    if not isinstance(history, list | tuple):
        return None
    index_of = run.vocabulary.items.index_of
    items = [index_of(str(item_id).strip()) for item_id in history]
    if all(items) and any(map(run.serving_arrays.is_known_item.item, items)):
        return np.array(items, np.int32)
    return None


def _append_events(run: OpenRun, users: NDArray[np.int64], items: NDArray[np.int32]) -> Events:
    """Return the stored events of the only one of the `users`, followed by these `items`."""
    latest_time = run.vocabulary.latest_time
    added = date_after(Events.from_arrays(np.zeros(len(items), np.int32), items), latest_time)
    if latest_time and not users.item():
        return added
    stored = run.serving_arrays.event_histories
    assert stored is not None
    return Events.concatenate(stored.events(users), added).sort_by_user()
