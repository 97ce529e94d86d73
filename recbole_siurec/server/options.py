"""What `serve` was told beside where to listen. Every worker is given the same."""

from pydantic import BaseModel, Field


class ServerOptions(BaseModel, frozen=True):
    """The options of the application.

    Attributes:
        store: The store of live events, as a URL or as the path of an SQLite file.
        token: The bearer token that every request must carry, if there is one.
        allowed_hosts: The names under which a server without a token may be asked, beside IP
            addresses and names without a dot.
        log_lists: Whether the lists that are served are written to the store.
    """

    store: str = Field(repr=False)
    token: str | None = Field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    log_lists: bool = False
