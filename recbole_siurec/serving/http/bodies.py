"""What a request may hold. Ids come as lists and mappings, so that none is taken for a path."""

from typing import Annotated, Any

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

MOST_BYTES = 1 << 20
MOST_USERS = 1000
MOST_ITEMS = 10_000  # in one list of ids, and in all of a request's histories
MOST_TOP = 1000
MOST_ROWS = 100_000
MOST_VARIED = 100  # the cost of diversity grows with the square of `top`
_MOST_VALUES = 100


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | dict) else [value]


Id = Annotated[
    StrictStr, Field(max_length=1000), BeforeValidator(lambda x: str(x) if type(x) is int else x)
]
Items = Annotated[list[Id], Field(max_length=MOST_ITEMS), BeforeValidator(_listed)]
Length = Annotated[StrictInt, Field(ge=1, le=MOST_TOP)]
Values = Annotated[
    list[StrictBool | Id | StrictFloat], Field(max_length=_MOST_VALUES), BeforeValidator(_listed)
]
Words = Annotated[
    list[Id],
    Field(max_length=_MOST_VALUES),
    BeforeValidator(lambda x: x.split(",") if isinstance(x, str) else x),
]


class WithRules(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)

    top: Length = 10
    only: Items | None = None
    block: Items | None = None
    where: Annotated[dict[Id, Values], Field(max_length=_MOST_VALUES)] | None = None
    max_per: Annotated[dict[Id, Length], Field(max_length=_MOST_VALUES)] | None = None
    with_: Words | None = Field(None, alias="with")
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    candidates: Length = 100

    def rules(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in WithRules.model_fields}

    @property
    def rows(self) -> int:
        return self.top

    @property
    def is_light(self) -> bool:
        """Whether it is answered sooner than handed to a thread."""
        return self.rows <= 100 and not self.diversity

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
    history: Annotated[dict[Id, Items], Field(max_length=MOST_USERS)] | None = None
    explain: StrictBool = False


class Recommend(ForPeople):
    users: Annotated[list[Id], Field(max_length=MOST_USERS), BeforeValidator(_listed)] | None = None
    exclude: Words | None = None

    @property
    def rows(self) -> int:
        return self.top * len(self.users or self.history or ())

    @property
    def is_light(self) -> bool:
        return self.rows <= self.top and super().is_light

    @model_validator(mode="after")
    def _names_someone(self) -> Any:
        if self.users is None and self.history is None:
            raise ValueError("users: name at least one, or give a history")
        return self


class Rank(ForPeople):
    user: Id
    items: Items

    @model_validator(mode="before")
    @classmethod
    def _all_by_default(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(items := given.get("items"), list):
            return given
        return {"top": max(1, min(len(items), MOST_ITEMS))} | given

    top: Annotated[StrictInt, Field(ge=1, le=MOST_ITEMS)] = 10


class Similar(WithRules):
    item: Id
