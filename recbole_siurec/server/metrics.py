"""What `/metrics` tells Prometheus. With several workers, it is the sum over all of them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# prometheus-client keeps each process's values in this folder, if it is set before the import.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PREFIX = "recbole_siurec"
_FALLBACK_SOURCE = "popular"
_SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """The counters of one application.

    Attributes:
        lists: The lists that people were given, by their source.
        events: The events that were posted, by whether they were `stored` or `ignored`.
        store_failures: The requests for which the store failed, by `read` or `write`.
    """

    def __init__(self) -> None:
        """Start every count at 0."""
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            f"{_PREFIX}_request_duration_seconds",
            "The time from a request's headers to the end of its answer, by route.",
            ["route"],
            buckets=_SECONDS_BUCKETS,
            registry=self._registry,
        )
        self._requests = self._add_counter(
            "requests", "The requests that were answered, by route and status.", "route", "status"
        )
        self._errors = self._add_counter(
            "errors", "The failed requests, by fault: client for 4xx, and server for 5xx.", "fault"
        )
        self.lists = self._add_counter(
            "lists", "The lists of /recommend and /rank, by their source.", "source"
        )
        self.events = self._add_counter(
            "events", "The events that were posted, by outcome: stored or ignored.", "outcome"
        )
        self.store_failures = self._add_counter(
            "store_failures",
            "The requests for which the store failed, by operation: read or write.",
            "operation",
        )
        # A series that is missing until its first count would hide that count from a rate.
        for counter, labels in (
            (self._errors, ("client", "server")),
            (self.lists, (_FALLBACK_SOURCE,)),
            (self.events, ("stored", "ignored")),
            (self.store_failures, ("read", "write")),
        ):
            for label in labels:
                counter.labels(label)

    def _add_counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"{_PREFIX}_{name}", description, labels, registry=self._registry)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        """Count one answered request."""
        self._latency.labels(route).observe(seconds)
        self._requests.labels(route, status).inc()
        if status >= HTTPStatus.BAD_REQUEST:
            is_own_fault = status >= HTTPStatus.INTERNAL_SERVER_ERROR
            self._errors.labels("server" if is_own_fault else "client").inc()

    def render(self, health: Mapping[str, object], last_arrival: float | None) -> bytes:
        """Return all metrics in Prometheus's text format.

        Args:
            health: The answer of `/health`.
            last_arrival: When the newest event was stored, if any is known.
        """
        is_shared = SHARED_FOLDER_VARIABLE in os.environ
        counted = list((MultiProcessCollector(None) if is_shared else self._registry).collect())
        gauges = _make_gauges(health, last_arrival, _find_fallback_share(counted))
        return generate_latest(_Collected([*counted, *gauges]))


class _Collected:
    """Metrics that are at hand, in the form of a collector."""

    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def _find_fallback_share(metrics: list[Metric]) -> float:
    counts = {
        sample.labels["source"]: sample.value
        for metric in metrics
        for sample in metric.samples
        if sample.name == f"{_PREFIX}_lists_total"
    }
    return counts.get(_FALLBACK_SOURCE, 0) / max(1, sum(counts.values()))


def _make_gauges(
    health: Mapping[str, object], last_arrival: float | None, fallback_share: float
) -> Iterator[Metric]:
    now = time.time()
    trained_at = datetime.fromisoformat(str(health["trained_at"])).timestamp()
    event_age = float("nan") if last_arrival is None else max(0, now - last_arrival)
    for name, value, description in (
        (
            "fallback_share",
            fallback_share,
            "The share of all lists so far whose source was popular. A rise often means that ids "
            "no longer match.",
        ),
        (
            "newest_event_age_seconds",
            event_age,
            "The time since an event was last stored, or NaN if the store has none.",
        ),
        ("run_age_seconds", now - trained_at, "The time since the served run was trained."),
        ("run_refused", health["refused"] is not None, "1 if a newer run cannot be served."),
        (
            "rules_refused",
            health["rules_refused"] is not None,
            "1 if the rules file is not in force.",
        ),
        ("store_up", health["store_error"] is None, "1 if the store answers."),
    ):
        yield GaugeMetricFamily(f"{_PREFIX}_{name}", description, value=float(value))


def _first_segment(path: str) -> str:
    return "/" + path[1:].partition("/")[0]


class MetricsMiddleware:
    """Counts and times every request, also one that is refused or fails."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Iterable[str]) -> None:
        """Wrap an application whose routes have these paths."""
        self._app = app
        self._routes = set(map(_first_segment, routes))
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one ASGI call on to the application, and note the status of its answer."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        status = int(HTTPStatus.INTERNAL_SERVER_ERROR)  # of a route that raises

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = int(message.get("status", status))
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            # A whole path may hold an id, and a client could make any number of them.
            route = _first_segment(scope["path"])
            label = route if route in self._routes else "other"
            self._metrics.count_request(label, status, time.perf_counter() - started)
