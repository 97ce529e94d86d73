"""Cutting the end of a log into folds, each of which is foretold from the events before it.

Fold 0 is the test, fold 1 is validation, and the ranker first learns from those that follow. Each
way to cut mirrors how such a run is asked when it is served.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.ordered_events import OrderedEvents, run_starts

Folds = NDArray[np.int8]  # each event's fold; the highest stands for the past before all of them

TEST = 0
VALIDATION = 1

_N_HELD_OUT = 2
_N_WINDOWS = 6
_WINDOW_SHARE = 1 / 16  # of the events
_LONGEST_WINDOW = 10_000  # events; in a longer one the counts would grow stale
_WANTED_TRAINING_CASES = 24_000
_FEWEST_CASES_PER_FOLD = 1000
_TRAINING_FOLDS = (2, 8)  # the fewest and the most, where each user's last events are held out


class HeldOut(NamedTuple):
    """How a log is cut.

    Attributes:
        name: What is held out, as a run's result says it.
        folds: The fold of each event.
    """

    name: str
    folds: Folds


def hold_out(sequences: OrderedEvents, users_are_sessions: bool) -> HeldOut:
    """Cut a log by time or, if it has too few distinct times for that, by its sequences.

    Args:
        sequences: The log's events.
        users_are_sessions: Whether each sequence is an anonymous visit, which never goes on later.
    """
    if sequences.times is not None:
        by_time = cut_by_time(sequences)
        if by_time.max() > _N_HELD_OUT:
            return HeldOut("last_events", by_time)
    if users_are_sessions:
        return HeldOut("random_sessions", cut_by_session(sequences))
    return HeldOut("last_of_each_user", cut_by_user(sequences))


def cut_by_time(sequences: OrderedEvents) -> Folds:
    """Hold out the last windows of the `sequences`. Events of one moment stay together."""
    assert sequences.times is not None
    return _cut_windows(sequences.times)


def cut_by_session(sequences: OrderedEvents) -> Folds:
    """Hold out whole `sequences`, drawn at random, as suits anonymous visits without times."""
    draws = np.random.default_rng(0).random(sequences.users.max() + 1)
    return _cut_windows(draws[sequences.users])


def _cut_windows(times: NDArray[np.float64]) -> Folds:
    size = math.ceil(min(_WINDOW_SHARE * len(times), _LONGEST_WINDOW))
    ordered = np.sort(times)
    folds = np.zeros(len(times), np.int8)
    n_earlier = len(times)
    for _ in range(_N_WINDOWS):
        start = ordered[max(0, n_earlier - size)]
        n_earlier = int(ordered.searchsorted(start))
        if not n_earlier:
            break
        folds += times < start
    return folds


def cut_by_user(sequences: OrderedEvents) -> Folds:
    """Hold out the last event of each of the `sequences`, then the one before, and so on.

    Where there are few users with long sequences, a fold takes several events of each.
    """
    lengths = sequences.steps_to_end[run_starts(sequences.users)] + 1
    n_users = max(1, int(np.count_nonzero(lengths > 1)))
    most_steps = int(_WINDOW_SHARE * len(sequences) / len(lengths))
    steps_per_fold = max(1, min(_FEWEST_CASES_PER_FOLD // n_users, most_steps))
    wanted_folds = math.ceil(_WANTED_TRAINING_CASES / (n_users * steps_per_fold))
    n_folds = _N_HELD_OUT + int(np.clip(wanted_folds, *_TRAINING_FOLDS))
    folds = np.minimum(sequences.steps_to_end // steps_per_fold, n_folds)
    # Nothing foretells a user's first event, so it stays in the past.
    return np.where(sequences.steps == 0, n_folds, folds).astype(np.int8)
