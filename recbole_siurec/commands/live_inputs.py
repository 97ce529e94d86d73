"""What an update takes from the store of live events and from `--forget`."""

import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recbole_siurec.cached import cached
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.database_urls import is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.inference.requests.id_files import read_ids_file
from recbole_siurec.inference.requests.ids import as_id_texts, is_known_id, names_file
from recbole_siurec.inference.requests.query import Ids
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.io.files import FileFormat, peek_format
from recbole_siurec.live.bulk import StoreEvents, find_stored_people, read_store_events
from recbole_siurec.live.connection import NoStoreError
from recbole_siurec.live.forgotten_people import ForgottenPeople
from recbole_siurec.live.location import DEFAULT_SUFFIX, default_store, named_store, store_url
from recbole_siurec.live.records import digest_of, stored_id
from recbole_siurec.live.store import EventStore
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.storage.run_folder import CHECKPOINT, DATA, MARKS, REPORT, SETTINGS, WEIGHTS
from recbole_siurec.wording import pluralise, preview

logger = logging.getLogger(__name__)

StoreLike = str | os.PathLike[str]
_LAST_FORGOTTEN = "last_forgotten"  # the manifest's key for the time of the latest request


class LiveInputs:
    """The live events that one update takes in, and the people whom it leaves out."""

    def __init__(self, run: OpenRun, folder: JobFolder, forget: Ids | None) -> None:
        """Read the ids to `forget`, for an update of the `run` into the `folder`."""
        self._run = run
        self._folder = folder
        self._resumed = folder.resumed_manifest.model_extra or {} if folder.resumed_manifest else {}
        self._ids = [] if forget is None else _read_ids_to_forget(forget, run)
        earlier_digests = set(run.arrays.data.forgotten.get("digests", ()))
        self._new_ids = [text for text in self._ids if digest_of(text) not in earlier_digests]
        # An id that never was a user's may be that of a guest's session or order.
        self._session_ids = [
            text for text in self._new_ids if not run.vocabulary.users.index_of(text)
        ]
        if run.arrays.reading.users_are_sessions:
            self._session_ids = self._ids
        names = [*self._ids, *(GUEST_PREFIX + text for text in self._session_ids)]
        self._requests = dict.fromkeys(map(digest_of, names), time.time())
        self._ids_in_stores: set[str] = set()
        self._knows_store = False
        self._last_forgotten = 0.0
        self._marks: dict[str, int] = dict(run.result.get(MARKS, {}))

    @cached
    def forgotten(self) -> ForgottenPeople:
        """The people who stay out of the new run. Call `follow_store` first."""
        arrays = self._run.arrays
        return ForgottenPeople(arrays.data.forgotten, self._requests, arrays.reading)

    def follow_store(self, location: StoreLike) -> None:
        """Remove the people to forget from a store, and learn whom else it has forgotten."""
        self._knows_store = True
        with closing(EventStore(location)) as store:
            if self._ids:
                self._ids_in_stores |= find_stored_people(store, set(map(stored_id, self._ids)))
                n_deleted = store.forget(self._session_ids, are_sessions=True)
                n_deleted += store.forget(set(self._ids) - set(self._session_ids))
                logger.info(
                    "Deleted %s from %s.", pluralise(n_deleted, "event"), store.database.name
                )
            for digest, when in store.read_changes().forgotten.items():
                self._requests[digest] = max(when, self._requests.get(digest, 0))
                self._last_forgotten = max(when, self._last_forgotten)

    def take_events(self, location: StoreLike) -> StoreEvents:
        """Return a store's new events. A resumed update gets those that it began with."""
        with closing(EventStore(location)) as store:
            store_id, last_event, _ = store.read_state()
            after = self._marks.get(store_id, 0)
            if last_event < after:
                logger.warning(
                    "The run has taken in %s up to event %d, and it now ends at %d, as if it was "
                    "restored from a backup. Any events that it has got since are missed. Serve "
                    "this run from it, and it will number the next ones after the run's.",
                    store.database.name,
                    after,
                    last_event,
                )
            until = self._resumed.get(MARKS, {}).get(store_id, max(after, last_event))
            self._marks[store_id] = until
            return read_store_events(store, after, until)

    def warn_of_unmatched(self) -> None:
        """Warn of ids to forget that were not reached, or found nowhere, once all has been read."""
        if self._ids and self._marks and not self._knows_store:
            logger.warning("forget: the store still has their events. Name it with --store.")
        found = self.forgotten.found
        unmatched = [
            text
            for text in self._new_ids
            if stored_id(text) not in self._ids_in_stores
            and found.isdisjoint({digest_of(text), digest_of(GUEST_PREFIX + text)})
        ]
        if unmatched:
            logger.warning(
                "forget: nothing is known of %s, who will be kept out all the same: %s.",
                pluralise(len(unmatched), "user"),
                preview(unmatched),
            )

    def result_entries(self) -> dict[str, Any]:
        """Return the result's `removed`: how many of the old run's users were forgotten."""
        n_users = self.forgotten.count_new_requests(self._run.arrays.user_ids[1:])
        return {"removed": {"users": n_users}}

    def manifest_entries(self) -> dict[str, Any]:
        """Return how far the stores have been read. The result gets the marks from there."""
        first_read = self._resumed.get(_LAST_FORGOTTEN, self._last_forgotten)
        return {MARKS: self._marks, _LAST_FORGOTTEN: first_read}

    def start_anew_if_outdated(self, fingerprint: Callable[[], str]) -> None:
        """Drop an interrupted update's work if it has learned from someone who was deleted since.

        Args:
            fingerprint: Gives the fingerprint of the data as it is now.
        """
        manifest = self._folder.resumed_manifest
        has_forgotten_since = self._last_forgotten > self._resumed.get(_LAST_FORGOTTEN, 0)
        if manifest and has_forgotten_since and manifest.fingerprint != fingerprint():
            logger.info("Someone was forgotten after this update began.")
            self._folder.start_anew([SETTINGS, DATA, CHECKPOINT, WEIGHTS, REPORT])


