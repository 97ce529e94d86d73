"""The routes, which docs/serving.md describes, and the form of their errors."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.columns import Columns
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import input_error_in
from recbole_siurec.server.bodies import Body, RankBody, RecommendBody, SimilarBody
from recbole_siurec.server.connections import accept_few_at_once
from recbole_siurec.server.log_filter import quieten_log
from recbole_siurec.server.middleware import AuthMiddleware, BodyLimitMiddleware, ShutdownMiddleware
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.replies import reply, reply_with_lists

_MAX_CHEAP_BYTES = 16 << 10  # a larger request is not even parsed on the event loop
_N_THREADS = 8  # for costly requests. More would only add memory, and slow the event loop


def create_app(reloader: RunReloader[Any], token: str | None = None) -> FastAPI:
    """Return the application that answers from the reloader's current run.

    Args:
        reloader: Holds the run. It is polled for a newer one for as long as the application runs.
        token: The bearer token that every request must carry. Without one, anyone may ask.
    """

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        accept_few_at_once()
        quieten_log()
        current_default_thread_limiter().total_tokens = _N_THREADS
        with reloader.watching():
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.add_middleware(BodyLimitMiddleware)
    if token:
        app.add_middleware(AuthMiddleware, token=token)
    app.add_middleware(ShutdownMiddleware)

    @app.exception_handler(InputError)
    async def refuse_input(_: Request, error: InputError) -> Response:
        return reply({"error": str(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)

    @app.exception_handler(ValidationError)
    def refuse_body(_: Request, error: ValidationError) -> Response:
        # Not `async`, so that a thread lists the problems, of which there may be thousands.
        return reply({"error": _describe_problem(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)

    @app.exception_handler(ClientDisconnect)
    async def ignore_lost_client(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=HTTPStatus.BAD_REQUEST)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        return reply(_describe_health(reloader))

    @app.post("/recommend")
    async def recommend(request: Request) -> Response:
        return await _answer(request, reloader, RecommendBody, RequestHandler.recommend)

    @app.post("/rank")
    async def rank(request: Request) -> Response:
        return await _answer(request, reloader, RankBody, RequestHandler.rank)

    @app.api_route("/similar", methods=["GET", "HEAD", "POST"])
    async def similar(request: Request) -> Response:
        return await _answer(request, reloader, SimilarBody, RequestHandler.similar)

    return app


async def _answer(
    request: Request,
    reloader: RunReloader[Any],
    body_cls: type[Body],
    make_blocks: Callable[[RequestHandler], Iterable[Columns]],
) -> Response:
    """Answer a request on the event loop if it is known to be cheap, and else in a thread."""
    is_post = request.method == "POST"
    content = await request.body() if is_post else request.scope["query_string"]
    served = reloader.served  # read once, so that a reload cannot give one request two runs

    def parse() -> Body:
        return body_cls.from_json(content) if is_post else body_cls.from_url(request.query_params)

    def respond(body: Body) -> Response:
        warnings: list[str] = []
        blocks = make_blocks(RequestHandler(served.run, body, warnings.append))
        return reply_with_lists(blocks, warnings)

    if len(content) > _MAX_CHEAP_BYTES or not served.max_cheap_events:
        return await run_in_threadpool(lambda: respond(parse()))
    body = parse()
    if body.is_cheap(served):
        return respond(body)
    return await run_in_threadpool(respond, body)


def _describe_health(reloader: RunReloader[Any]) -> dict[str, object]:
    run = reloader.served.run
    return {
        "model": run.manifest.model,
        "trained_at": run.trained_at,
        "run": run.folder.name,
        "users": len(run.vocabulary.users) - 1,  # without the padding
        "items": len(run.vocabulary.items) - 1,
        "refused": reloader.refusal,
    }


def _describe_problem(error: ValidationError) -> str:
    """Return a body's first problem in the form `FIELD: cause.`."""
    problem = error.errors()[0]
    if input_error := input_error_in(problem):
        return str(input_error)
    field = ".".join(str(key)[:80] for key in problem["loc"][:2])
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "value_error" and not field:  # a check of the whole body names its field
        return f"{cause}."
    return f"{field or 'body'}: {cause}."
