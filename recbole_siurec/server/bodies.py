"""Each route's request: a `Query` whose fields are narrowed to JSON types, within limits.

A field that is declared here is checked by its type here, in place of the check in `Query`. Ids
always arrive as lists and mappings, so that none is taken for a path on the server.
"""

import inspect
import math
from contextlib import suppress
from functools import cache
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)
from starlette.datastructures import QueryParams
from typing_extensions import override

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import (
    DEFAULT_CANDIDATES,
    DEFAULT_TOP,
    MAX_BOOST,
    Query,
    parse_boost,
    parse_exclude,
    parse_max_per,
    parse_pin,
    parse_where,
)
from recbole_siurec.server.served_run import SHORT_LIST_LENGTH, ServedRun

MAX_USERS = 1000
MAX_ITEMS = 10_000  # in one list of ids, and in all of a request's histories together
MAX_TOP = 1000
MAX_ROWS = 100_000
MAX_DIVERSE_TOP = 100  # the cost of diversity grows with the square of `top`
MAX_DIVERSE_ROWS_TIMES_CANDIDATES = 1_000_000
_MAX_ID_LENGTH = 1000
_MAX_COLUMNS = 100  # in one rule
_MAX_VALUES_PER_COLUMN = 100
_MAX_PINS = 100
_MAX_EVENT_KEYS = 10
# In one body. They leave room for any one field at the limits above, but for `attributes`.
_MAX_JSON_VALUES = 60_000
_MAX_JSON_CONTAINERS = 2000
# In all the rules of a cheap request. Each column and value may cost a pass over the catalogue.
_MAX_CHEAP_COLUMNS = 4
_MAX_CHEAP_VALUES = 20
_MAX_CHEAP_BOOSTED_ITEMS = 10_000  # that are sorted for a list, which its boosts decide


def _looks_too_complex(content: bytes) -> bool:
    n_containers = content.count(b"[") + content.count(b"{")
    return n_containers > _MAX_JSON_CONTAINERS or content.count(b",") > _MAX_JSON_VALUES


def _strip_json_strings(content: bytes) -> bytes:
    """Return JSON without its strings, in which a comma or a bracket means nothing."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    max_quotes = 4 * _MAX_JSON_VALUES  # a key and a value have two each
    return b"".join(unescaped.split(b'"', max_quotes)[::2])


def _refuse_complex_json(content: bytes) -> None:
    """Refuse a body of very many values before it is parsed.

    Parsing holds the interpreter's lock, and half a million empty lists fit into a body.
    """
    if _looks_too_complex(content) and _looks_too_complex(_strip_json_strings(content)):
        raise InputError(
            f"body: it may hold at most {_MAX_JSON_VALUES:,} values, and "
            f"{_MAX_JSON_CONTAINERS:,} lists and objects."
        )


def _limit_entries(max_entries: int) -> BeforeValidator:
    """Return a check of a mapping's size. It precedes the entries, which may each add an error."""

    def check(value: object) -> object:
        if isinstance(value, dict) and len(value) > max_entries:
            raise ValueError(f"it may have at most {max_entries:,} entries")
        return value

    return BeforeValidator(check)


def _int_to_text(value: object) -> object:
    return str(value) if type(value) is int else value  # `isinstance` would let a boolean pass


def _wrap_single_value(value: object) -> object:
    return value if isinstance(value, list | dict) else [value]


def _wrap_item(value: object) -> object:
    return value if isinstance(value, dict) else {"item_id": value}


def _split_at_commas(value: object) -> object:
    return value.split(",", _MAX_COLUMNS) if isinstance(value, str) else value


