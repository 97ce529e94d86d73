"""A small shop whose log ended long ago, and what its tests do with a store."""

from contextlib import closing
from pathlib import Path

import pandas as pd

from recbole_siurec.data.logs.log import Log
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.records import NewEvent
from recbole_siurec.live.store import EventStore
from tests.helpers import planted_shop

EVENTS, _ = planted_shop(orders=300)
END = EVENTS["time"].max().timestamp()
STORE = "shop.sqlite"


def post(*events, store=STORE):
    """Store events, each of which is a `NewEvent` or the fields of one."""
    with closing(EventStore(store, creates=True)) as opened:
        opened.read_state()
        if events:
            assert all(opened.add_events([NewEvent(*event) for event in events]))


def as_posted(rows):
    """Return rows of the shop's export as the live events that its server would have posted."""
    columns = rows["item_id"], rows["user_id"], rows["time"].map(pd.Timestamp.timestamp)
    return [
        NewEvent(item, user, None, when, "purchase")
        for item, user, when in zip(*columns, strict=True)
    ]


def arrays_of(result):
    return OpenRun(Path(result["output"]), for_serving=False).arrays


def log_of(result):
    arrays = arrays_of(result)
    return Log.from_stored(arrays.data.log, arrays.settings.data)


def items_of(result, user_id):
    """Return the items that a run has learned for a user, oldest first."""
    arrays = arrays_of(result)
    events = arrays.events(("train", "valid", "test"))
    return arrays.item_ids[events.items[arrays.user_ids[events.users] == user_id]].tolist()
