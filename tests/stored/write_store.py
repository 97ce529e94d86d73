"""Write an example of the store of live events: `python -m tests.stored.write_store FILE`."""

import sys
from contextlib import closing

from recbole_siurec.live.records import NewEvent, ServedList
from recbole_siurec.live.store import EventStore

with closing(EventStore(sys.argv[1], creates=True)) as store:
    store.add_events(
        [
            NewEvent("i1", "u1", "s1", 1_700_000_000, "view"),
            NewEvent("i2", session_id="s2", time=1_700_000_060),
            NewEvent("i3", "u2", time=1_700_000_120, event="purchase"),
        ]
    )
    store.add_lists([ServedList(1_700_000_001, "u1", None, "monday", "session", ["i2", "i3"], 1)])
    store.change_cells({("i1", "price"): 2.5})
    store.forget(["u2"])
