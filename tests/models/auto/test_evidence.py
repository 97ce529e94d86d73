"""The sources that read the catalogue's vectors, short trends, exposure and tastes."""

import numpy as np
import pandas as pd

import recbole_siurec
from recbole_siurec.models.auto.candidates import Candidates
from tests.helpers import QUICK_AUTO, assemble

START = pd.Timestamp("2024-01-01")


def as_log(users, items, days):
    times = START + pd.to_timedelta(np.round(days * 86_400), unit="s")
    return pd.DataFrame({"user_id": users, "item_id": items, "time": times})


def test_vectors_find_new_items_for_a_taste():
    """An item sells for ten days from its launch, to the users of its group."""
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 70, 2500)
    users = rng.integers(200, size=len(days))
    items = 4 * (days + rng.uniform(0, 10, len(days))).astype(int) + users % 4
    centres = rng.normal(size=(4, 12))
    vectors = centres[np.arange(340) % 4] + 0.2 * rng.normal(size=(340, 12))
    catalog = pd.DataFrame({"item_id": range(340), "embedding": list(vectors)})
    flags = QUICK_AUTO | {"sources": "trends,catalog_vectors", "repeats": "never"}
    result = recbole_siurec.fit(as_log(users, items, days), catalog=catalog, output="run", **flags)
    assert result["test"]["ndcg@10"] > 1.5 * result["baselines"]["recent_popularity"]["ndcg@10"]

    later = pd.DataFrame({"item_id": [1001], "embedding": [centres[1].tolist()]})
    recbole_siurec.update("run", catalog=later, output="next")
    run = recbole_siurec.load("next")
    assert (run.similar("1001")["item_id"].astype(int) % 4 == 1).all()
    lists = run.recommend(history={"new": ["1001"]}, top=5, explain=True)
    assert (lists["item_id"].astype(int) % 4 == 1).all()
    assert set(lists["because"]) == {"1001"}
    assert "1001" in run.top("1", 32)[0]


def test_short_trends_lead_with_what_sold_in_the_last_hour():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 5, 6000))
    items = np.where(days > 5 - 1 / 24, 99, rng.integers(5, size=len(days)))
    log = as_log(np.arange(len(days)), items, days)
    dates = "2024-01-06T00:01,2024-01-06T12:00"
    log = pd.concat([log, as_log([1, 2], [9, 9], np.array([5.2, 5.7]))])
    flags = {"sources": "trends,short_trends", "split_dates": dates, "horizon": "1d"}
    model = assemble("Auto", log, **flags).model
    orders = model.fit_sources(model.events).item_orders
    assert model.item_ids[orders["short_trends"][0]] == "99"
    assert model.item_ids[orders["trends"][0]] != "99"


def test_exposure_and_tastes_are_their_dense_formulas(shop):
    flags = {"sources": "exposure,tastes", "split_dates": "auto", "catalog": shop / "items.csv"}
    model = assemble("Auto", shop / "events.csv", **flags, **QUICK_AUTO).model
    state = model.fit_sources(model.events)
    candidates = Candidates(state, model.events.select_users(np.arange(1, 9)), 8)
    items = candidates.gather()
    names, features = candidates.features(items)

    def check(name, by_user_and_item):
        expected = np.take_along_axis(by_user_and_item[1:9], items, 1)
        np.testing.assert_allclose(features[..., names.index(name)], expected, atol=1e-4)

    events = model.events
    shape = (model.n_users, model.n_items)
    ages = np.full(shape, -1.0)
    np.maximum.at(
        ages, (events.users, events.items), (state.now - events.times) / model.context.period
    )
    spans = np.where(ages < 0, -1, np.floor(np.log2(ages.clip(1 / 16)) + 4).clip(max=8))
    taken = [spans == span for span in np.unique(spans[ages >= 0])]
    seen = sum(np.outer(pairs.sum(1), pairs.sum(0) / pairs.sum()) for pairs in taken)
    check("exposure.times", np.log1p(4 * seen))

    liked = model.context.make_profiles(events, model.n_users, state.now).liked.toarray()
    counts = liked @ (state.content.tokens.toarray() > 0)
    usual = np.outer(liked.sum(1), counts.sum(0) / liked.sum())
    check("tastes.lift", np.log((counts + 1) / (usual + 1)) @ state.content.item_rows.toarray().T)
