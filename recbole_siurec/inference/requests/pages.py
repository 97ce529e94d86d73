"""What a run answers a product page, a cart and a campaign from."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.reading import Reading
from recbole_siurec.errors import InputError
from recbole_siurec.inference.batch_recommender import BatchRecommender, RequestHistories
from recbole_siurec.inference.pages.cart_scorer import CartScorer
from recbole_siurec.inference.requests.columns import Columns
from recbole_siurec.inference.requests.history import date_after, group_by_person
from recbole_siurec.inference.requests.ids import Warn
from recbole_siurec.inference.requests.query import SimilarBy
from recbole_siurec.inference.runs.histories import ALL_SPLITS
from recbole_siurec.inference.runs.open_run import OpenRun

_SHORTEST_ROW = 1e-6


class Similarity(NamedTuple):
    """One way to compare items.

    Attributes:
        measure: It has the form of `Scorer.similarity`.
        lack: Why an item may have no similar ones, as the end of a sentence.
    """

    measure: Callable[[Integers], Floats]
    lack: str


def choose_similarity(run: OpenRun, by: SimilarBy | None, warn: Warn) -> Similarity:
    """Return the way to compare a `run`'s items that `by` names, or else its model's."""
    if by is None:
        lack = "no training event and no row of a catalogue gives a link to another item"
        return Similarity(run.scorer.similarity, lack)
    if by == "together":
        if run.baskets.are_histories and not (_keeps_orders(run) or run.is_basket_run):
            warn("by: together here means by the same user, as only a run of fit keeps orders.")
        return Similarity(run.baskets.together, "no other item was taken together with it")
    content = run.content
    if not content:
        raise InputError(
            "by: content compares items by the catalogue, and this run has none to compare by. "
            "Make a run with --catalog=FILE."
        )
    lack = "the catalogue gives no link to another item"
    return Similarity(partial(_compare_by_content, content), lack)


def _compare_by_content(content: Content, items: Integers) -> Floats:
    """Return the cosines, lowered for an item of which the catalogue says less than of the subject.

    An item with only a price would otherwise be very like all others at that price.
    """
    cosines = content.similarity(items)
    if content.vectors is None:
        lengths = np.sqrt(content.tokens.power(2) @ content.shares[content.groups])
        cosines *= np.minimum(1, lengths / lengths[items, None].clip(_SHORTEST_ROW))
    return np.where(cosines > 0, cosines, -np.inf)


def make_cart_recommender(run: OpenRun, cart: Integers) -> BatchRecommender:
    """Return what makes the one list for a `cart` of the `run`'s items, the latest last."""
    events = date_after(Events.from_arrays(np.zeros_like(cart), cart), run.vocabulary.latest_time)
    history = RequestHistories(group_by_person(events, 1), indices=np.ones(1, np.int64))
    someone_new = np.zeros(1, np.int64)
    by_model = BatchRecommender(run.scorer, someone_new, ALL_SPLITS, history)
    if (
        not _keeps_orders(run)
        or run.baskets.are_histories
        or not len(run.baskets.find_linked(cart))
    ):
        return by_model
    scorer = CartScorer(run.baskets, run.scorer, by_model.top_items)
    return BatchRecommender(scorer, someone_new, ALL_SPLITS, history)


def _keeps_orders(run: OpenRun) -> bool:
    """Return whether the run has every event with its order, and not only each pair once."""
    return bool(run.settings.get("split_dates"))


def _has_no_people(run: OpenRun) -> bool:
    """Return whether the run's users are baskets, or come from a column of orders or sessions."""
    from recbole_siurec.io.column_names import Role, rank_name  # late, as `load` reads no table

    reading = Reading.from_stored(run.vocabulary.history_settings.get("reading"))
    column = str(reading.columns.get("user", "")) if reading else ""
    is_of_visits = rank_name(Role("basket"), column) is not None
    return run.is_basket_run or run.vocabulary.users_are_sessions or is_of_visits


def list_audience(run: OpenRun, item: int, top: int) -> Columns:
    """Return the `top` users of the `run` for the index `item`: user_id, rank and score."""
    if _has_no_people(run):
        raise InputError(
            "audience lists users, and this run has only baskets or anonymous sessions. Fit a log "
            "with a column of users."
        )
    vocabulary = run.vocabulary
    rejected = vocabulary.rejected
    rejecters = rejected.starts.searchsorted(np.flatnonzero(rejected.items == item), "right") - 1
    barred = vocabulary.users.indices_of(vocabulary.filtered_users.take(rejecters))
    users, scores = run.audience_model.score(item, barred)
    best = np.argsort(-scores, kind="stable")[:top]
    return {
        "user_id": vocabulary.users.take(users[best]),
        "rank": np.arange(1, len(best) + 1),
        "score": scores[best],
    }