Id = Annotated[StrictStr, Field(max_length=_MAX_ID_LENGTH), BeforeValidator(_int_to_text)]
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
Conditions = Annotated[dict[Id, CellValues], _limit_entries(_MAX_COLUMNS)]
Factor = Annotated[StrictFloat, Field(ge=1 / MAX_BOOST, le=MAX_BOOST)]
Factors = Annotated[dict[Id, Factor], _limit_entries(_MAX_VALUES_PER_COLUMN)]
UserCells = Annotated[dict[Id, CellValues | None], _limit_entries(_MAX_COLUMNS)]
SessionEvent = Annotated[
    dict[Id, Id | StrictFloat | None], _limit_entries(_MAX_EVENT_KEYS), BeforeValidator(_wrap_item)
]
SessionEvents = Annotated[
    list[SessionEvent],
    Field(max_length=MAX_ITEMS, fail_fast=True),
    BeforeValidator(_wrap_single_value),
]
Names = Annotated[list[Id], Field(max_length=_MAX_COLUMNS), BeforeValidator(_split_at_commas)]


@cache
def _accepted_keys(body_cls: type["Body"]) -> frozenset[str]:
    """Return the fields that this class or another `Body` above it declares, and their aliases.

    A field that only `Query` declares has no limits, and may name a file. No client may set it.
    """
    keys = set()
    for cls in body_cls.__mro__:
        if issubclass(cls, Body):
            for name in inspect.get_annotations(cls):
                keys.add(name)
                keys.add(body_cls.model_fields[name].alias or name)
    return frozenset(keys)


class Body(Query):
    """The rules, which every route takes. `Query` describes each field."""

    model_config = ConfigDict(populate_by_name=True)

    top: ListLength = DEFAULT_TOP
    only: ItemIds | None = None
    block: ItemIds | None = None
    where: Conditions | None = None
    where_not: Conditions | None = None
    max_per: Annotated[dict[Id, ListLength], _limit_entries(_MAX_COLUMNS)] | None = None
    boost: Annotated[dict[Id, Factors], _limit_entries(_MAX_COLUMNS)] | None = None
    pin: Annotated[dict[Id, ListLength], _limit_entries(_MAX_PINS)] | None = None
    with_: Names | None = Field(default=None, alias="with")
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    candidates: ListLength = DEFAULT_CANDIDATES

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Return the request that the content of a POST holds."""
        _refuse_complex_json(content)
        return cls.model_validate_json(content)

    @classmethod
    def from_url(cls, parameters: QueryParams) -> Self:
        """Return the request that a URL's parameters hold.

        The rules are spelt as on the command line, and a list repeats its key.
        """
        return cls.model_validate({key: _parse_url_value(key, parameters) for key in parameters})

    @property
    def n_rows(self) -> int:
        """The most rows that the answer can have."""
        return self.top

    def is_cheap(self, served: ServedRun) -> bool:
        """Return whether the served run can answer on the event loop, and so spare a thread."""
        by_column = [
            values
            for rule in (self.where, self.where_not, self.boost)
            for values in (rule or {}).values()
        ]
        n_columns = len(by_column) + len(self.max_per or ())
        n_values = sum(map(len, by_column))
        factors = [factor for values in (self.boost or {}).values() for factor in values.values()]
        reach = math.prod(max(factor, 1 / factor) for factor in factors)
        return (
            self.n_rows <= SHORT_LIST_LENGTH
            and not self.diversity
            and n_columns <= _MAX_CHEAP_COLUMNS
            and n_values <= _MAX_CHEAP_VALUES
            and self.top * reach <= _MAX_CHEAP_BOOSTED_ITEMS
        )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_field(cls, fields: object) -> object:
        """Stop at the first unknown field, where pydantic would make an error for each."""
        if isinstance(fields, dict):
            accepted = _accepted_keys(cls)
            for key in fields:
                if key not in accepted:
                    raise ValueError(f"{key[:80]}: there is no such field")
        return fields

    @model_validator(mode="after")
    def _limit_answer_size(self) -> Self:
        is_too_diverse = (
            self.top > MAX_DIVERSE_TOP
            or self.n_rows * self.candidates > MAX_DIVERSE_ROWS_TIMES_CANDIDATES
        )
        if self.diversity and is_too_diverse:
            raise ValueError(
                f"diversity: top may then be at most {MAX_DIVERSE_TOP}, and users × top × "
                f"candidates {MAX_DIVERSE_ROWS_TIMES_CANDIDATES:,}"
            )
        if self.n_rows > MAX_ROWS:
            raise ValueError(f"top: users × top may be at most {MAX_ROWS:,}")
        return self


def _parse_url_value(key: str, parameters: QueryParams) -> object:
    """Return a URL's parameter as JSON would have it."""
    if key in ("only", "block"):
        return parameters.getlist(key)
    if key in ("where", "where_not"):
        return parse_where(parameters.getlist(key), key)
    if key == "max_per":
        return parse_max_per(parameters.getlist(key))
    if key == "boost":
        return parse_boost(parameters.getlist(key))
    if key == "pin":
        return parse_pin(parameters.getlist(key))
    with suppress(ValueError):  # the field's type then refuses the text
        if key in ("top", "candidates"):
            return int(parameters[key])
        if key == "diversity":
            return float(parameters[key])
    return parameters[key]


