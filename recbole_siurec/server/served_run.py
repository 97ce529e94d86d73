"""A run that is ready for requests: every table is built, and it has given its first answers."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.handler import Columns, RequestHandler
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.server.run_copy import ITEM_VECTORS

SHORT_LIST = 100
_HISTORY_LENGTHS = (1000, 300, 100, 30)  # events
_QUICK_SECONDS = 0.03


@dataclass(frozen=True)
class ServedRun:
    run: OpenRun
    quick_history: int  # up to so many events, a short list takes milliseconds; 0 if it never does

    @classmethod
    def open(cls, copy: Path, folder: Path, model: str | None) -> "ServedRun":
        """Open the private `copy` of `folder`. Messages name the folder that the user knows."""
        try:
            run = OpenRun(copy, "cpu", model)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(folder))) from None
        run.folder = folder
        run.scorer.use_little_memory()
        _share_item_vectors(run, copy / ITEM_VECTORS)
        _warm_up(run)
        return cls(run, _longest_quick_history(run))


def _share_item_vectors(run: OpenRun, path: Path) -> None:
    """Build what `diversity` needs now, and once for all workers, rather than in a request."""
    scorer = run.scorer
    if scorer.derives_item_vectors:
        if not path.exists():
            np.save(path, scorer.item_vectors)
        scorer.item_vectors = np.asarray(np.load(path, mmap_mode="r"))


def _warm_up(run: OpenRun) -> None:
    """Give one answer of each kind, which builds whatever a first answer needs."""
    list(RequestHandler(run, lambda _: None, {}).recommend(run.names.users.listed([1]), None, None))
    _time_short_lists(run, 1)
    run.scorer.diversity_rows(np.array([1]))
    for name in run.names.catalog:
        run.names.shelf.column(name, "where").labels_of(1)


def _longest_quick_history(run: OpenRun) -> int:
    if run.pack.model:  # torch's model has a lock, for which a request may have to wait
        for length in _HISTORY_LENGTHS:
            if _time_short_lists(run, length) < _QUICK_SECONDS:
                return length
    return 0


def _time_short_lists(run: OpenRun, history_length: int) -> float:
    """Return the seconds of processor time that the slowest kind of short list takes."""

    def answers(**rules: object) -> RequestHandler:
        return RequestHandler(run, lambda _: None, {"top": SHORT_LIST, **rules})

    def seconds(ask: Callable[[], Iterable[Columns]]) -> float:
        started = time.thread_time()
        list(ask())
        return time.thread_time() - started

    # Best sellers have the most links, and `only` makes every scorer score the whole catalogue.
    best_sellers = 1 + np.argsort(-run.pack.popularity[1:])[:history_length]
    items = run.names.items.listed(best_sellers.tolist())
    return max(
        seconds(lambda: answers(only=items[:1]).recommend(None, {"": items}, None)),
        seconds(lambda: answers().similar(items[:1])),
    )
