"""The one declaration of a request, for Python, the command line and HTTP.

To add a field, declare it in `Query` and act on it in `handler` or `rule_lookup`. Then offer it
under the same name: as a parameter of `Recommender`'s methods, as an option of the commands, and
with its limits in `server.bodies`. They pass their arguments on by name.

The command line imports this module for `--help`, so it imports neither NumPy nor pandas.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, SkipValidation, ValidationError

from recbole_siurec.database_urls import is_database_url
from recbole_siurec.errors import InputError, suggestion

DEFAULT_TOP = 10
DEFAULT_AUDIENCE = 100
DEFAULT_CANDIDATES = 100
ALL_ITEMS = 2**31  # a `top` that no catalogue reaches
MAX_BOOST = 1e6  # and its inverse is the least
SPLIT_NAMES = ("train", "valid", "test")

# One id, several ids, or a file of ids.
Ids: TypeAlias = str | int | os.PathLike[str] | Iterable[object]
# Several names, or one text with commas between them.
Names: TypeAlias = str | Iterable[str]
# A mapping from the catalogue's columns, or texts as the command line has them.
Where: TypeAlias = Mapping[str, object] | str | Iterable[str]
MaxPer: TypeAlias = Mapping[str, int] | str | Iterable[str]
Boost: TypeAlias = Mapping[str, Mapping[Any, float]] | str | Iterable[str]
# A mapping from items to their ranks, or texts as the command line has them.
Pins: TypeAlias = Mapping[Any, int] | str | Iterable[str]
RulesPath: TypeAlias = str | os.PathLike[str]
SimilarBy: TypeAlias = Literal["together", "content"]
if TYPE_CHECKING:
    import pandas as pd

    # A mapping from each person to their items, a file of interactions, or a table of them.
    History: TypeAlias = Mapping[Any, object] | str | os.PathLike[str] | pd.DataFrame
    # The same, with events in place of items; or the events of the only person who is served.
    Sessions: TypeAlias = History | Sequence[object]
    # A mapping from each person to their values, one mapping of values for everyone, texts as the
    # command line has them, a file of users, or a table of them.
    UserValues: TypeAlias = (
        Mapping[Any, object] | str | Iterable[str] | os.PathLike[str] | pd.DataFrame
    )
else:
    History = object  # pydantic evaluates the annotation, and pandas is slow to import
    UserValues = object
    Sessions = object

_WHERE_TEXT = re.compile("([^=]+)=(.*)", re.DOTALL)
_COUNT_TEXT = re.compile(r"(.+)[:=] *(\d{1,9})", re.DOTALL)
_BOOST_TEXT = re.compile("([^=]+)=(.*):([^:]+)", re.DOTALL)


def as_list(values: object) -> list[object]:
    """Return the values as a list. A text, or anything that is not iterable, is one value."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(values)


