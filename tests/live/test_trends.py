"""Trends that follow live events: the best sellers, `Auto`'s features, and the next item."""

import logging
import threading
from dataclasses import replace

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import OrderedEvents, Prefix
from recbole_siurec.inference.runs.live_items import LiveItems
from recbole_siurec.inference.scorers.trends import FadingCounts, LiveBestSellers, TrendEvents
from recbole_siurec.live import trends as live_trends
from recbole_siurec.live.records import StoredEvent
from recbole_siurec.live.trends import LiveTrends
from recbole_siurec.models.auto.next_item.candidates import Candidates
from recbole_siurec.models.auto.next_item.item_statistics import measure_items
from recbole_siurec.models.auto.next_item.live_links import LiveSteps
from recbole_siurec.models.auto.next_item.live_statistics import LiveStatistics
from recbole_siurec.models.auto.next_item.plain_lists import PlainLists
from recbole_siurec.models.auto.next_item.state import NextItemSetup, NextItemState
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.state import SourceState

NOW = 2e9  # years after the end of every log here


def click(session, item, time=NOW, event=None):
    return StoredEvent(0, None, f"s{session}", item, time, event, NOW)


def crowd(item, count, **fields):
    return [click(session, item, **fields) for session in range(count)]


def walks(*items, count=40):
    return [click(session, item) for session in range(count) for item in items]


def follow(folder, *batches):
    run = recbole_siurec.load(folder)
    trends = LiveTrends(run._run)
    for batch in batches:
        trends.add(batch)
        trends.publish()
    return run


def as_batch(items, earlier_items=None, n_items=0):
    items = np.array(items, np.int32)
    if earlier_items is None:
        earlier_items = np.zeros((len(items), 4), np.int32)
    weights = np.ones(len(items), np.float32)
    return TrendEvents(items, weights, earlier_items[:, 0] > 0, earlier_items, LiveItems(n_items))


@pytest.fixture(params=["sales_run", "fitted", "both", "by_position"])
def folder(request):
    """A plain model, `Auto`, `Auto` with the next item, and the next item without times."""
    return request.getfixturevalue(request.param)


def least_popular(folder):
    run = recbole_siurec.load(folder)
    return run.top("nobody", len(run.item_ids))[0][-15]


def test_an_item_that_many_take_rises_into_the_list_of_a_stranger(folder):
    item = least_popular(folder)
    assert item not in follow(folder).top("nobody")[0]
    assert item in follow(folder, crowd(item, 150)).top("nobody")[0]


def test_one_visitor_cannot_lift_an_item(folder):
    item = least_popular(folder)
    repeats = [click(0, item, NOW + 3600 * hour) for hour in range(500)]
    assert follow(folder, repeats).top("nobody") == follow(folder, repeats[:1]).top("nobody")
    assert item not in follow(folder, repeats).top("nobody")[0]


def test_lists_depend_neither_on_batches_nor_on_clocks(folder):
    ids = [*recbole_siurec.load(folder).item_ids[:20], "new"]
    rng = np.random.default_rng(0)
    events = [click(rng.integers(60), rng.choice(ids)) for _ in range(300)]
    at_once = follow(folder, events)
    odd_times = [event._replace(time=rng.choice([NOW, 1e11, NOW - 1e8])) for event in events]
    in_pieces = follow(folder, odd_times[:1], [], odd_times[1:130], odd_times[130:])
    for session in (None, ids[:2]):
        items, scores = at_once.top("nobody", session=session)
        assert in_pieces.top("nobody", session=session) == (items, pytest.approx(scores, abs=1e-4))
    assert at_once.top("nobody") != follow(folder).top("nobody")


def test_lists_stay_as_they_are_until_something_counts_and_is_published(both):
    expected = recbole_siurec.load(both).top("nobody")
    ignored = crowd("i5", 99, event="impression") + crowd("i5", 99, event="dislike")
    ignored += crowd("i5", 99, time=1.7e9)  # from before the end of the log
    assert follow(both, [], ignored).top("nobody") == expected
    run = recbole_siurec.load(both)
    LiveTrends(run._run).add(crowd("i5", 99))
    assert run.top("nobody") == expected


def test_kinds_have_the_weights_of_the_run(both):
    def share_after(events):
        run = recbole_siurec.load(both)
        run._run.vocabulary.history_settings["event_weights"] = {"view": 1, "purchase": 5}
        trends = LiveTrends(run._run)
        trends.add(events)
        trends.publish()
        item = run._run.vocabulary.items.index_of("i5")
        return run._run.scorer.pipeline.state.item_feature("trends.share_1")[item]

    by_views = share_after(crowd("i5", 10, event="view"))
    assert share_after(crowd("i5", 2, event="purchase")) == pytest.approx(by_views, abs=0.02)
    assert share_after(crowd("i5", 10, event="wish")) < by_views - 0.5


