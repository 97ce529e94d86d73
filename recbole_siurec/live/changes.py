"""A process's copy of the store's changed cells and forgotten people.

It is kept in memory, so that both still hold while the store is down.
"""

import threading
from weakref import WeakSet

from recbole_siurec.inference.runs.changed_cells import CellChange, apply_cells
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.records import StoreState, digest_of
from recbole_siurec.live.store import EventStore


class KnownChanges:
    """Follows a store's changes, and lays its cells over runs. Threads may share it.

    Attributes:
        store_id: The id of the store that was last read, or "" before the first time.
    """

    def __init__(self, store: EventStore) -> None:
        """Start with nothing known of this store."""
        self.store_id = ""
        self._store = store
        self._revision = 0
        self._forgotten: dict[str, float] = {}
        self._cells: dict[tuple[str, str], CellChange] = {}
        self._runs: WeakSet[OpenRun] = WeakSet()
        self._lock = threading.Lock()

    def is_behind(self, state: StoreState) -> bool:
        """Return whether a store in this state has changes that are not known here."""
        return state.store_id != self.store_id or state.revision > self._revision

    def catch_up(self, state: StoreState) -> None:
        """Read the changes up to this state, and apply them to every run."""
        if not self.is_behind(state):
            return
        changes = self._store.read_changes(self._revision if state.store_id == self.store_id else 0)
        with self._lock:
            if not self.is_behind(state):  # another thread was quicker, and may have newer cells
                return
            self._forgotten.update(changes.forgotten)
            self._cells.update({(cell.item_id, cell.column): cell for cell in changes.cells})
            for run in self._runs:
                apply_cells(run, changes.cells)
            self._revision = state.revision
            self.store_id = state.store_id

    def add_run(self, run: OpenRun) -> None:
        """Give a run the cells that are known now, and all later ones for as long as it lives."""
        with self._lock:
            apply_cells(run, self._cells.values())
            self._runs.add(run)

    def must_forget(self, user_id: str, run: OpenRun) -> bool:
        """Return whether a user asked to be forgotten, and the run has not followed that yet.

        Once it has, all that it knows under their id is from after the request.
        """
        if not self._forgotten:
            return False
        digest = digest_of(user_id)
        return digest in self._forgotten and self._forgotten[digest] > run.forgotten.get(digest, 0)