def as_store(events: object) -> StoreLike | None:
    """Return a command's `events` if they are a store of live events, and otherwise None.

    Raises:
        InputError: They name a database that cannot be reached, or a default store that is missing.
    """
    if not isinstance(events, str | os.PathLike):
        return None
    if not (is_database_url(events) or str(events).endswith(DEFAULT_SUFFIX)):
        is_file = os.path.isfile(events)  # noqa: PTH113 (`Path` raises for too long a text)
        if not (is_file and peek_format(Path(events)) == FileFormat.DATABASE):
            return None
    try:
        with closing(EventStore(events)) as store:
            store.read_state()
    except NoStoreError:  # the reader of databases then asks for a table
        return None
    return events


def refuse_reader_flags(reader_flags: Collection[str]) -> None:
    """Refuse the flags that say how to read a file, for a command whose events are a store."""
    if reader_flags:
        raise InputError(f"{', '.join(reader_flags)}: a store is read without flags.")


def find_stores(
    run: str | os.PathLike[str], store: StoreLike | None, events_store: StoreLike | None
) -> list[StoreLike]:
    """Return the stores that an update knows: those that it was given, and the one beside `run`."""
    beside = default_store(run)
    stores = [events_store, named_store(store), beside if beside.exists() else None]
    return list({store_url(known): known for known in stores if known is not None}.values())


def _read_ids_to_forget(forget: Ids, run: OpenRun) -> list[str]:
    """Return the ids that `--forget` names: one, several with commas, a list, or a file's."""
    users = run.vocabulary.users
    if names_file(forget, users):  # on most nights, nobody is in it
        column = run.arrays.settings.data.USER_ID_FIELD
        is_known = partial(is_known_id, id_map=users)
        ids = read_ids_file(Path(str(forget)), "user", column, is_known, may_be_empty=True)
    else:
        if isinstance(forget, str) and not is_known_id(forget, users):
            if not forget.strip(", "):
                raise InputError("forget: it names nobody.")
            forget = forget.split(",")
        ids = list(dict.fromkeys(filter(None, as_id_texts(forget, users))))
        unknown_ids = (text for text in ids if not users.index_of(text))
        check_not_damaged("forget", unknown_ids, "user", users.index_of)

    # What is deleted from a store cannot be brought back, so the wrong file is refused first.
    others = np.delete(run.arrays.user_ids, [0, *map(users.index_of, ids)])
    has_only_guests = all(user_id.startswith(GUEST_PREFIX) for user_id in others)
    if has_only_guests and any(map(users.index_of, ids)):
        raise InputError("forget: it names every user of the run.")
    return ids