def test_a_big_shop_follows_a_crowd_and_not_three_clicks():
    sales = np.append(0, 1e6 / np.arange(1, 5001) ** 0.5)
    best_sellers = LiveBestSellers(sales)
    best_sellers.add(as_batch([5000] * 3))
    assert np.argsort(-best_sellers.scores())[:100].tolist() == list(range(1, 101))
    best_sellers.add(as_batch([5000] * 57))
    assert 5000 in np.argsort(-best_sellers.scores())[:10]


def test_fading_counts_equal_a_loop():
    rng = np.random.default_rng(0)
    items = rng.integers(5, size=50).astype(np.int32)
    gains, steps = rng.random((2, 50))
    expected = np.arange(5.0)
    fading = FadingCounts(expected, half_life=7)
    for item, gain, step in zip(items, gains, steps, strict=True):
        expected *= 0.5 ** (step / 7)
        expected[item] += gain
    for rows in (slice(20), slice(20, None)):
        fading.add(items[rows], gains[rows], steps[rows])
    np.testing.assert_allclose(fading.counts, expected)


def test_auto_gets_the_features_of_a_fit_to_the_same_events_at_the_usual_pace(fitted):
    run = recbole_siurec.load(fitted)
    model = run.model
    stored = run._run.scorer.pipeline.state
    period = stored.context.period
    pace = (model.events.times > stored.now - 4 * period).sum() / 4
    items = np.random.default_rng(0).integers(1, 30, 200)
    live = follow(fitted, [click(n, run.item_ids[item - 1]) for n, item in enumerate(items)])

    steps = 1 + np.arange(len(items))
    users = model.n_users + steps
    later = Events.from_arrays(users, items, stored.now + period * steps / pace)
    past = Past(model, Events.concatenate(model.events, later).sort_by_user())
    sources = [source for source in stored.sources if source.name.endswith("trends")]
    expected = SourceState.fit(sources, past)
    state = live._run.scorer.pipeline.state
    names = [name for name in expected.item_feature_names if "trends." in name]
    names.remove("trends.newcomers")
    for name in (*names, "popularity.events", "popularity.unsold"):
        np.testing.assert_allclose(state.item_feature(name), expected.item_feature(name), atol=1e-4)
    assert (
        state.item_orders["trends"][:100].tolist() == expected.item_orders["trends"][:100].tolist()
    )


