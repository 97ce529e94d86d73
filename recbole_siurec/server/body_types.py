"""The JSON types that requests are made of, each with its limit."""

from typing import Annotated

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import (
    MAX_BOOST,
)

MAX_USERS = 1000
MAX_ITEMS = 10_000  # in one list of ids, and in all of a request's histories together
MAX_TOP = 1000
MAX_CHEAP_BYTES = 16 << 10  # a larger request is not even parsed on the event loop
_MAX_ID_LENGTH = 1000
MAX_COLUMNS = 100  # in one rule
_MAX_VALUES_PER_COLUMN = 100
MAX_PINS = 100
_MAX_EVENT_KEYS = 10
# In one body. They leave room for any one field at the limits above, but for `attributes`.
_MAX_JSON_VALUES = 60_000
_MAX_JSON_CONTAINERS = 2000


def _looks_too_complex(content: bytes) -> bool:
    n_containers = content.count(b"[") + content.count(b"{")
    return n_containers > _MAX_JSON_CONTAINERS or content.count(b",") > _MAX_JSON_VALUES


def _strip_json_strings(content: bytes) -> bytes:
    """Return JSON without its strings, in which a comma or a bracket means nothing."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    max_quotes = 4 * _MAX_JSON_VALUES  # a key and a value have two each
    return b"".join(unescaped.split(b'"', max_quotes)[::2])


def refuse_complex_json(content: bytes) -> None:
    """Refuse a body of very many values before it is parsed.

    Parsing holds the interpreter's lock, and half a million empty lists fit into a body.
    """
    if _looks_too_complex(content) and _looks_too_complex(_strip_json_strings(content)):
        raise InputError(
            f"body: it may hold at most {_MAX_JSON_VALUES:,} values, and "
            f"{_MAX_JSON_CONTAINERS:,} lists and objects."
        )


def limit_entries(max_entries: int) -> BeforeValidator:
    """Return a check of a mapping's size. It precedes the entries, which may each add an error."""

    def check(value: object) -> object:
        if isinstance(value, dict) and len(value) > max_entries:
            raise ValueError(f"it may have at most {max_entries:,} entries")
        return value

    return BeforeValidator(check)


def int_to_text(value: object) -> object:
    """Return a whole number as text, since ids may come as either, and all else as it is."""
    return str(value) if type(value) is int else value  # `isinstance` would let a boolean pass


def _wrap_single_value(value: object) -> object:
    return value if isinstance(value, list | dict) else [value]


def _wrap_item(value: object) -> object:
    return value if isinstance(value, dict) else {"item_id": value}


def _split_at_commas(value: object) -> object:
    return value.split(",", MAX_COLUMNS) if isinstance(value, str) else value


Id = Annotated[StrictStr, Field(max_length=_MAX_ID_LENGTH), BeforeValidator(int_to_text)]
UserIds = Annotated[list[Id], Field(max_length=MAX_USERS), BeforeValidator(_wrap_single_value)]
ItemIds = Annotated[
    list[Id], Field(max_length=MAX_ITEMS, fail_fast=True), BeforeValidator(_wrap_single_value)
]
ListLength = Annotated[StrictInt, Field(ge=1, le=MAX_TOP)]
CellValues = Annotated[
    list[StrictBool | Id | StrictFloat],
    Field(max_length=_MAX_VALUES_PER_COLUMN, fail_fast=True),
    BeforeValidator(_wrap_single_value),
]
Conditions = Annotated[dict[Id, CellValues], limit_entries(MAX_COLUMNS)]
Factor = Annotated[StrictFloat, Field(ge=1 / MAX_BOOST, le=MAX_BOOST)]
Factors = Annotated[dict[Id, Factor], limit_entries(_MAX_VALUES_PER_COLUMN)]
UserCells = Annotated[dict[Id, CellValues | None], limit_entries(MAX_COLUMNS)]
SessionEvent = Annotated[
    dict[Id, Id | StrictFloat | None], limit_entries(_MAX_EVENT_KEYS), BeforeValidator(_wrap_item)
]
SessionEvents = Annotated[
    list[SessionEvent],
    Field(max_length=MAX_ITEMS, fail_fast=True),
    BeforeValidator(_wrap_single_value),
]
Names = Annotated[list[Id], Field(max_length=MAX_COLUMNS), BeforeValidator(_split_at_commas)]
