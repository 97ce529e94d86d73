"""Small runs of the next item, which several folders of tests share."""

import pytest

import recbole_siurec
from tests.helpers import QUICK_AUTO
from tests.models.auto.next_item.walks import planted_catalog, planted_visits

EVENTS = planted_visits(800).drop(columns="position")
IS_PAST = EVENTS["time"] < "2024-04-28"
KINDS = ["view", "view", "cart", "view", "purchase"]


@pytest.fixture(scope="session")
def both(tmp_path_factory):
    """A run under the default `predict`, which has both kinds of list."""
    folder = tmp_path_factory.mktemp("next_item") / "both"
    events = EVENTS[IS_PAST].assign(event=lambda rows: [KINDS[n % 5] for n in rows.index])
    settings = QUICK_AUTO | {"sources": "item_item,trends"}
    recbole_siurec.fit(events, catalog=planted_catalog(), output=folder, **settings)
    return folder


@pytest.fixture(scope="session")
def by_position(tmp_path_factory):
    """A run of the next item alone, from users whose events only have positions."""
    folder = tmp_path_factory.mktemp("next_item") / "by_position"
    events = planted_visits(300).drop(columns=["user_id", "time"])
    events = events.rename(columns={"session_id": "user_id"})
    recbole_siurec.fit(events, predict="next_item", repeats="never", output=folder, n_candidates=16)
    return folder
