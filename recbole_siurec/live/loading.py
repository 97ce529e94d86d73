"""`load()`: a finished run, with the stock and prices that have been posted to its server."""

import logging
import os
from contextlib import closing
from pathlib import Path

from recbole_siurec.errors import InputError
from recbole_siurec.inference.recommender import Recommender
from recbole_siurec.inference.runs.changed_cells import CellChange, apply_cells
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.location import default_store, named_store

logger = logging.getLogger(__name__)


def load(
    run: str | os.PathLike[str],
    device: str | None = None,
    *,
    model: str | type | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Recommender:
    """Open a finished run for recommending. The data that it was trained on is not needed.

    A file of 8 MiB or more is memory-mapped, so that processes share it. Once such a file is
    overwritten, each call raises `InputError` until you load the run again. An overwrite in the
    middle of a call can kill the process, so put each new run in a new folder.

    Torch and RecBole are not needed for `Auto`, NormEASE, SIURecPlus, ChebyCF, RP3beta,
    WeightedItemKNN, Cooccurrence, FastSASRec, or any model whose vectors give its scores, such as
    BPR and LightGCN. They are needed for other models, and for a run of format version 1.

    Args:
        run: The run's folder, or a link to it.
        device: A torch device to score on, such as `cuda`. The default is the CPU.
        model: The code of a custom model, as a class, `FILE.py:Class` or `package.module:Class`.
            Without it, such a run serves from its stored vectors.
        store: The store of live events. The rules and `with` see the cells that `POST /items` has
            changed there until now. Its events and its forgotten users are not read. The default is
            the environment variable RECBOLE_SIUREC_STORE, or else `RUN.events.sqlite` if that
            exists.

    Raises:
        InputError: The folder holds no finished run or a damaged one, or a store that was named
            cannot be read.
    """
    open_run = OpenRun(Path(run), device or "cpu", model)
    if open_run.vocabulary.catalog:
        apply_cells(open_run, _find_changed_cells(run, named_store(store)))
    return Recommender(open_run)


def _find_changed_cells(
    run: str | os.PathLike[str], store: str | os.PathLike[str] | None
) -> list[CellChange]:
    """Return the cells of the named `store`, or else of the one beside the `run`, if any."""
    if store:
        return _read_cells(store)
    beside = default_store(run)
    if not beside.exists():
        return []
    try:
        return _read_cells(beside)
    except InputError as error:  # only the account that runs the server may read that file
        logger.warning("The lists ignore the stock and prices posted to %s. %s", beside, error)
        return []


def _read_cells(store: str | os.PathLike[str]) -> list[CellChange]:
    from recbole_siurec.live.store import EventStore  # late, as SQLAlchemy is slow to import

    with closing(EventStore(store)) as opened:
        return opened.read_changes().cells
