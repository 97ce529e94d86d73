"""The one way from users to their lists, for serving and for the figures that speak of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.config.settings import Settings, trained_parts
from recbole_siurec.data.events import Events
from recbole_siurec.data.matrices import followed_by
from recbole_siurec.data.source import PARTS
from recbole_siurec.serving.run_files import RunArrays

if TYPE_CHECKING:
    from recbole_siurec.serving.scoring.scorers import Scorer

_ROWS_PER_BLOCK = 200_000


def tested_without(settings: Settings) -> tuple[str, ...]:
    """The parts whose items the test's lists leave out."""
    if settings.data.allows_repeats or settings.data.repeatable:
        return ()
    return (
        PARTS[:2]
        if settings.scoring.test_masks_valid or settings.training.refit == "valid"
        else PARTS[:1]
    )


@dataclass(frozen=True)
class Given:
    """What a request adds to the run's knowledge, with a row for each user that it asks about."""

    items: sp.csr_array  # counted from the latest
    rejected: sp.csr_array
    events: Events  # `by_user`

    @classmethod
    def nothing(cls, shape: tuple[int, int]) -> "Given":
        return cls(
            sp.csr_array(shape, dtype=np.int32), sp.csr_array(shape, dtype=bool), Events.of()
        )


@dataclass(frozen=True)
class Asked:
    """Users of one `source`, for a scorer."""

    source: str
    places: NDArray[np.int64]
    seen: sp.csr_array  # what speaks of their taste
    hidden: sp.csr_array  # what their lists leave out
    events: Events | None  # the same as `seen`, for a scorer that reads them


class Lister:
    def __init__(
        self,
        run: RunArrays,
        scorer: "Scorer",
        places: NDArray[np.int64],
        exclude: tuple[str, ...] | None,
        given: Given | None = None,
    ) -> None:
        """Without `exclude`, a list leaves out all the user has, unless repeats are allowed."""
        self.run, self.scorer, self.places = run, scorer, places
        self.given = given = given or Given.nothing((len(places), run.shape[1]))
        known = {*trained_parts(run.settings), *(PARTS if exclude is None else exclude)}
        self.parts = tuple(part for part in PARTS if part in known)
        if scorer.reads_order:  # putting all the data in order is slow
            self.seen = followed_by(run.histories(self.parts)[places], given.items)
        else:
            self.seen = run.pairs(self.parts)[places] + given.items.astype(bool)
        repeats = run.settings.data.allows_repeats
        exclude = (() if repeats else PARTS) if exclude is None else exclude
        self.hidden = run.pairs(exclude)[places] + given.rejected
        if exclude or not repeats:
            self.hidden += given.items.astype(bool)
        trained = np.diff(run.trained_pairs.indptr)[places] > 0
        self.sources = np.where(
            trained & (np.diff(given.items.indptr) == 0),
            "model",
            np.where(np.diff(self.seen.indptr) > 0, "history", "popular"),
        )

    def _asked(self, source: str, rows: NDArray[np.int64]) -> Asked:
        places, events = self.places[rows], None
        if self.scorer.reads_events:
            parts = trained_parts(self.run.settings) if source == "model" else self.parts
            own = self.run.events(parts).of_users(places), self.given.events.of_users(rows)
            events = Events.joined(*own).by_user() if len(own[1]) else own[0]
        return Asked(source, places, self.seen[rows], self.hidden[rows], events)

    def blocks(
        self, top: int, ranked: int | None = None, diversity: float = 0.0
    ) -> Iterator[tuple[slice, NDArray[Any], NDArray[np.int64]]]:
        """Some of the users, and their scores and items: `top` out of the best `ranked`."""
        step = max(1, _ROWS_PER_BLOCK // (ranked or top))
        for start in range(0, len(self.places), step):
            sources = self.sources[block := slice(start, start + step)]
            scores = np.empty((len(sources), top))
            items = np.empty(scores.shape, np.int64)
            for source in np.unique(sources):
                rows = np.flatnonzero(sources == source)
                asked = self._asked(source, start + rows)
                scores[rows], items[rows] = self.scorer.rank(asked, top, ranked or top, diversity)
            yield block, scores, items

    def lists(self, top: int) -> NDArray[np.int64]:
        return np.vstack([np.zeros((0, top), np.int64), *(each[2] for each in self.blocks(top))])
