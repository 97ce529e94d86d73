"""Each route's request: a `Query` whose fields are narrowed to JSON types, within limits.

A field that is declared here is checked by its type here, in place of the check in `Query`. Ids
always arrive as lists and mappings, so that none is taken for a path on the server.
"""

import inspect
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_validator,
)
from starlette.datastructures import QueryParams
from typing_extensions import override

from recbole_siurec.inference.requests.query import (
    DEFAULT_CANDIDATES,
    DEFAULT_TOP,
    Query,
    SimilarBy,
    parse_boost,
    parse_exclude,
    parse_max_per,
    parse_pin,
    parse_where,
)
from recbole_siurec.server.body_types import (
    MAX_COLUMNS,
    MAX_ITEMS,
    MAX_PINS,
    MAX_USERS,
    Conditions,
    Factors,
    Id,
    ItemIds,
    ListLength,
    Names,
    SessionEvents,
    UserCells,
    UserIds,
    limit_entries,
    refuse_complex_json,
)
from recbole_siurec.server.served_run import SHORT_LIST_LENGTH, ServedRun

MAX_ROWS = 100_000
MAX_DIVERSE_TOP = 100  # the cost of diversity grows with the square of `top`
MAX_DIVERSE_ROWS_TIMES_CANDIDATES = 1_000_000
URL_LIST_KEYS = ("only", "block", "where", "where_not", "max_per", "boost", "pin")  # which repeat
# In all the rules of a cheap request. Each column and value may cost a pass over the catalogue.
_MAX_CHEAP_COLUMNS = 4
_MAX_CHEAP_VALUES = 20
_MAX_CHEAP_BOOSTED_ITEMS = 10_000  # that are sorted for a list, which its boosts decide


@cache
def accepted_keys(body_cls: type["Body"]) -> frozenset[str]:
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
    max_per: Annotated[dict[Id, ListLength], limit_entries(MAX_COLUMNS)] | None = None
    boost: Annotated[dict[Id, Factors], limit_entries(MAX_COLUMNS)] | None = None
    pin: Annotated[dict[Id, ListLength], limit_entries(MAX_PINS)] | None = None
    with_: Names | None = Field(default=None, alias="with")
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    candidates: ListLength = DEFAULT_CANDIDATES

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Return the request that the content of a POST holds."""
        refuse_complex_json(content)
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

    def is_cheap(self, served: ServedRun, n_live_events: int = 0) -> bool:
        """Return whether the served run can answer on the event loop, and so spare a thread.

        Args:
            served: The run.
            n_live_events: How many events the store adds to the request.
        """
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
            accepted = accepted_keys(cls)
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

    history: Annotated[dict[Id, ItemIds], limit_entries(MAX_USERS)] | None = None
    session: Annotated[dict[Id, SessionEvents], limit_entries(MAX_USERS)] | None = None
    attributes: Annotated[dict[Id, UserCells], limit_entries(MAX_USERS)] | None = None
    explain: StrictBool = False

    @property
    def people(self) -> list[str]:
        """The ids of those who get a list."""
        raise NotImplementedError

    @property
    def session_ids(self) -> list[str]:
        """Those of `people` that are the ids of posted sessions, and not of users."""
        raise NotImplementedError

    def with_sessions(self, sessions: Mapping[str, list[Any]]) -> Self:
        """Return the request with these events in front of its own `session`."""
        joined = dict(sessions)
        for person, events in (self.session or {}).items():
            joined[person.strip()] = [*sessions.get(person.strip(), ()), *events]
        return self.model_copy(update={"session": joined or self.session, **self._name_people()})

    def _name_people(self) -> dict[str, object]:
        """Return the fields of `Query` that say whom to serve, with the sessions among them."""
        raise NotImplementedError

    @property
    def n_history_items(self) -> int:
        """The number of items in all histories and sessions together."""
        n_in_sessions = sum(map(len, (self.session or {}).values()))
        return sum(map(len, (self.history or {}).values())) + n_in_sessions

    @override
    def is_cheap(self, served: ServedRun, n_live_events: int = 0) -> bool:
        if len(self.people) != 1 or self.explain or not super().is_cheap(served):
            return False
        n_events = served.count_events(self.people[0].strip()) + self.n_history_items
        return n_events + n_live_events <= served.max_cheap_events

    @model_validator(mode="after")
    def _limit_history_size(self) -> Self:
        if self.n_history_items > MAX_ITEMS:
            raise ValueError(
                f"history: with session, it may hold at most {MAX_ITEMS:,} items in all"
            )
        return self


class RecommendBody(PersonalBody):
    """A request to `/recommend`. Unlike Python's `recommend`, it never serves everyone."""

    users: UserIds | None = Field(
        default=None,
        description="These users are served. By default it is everyone in `history`, `session` and "
        "`attributes`.",
    )
    sessions: UserIds | None = Field(
        default=None,
        description="These sessions are served too, from their posted events. A session is never "
        "taken for a user with the same id, and no id may also be in `users`.",
    )
    exclude: Annotated[Names, AfterValidator(parse_exclude)] | None = None

    @property
    def _user_ids(self) -> list[str]:
        if self.users is not None:
            return self.users
        described = {**(self.history or {}), **(self.session or {}), **(self.attributes or {})}
        session_ids = set(self.session_ids)
        return [person for person in described if person.strip() not in session_ids]

    @property
    @override
    def session_ids(self) -> list[str]:
        return [session_id.strip() for session_id in self.sessions or ()]

    @property
    @override
    def people(self) -> list[str]:
        return self._user_ids + self.session_ids

    @override
    def _name_people(self) -> dict[str, object]:
        return {} if self.sessions is None else {"users": self.people}

    @property
    @override
    def n_rows(self) -> int:
        return self.top * len(self.people)

    @model_validator(mode="after")
    def _require_people(self) -> Self:
        names_nobody = self.users is None and self.sessions is None and self.history is None
        if names_nobody and not (self.session or self.attributes):
            raise ValueError("users: name at least one, or give sessions, a history or a session")
        if both := set(self.session_ids).intersection(map(str.strip, self.users or ())):
            raise ValueError(
                f"sessions: {min(both)[:80]!r} is also in users, so the answer could not tell "
                "their lists apart. Ask for them one after the other"
            )
        return self


