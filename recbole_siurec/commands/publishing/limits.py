"""The limits of the checks that a run must pass to be published."""

from collections.abc import Mapping
from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_siurec.errors import InputError, match_choice

# A mapping from checks to their limits, or a text such as `change:0.8,coverage:0.2`.
LimitsLike: TypeAlias = Mapping[str, float] | str | None
Share = Annotated[float, Field(ge=0, le=1)]


class Limits(BaseModel):
    """What each check allows. The defaults were chosen on the nights of benchmarks/nightly.py."""

    model_config = ConfigDict(frozen=True)

    change: Share = Field(
        0.7, description="At most this share of the picks is new to its list, new items aside."
    )
    ids: Share = Field(
        0.5,
        description="The new events follow the past by at least this share of the usual strength.",
    )
    concentration: Share = Field(
        0.3, description="The ten most listed items' share of the picks rises by at most this."
    )
    flood: Share = Field(
        0.1,
        description="The share of the lists that hold an item which hardly any but new accounts "
        "took rises by at most this.",
    )
    coverage: Share = Field(
        0.4, description="The number of different listed items keeps at least this share."
    )
    catalog: Share = Field(
        0.7, description="At least this share of the items stays, with its cell in each column."
    )


def parse_limits(limits: LimitsLike) -> Limits:
    """Return the default limits, with those that the user gave in `limits` in their place."""
    pairs: list[tuple[str, float | str]]
    if isinstance(limits, Mapping):
        pairs = list(limits.items())
    else:
        entries = str(limits).replace("=", ":").split(",") if limits else []
        pairs = [entry.partition(":")[::2] for entry in entries]
    given = {
        match_choice("limits", str(name).strip(), Limits.model_fields): value
        for name, value in pairs
    }
    try:
        return Limits.model_validate(given)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise InputError(f"limits: expected a share from 0 to 1, as in {name}:0.5.") from None
