"""The routes. docs/serving.md describes them."""

import json
import math
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from recbole_siurec.errors import InputError
from recbole_siurec.serving.answers import Answers, Columns, joined
from recbole_siurec.serving.http.bodies import Rank, Recommend, Similar, WithRules
from recbole_siurec.serving.http.guard import Guard
from recbole_siurec.serving.requests import by_column
from recbole_siurec.serving.switch import Switch

Body = TypeVar("Body", bound=WithRules)


def _json(content: Any, status: int = 200) -> Response:
    return Response(
        json.dumps(content, separators=(",", ":")), status, media_type="application/json"
    )


def _invalid(_: Request, error: Any) -> Response:
    problem = error.errors()[0]
    field = ".".join(str(part)[:80] for part in problem["loc"][:2])
    cause = problem["msg"].removeprefix("Value error, ")
    named = problem["type"] == "value_error" and not field
    return _json({"error": f"{cause}." if named else f"{field or 'body'}: {cause}."}, 422)


def _rows(columns: Columns) -> list[dict[str, Any]]:
    cells = {name: column.tolist() for name, column in columns.items()}
    cells["score"] = [score if math.isfinite(score) else None for score in cells["score"]]
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _from_query(request: Request) -> dict[str, Any]:
    """The rules are spelt as on the command line, and a list repeats its key."""
    query = request.query_params
    given: dict[str, Any] = {}
    for key in query:
        given[key] = query.getlist(key) if key in ("only", "block") else query[key]
        if key in ("top", "candidates", "diversity"):
            with suppress(ValueError):
                given[key] = (float if key == "diversity" else int)(query[key])
        elif key in ("where", "max_per"):
            pairs = by_column(query.getlist(key), key)
            every = {name: [x for other, x in pairs if other == name] for name, _ in pairs}
            given[key] = every if key == "where" else dict(pairs)
    return given


def create_app(switch: Switch, token: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        threading.Thread(target=switch.watch, args=[stop], daemon=True).start()
        yield
        stop.set()

    app = FastAPI(lifespan=watching, openapi_url=None)
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(ValidationError, _invalid)
    app.add_exception_handler(InputError, lambda _, error: _json({"error": str(error)}, 422))
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))

    async def answer(body: Body, verb: Callable[[Answers, Body], Columns]) -> Response:
        run = switch.run  # one request has one run

        def work() -> Response:
            warnings: list[str] = []
            items = _rows(verb(Answers(run, warnings.append, body.rules()), body))
            return _json({"items": items} | ({"warnings": warnings} if warnings else {}))

        return work() if body.is_light and run.pack.model else await run_in_threadpool(work)

    @app.get("/health")
    async def health() -> Response:
        run = switch.run
        about = {"model": run.manifest.model, "trained_at": run.trained_at, "run": run.folder.name}
        sizes = {"users": len(run.names.users) - 1, "items": len(run.names.items) - 1}
        return _json(about | sizes | {"refused": switch.refused})

    @app.post("/recommend")
    async def recommend(request: Request) -> Response:
        return await answer(
            Recommend.model_validate_json(await request.body()),
            lambda run, x: joined(run.recommend(x.users, x.history, x.exclude, x.explain)),
        )

    @app.post("/rank")
    async def rank(request: Request) -> Response:
        return await answer(
            Rank.model_validate_json(await request.body()),
            lambda run, x: run.rank(x.user, x.items, x.history, x.explain),
        )

    @app.api_route("/similar", methods=["GET", "POST"])
    async def similar(request: Request) -> Response:
        if request.method == "GET":
            body = Similar.model_validate(_from_query(request))
        else:
            body = Similar.model_validate_json(await request.body())
        return await answer(body, lambda run, x: joined(run.similar([x.item.strip()])))

    return app
