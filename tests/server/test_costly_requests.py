"""A costly request neither holds up the event loop nor fills the memory."""

import difflib
import json
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference import batch_recommender
from recbole_siurec.inference.requests import columns
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.runs.id_map import PackedStrings
from recbole_siurec.server import answering, replies, served_run
from recbole_siurec.server.bodies import RecommendBody
from recbole_siurec.server.reloading import PathReloader


@pytest.mark.parametrize(
    ("route", "body", "max_cheap_events", "is_on_loop"),
    [
        ("/recommend", {"users": "u1", "where": {"category": "jam"}, "with": "title"}, 1000, True),
        ("/rank", {"user": "u1", "items": ["i1", "i2"]}, 1000, True),
        ("/similar", {"item": "i1"}, 0, False),
        ("/recommend", {"history": {"a": ["i1"] * 1001}}, 1000, False),
        ("/rank", {"user": "u1", "items": ["i1"], "explain": True}, 1000, False),
        ("/rank", {"user": "u1", "items": ["i1"] * 5000, "top": 1}, 1000, False),
        ("/similar", {"item": "i1", "where": {"price": list(range(100))}}, 1000, False),
        ("/recommend", {"users": "u1"}, 1, False),  # the stored events count too
    ],
)
def test_only_cheap_requests_run_on_the_event_loop(
    thread_server, monkeypatch, route, body, max_cheap_events, is_on_loop
):
    def note_thread(*arguments):
        threads.append(threading.current_thread())
        return replies.reply_with_lists(*arguments)

    threads = []
    reloader = thread_server.reloader
    monkeypatch.setattr(answering, "reply_with_lists", note_thread)
    served = replace(reloader.served, max_cheap_events=max_cheap_events)
    monkeypatch.setattr(reloader, "served", served)
    assert thread_server.ask(route, body)[0] == 200
    assert (threads == [thread_server.thread]) == is_on_loop


@pytest.mark.parametrize(("seconds_per_event", "expected"), [(1e-6, 1000), (2e-4, 100), (1, 0)])
def test_a_run_is_timed_to_find_which_histories_are_cheap(
    fitted, monkeypatch, seconds_per_event, expected
):
    def time_short_lists(run, history_length):
        return history_length * seconds_per_event

    monkeypatch.setattr(served_run, "_time_short_lists", time_short_lists)
    assert PathReloader(fitted).served.max_cheap_events == expected


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/recommend", {"users": ["u1", "new", "u2"], "with": "title,price", "explain": True}),
        ("/rank", {"user": "u1", "items": ["gone", "i1", "i2", "i3"], "with": "title"}),
    ],
)
def test_a_streamed_answer_is_the_whole_one(thread_server, monkeypatch, route, body):
    _, length, content = thread_server.request("POST", route, body)
    assert int(length) == len(content)
    assert list(json.loads(content)) == ["items", "warnings"]
    monkeypatch.setattr(columns, "_CELL_BYTES_PER_BLOCK", 70)
    monkeypatch.setattr(replies, "_MAX_BYTES_HELD", 100)
    assert thread_server.request("POST", route, body) == (200, None, content)


def test_long_cells_are_never_all_held(fitted):
    run = recbole_siurec.load(fitted)._run
    run.vocabulary.catalog_index.column("title", "with").cells = PackedStrings.from_texts(
        ["x" * 70_000] * 129
    )
    query = Query(users=[f"u{n}" for n in range(10)], top=100, exclude="none", with_="title")
    handler = RequestHandler(run, query, print)
    tracemalloc.start()
    try:
        n_bytes = sum(len(cell) for block in handler.recommend() for cell in block["title"])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert n_bytes == 70_000_000
    assert peak_bytes < n_bytes / 5


@pytest.mark.parametrize("scorer", ["vectors", "dense", "sparse", "counted", "Auto"])
def test_small_blocks_give_the_same_lists_and_reasons(served, scorer, monkeypatch):
    run = recbole_siurec.load(served(scorer))
    history = {"new": run.item_ids[::3]}

    def best_five(top):
        lists = run.recommend(["u1", "u2", "new"], top, history, explain=True)
        return lists[lists["rank"] <= 5].drop(columns="score").to_dict("records")

    expected = best_five(5)
    assert any(row["because"] for row in expected)
    monkeypatch.setattr("recbole_siurec.inference.scorers.reasons._ATTRIBUTIONS_PER_BLOCK", 30)
    monkeypatch.setattr(batch_recommender, "_EVENTS_PER_GROUP", 1)
    assert best_five(5) == best_five(60) == expected


def test_a_body_of_very_many_values_is_refused_unless_they_are_inside_strings():
    for values in ([[]] * 2001, [0] * 60_002, [""] * 200_000):
        with pytest.raises(InputError, match="body: it may hold at most"):
            RecommendBody.from_json(json.dumps({"users": "u1", "block": values}).encode())
    ids = ['[{",' * 200 + "\\"] * 400
    assert RecommendBody.from_json(json.dumps({"users": ids}).encode()).users == ids


def test_a_suggestion_among_many_names_compares_only_a_few(monkeypatch):
    def note_compared(word, names, *limits, **options):
        compared.extend(names)
        return get_close_matches(word, names, *limits, **options)

    rng = np.random.default_rng(0)
    names = [rng.bytes(16).hex() for _ in range(2000)]
    compared = []
    get_close_matches = difflib.get_close_matches
    monkeypatch.setattr(difflib, "get_close_matches", note_compared)
    misspelt = names[1234][:9] + names[1234][10:]
    assert names[1234] in suggestion(misspelt, names)
    assert len(compared) < 50