def visits_of_four(items):
    """Each visit has its own user, and each event its own time."""
    visits = (np.arange(len(items)) // 4 + 1).astype(np.int32)
    ones = np.ones(len(items), np.float32)
    return OrderedEvents(visits, items, visits, ones, ones < 0, np.arange(len(items), dtype=float))


def test_the_next_item_gets_the_counts_of_a_fit_to_the_same_events():
    rng = np.random.default_rng(0)
    # Item 12 is new. Each visit has four different items, as `together` takes for granted.
    stored_items = np.concatenate([1 + rng.permutation(11)[:4] for _ in range(500)])
    live_items = np.concatenate([1 + rng.permutation(12)[-4:] for _ in range(200)])
    all_events = visits_of_four(np.append(stored_items, live_items).astype(np.int32))
    setup = NextItemSetup(12, 20, lists_repeats=True, has_visits=True, has_purchases=False)
    stored = NextItemState.fit(setup, all_events[all_events.times < 2000], None, None)
    expected = NextItemState.fit(replace(setup, n_items=13), all_events, None, None)

    earlier = np.zeros((800, 4), np.int32)
    for event in range(800):
        earlier[event, : event % 4] = live_items[event - event % 4 : event][::-1]
    statistics = LiveStatistics(stored)
    steps = LiveSteps(stored)
    for follower in (statistics, steps):
        follower.add(as_batch(live_items, earlier))
    state = replace(
        expected,
        statistics=statistics.measure(13),
        links=replace(stored.links, starts=np.pad(stored.links.starts, (0, 1), "edge")),
        live_links=steps.measure(statistics.counts[:13]),
    )
    for name, values in measure_items(all_events, 13, has_purchases=False).items():
        if name not in ("near_end_rate", "repeat_rate"):
            np.testing.assert_allclose(state.statistic(name)[1:], values[1:], atol=1e-4)

    def read_links(state, item):
        candidates = Candidates(state, Prefix.from_items(np.array([item], np.int32)))
        names, features = candidates.features()
        return dict(zip(names, np.exp(features[candidates.items.argsort()].T), strict=True))

    # The new item's links are exact. The run does not store all that those of an old one need.
    for item, tolerance in ((12, 0.01), (3, 0.2)):
        links = read_links(state, item)
        expected_links = read_links(expected, item)
        for measure in set(stored.links.names) - {"two_steps"}:
            name = f"last.{measure}"
            np.testing.assert_allclose(links[name], expected_links[name], rtol=tolerance)
    prefix = Prefix.from_items(np.array([12], np.int32))
    lists = [PlainLists(either).make("followed_1024", prefix, 5) for either in (state, expected)]
    assert lists[0].tolist() == lists[1].tolist()


def test_live_visits_link_items(both):
    assert "i45" not in follow(both).top("me", 5, session=["i10"])[0]
    assert "i45" in follow(both, walks("i10", "i45", count=80)).top("me", 5, session=["i10"])[0]


@pytest.fixture(scope="module")
def with_news(both):
    return follow(both, walks("i10", "news", "i45", count=80))


def test_a_live_item_is_listed_read_ranked_and_explained(with_news, caplog):
    with caplog.at_level(logging.WARNING):
        lists = with_news.recommend(session=["i10"], with_="category", explain=True)
        after_news = with_news.recommend(session=["news"], explain=True)
        ranked = with_news.rank("me", ["i50", "news"], session=["i10"])
        assert "news" not in with_news.top("me", session=["i10"], block="news")[0]
    assert not caplog.records
    assert lists.set_index("item_id").loc["news", ["category", "because"]].tolist() == ["", "i10"]
    next_one = after_news.set_index("item_id").loc["i45"]
    assert next_one[["source", "because"]].tolist() == ["session", "news"]
    assert ranked["item_id"].tolist() == ["news", "i50"]


@pytest.mark.parametrize(
    ("rule", "is_listed"),
    [
        ({"only": ["i11", "news"]}, True),
        ({"block": ["i11"]}, True),
        ({"pin": {"i50": 1}}, True),
        ({"boost": {"category": {"odd": 2}}}, True),
        ({"only": ["i11", "i12"]}, False),
        ({"where": {"category": "odd"}}, False),
        ({"where_not": {"category": "odd"}}, False),
        ({"max_per": {"category": 5}}, False),
        ({"diversity": 0.3}, False),
    ],
)
def test_a_live_item_obeys_the_rules(with_news, rule, is_listed):
    lists = with_news.recommend(session=["i10"], **rule)
    assert len(lists)
    assert ("news" in lists["item_id"].tolist()) == is_listed


def test_a_rules_file_and_a_dislike_keep_a_live_item_out(with_news, tmp_path):
    (tmp_path / "rules.yaml").write_text("block: [news]\n")
    lists = with_news.recommend(session=["i10"], rules=tmp_path / "rules.yaml")
    assert "news" not in lists["item_id"].tolist()
    dislike = {"item_id": "news", "event": "dislike"}
    for session in (["i10", dislike], [dislike]):
        items, _ = with_news.top("me", 60, session=session)
        assert len(items) == 60
        assert "news" not in items


def test_a_live_item_is_no_repeat_where_the_run_lists_none(by_position):
    run = follow(by_position, walks("i10", "news", count=80))
    assert "news" in run.top("me", session=["i10"])[0]
    assert "news" not in run.top("me", session=["news", "i10"])[0]


def test_a_typo_and_a_placeholder_do_not_become_items(both):
    run = follow(both, walks("i10", "undefined"), crowd("typo", 2), crowd("news", 3))
    assert list(run._run.session_scorer.live_items.indices) == ["news"]


def test_memory_is_bounded(both, monkeypatch):
    for name in ("_REMEMBERED_EVENTS", "_REMEMBERED_VISITS", "MOST_LIVE_ITEMS"):
        monkeypatch.setattr(live_trends, name, 30)
    trends = LiveTrends(recbole_siurec.load(both)._run)
    trends.add([click(number, f"new {number // 3}") for number in range(1000)])
    tables = [*vars(trends._votes).values(), trends._visits._visits, trends._live_indices]
    assert max(map(len, tables)) == 30


def test_a_crawler_counts_for_its_first_events_only(sales_run):
    ids = recbole_siurec.load(sales_run).item_ids
    crawl = [click(0, f"page {number}") for number in range(100)]
    expected = follow(sales_run, crawl).top("nobody")
    assert follow(sales_run, crawl, [click(0, item) for item in ids]).top("nobody") == expected


def test_lists_are_made_while_items_arrive(both):
    run = recbole_siurec.load(both)
    trends = LiveTrends(run._run)

    def publish():
        for number in range(30):
            trends.add([click(f"{number} {n}", i) for n in range(5) for i in ("i1", f"n{number}")])
            trends.publish()

    publisher = threading.Thread(target=publish)
    publisher.start()
    while publisher.is_alive():
        assert len(run.recommend(session=["i1", "n3"], top=50, pin={"i2": 1})) == 50
    assert len(run._run.session_scorer.live_items) == 30
