"""What a request must pass before anything reads it: the token, and the limit on its size."""

import asyncio
import hmac
from contextlib import suppress

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 1 << 20


class TooLargeError(Exception):
    pass


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if self.token and not (
            hmac.compare_digest(given, self.token) and scheme.lower() == b"bearer"
        ):
            refusal = {"error": "Authorization: expected Bearer and the server's token."}
            return await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(
                scope, receive, send
            )
        left = MOST_BYTES

        async def counted() -> Message:
            nonlocal left
            message = await receive()
            left -= len(message.get("body", b""))
            if left < 0:
                raise TooLargeError
            return message

        try:
            await self.app(scope, counted, send)
        except TooLargeError:
            refusal = {"error": f"body: it may be at most {MOST_BYTES:,} bytes."}
            await JSONResponse(refusal, 413)(scope, receive, send)
        except asyncio.CancelledError:  # the time for shutting down is over, which uvicorn logs
            with suppress(RuntimeError):  # a part of the answer is out already
                refusal = {"error": "The server is shutting down."}
                await JSONResponse(refusal, 503)(scope, receive, send)
        return None
