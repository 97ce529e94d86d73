"""The settings for a real log: its dates, its kinds of event, and its catalogue."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from recbole_siurec.config.fields import Count, Number, Section, lower

SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
Column = Count | str | None


def parse_horizon(text: str) -> tuple[float, str | None]:
    found = re.fullmatch(r"(\d+\.?\d*) ?(?:(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?)?", text)
    if not found or not float(found[1]):
        raise ValueError("expected a length such as 14d, 2w or 12h")
    return float(found[1]), found[2] or found[3] or found[4]


def _horizon(value: Any) -> str:
    parse_horizon(text := str(value).strip().lower())
    return text


def _dates(value: Any) -> str:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    texts = [str(part).strip() for part in parts]
    if texts != ["auto"] and (len(texts) != 2 or not all(texts)):
        raise ValueError("expected VALID_FROM,TEST_FROM, such as 2024-02-01,2024-03-01, or auto")
    return ",".join(texts)


def _weights(value: Any) -> Any:
    found = [re.fullmatch(r"(.+)[:=]([^:=]+)", part) for part in str(value).split(",")]
    if not isinstance(value, dict) and not (isinstance(value, str) and all(found)):
        raise ValueError("expected kinds with their weights, such as view:1,cart:3,purchase:5")
    pairs = value.items() if isinstance(value, dict) else (x.groups() for x in found if x)
    named = [(str(kind).strip().casefold(), weight) for kind, weight in pairs]
    if len(dict(named)) < len(named):
        raise ValueError("a kind is given twice")
    return dict(named)


EventWeights = dict[str, Annotated[float, Number, Field(allow_inf_nan=False, le=1e4)]]
Cleaning = Annotated[Literal["drop", "keep"], BeforeValidator(lower)]


class LogSettings(Section):
    split_dates: Annotated[str, BeforeValidator(_dates)] | None
    horizon: Annotated[str, BeforeValidator(_horizon)] | None
    repeats: Annotated[Literal["auto", "never", "allow"], BeforeValidator(lower)] = Field(
        "auto", json_schema_extra={"before_it_existed": "never"}
    )
    dislikes: Cleaning = Field("drop", json_schema_extra={"before_it_existed": "keep"})
    outliers: Cleaning = Field("drop", json_schema_extra={"before_it_existed": "keep"})
    weight_column: Column
    event_column: Column
    event_weights: Annotated[EventWeights, BeforeValidator(_weights)] | None
    order_column: Column
    catalog: str | None

    @property
    def allows_repeats(self) -> bool:
        return self.repeats == "allow"

    def conflict(self) -> str | None:
        if self.allows_repeats and not self.split_dates:
            return "repeats: allow needs a split by date. Add --split_dates=auto, or use fit."
        if self.event_weights and max(self.event_weights.values()) <= 0:
            return "event_weights: no kind has a weight above 0."
        return None
