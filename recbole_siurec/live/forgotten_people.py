"""The people who must stay out of a run, whom it knows only by the digests of their ids."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Mask, TextIds
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.time_units import HOUR
from recbole_siurec.data.users.table import UserTable
from recbole_siurec.live.records import digest_of

_MAX_ZONE_AHEAD = 14 * HOUR  # of UTC, for a local time that does not say its zone


class ForgottenPeople:
    """The requests to be forgotten that one update follows.

    Attributes:
        times: When each request was made, by the digest of the person's id.
        new_times: The same for those requests that the old run has not followed yet.
        found: The digests of those whom any rows have been seen of so far.
    """

    def __init__(
        self, stored: Mapping[str, Any], requests: Mapping[str, float], reading: Reading
    ) -> None:
        """Add requests to those that a run has followed.

        Args:
            stored: What `to_stored` gave for that run. It is empty if nobody was forgotten.
            requests: When people asked to be forgotten, by the digests of their ids.
            reading: The run's reading, which says whether its users are sessions.
        """
        earlier = dict(zip(stored.get("digests", ()), stored.get("times", ()), strict=True))
        self.new_times = {
            digest: when for digest, when in requests.items() if when > earlier.get(digest, 0)
        }
        self.times = earlier | self.new_times
        self.found: set[str] = set()
        self._are_sessions = reading.users_are_sessions

    def to_stored(self) -> dict[str, Any]:
        """Return arrays, under the keys that run folders hold. Those keys never change."""
        if not self.times:
            return {}
        digests, times = zip(*sorted(self.times.items()), strict=True)
        return {"digests": np.array(digests), "times": np.array(times)}

    def find_in_run(self, log: Log) -> Mask:
        """Return which of the run's own rows go. Those that an earlier request left are new."""
        return self._find_rows(log, self.new_times, _MAX_ZONE_AHEAD)

    def find_in_file(self, log: Log, has_zone: bool) -> Mask:
        """Return which rows of a later file go. `has_zone` says whether its times are exact."""
        return self._find_rows(log, self.times, 0 if has_zone else _MAX_ZONE_AHEAD)

    def remove_from(self, table: UserTable) -> UserTable:
        """Return a user table without these people. A row has no date to show that it is new."""
        return table.without(~np.isnan(self.request_times(table.id_list)))

    def count_new_requests(self, user_ids: TextIds) -> int:
        """Return how many of these users have a request that the old run has not followed."""
        return int(np.isfinite(self._look_up(user_ids, self.new_times)).sum())

    def request_times(self, user_ids: TextIds) -> Floats:
        """Return when each of these users asked to be forgotten, or NaN for one who did not."""
        return self._look_up(user_ids, self.times)

    def _find_rows(self, log: Log, requests: Mapping[str, float], margin: float) -> Mask:
        """Return the rows of these people, except those that are dated after the request."""
        asked = self._look_up(log.users, requests)
        is_theirs = ~np.isnan(asked)
        dates = log.dates if is_theirs.any() else None
        if dates is None:
            return is_theirs
        # A date that has not come yet is wrong, and so shows nothing.
        return is_theirs & ~((dates > asked + margin) & (dates <= time.time() + margin))

    def _look_up(self, user_ids: TextIds, requests: Mapping[str, float]) -> Floats:
        if not requests:
            return np.full(len(user_ids), np.nan)
        codes, distinct_ids = pd.factorize(user_ids)
        asked = np.full(len(distinct_ids), np.nan)
        for index, user_id in enumerate(distinct_ids):
            if digests := requests.keys() & map(digest_of, self._names_of(user_id)):
                asked[index] = max(requests[digest] for digest in digests)
                self.found |= digests
        return asked[codes]

    def _names_of(self, user_id: str) -> list[str]:
        """Return the ids under which one of a run's users may have been forgotten."""
        if self._are_sessions:
            return [user_id, GUEST_PREFIX + user_id]
        if user_id.startswith(GUEST_PREFIX) and "@" in user_id:  # an order without signing in
            return [user_id, user_id.removeprefix(GUEST_PREFIX)]
        return [user_id]
