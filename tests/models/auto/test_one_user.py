"""A single user takes short cuts through the sources. They must end where a block's way does."""

import numpy as np
import pytest

from recbole_siurec.models.auto.candidates import Candidates
from tests.helpers import QUICK_AUTO, assemble

SOURCES = "item_item,trends,short_trends,exposure,transitions,repeats,catalog,tastes"


@pytest.mark.parametrize(
    ("split_dates", "repeats"), [("auto", "never"), ("auto", "allow"), (None, "never")]
)
def test_a_user_alone_gets_the_lists_and_features_of_a_block(shop, split_dates, repeats):
    model = assemble(
        "Auto",
        shop / "events.csv",
        catalog=shop / "items.csv",
        split_dates=split_dates,
        repeats=repeats,
        weight_column="quantity",
        sources=SOURCES if split_dates else f"{SOURCES},spectrum",
        **QUICK_AUTO,
    ).model
    state = model.fit_sources(model.events)
    users = np.arange(0, model.n_users, 9)  # user 0 has no events
    block = Candidates(state, model.events.select_users(users), len(users))
    items = block.gather()
    names, features = block.features(items)
    assert features.any((0, 1)).mean() > 0.8

    for row, user in enumerate(users):
        alone = Candidates(state, model.events.select_users([user]), 1)
        own_names, own_features = alone.features(items[[row]])
        assert own_names == names
        np.testing.assert_allclose(own_features[0], features[row], rtol=1e-3, atol=1e-4)
        # Scores that are equal but for rounding may swap, far down a list.
        for name, listed in alone.lists.items():
            assert listed.items[0, :5].tolist() == block.lists[name].items[row, :5].tolist(), name
        assert len(np.setdiff1d(items[row], alone.gather())) <= 1