class PersonalBody(Body):
    """What the routes that serve people take beside the rules."""

    history: Annotated[dict[Id, ItemIds], _limit_entries(MAX_USERS)] | None = None
    session: Annotated[dict[Id, SessionEvents], _limit_entries(MAX_USERS)] | None = None
    attributes: Annotated[dict[Id, UserCells], _limit_entries(MAX_USERS)] | None = None
    explain: StrictBool = False

    @property
    def people(self) -> list[str]:
        """The ids of those who get a list."""
        raise NotImplementedError

    @property
    def n_history_items(self) -> int:
        """The number of items in all histories and sessions together."""
        n_in_sessions = sum(map(len, (self.session or {}).values()))
        return sum(map(len, (self.history or {}).values())) + n_in_sessions

    @override
    def is_cheap(self, served: ServedRun) -> bool:
        if len(self.people) != 1 or self.explain or not super().is_cheap(served):
            return False
        n_events = served.count_events(self.people[0].strip()) + self.n_history_items
        return n_events <= served.max_cheap_events

    @model_validator(mode="after")
    def _limit_history_size(self) -> Self:
        if self.n_history_items > MAX_ITEMS:
            raise ValueError(
                f"history: with session, it may hold at most {MAX_ITEMS:,} items in all"
            )
        return self


class RecommendBody(PersonalBody):
    """A request to `/recommend`. Unlike Python's `recommend`, it never serves everyone."""

    users: UserIds | None = None
    exclude: Annotated[Names, AfterValidator(parse_exclude)] | None = None

    @property
    @override
    def people(self) -> list[str]:
        if self.users is not None:
            return self.users
        return list({**(self.history or {}), **(self.session or {}), **(self.attributes or {})})

    @property
    @override
    def n_rows(self) -> int:
        return self.top * len(self.people)

    @model_validator(mode="after")
    def _require_people(self) -> Self:
        if self.users is None and self.history is None and not (self.session or self.attributes):
            raise ValueError("users: name at least one, or give a history or a session")
        return self


class RankBody(PersonalBody):
    """A request to `/rank`."""

    top: Annotated[StrictInt, Field(ge=1, le=MAX_ITEMS)] = DEFAULT_TOP
    user: Id
    items: ItemIds

    @property
    @override
    def people(self) -> list[str]:
        return [self.user]

    @model_validator(mode="before")
    @classmethod
    def _rank_all_by_default(cls, fields: object) -> object:
        if not isinstance(fields, dict) or not isinstance(fields.get("items"), list):
            return fields
        n_items = len(fields["items"])
        return {"top": max(1, min(n_items, MAX_ITEMS))} | fields


class SimilarBody(Body):
    """A request to `/similar`."""

    item: Id
