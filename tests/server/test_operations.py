"""What an operator relies on: the guard against web pages, the metrics and the schema."""

import math
import re

import pytest
from fastapi.openapi.models import OpenAPI
from prometheus_client.parser import text_string_to_metric_families

from recbole_siurec.server import bodies, body_types, openapi
from recbole_siurec.server.reloading import PathReloader
from tests.server.servers import serve_in_thread, wait_until

EVENTS = {"events": [{"user_id": "u1", "item_id": "i1"}]}


def read_metrics(server, **headers):
    """Return each sample's value by its short name and its labels' values."""
    status, _, content = server.request("GET", "/metrics", **headers)
    assert status == 200
    return {
        (sample.name.removeprefix("recbole_siurec_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(content.decode())
        for sample in family.samples
    }


@pytest.fixture(scope="module")
def server(served):
    reloader = PathReloader(served("dense"))
    with serve_in_thread(reloader, allowed_hosts=["Shop.example"]) as running:
        yield running


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000", "Host": "localhost:8000"},
        {"Origin": "https://shop.example.evil.example"},
        {"Host": "evil.example:8000"},
        {"Host": "evil.example:8000", "Origin": "http://evil.example:8000"},
        {"Host": "127.0.0.1.evil.example"},
        {"Host": "[::1"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_without_a_token_a_web_page_can_neither_write_nor_read(server, headers):
    assert server.ask("/events", EVENTS, **headers)[0] == 403
    assert server.request("DELETE", "/users/u1", **headers)[0] == 403
    for route in ("/similar?item=i1", "/health", "/metrics"):
        status, answer = server.ask(route, **headers)
        assert status == 403
        assert "--allowed_hosts" in answer["error"]
    assert server.ask("/recommend", {"users": "u1"})[1]["items"][0]["source"] == "model"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "LOCALHOST:8000", "Sec-Fetch-Site": "none"},
        {"Host": "[::1]:8000"},
        {"Host": "10.0.0.7"},
        {"Host": "recommender:8000"},
        {"Host": "localhost:8000", "Origin": "http://localhost:8000"},
        {"Host": "shop.example"},
        {"Origin": "https://shop.example", "Sec-Fetch-Site": "same-origin"},
    ],
    ids=str,
)
def test_programs_and_the_operators_own_site_may_ask(server, headers):
    assert server.ask("/health", **headers)[0] == 200


def test_with_a_token_any_name_will_do_and_every_route_needs_it(served):
    with serve_in_thread(PathReloader(served("dense")), token="secret") as server:
        for operation in openapi._OPERATIONS:
            assert server.request(operation.method.upper(), operation.path)[0] == 401
        headers = {"Authorization": "Bearer secret", "Host": "recs.shop.example"}
        assert server.ask("/openapi.json", **headers)[1]["security"] == [{"token": []}]


def test_the_metrics_count_requests_errors_events_and_fallback_lists(served):
    with serve_in_thread(PathReloader(served("dense"))) as server:
        assert math.isnan(read_metrics(server)["newest_event_age_seconds",])
        server.ask("/events", {"events": EVENTS["events"] * 3})
        server.ask("/recommend", {"users": ["u1", "u2", "u3", "new"]})
        server.ask("/recommend", {})
        server.ask("/anna")
        server.request("DELETE", "/users/anna")
        wait_until(lambda: 0 <= read_metrics(server)["newest_event_age_seconds",] < 60)
        metrics = read_metrics(server)
    assert (
        metrics.items()
        >= {
            ("events_total", "stored"): 1,
            ("events_total", "ignored"): 2,
            ("lists_total", "session"): 1,
            ("lists_total", "model"): 2,
            ("fallback_share",): 0.25,
            ("requests_total", "/recommend", "200"): 1,
            ("requests_total", "/recommend", "422"): 1,
            ("requests_total", "/users", "200"): 1,
            ("requests_total", "other", "404"): 1,
            ("errors_total", "client"): 2,
            ("errors_total", "server"): 0,
            ("request_duration_seconds_count", "/recommend"): 2,
            ("store_up",): 1,
            ("run_refused",): 0,
        }.items()
    )
    assert metrics["request_duration_seconds_sum", "/recommend"] > 0
    assert "anna" not in str(metrics)


def test_the_schema_is_valid_and_has_every_route_and_field(server):
    _, schema = server.ask("/openapi.json")
    OpenAPI.model_validate(schema)
    routes = {
        (route.path_format, method.lower())
        for route in server.uvicorn.config.app.routes
        for method in route.methods - {"HEAD"}
    }
    assert {(path, method) for path, item in schema["paths"].items() for method in item} == routes
    models = schema["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", str(schema))) == models.keys()
    fields = models["RecommendBody"]["properties"]
    assert fields.keys() == bodies.accepted_keys(bodies.RecommendBody) - {"with_"}
    assert fields["top"]["maximum"] == body_types.MAX_TOP
    for model in models.values():
        assert all(field["description"] for field in model["properties"].values())


def test_the_answers_have_the_fields_that_the_schema_names(server):
    examples = {
        "/recommend": {"users": "u2", "explain": True},
        "/rank": {"user": "u2", "items": ["i1", "gone"]},
        "/similar": {"item": "i1"},
        "/events": {"events": [{"session_id": "s", "item_id": "gone"}]},
        "/items": {"items": [{"item_id": "gone", "price": 1}]},
        "/health": None,
    }
    answer_by_path = {operation.path: operation.answer for operation in openapi._OPERATIONS}
    for path, body in examples.items():
        status, answer = server.ask(path, body)
        assert status == 200
        answer_by_path[path].model_validate(answer, strict=False, extra="forbid")
