"""The routes. docs/serving.md describes them."""

import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.handler import Columns, RequestHandler
from recbole_siurec.inference.requests.resolving import by_column
from recbole_siurec.server.bodies import Rank, Recommend, Similar, WithRules
from recbole_siurec.server.connections import accept_few_at_once, quieten_log
from recbole_siurec.server.middleware import AuthMiddleware
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.replies import reply, reply_with_lists

Body = TypeVar("Body", bound=WithRules)
_SMALL_REQUEST = 16 << 10  # bytes
_THREADS = 8  # for costly requests. More would only add memory, and slow the event loop


def _invalid(_: Request, error: Any) -> Response:
    problem = error.errors()[0]
    field = ".".join(str(part)[:80] for part in problem["loc"][:2])
    cause = problem["msg"].removeprefix("Value error, ")
    named = problem["type"] == "value_error" and not field
    return reply({"error": f"{cause}." if named else f"{field or 'body'}: {cause}."}, 422)


def _from_query(request: Request) -> dict[str, Any]:
    """The rules are spelt as on the command line, and a list repeats its key."""
    query = request.query_params
    given: dict[str, Any] = {}
    for key in query:
        given[key] = query.getlist(key) if key in ("only", "block") else query[key]
        if key in ("top", "candidates", "diversity"):
            with suppress(ValueError):
                given[key] = (float if key == "diversity" else int)(query[key])
        elif key == "max_per":
            given[key] = dict(by_column(query.getlist(key), key))
        elif key == "where":
            given[key] = {}
            for column, value in by_column(query.getlist(key), key):
                given[key].setdefault(column, []).append(value)
    return given


def create_app(switch: RunReloader[Any], token: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        accept_few_at_once()
        quieten_log()
        current_default_thread_limiter().total_tokens = _THREADS
        stop = threading.Event()
        threading.Thread(target=switch.watch, args=[stop], daemon=True).start()
        yield
        stop.set()

    app = FastAPI(lifespan=watching, openapi_url=None)
    app.add_middleware(AuthMiddleware, token=token)
    app.add_exception_handler(ValidationError, _invalid)
    app.add_exception_handler(InputError, lambda _, error: reply({"error": str(error)}, 422))
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))

    async def answer(
        request: Request,
        kind: type[Body],
        verb: Callable[[RequestHandler, Body], Iterable[Columns]],
    ) -> Response:
        """Only a request that is known to be cheap is answered on the event loop."""
        is_post = request.method == "POST"
        content = await request.body() if is_post else request.scope["query_string"]
        served = switch.served  # one request has one run

        def parse() -> Body:
            return kind.from_json(content) if is_post else kind.model_validate(_from_query(request))

        def work(body: Body) -> Response:
            warnings: list[str] = []
            blocks = verb(RequestHandler(served.run, warnings.append, body.rules()), body)
            return reply_with_lists(blocks, warnings)

        if len(content) > _SMALL_REQUEST or not served.quick_history:
            return await run_in_threadpool(lambda: work(parse()))
        body = parse()
        return work(body) if body.is_light(served) else await run_in_threadpool(work, body)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        run = switch.served.run
        about = {"model": run.manifest.model, "trained_at": run.trained_at, "run": run.folder.name}
        sizes = {"users": len(run.names.users) - 1, "items": len(run.names.items) - 1}
        return reply(about | sizes | {"refused": switch.refused})

    @app.post("/recommend")
    async def recommend(request: Request) -> Response:
        return await answer(
            request,
            Recommend,
            lambda run, x: run.recommend(x.users, x.history, x.exclude, x.explain),
        )

    @app.post("/rank")
    async def rank(request: Request) -> Response:
        return await answer(
            request, Rank, lambda run, x: run.rank(x.user, x.items, x.history, x.explain)
        )

    @app.api_route("/similar", methods=["GET", "HEAD", "POST"])
    async def similar(request: Request) -> Response:
        return await answer(request, Similar, lambda run, x: run.similar([x.item.strip()]))

    return app
