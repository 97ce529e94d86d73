"""A run that is ready for requests: every table is built, and it has given its first answers."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recbole_siurec.errors import InputError
from recbole_siurec.serving.answers import Answers, Columns
from recbole_siurec.serving.open_run import OpenRun
from recbole_siurec.serving.run_copy import ITEM_VECTORS

SHORT_HISTORY = 1000  # events
SHORT_LIST = 100
_QUICK_SECONDS = 0.025


@dataclass(frozen=True)
class ServedRun:
    run: OpenRun
    is_quick: bool  # whether a short list from a short history takes only a few milliseconds

    @classmethod
    def open(cls, copy: Path, folder: Path, model: str | None) -> "ServedRun":
        """Open the private `copy` of `folder`. Messages name the folder that the user knows."""
        try:
            run = OpenRun(copy, "cpu", model)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(folder))) from None
        run.folder = folder
        run.scorer.use_little_memory()
        _time_short_lists(run)  # the first answers build tables, so their time does not count
        _share_item_vectors(run, copy / ITEM_VECTORS)
        return cls(run, bool(run.pack.model) and _time_short_lists(run) < _QUICK_SECONDS)


def _share_item_vectors(run: OpenRun, path: Path) -> None:
    """Build what `diversity` needs now, and once for all workers, rather than in a request."""
    scorer = run.scorer
    if scorer.derives_item_vectors:
        if not path.exists():
            np.save(path, scorer.item_vectors)
        scorer.item_vectors = np.asarray(np.load(path, mmap_mode="r"))
    scorer.variety_rows(np.array([1]))


def _time_short_lists(run: OpenRun) -> float:
    """Return the seconds of processor time that the slowest kind of short list takes."""

    def answers(**rules: object) -> Answers:
        return Answers(run, lambda _: None, {"top": SHORT_LIST, **rules})

    def seconds(ask: Callable[[], Iterable[Columns]]) -> float:
        started = time.thread_time()
        list(ask())
        return time.thread_time() - started

    # Best sellers have the most links, and `only` makes every scorer score the whole catalogue.
    best_sellers = 1 + np.argsort(-run.pack.popularity[1:])[:SHORT_HISTORY]
    items = run.names.items.listed(best_sellers.tolist())
    user = run.names.users.listed([1])
    return max(
        seconds(lambda: answers().recommend(user, None, None)),
        seconds(lambda: answers(only=items[:1]).recommend(None, {"": items}, None)),
        seconds(lambda: answers().similar(items[:1])),
    )
