"""Keeping web pages away from a server that has no token.

A page in a browser can send requests to any address that the browser reaches. Two headers, which
a page cannot forge, give it away. `Origin` names the page's site. `Host` does so if the site has
pointed its own name at this server, which makes the browser take the two for one origin.
"""

import ipaddress
from collections.abc import Collection
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_MAX_QUOTED_LENGTH = 80
_SAME_SITE = (b"same-origin", b"none")  # `none` is an address that the person typed


def host_name(address: str) -> str:
    """Return the lower-case name in `NAME`, `NAME:PORT` or a URL, or "" if it is malformed."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


@lru_cache(maxsize=32)
def _is_local_name(name: str) -> bool:
    """Return whether no site on the internet can have this name point at the server."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return bool(name) and ("." not in name or name.endswith(".localhost"))
    return True


class OriginMiddleware:
    """Answers 403 to a request that a web page may have made, before anything reads its body."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        """Wrap an application.

        Args:
            app: The application.
            allowed_hosts: Names that the operator owns. They may be asked for, and may ask.
        """
        self._app = app
        self._allowed_names = set(map(host_name, allowed_hosts)) - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one ASGI call on to the application, or refuse it."""
        header = self._find_foreign_header(scope) if scope["type"] == "http" else None
        if header is None:
            await self._app(scope, receive, send)
            return
        error = (
            f"{header} may be another site's, and the server has no token. Set one, or start the "
            "server with --allowed_hosts=NAME."
        )
        await JSONResponse({"error": error}, HTTPStatus.FORBIDDEN)(scope, receive, send)

    def _find_foreign_header(self, scope: Scope) -> str | None:
        """Return the name and the value of a header that tells of another site, if there is one."""
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"localhost").decode("latin-1")  # every browser sends one
        name = host_name(host)
        if name not in self._allowed_names and not _is_local_name(name):
            return f"Host: {host[:_MAX_QUOTED_LENGTH]!r}"
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1")
            is_own = origin.partition("://")[2] == host or host_name(origin) in self._allowed_names
            return None if is_own else f"Origin: {origin[:_MAX_QUOTED_LENGTH]!r}"
        # An image or a script is fetched without an origin.
        if headers.get(b"sec-fetch-site", b"none") not in _SAME_SITE:
            return "Sec-Fetch-Site: the page"
        return None
