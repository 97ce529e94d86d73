"""What a request may hold. Ids come as lists and mappings, so that none is taken for a path."""

from typing import Annotated, Any, Self

from pydantic import (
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

from recbole_siurec.errors import InputError
from recbole_siurec.server.served_run import SHORT_LIST, ServedRun

MOST_USERS = 1000
MOST_ITEMS = 10_000  # in one list of ids, and in all of a request's histories
MOST_TOP = 1000
MOST_ROWS = 100_000
MOST_VARIED = 100  # the cost of diversity grows with the square of `top`
_MOST_VALUES = 100
# In one body. The other limits allow 55,000 values, and 1,110 lists and objects.
_MOST_PARTS = 60_000
_MOST_CONTAINERS = 2000
_FEW_VALUES = 20  # in all of a light request's rules. Each may cost a pass over the catalogue
_FEW_COLUMNS = 4


def _has_too_many_parts(content: bytes) -> bool:
    containers = content.count(b"[") + content.count(b"{")
    return containers > _MOST_CONTAINERS or content.count(b",") > _MOST_PARTS


def _without_texts(content: bytes) -> bytes:
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    most_quotes = 4 * _MOST_PARTS
    return b"".join(unescaped.split(b'"', most_quotes)[::2])


def _refuse_too_many_parts(content: bytes) -> None:
    """Parsing holds the interpreter's lock, and half a million empty lists fit into a body."""
    if _has_too_many_parts(content) and _has_too_many_parts(_without_texts(content)):
        raise InputError(
            f"body: it may hold at most {_MOST_PARTS:,} values, and {_MOST_CONTAINERS:,} lists "
            "and objects."
        )


def _at_most(count: int) -> BeforeValidator:
    """Check a mapping's size before its entries, each of which could add an error."""

    def check(value: Any) -> Any:
        if isinstance(value, dict) and len(value) > count:
            raise ValueError(f"it may have at most {count:,} entries")
        return value

    return BeforeValidator(check)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | dict) else [value]


Id = Annotated[
    StrictStr, Field(max_length=1000), BeforeValidator(lambda x: str(x) if type(x) is int else x)
]
Items = Annotated[list[Id], Field(max_length=MOST_ITEMS, fail_fast=True), BeforeValidator(_listed)]
Length = Annotated[StrictInt, Field(ge=1, le=MOST_TOP)]
Values = Annotated[
    list[StrictBool | Id | StrictFloat],
    Field(max_length=_MOST_VALUES, fail_fast=True),
    BeforeValidator(_listed),
]
Words = Annotated[
    list[Id],
    Field(max_length=_MOST_VALUES),
    BeforeValidator(lambda x: x.split(",", _MOST_VALUES) if isinstance(x, str) else x),
]


class WithRules(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)

    top: Length = 10
    only: Items | None = None
    block: Items | None = None
    where: Annotated[dict[Id, Values], _at_most(_MOST_VALUES)] | None = None
    max_per: Annotated[dict[Id, Length], _at_most(_MOST_VALUES)] | None = None
    with_: Words | None = Field(None, alias="with")
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    candidates: Length = 100

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        _refuse_too_many_parts(content)
        return cls.model_validate_json(content)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_field(cls, given: Any) -> Any:
        """Stop at the first, where pydantic would make an error for each."""
        fields = cls.__pydantic_fields__
        for key in given if isinstance(given, dict) else ():
            if key not in fields and key != "with":
                raise ValueError(f"{key[:80]}: there is no such field")
        return given

    def rules(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in WithRules.model_fields}

    @property
    def rows(self) -> int:
        return self.top

    def is_light(self, served: ServedRun) -> bool:
        """Whether it is cheap enough for the event loop, which spares it the way to a thread."""
        where = self.where or {}
        return (
            self.rows <= SHORT_LIST
            and not self.diversity
            and len(where) + len(self.max_per or ()) <= _FEW_COLUMNS
            and sum(map(len, where.values())) <= _FEW_VALUES
        )

    @model_validator(mode="after")
    def _within_limits(self) -> Any:
        if self.diversity and (
            self.top > MOST_VARIED or self.rows * self.candidates > 10 * MOST_ROWS
        ):
            raise ValueError(
                f"diversity: top may then be at most {MOST_VARIED}, and users × top × candidates "
                f"{10 * MOST_ROWS:,}"
            )
        if self.rows > MOST_ROWS:
            raise ValueError(f"top: users × top may be at most {MOST_ROWS:,}")
        if sum(map(len, (getattr(self, "history", None) or {}).values())) > MOST_ITEMS:
            raise ValueError(f"history: it may hold at most {MOST_ITEMS:,} items in all")
        return self


class ForPeople(WithRules):
    history: Annotated[dict[Id, Items], _at_most(MOST_USERS)] | None = None
    explain: StrictBool = False

    @property
    def people(self) -> list[str]:
        raise NotImplementedError

    def is_light(self, served: ServedRun) -> bool:
        if len(self.people) != 1 or self.explain or not super().is_light(served):
            return False
        run = served.run
        user = run.names.users.place(self.people[0].strip())
        starts = (run.pack.events or run.pack.records).starts
        given = sum(map(len, (self.history or {}).values()))
        return starts[user + 1] - starts[user] + given <= served.quick_history


class Recommend(ForPeople):
    users: Annotated[list[Id], Field(max_length=MOST_USERS), BeforeValidator(_listed)] | None = None
    exclude: Words | None = None

    @property
    def people(self) -> list[str]:
        return list(self.history or ()) if self.users is None else self.users

    @property
    def rows(self) -> int:
        return self.top * len(self.people)

    @model_validator(mode="after")
    def _names_someone(self) -> Any:
        if self.users is None and self.history is None:
            raise ValueError("users: name at least one, or give a history")
        return self


class Rank(ForPeople):
    user: Id
    items: Items

    @property
    def people(self) -> list[str]:
        return [self.user]

    @model_validator(mode="before")
    @classmethod
    def _all_by_default(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(items := given.get("items"), list):
            return given
        return {"top": max(1, min(len(items), MOST_ITEMS))} | given

    top: Annotated[StrictInt, Field(ge=1, le=MOST_ITEMS)] = 10


class Similar(WithRules):
    item: Id
