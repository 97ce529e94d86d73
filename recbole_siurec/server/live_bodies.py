"""The requests that write to the store: their types and limits."""

import re
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from recbole_siurec.inference.requests.session import to_seconds
from recbole_siurec.live.records import NewEvent, stored_id
from recbole_siurec.server.body_types import int_to_text, limit_entries, refuse_complex_json

MAX_EVENTS = 1000
MAX_CHANGED_ITEMS = 1000
_MAX_ID_LENGTH = 256  # PostgreSQL indexes no row of more than 2,700 bytes
_MAX_CELLS = 100  # of one item
_MAX_CELL_LENGTH = 10_000
_MAX_VALUES_IN_CELL = 100
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


def can_be_stored(text: str) -> bool:
    """Return whether every database takes this text as an id."""
    return 0 < len(text) <= _MAX_ID_LENGTH and not _CONTROL_CHARACTER.search(text)


def check_id(text: str) -> str:
    """Return an id without the blanks around it, and refuse one that cannot be stored."""
    if not can_be_stored(text.strip()):
        raise ValueError(f"expected 1 to {_MAX_ID_LENGTH} characters, and no control character")
    return text.strip()


def _blank_to_none(value: object) -> object:
    return None if isinstance(value, str) and not value.strip() else value


StoredId = Annotated[StrictStr, AfterValidator(check_id), BeforeValidator(int_to_text)]
OptionalId = Annotated[StoredId | None, BeforeValidator(_blank_to_none)]
Time = Annotated[StrictStr | StrictInt | StrictFloat, AfterValidator(to_seconds)]
Value = (
    StrictBool
    | StrictInt
    | Annotated[StrictFloat, Field(allow_inf_nan=False)]
    | Annotated[StrictStr, Field(max_length=_MAX_CELL_LENGTH)]
)
Cell = Value | Annotated[list[Value], Field(max_length=_MAX_VALUES_IN_CELL)] | None


class WritingBody(BaseModel):
    """A request whose content goes to the store."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Return the request that the content of a POST holds."""
        refuse_complex_json(content)
        return cls.model_validate_json(content)


class Event(BaseModel):
    """Something that a user or a session did with an item. It names either of them, or both."""

    model_config = ConfigDict(extra="forbid")

    item_id: StoredId = Field(
        description="The item. One that the run lacks is stored too, with a warning."
    )
    user_id: OptionalId = Field(
        default=None,
        description="Who acted. Send it with `session_id` once a visitor has signed in, so that "
        "the event counts for the lists of both.",
    )
    session_id: OptionalId = Field(default=None, description="The visit in which they did.")
    time: Time | None = Field(
        default=None,
        description="When, in ISO 8601 or in seconds or milliseconds since 1970. No zone means "
        "UTC. Without a time, or with one more than a day ahead, the server's clock counts.",
    )
    event: OptionalId = Field(
        default=None,
        description="Its kind, such as `view`, `cart` or `purchase`, read as in the run's log.",
    )
    event_id: OptionalId = Field(
        default=None, description="A name of your own, by which a retry is recognised."
    )

    @model_validator(mode="after")
    def _require_person(self) -> Self:
        if self.user_id is None and self.session_id is None:
            raise ValueError("it needs a user_id or a session_id")
        return self

    def to_record(self) -> NewEvent:
        """Return the event as the store takes it."""
        return NewEvent(
            item_id=self.item_id,
            user_id=stored_id(self.user_id) if self.user_id else None,
            session_id=stored_id(self.session_id) if self.session_id else None,
            time=None if self.time is None else float(self.time),
            event=self.event,
            event_id=self.event_id,
        )


class EventsBody(WritingBody):
    """A request to `/events`."""

    events: list[Event] = Field(
        max_length=MAX_EVENTS, fail_fast=True, description="The events. All are stored, or none."
    )


class ItemChange(BaseModel):
    """An item, and a new value for each of the catalogue's columns that is named beside it."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Cell] = Field(init=False)

    item_id: StoredId = Field(
        description="The item. The cells of one that the run lacks are stored too, with a warning."
    )


class ItemsBody(WritingBody):
    """A request to `/items`."""

    items: list[Annotated[ItemChange, limit_entries(_MAX_CELLS)]] = Field(
        max_length=MAX_CHANGED_ITEMS,
        fail_fast=True,
        description="The items with their new cells. All are changed, or none.",
    )

    def to_cells(self) -> dict[tuple[str, str], object]:
        """Return the last value that is given for each item and column."""
        return {
            (item.item_id, column): value
            for item in self.items
            for column, value in (item.model_extra or {}).items()
        }
