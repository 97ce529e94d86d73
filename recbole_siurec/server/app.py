"""The routes, which `descriptions` explains to clients, and the form of their errors."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import input_error_in
from recbole_siurec.live.connection import StoreDownError
from recbole_siurec.live.store import EventStore
from recbole_siurec.server.answering import Answerer, ListRoute
from recbole_siurec.server.bodies import CompleteBody, RankBody, RecommendBody, SimilarBody
from recbole_siurec.server.connections import accept_few_at_once
from recbole_siurec.server.follower import StoreFollower
from recbole_siurec.server.log_filter import quieten_log
from recbole_siurec.server.metrics import MEDIA_TYPE, Metrics, MetricsMiddleware
from recbole_siurec.server.middleware import AuthMiddleware, BodyLimitMiddleware, ShutdownMiddleware
from recbole_siurec.server.openapi import build_schema
from recbole_siurec.server.options import ServerOptions
from recbole_siurec.server.origins import OriginMiddleware
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.replies import reply
from recbole_siurec.server.store_client import StoreClient
from recbole_siurec.server.writing import Writer

_N_THREADS = 8  # for costly requests. More would only add memory, and slow the event loop
_MAX_NAMED_KEYS = 3  # of the place of a mistake, as in `events.0.time`


def create_app(reloader: RunReloader[Any], options: ServerOptions) -> FastAPI:
    """Return the application that answers from the reloader's current run.

    A new route also needs its entries in `openapi` and `descriptions`.

    Args:
        reloader: Holds the run. It is polled for a newer one for as long as the application runs.
        options: The store, and who may ask.
    """
    store = EventStore(options.store, creates=True)
    client = StoreClient(store)
    follower = StoreFollower(store, reloader)
    metrics = Metrics()
    answerer = Answerer(reloader, client, follower, metrics)
    writer = Writer(reloader, client, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        accept_few_at_once()
        quieten_log()
        current_default_thread_limiter().total_tokens = _N_THREADS
        with reloader.watching(), follower.following():
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    _add_error_handlers(app, metrics)

    def add_list_route(path: str, route: ListRoute, methods: tuple[str, ...] = ("POST",)) -> None:
        async def answer(request: Request) -> Response:
            return await answerer.answer(request, route)

        app.add_route(path, answer, list(methods))

    recommend = ListRoute(RecommendBody, RequestHandler.recommend, is_logged=options.log_lists)
    add_list_route("/recommend", recommend)
    add_list_route("/rank", ListRoute(RankBody, RequestHandler.rank))
    add_list_route("/similar", ListRoute(SimilarBody, RequestHandler.similar), ("GET", "POST"))
    add_list_route("/complete", ListRoute(CompleteBody, RequestHandler.complete))
    app.add_route("/events", writer.add_events, ["POST"])
    app.add_route("/items", writer.change_items, ["POST"])
    app.add_route("/users/{user_id:path}", writer.forget_user, ["DELETE"])

    async def show_health(_: Request) -> Response:
        return reply(_describe_health(reloader, follower))

    def show_metrics(_: Request) -> Response:
        content = metrics.render(_describe_health(reloader, follower), follower.last_arrival)
        return Response(content, media_type=MEDIA_TYPE)

    def show_schema(_: Request) -> Response:
        return reply(build_schema(has_token=options.token is not None))

    app.add_route("/health", show_health, ["GET"])
    app.add_route("/metrics", show_metrics, ["GET"])
    app.add_route("/openapi.json", show_schema, ["GET"])
    _add_middleware(app, options, metrics)
    return app


def _add_middleware(app: FastAPI, options: ServerOptions, metrics: Metrics) -> None:
    """Wrap the routes. A request meets the last of these first."""
    app.add_middleware(BodyLimitMiddleware)
    if options.token:
        app.add_middleware(AuthMiddleware, token=options.token)
    else:
        app.add_middleware(OriginMiddleware, allowed_hosts=options.allowed_hosts)
    app.add_middleware(ShutdownMiddleware)
    paths = [route.path for route in app.routes if isinstance(route, Route)]
    app.add_middleware(MetricsMiddleware, metrics=metrics, routes=paths)


def _add_error_handlers(app: FastAPI, metrics: Metrics) -> None:
    @app.exception_handler(InputError)
    async def refuse_input(_: Request, error: InputError) -> Response:
        return reply({"error": str(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)

    @app.exception_handler(ValidationError)
    def refuse_body(_: Request, error: ValidationError) -> Response:
        # Not `async`, so that a thread lists the problems, of which there may be thousands.
        return reply({"error": _describe_problem(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)

    @app.exception_handler(StoreDownError)
    async def ask_for_retry(_: Request, error: StoreDownError) -> Response:
        metrics.store_failures.labels("write").inc()
        refusal = reply({"error": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)
        refusal.headers["Retry-After"] = "1"
        return refusal

    @app.exception_handler(ClientDisconnect)
    async def ignore_lost_client(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=HTTPStatus.BAD_REQUEST)


def _describe_health(reloader: RunReloader[Any], follower: StoreFollower) -> dict[str, object]:
    run = reloader.served.run
    return {
        "model": run.manifest.model,
        "trained_at": run.trained_at,
        "run": run.folder.name,
        "users": len(run.vocabulary.users) - 1,  # without the padding
        "items": len(run.vocabulary.items) - 1,
        "refused": reloader.refusal,
        "rules_refused": reloader.rules_refusal,
        "store_error": follower.failure,
    }


def _describe_problem(error: ValidationError) -> str:
    """Return a body's first problem in the form `FIELD: cause.`."""
    problem = error.errors()[0]
    if input_error := input_error_in(problem):
        return str(input_error)
    is_of_rows = problem["loc"][:1] in (("events",), ("items",))
    keys = problem["loc"][: _MAX_NAMED_KEYS if is_of_rows else 2]
    field = ".".join(str(key)[:80] for key in keys)
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "value_error" and not field:  # a check of the whole body names its field
        return f"{cause}."
    return f"{field or 'body'}: {cause}."
