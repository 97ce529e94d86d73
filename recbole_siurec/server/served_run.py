"""A run that is ready for requests: every table is built, and it has given its first answers."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.columns import Columns
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.shop_rules.resolved import ShopRules
from recbole_siurec.server.rules_reloading import RulesReloader
from recbole_siurec.server.run_copy import ITEM_VECTORS

SHORT_LIST_LENGTH = 100  # a longer list is never made on the event loop
_TIMED_HISTORY_LENGTHS = (1000, 300, 100, 30)  # in events, longest first
_MAX_CHEAP_SECONDS = 0.03  # for which one request may hold the event loop


@dataclass(frozen=True)
class ServedRun:
    """An open run, with what the server has measured of its speed.

    Attributes:
        run: The run.
        max_cheap_events: For a person with up to so many events, a short list takes only
            milliseconds. It is 0 if no request is that cheap.
        rules: Those of the server's rules file, if it has one.
    """

    run: OpenRun
    max_cheap_events: int
    rules: ShopRules | None = None

    @classmethod
    def open(cls, copy: Path, folder: Path, model: str | None, rules: RulesReloader | None) -> Self:
        """Open a run, build whatever a first request would have to, and time it.

        Args:
            copy: The server's private copy of the run, which is read.
            folder: The folder that it was copied from. Messages name this, which the user knows.
            model: The code of a custom model, as `FILE.py:Class`.
            rules: The server's rules file, if it has one. A run that cannot satisfy it is refused.
        """
        try:
            run = OpenRun(copy, "cpu", model)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(folder))) from None
        run.folder = folder
        shop_rules = rules.resolve_in_new_run(run) if rules else None
        run.scorer.use_little_memory()
        run.session_scorer.use_little_memory()
        _share_item_vectors(run, copy / ITEM_VECTORS)
        _warm_up(run)
        return cls(run, _measure_max_cheap_events(run), shop_rules)

    def count_events(self, user_id: str) -> int:
        """Return how many stored events the scorer reads for this user. An unknown one has none."""
        user = self.run.vocabulary.users.index_of(user_id)
        starts = (
            self.run.serving_arrays.event_histories or self.run.serving_arrays.histories
        ).starts
        return starts[user + 1] - starts[user]


def _share_item_vectors(run: OpenRun, path: Path) -> None:
    """Derive the vectors that `diversity` needs once for all workers, and map them from a file."""
    scorer = run.scorer
    if scorer.derives_item_vectors:
        if not path.exists():
            np.save(path, scorer.item_vectors)
        scorer.item_vectors = np.asarray(np.load(path, mmap_mode="r"))


def _warm_up(run: OpenRun) -> None:
    """Use each table that is built on first use. Index 1 is the first user, and the first item."""
    first_user = run.vocabulary.users.take_list([1])
    _time_answer(run, Query(users=first_user), RequestHandler.recommend)
    _time_short_lists(run, history_length=1)
    run.scorer.diversity_rows(np.array([1]))
    for name in run.vocabulary.catalog:
        run.vocabulary.catalog_index.column(name, "where").labels_of(1)


def _measure_max_cheap_events(run: OpenRun) -> int:
    if (
        not run.serving_arrays.scorer_arrays
    ):  # torch scores, behind a lock for which a request may have to wait
        return 0
    for length in _TIMED_HISTORY_LENGTHS:
        if _time_short_lists(run, length) < _MAX_CHEAP_SECONDS:
            return length
    return 0


def _time_short_lists(run: OpenRun, history_length: int) -> float:
    """Return the seconds of processor time that the slowest sort of short list takes."""
    # Best sellers have the most links, and `only` makes every scorer score the whole catalogue.
    best_sellers = 1 + np.argsort(-run.serving_arrays.popularity[1:])[:history_length]
    item_ids = run.vocabulary.items.take_list(best_sellers.tolist())
    views = [{"item_id": item_id, "time": 0, "event": "view"} for item_id in item_ids]
    from_history = Query(top=SHORT_LIST_LENGTH, history={"": item_ids}, only=item_ids[:1])
    from_session = Query(top=SHORT_LIST_LENGTH, session={"": views}, only=item_ids[:1])
    like_item = Query(top=SHORT_LIST_LENGTH, item=item_ids[0])
    return max(
        _time_answer(run, from_history, RequestHandler.recommend),
        _time_answer(run, from_session, RequestHandler.recommend),
        _time_answer(run, like_item, RequestHandler.similar),
    )


def _time_answer(
    run: OpenRun, query: Query, make_blocks: Callable[[RequestHandler], Iterable[Columns]]
) -> float:
    """Answer the query, drop the answer, and return the seconds of processor time that it took."""
    started = time.thread_time()
    list(make_blocks(RequestHandler(run, query, warn=lambda _: None)))
    return time.thread_time() - started
