"""The settings for a real log: its dates, its kinds of event, and its tables of items and users."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from recbole_siurec.config.fields import Count, Number, Section, to_lower_case

SECONDS_PER_UNIT = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
Column = Count | str | None  # a column's number, counted from 1, or its name
_KINDS_OF_LIST = ("next_period", "next_item")
_HORIZON = re.compile(r"(?P<length>\d+\.?\d*) ?(?P<unit>h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)?")
_EVENT_AND_WEIGHT = re.compile(r"(.+)[:=]([^:=]+)")


def parse_horizon(text: str) -> tuple[float, str | None]:
    """Return the number in a `text` such as `14d`, and its key in `SECONDS_PER_UNIT` or `None`."""
    match = _HORIZON.fullmatch(text)
    if not match or not float(match["length"]):
        raise ValueError("expected a length such as 14d, 2w or 12h")
    unit = match["unit"][0] if match["unit"] else None
    return float(match["length"]), unit


def _check_horizon(value: object) -> str:
    text = str(value).strip().lower()
    parse_horizon(text)
    return text


def _check_split_dates(value: object) -> str:
    elements = value if isinstance(value, list | tuple) else str(value).split(",")
    dates = [str(element).strip() for element in elements]
    is_pair = len(dates) == 2 and all(dates)
    if not is_pair and dates != ["auto"]:
        raise ValueError("expected VALID_FROM,TEST_FROM, such as 2024-02-01,2024-03-01, or auto")
    return ",".join(dates)


def _check_predict(value: object) -> str:
    """Return `auto`, or the kinds of list that a text or a list names, joined by a comma."""
    elements = value if isinstance(value, list | tuple) else str(value).split(",")
    kinds = {str(element).strip().lower().replace("-", "_") for element in elements}
    if kinds != {"auto"} and not (kinds and kinds <= set(_KINDS_OF_LIST)):
        raise ValueError("expected next_period, next_item, both with a comma between, or auto")
    return ",".join(sorted(kinds, reverse=True))


def _join_names(value: object) -> str:
    """Return the names in a text or a list with commas between them, and `none` for no name."""
    if value is None:
        return "auto"
    elements = value if isinstance(value, list | tuple) else str(value).split(",")
    return ",".join(filter(None, (str(element).strip() for element in elements))) or "none"


def _parse_event_weights(value: object) -> dict[str, object]:
    """Return the weights by kind of event, from a dictionary or a text such as `view:1,cart:3`."""
    if isinstance(value, dict):
        pairs = list(value.items())
    else:
        matches = [_EVENT_AND_WEIGHT.fullmatch(entry) for entry in str(value).split(",")]
        if not isinstance(value, str) or not all(matches):
            raise ValueError("expected kinds with their weights, such as view:1,cart:3,purchase:5")
        pairs = [(match[1], match[2]) for match in matches if match]
    weights = {str(event).strip().casefold(): weight for event, weight in pairs}
    if len(weights) < len(pairs):
        raise ValueError("a kind is given twice")
    return weights


EventWeights = dict[str, Annotated[float, Number, Field(allow_inf_nan=False, le=1e4)]]
Cleaning = Annotated[Literal["drop", "keep"], BeforeValidator(to_lower_case)]


class LogSettings(Section):
    """How a log of events is split by date, cleaned and weighted."""

    predict: Annotated[str, BeforeValidator(_check_predict)] = Field(
        "auto",
        description="The lists that fit learns: next_period, next_item, or both. With auto, Auto "
        "learns both where the log has order within visits. It has that if a tenth of its events, "
        "and at least 1,000, follow another of their visit, and most are not tied with it. "
        "next_item alone is quicker, and needs no periods.",
        json_schema_extra={"before_it_existed": "next_period"},
    )
    split_dates: Annotated[str, BeforeValidator(_check_split_dates)] | None = Field(
        description="The log is split at these dates: VALID_FROM,TEST_FROM, or auto, which is "
        "what fit takes. Dates are in UTC. The rows of one order all count at the time of its "
        "first."
    )
    horizon: Annotated[str, BeforeValidator(_check_horizon)] | None = Field(
        description="Lists are judged this far ahead, such as 14d, 2w or 12h, which is the length "
        "of a period. A log needs about four periods. Empty takes the one of 7, 14, 28, 56, 91, "
        "182 and 364 days that comes nearest to holding a twentieth of the events, or 50,000 if "
        "that is fewer, and fits eight times into the log. A log of under eight weeks gets 2 days "
        "or 1. If the times are plain numbers, so is this."
    )
    repeats: Annotated[Literal["auto", "never", "allow"], BeforeValidator(to_lower_case)] = Field(
        "auto",
        description="Whether lists may hold what the user has had: allow, never, or auto. That "
        "allows it where a fifth of the events are repeats, and for the next item where 2% are, "
        "the item on view included.",
        json_schema_extra={"before_it_existed": "never"},
    )
    dislikes: Cleaning = Field(
        "drop",
        description="With drop, low ratings, returns, cancelled orders and removals from a cart "
        "are no likes and take back earlier ones, and impressions count for nothing. Under a "
        "split by date, ratings below 45% of the scale are low, such as 1 or 2 of five stars. "
        "Without one, only those below 0 and the 0 of a yes or no are, and every row of RecBole's "
        "atomic files counts. With keep, every row is a like, as where items are borrowed and "
        "returned.",
        json_schema_extra={"before_it_existed": "keep"},
    )
    outliers: Cleaning = Field(
        "drop",
        description="Under a split by date, drop leaves out robots and rows with a wrong date, "
        "and keep does not. A robot has over 200 events, and five times as many as the busiest "
        "ordinary account: in all, on one day or with one item. A date is wrong if it is one of a "
        "few that lie far from all others.",
        json_schema_extra={"before_it_existed": "keep"},
    )
    weight_column: Column = Field(
        description="This column, such as a quantity, gives each event its strength. The weight "
        "is log2(1 + value), and a row with 0 or less is no like. Only Auto learns from weights, "
        "and the metrics count every like alike."
    )
    event_column: Column = Field(
        description="This column holds the kind of each event, such as view or purchase."
    )
    event_weights: Annotated[EventWeights, BeforeValidator(_parse_event_weights)] | None = Field(
        description="Each kind of event has this weight, as in view:1,cart:3,purchase:5. A "
        "negative weight marks a dislike. A kind that is not listed is no like."
    )
    order_column: Column = Field(
        description="This column says which events belong to one order or basket. Empty detects "
        "it, and none reads no orders."
    )
    session_column: Column = Field(
        None,
        description="This column says which events belong to one visit. Empty detects it, and "
        "none reads no sessions. Without one, a pause of over 30 minutes ends a visit.",
    )
    catalog: str | None = Field(
        description="This file is a table of items, with their text, categories and numbers. It "
        "may have 100 columns. A column whose cells are lists of numbers of one width, such as "
        "[0.1, 0.2], holds embeddings."
    )
    filter_only: Annotated[str, BeforeValidator(_join_names)] = Field(
        "auto",
        description="These columns of the catalogue serve only rules, and affect no score. So do "
        "those that are named like stock or availability, unless the list holds none.",
        json_schema_extra={"before_it_existed": "none"},
    )
    user_table: str | None = Field(
        description="This file is a table of users, with attributes such as a country or an age. "
        "Only Auto uses it."
    )

    @property
    def allows_repeats(self) -> bool:
        """Whether lists may hold items that the user has had."""
        return self.repeats == "allow"

    @property
    def requires_next_item(self) -> bool:
        """Whether lists of the next item were asked for, so that a log without order is refused."""
        return "next_item" in self.predict.split(",")

    @property
    def predicts_next_item_only(self) -> bool:
        """Whether the run has no lists for the next period, and so needs no periods."""
        return self.predict == "next_item"

    def find_conflict(self) -> str | None:
        """Return the message for two settings that cannot go together, or `None`."""
        if self.allows_repeats and not self.split_dates:
            return "repeats: allow needs a split by date. Add --split_dates=auto, or use fit."
        if self.event_weights and max(self.event_weights.values()) <= 0:
            return "event_weights: no kind has a weight above 0."
        return None