def _hide_default(schema: dict[str, Any]) -> None:
    schema.pop("default", None)


class RankBody(PersonalBody):
    """A request to `/rank`."""

    top: Annotated[StrictInt, Field(ge=1, le=MAX_ITEMS)] = Field(
        default=DEFAULT_TOP,
        description="The answer holds at most this many items. By default it holds all.",
        json_schema_extra=_hide_default,  # `_rank_all_by_default` gives the real one
    )
    user: Id | None = Field(
        default=None, description="The items are ordered for this user. Give this or `session_id`."
    )
    session_id: Id | None = Field(
        default=None, description="The items are ordered for this posted session, and no user."
    )
    items: ItemIds = Field(description="These items are ordered.")

    @property
    @override
    def people(self) -> list[str]:
        return self.session_ids if self.user is None else [self.user]

    @property
    @override
    def session_ids(self) -> list[str]:
        return [] if self.session_id is None else [self.session_id.strip()]

    @override
    def _name_people(self) -> dict[str, object]:
        return {"user": self.people[0]}

    @model_validator(mode="after")
    def _require_one_person(self) -> Self:
        if (self.user is None) == (self.session_id is None):
            raise ValueError("user: name either a user or a session_id")
        return self

    @model_validator(mode="before")
    @classmethod
    def _rank_all_by_default(cls, fields: object) -> object:
        if not isinstance(fields, dict) or not isinstance(fields.get("items"), list):
            return fields
        n_items = len(fields["items"])
        return {"top": max(1, min(n_items, MAX_ITEMS))} | fields


class SimilarBody(Body):
    """A request to `/similar`."""

    item: Id = Field(description="The list holds the items most like this one.")
    by: SimilarBy | None = None

    @override
    def is_cheap(self, served: ServedRun, n_live_events: int = 0) -> bool:
        return self.by is None and super().is_cheap(served, n_live_events)


class CompleteBody(Body):
    """A request to `/complete`."""

    items: ItemIds = Field(description="These items are in the cart, with the latest last.")
    explain: StrictBool = Field(
        default=False,
        description="The answer names under `because` the cart's item that did most for each pick.",
    )

    @override
    def is_cheap(self, served: ServedRun, n_live_events: int = 0) -> bool:
        return False  # the first request has the run's baskets read, or even made
