"""What happens around every route: the token, the limit on a body's size, and shutting down."""

import asyncio
import hmac
from contextlib import suppress
from http import HTTPStatus

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1 << 20
_CONTENT_TOO_LARGE = 413  # its name in `HTTPStatus` depends on the version of Python


class AuthMiddleware:
    """Answers 401 to a request without the bearer token, before anything reads its body."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one ASGI call on to the application, or refuse it."""
        if scope["type"] != "http" or self._has_token(scope):
            await self._app(scope, receive, send)
            return
        refusal = JSONResponse(
            {"error": "Authorization: expected Bearer and the server's token."},
            HTTPStatus.UNAUTHORIZED,
            {"WWW-Authenticate": "Bearer"},
        )
        await refusal(scope, receive, send)

    def _has_token(self, scope: Scope) -> bool:
        authorization = dict(scope["headers"]).get(b"authorization", b"")
        scheme, _, token = authorization.partition(b" ")
        return hmac.compare_digest(token, self._token) and scheme.lower() == b"bearer"


class _BodyTooLargeError(Exception):
    """Stops the route that is reading a body."""


class BodyLimitMiddleware:
    """Answers 413 once a body exceeds `MAX_BODY_BYTES`, whatever length its headers announce."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one ASGI call on to the application, and count the bytes that it reads."""
        n_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal n_bytes
            message = await receive()
            n_bytes += len(message.get("body", b""))
            if n_bytes > MAX_BODY_BYTES:
                raise _BodyTooLargeError
            return message

        try:
            await self._app(scope, receive_within_limit, send)
        except _BodyTooLargeError:
            error = f"body: it may be at most {MAX_BODY_BYTES:,} bytes."
            await JSONResponse({"error": error}, _CONTENT_TOO_LARGE)(scope, receive, send)


class ShutdownMiddleware:
    """Answers 503 to a request that uvicorn cancels because the time for shutting down is over."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one ASGI call on to the application. uvicorn itself logs a cancellation."""
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            if scope["type"] != "http":
                raise
            error = "The server is shutting down."
            refusal = JSONResponse({"error": error}, HTTPStatus.SERVICE_UNAVAILABLE)
            with suppress(RuntimeError):  # the start of another answer has been sent already
                await refusal(scope, receive, send)