def check_count(value: object, field: str, advice: str = "") -> int:
    """Return the value as an `int`, and refuse any but a whole number of at least 1.

    Args:
        value: What the user passed.
        field: The name with which the error message starts.
        advice: What the error message ends with.
    """
    if isinstance(value, int | Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    raise InputError(
        f"{field}: expected a whole number of at least 1, not {repr(value)[:80]}.{advice}"
    )


def _check_top(top: object) -> int:
    return check_count(top, "top")


def _check_candidates(candidates: object) -> int:
    return check_count(candidates, "candidates", " To choose among given items, use only or rank.")


def _check_diversity(diversity: object) -> float:
    if isinstance(diversity, float | Real) and 0 <= float(diversity) <= 1:
        return float(diversity)
    raise InputError(f"diversity: expected a number from 0 to 1, not {diversity!r}.")


def _check_by(by: object) -> object:
    ways = get_args(SimilarBy)
    if not isinstance(by, str) or by not in ways:
        hint = suggestion(str(by)[:80], ways)
        raise InputError(f"by: expected together or content, not {repr(by)[:80]}.{hint}")
    return by


def _list_unless_path(ids: Ids) -> Ids:
    """Return ids that can be read twice, which an iterator cannot. A text may be a path."""
    return ids if isinstance(ids, str | os.PathLike) else as_list(ids)


def split_names(names: Names) -> list[str]:
    """Return the names as a list. One text has commas between them."""
    return names.split(",") if isinstance(names, str) else list(names)


def parse_exclude(exclude: Names) -> list[str]:
    """Return the splits that `exclude` names. `none` names no split."""
    words = [word.strip() for word in split_names(exclude)]
    splits = [word for word in words if word not in ("", "none")]
    for split in splits:
        if split not in SPLIT_NAMES:
            hint = suggestion(split, SPLIT_NAMES)
            raise InputError(f"exclude: {split!r} is not train, valid, test or none.{hint}")
    return splits


def parse_number(text: str) -> float | str:
    """Return the number that a text spells, as an `int` if it is written as one, or the text."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text


def _split_rule_texts(
    texts: object, pattern: re.Pattern[str], field: str, expected: str
) -> list[tuple[str, ...]]:
    """Return the pattern's groups in each text. The error says what is `expected` of a text."""
    groups = []
    for text in as_list(texts):
        match = pattern.fullmatch(str(text))
        if not match:
            raise InputError(f"{field}: expected {expected}.")
        groups.append(match.groups())
    return groups


def parse_where(where: Where, field: str = "where") -> dict[str, list[object]]:
    """Return the values that a `field` such as `where` names in each column.

    A text is like `category=bags`.
    """
    if isinstance(where, Mapping):
        return {column: as_list(values) for column, values in where.items()}
    allowed: dict[str, list[object]] = {}
    expected = "a column and a value, such as category=bags"
    for column, value in _split_rule_texts(where or (), _WHERE_TEXT, field, expected):
        allowed.setdefault(column, []).append(value)
    return allowed


def _parse_where_not(where_not: Where) -> dict[str, list[object]]:
    return parse_where(where_not, "where_not")


def _parse_counts(counts: MaxPer | Pins, field: str, expected: str) -> dict[str, int]:
    """Return the number for each name. Of the texts `brand:2` and `brand:3`, 2 holds."""
    if isinstance(counts, Mapping):
        return {str(name): count for name, count in counts.items()}
    lowest: dict[str, int] = {}
    for name, digits in _split_rule_texts(counts, _COUNT_TEXT, field, expected):
        count = int(digits)
        lowest[name] = min(count, lowest.get(name, count))
    return lowest


def parse_max_per(max_per: MaxPer) -> dict[str, int]:
    """Return each column's cap in `max_per`. A text is like `brand:2`."""
    return _parse_counts(max_per, "max_per", "a column and a value, such as brand:2")


def parse_pin(pin: Pins) -> dict[str, int]:
    """Return each item's rank in `pin`. A text is like `tea:1`."""
    return _parse_counts(pin, "pin", "an item and its rank, such as tea:1")


def parse_boost(boost: Boost) -> dict[str, dict[str, object]]:
    """Return each column's values in `boost` with their factors. A text is like `brand=acme:2`."""
    factors: dict[str, dict[str, object]] = {}
    if not isinstance(boost, Mapping):
        expected = "a column, a value and a factor, such as brand=acme:2"
        for column, value, factor in _split_rule_texts(boost, _BOOST_TEXT, "boost", expected):
            factors.setdefault(column, {})[value] = parse_number(factor)
        return factors
    for column, factor_by_value in boost.items():
        if not isinstance(factor_by_value, Mapping):
            raise InputError(
                "boost: expected a column, a value and a factor, such as {'brand': {'acme': 2}}. "
                "The column item_id names single items."
            )
        factors[column] = {str(value): factor for value, factor in factor_by_value.items()}
    return factors


def _check_factor(factor: object) -> float:
    with suppress(OverflowError):  # JSON and YAML can spell a whole number of any size
        if isinstance(factor, float | Real) and 1 / MAX_BOOST <= float(factor) <= MAX_BOOST:
            return float(factor)
    raise InputError(
        f"boost: expected a factor from {1 / MAX_BOOST:f} to {MAX_BOOST:,.0f}, not "
        f"{repr(factor)[:80]}. One below 1 moves items down, and where_not leaves them out."
    )


def _check_boost(boost: Boost) -> dict[str, dict[str, float]]:
    return {
        column: {value: _check_factor(factor) for value, factor in factor_by_value.items()}
        for column, factor_by_value in parse_boost(boost).items()
    }


def _check_pin(pin: Pins) -> dict[str, int]:
    advice = " It is the item's rank."
    return {item: check_count(rank, "pin", advice) for item, rank in parse_pin(pin).items()}


def _check_rules_path(rules: object) -> RulesPath:
    if isinstance(rules, str | os.PathLike):
        return rules
    raise InputError("rules: expected the path of a YAML file.")


def _parse_attributes(attributes: UserValues) -> UserValues | None:
    """Return texts such as `country=FR` as a mapping, and one text that is a path as that path."""
    if not isinstance(attributes, str | list | tuple):
        return attributes
    texts = as_list(attributes)
    if len(texts) == 1 and isinstance(texts[0], str):
        exists = os.path.exists(texts[0])  # noqa: PTH110 (`Path.exists` raises for a long text)
        if exists or "=" not in texts[0] or is_database_url(texts[0]):
            return texts[0]
    values: dict[str, list[str]] = {}
    expected = "a column and a value, such as country=FR"
    for column, value in _split_rule_texts(texts, _WHERE_TEXT, "attributes", expected):
        values.setdefault(column, []).append(value)
    return values or None


def _check_max_per(max_per: MaxPer) -> dict[str, int]:
    return {column: check_count(cap, "max_per") for column, cap in parse_max_per(max_per).items()}


class Query(BaseModel):
    """A checked request for any kind of list, each of which reads its fields.

    Building one checks all that can be checked without a run. A list then takes the best item
    that the rules still allow, out of the whole catalogue, until it is full or none is left. No
    rule changes a score, so go by `rank`, and do not sort by `score`.

    A value or an id that matches no item gets a warning. An id that was plainly damaged is refused,
    such as `7` where the run has `007`, `sku-1` where it has `SKU-1`, or `9.78E+12`.

    `where`, `where_not`, `max_per` and `boost` go by the labels of a cell, in any letter case:

    - `new, sale`, `new;sale`, `new|sale` and `["new", "sale"]` have the labels `new` and `sale`.
      The value `new, sale` finds the items that have both. `Acme, Inc.` is one label.
    - `Apparel > Tops > Tees` has a label for each level. The value `Apparel > Tops` finds it, and
      does not find `Kids > Tops`. `max_per` counts every level, so to cap one level alone, give it
      a column of its own.
    - Free text is one label, unless `|` or brackets make it a list.
    - A column of numbers takes a number, or an interval such as `[5,20)`.
    - A blank cell has no label: `where` leaves its item out, and `where_not` and `max_per` do not.

    A boost acts on an item's rank among the allowed items, so it means the same for every model.
    With 2 the 20th item moves up to about the 10th, and with 0.5 the 5th moves down to there. The
    factors of all the values that an item has are multiplied.

    A pin gives way to the other rules:

    - An item that a filter rules out, or that the list leaves out because the user has it, is not
      listed. So a pin ends by itself when its item sells out.
    - Pins count against a cap before all other items, and one that would exceed it is dropped.
    - A pin whose rank is taken gets the next free one. A rank beyond `top` has no effect, and
      pins move up if the other items run out.
    - `rank` pins only the items that it was given.

    A rules file is YAML of at most 1 MiB, with the keys `block`, `only`, `where`, `where_not`,
    `max_per`, `boost`, `pin` and `new_items`. One without rules holds `{}`. Ids and values mean
    what was typed, so `00123` and `no` stay texts. Put quotes around an interval. A request can
    lift none of the file's rules: the filters and caps of both hold, boosts are multiplied, and the
    file's pins get their ranks first.

    `new_items`, which only a file has, keeps ranks for the best new items that the rules allow. If
    none is left, such a rank is filled as any other. Its keys are:

    - `ranks`: the ranks, such as `[3, 8]`. One that a pin has taken moves to the next free one.
    - `days`: an item is new if it has no event, or had its first within so many days of the run's
      last event. The default is a tenth of the log's length, and at most 30 days.
    - `where`: a new item has these values, such as `{tags: new}`. Without `days`, they alone
      decide.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    # How each list is made.
    top: Annotated[int, PlainValidator(_check_top)] = Field(
        default=DEFAULT_TOP, description="A list holds at most this many items."
    )
    only: Annotated[Ids, PlainValidator(_list_unless_path)] | None = Field(
        default=None, description="No item but these may be listed."
    )
    block: Annotated[Ids, PlainValidator(_list_unless_path)] | None = Field(
        default=None, description="These items are never listed."
    )
    where: Annotated[Mapping[str, Sequence[object]], PlainValidator(parse_where)] | None = Field(
        default=None,
        description="A listed item has one of these values in each of these catalogue columns. A "
        "column of numbers also takes an interval, such as `[5,20)`.",
    )
    where_not: (
        Annotated[Mapping[str, Sequence[object]], PlainValidator(_parse_where_not)] | None
    ) = Field(
        default=None,
        description="A listed item has none of these values in any of these catalogue columns.",
    )
    max_per: Annotated[Mapping[str, int], PlainValidator(_check_max_per)] | None = Field(
        default=None,
        description="At most so many items of a list share a value of each of these columns.",
    )
    boost: Annotated[Mapping[str, Mapping[str, float]], PlainValidator(_check_boost)] | None = (
        Field(
            default=None,
            description="An item's rank is divided by the factors of the values that it has, each "
            "from a millionth to a million. The column `item_id` names single items.",
        )
    )
    pin: Annotated[Mapping[str, int], PlainValidator(_check_pin)] | None = Field(
        default=None, description="These items are put at these ranks, if they may be listed."
    )
    rules: Annotated[RulesPath, PlainValidator(_check_rules_path)] | None = Field(
        default=None, description="The rules in this YAML file hold beside those of the request."
    )
    with_: Annotated[Sequence[str], PlainValidator(split_names)] | None = Field(
        default=None,
        description="These catalogue columns are added to the answer, as text. A name that the "
        "answer already has becomes `catalog_NAME`.",
    )
    diversity: Annotated[float, PlainValidator(_check_diversity)] = Field(
        default=0.0,
        description="From 0 to 1, this trades score for items that differ from one another.",
    )
    candidates: Annotated[int, PlainValidator(_check_candidates)] = Field(
        default=DEFAULT_CANDIDATES,
        description="`diversity` picks from this many of the best items that the rules allow.",
    )

    # What `recommend` and `rank` know of the people.
    history: SkipValidation[History | None] = Field(
        default=None,
        description="These interactions count beside those that the run has, with the latest last. "
        "Items that the run lacks are ignored with a warning.",
    )
    attributes: Annotated[UserValues, PlainValidator(_parse_attributes)] | None = Field(
        default=None,
        description="These values count in place of those in the run's user table. A list gives "
        "several labels, and null clears a cell. An unknown column is an error, and an unknown "
        "value is ignored with a warning.",
    )
    session: SkipValidation[Sessions | None] = Field(
        default=None,
        description="This is what each person is doing now, with the latest last. An entry is an "
        "item's id, or an event with its `item_id` and perhaps its `time` and its kind of `event`. "
        "A key that is a user's id brings in that user's history.",
    )
    reader: SkipValidation[Mapping[str, object]] = Field(
        default_factory=dict,
        description="A table in `history` or `session` is read with these settings, not the run's.",
    )
    explain: SkipValidation[bool] = Field(
        default=False,
        description="The answer names under `because` the user's item that did most for each pick.",
    )

    # What the lists are for.
    users: SkipValidation[Ids | None] = Field(
        default=None,
        description="`recommend` serves these; else all in `history`, `session` and `attributes`; "
        "else all in the run and its user table.",
    )
    exclude: Annotated[Sequence[str], PlainValidator(parse_exclude)] | None = Field(
        default=None,
        description="`recommend` leaves out a user's items in these splits: `train`, `valid`, "
        "`test` or `none`. By default it leaves out all of their items, or, if the run allows "
        "repeats, only those that they rejected.",
    )
    user: object = Field(default=None, description="`rank` orders the items for this user.")
    items: SkipValidation[Ids | None] = Field(
        default=None, description="`rank` orders these items, and `complete` adds to them."
    )
    item: object = Field(
        default=None,
        description="`similar` lists the items most like this one; else like each item. "
        "`audience` lists its users.",
    )
    by: Annotated[SimilarBy, PlainValidator(_check_by)] | None = Field(
        default=None,
        description="`similar` goes by what is taken `together`, or by the catalogue's `content` "
        "alone; else by the model.",
    )


_FIELD_NAMES = frozenset(Query.model_fields)


def select_query_fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a function's arguments that are named like a field of `Query`."""
    return {name: value for name, value in arguments.items() if name in _FIELD_NAMES}


def build_query(
    arguments: Mapping[str, Any], keywords: Mapping[str, object], **overrides: object
) -> Query:
    """Return the query that a Python call stands for.

    Args:
        arguments: The call's `locals()`. Those that are named like a field of `Query` fill it.
        keywords: What the call's `**` caught. They may be the reader's settings, the tables and
            queries of databases, and `with`, which is how JSON and the command line spell `with_`.
        **overrides: Fields that differ from the argument of their name, or that have none.

    Raises:
        InputError: A value is wrong, or a keyword is unknown.
    """
    fields = select_query_fields(arguments)
    if keywords:
        reader = dict(keywords)
        fields["with_"] = reader.pop("with", None) or fields.get("with_")
        fields |= _take_database_tables(fields, reader)
        _require_reader_settings(reader, fields)
        fields["reader"] = reader
    fields.update(overrides)
    try:
        return Query.model_validate(fields)
    except ValidationError as error:
        raise input_error_in(error.errors()[0]) or error from None


def _take_database_tables(fields: Mapping[str, Any], keywords: dict[str, object]) -> dict[str, Any]:
    """Return the fields that may be tables, with each URL bound to the keyword that names one."""
    from recbole_siurec.io.databases.urls import take_tables

    given = {name: fields[name] for name in ("history", "session", "attributes") if name in fields}
    if "attributes" in given:  # the command line has its URL in a list
        given["attributes"] = _parse_attributes(given["attributes"])
    return dict(zip(given, take_tables(given, keywords), strict=True))


def _require_reader_settings(keys: Iterable[str], parameters: Iterable[str]) -> None:
    """Refuse a key that is no setting of the reader, and suggest a setting or a parameter."""
    from recbole_siurec.config.data_settings import READER_KEYS

    for key in keys:
        if key not in READER_KEYS:
            names = {*READER_KEYS, *parameters} - {"reader"}
            raise InputError(f"There is no option {key}.{suggestion(key, sorted(names))}")


def input_error_in(problem: Mapping[str, Any]) -> InputError | None:
    """Return the `InputError` behind a problem that pydantic reports, if a check raised one."""
    cause = problem.get("ctx", {}).get("error")
    return cause if isinstance(cause, InputError) else None
