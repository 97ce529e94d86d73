"""The settings that decide the rows and their split."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict

from recbole_siurec.config.fields import Count, Number, Seed, lower
from recbole_siurec.config.log_settings import Column, LogSettings
from recbole_siurec.config.text import INTERVALS, RoundList


def interval_text(value: Any) -> str | None:
    """Intervals as RecBole writes them; None if the value is none. `[3, 5]` may come as a list."""
    if isinstance(value, list | tuple):
        if not all(isinstance(end, int | float) or end in ("inf", "-inf") for end in value):
            return None
        opening, closing = "()" if isinstance(value, RoundList | tuple) else "[]"
        value = f"{opening}{','.join(map(str, value))}{closing}"
    return value if isinstance(value, str) and re.fullmatch(INTERVALS, value.strip()) else None


def _intervals(value: Any) -> str:
    if (text := interval_text(value)) is None:
        raise ValueError('expected an interval such as "[5,inf)"')
    for interval in text.split(";"):
        low, high = map(float, interval.strip()[1:-1].split(","))
        if low > high:
            raise ValueError("an interval's lower end comes first")
    return text


def _filter(value: Any) -> Any:
    """Intervals, or a list: the tokens to keep, or the ends of a closed interval of numbers."""
    is_open = isinstance(value, RoundList | tuple) and interval_text(value)
    return list(value) if isinstance(value, list | tuple) and not is_open else _intervals(value)


def _split(split: dict[str, Any]) -> dict[str, Any]:
    match list(split.items()):
        case [("LS", "valid_and_test" | "valid_only" | "test_only")]:
            return split
        case [("RS" | "TS", [int() | float() as a, int() | float() as b, int() | float() as c])]:
            if a > 0 and b >= 0 and c >= 0:
                return split
    raise ValueError("expected {RS: [train, valid, test]} or {LS: valid_and_test}")


def _mode(mode: Any) -> Any:
    phases = mode if isinstance(mode, dict) else {"valid": mode}
    if not (phases and set(phases) <= {"valid", "test"}) or not all(
        re.fullmatch(r"full|labeled|(uni|pop)[1-9]\d*", str(value)) for value in phases.values()
    ):
        raise ValueError("expected full, labeled, uniN or popN, alone or under valid and test")
    return mode


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("no encoding has this name") from None
    return name


def _separator(text: str) -> str:
    return {"\\t": "\t", "tab": "\t", "space": " "}.get(text, text)


Format = Literal["auto", "table", "adjacency", "baskets", "item_blocks", "user_blocks"]
Intervals = Annotated[str, BeforeValidator(_intervals)]
Columns = dict[str, list[str] | Literal["*"]]


class EvalArgs(TypedDict, total=False):
    split: Annotated[dict[str, Any], AfterValidator(_split)]
    group_by: Annotated[Literal["user", "none"], BeforeValidator(lower)] | None
    order: Literal["RO", "TO"]
    mode: Annotated[Any, AfterValidator(_mode)]


class DataSettings(LogSettings):
    """A search holds these fixed."""

    data_path: str
    format: Format
    encoding: Annotated[str, AfterValidator(_encoding)] | None
    field_separator: Annotated[str, Field(min_length=1), AfterValidator(_separator)] | None
    header: bool | None
    sheet: Count | str | None
    user_column: Column
    item_column: Column
    rating_column: Column
    time_column: Column
    time_format: str | None
    seq_separator: str
    USER_ID_FIELD: str
    ITEM_ID_FIELD: str
    RATING_FIELD: str | None
    TIME_FIELD: str | None
    LABEL_FIELD: str
    NEG_PREFIX: str
    HEAD_ENTITY_ID_FIELD: str
    TAIL_ENTITY_ID_FIELD: str
    RELATION_ID_FIELD: str
    ENTITY_ID_FIELD: str
    ITEM_LIST_LENGTH_FIELD: str
    LIST_SUFFIX: str
    POSITION_FIELD: str
    MAX_ITEM_LIST_LENGTH: Count
    seq_len: dict[str, Count] | None
    threshold: dict[str, float] | None
    numerical_features: list[str]
    load_col: Columns | None
    unload_col: Columns | None
    unused_col: Columns | None
    additional_feat_suffix: list[str] | str | None
    rm_dup_inter: Literal["first", "last"] | None
    val_interval: dict[str, Annotated[str | list[Any], BeforeValidator(_filter)]] | None
    filter_inter_by_user_or_item: bool
    user_inter_num_interval: Intervals | None
    item_inter_num_interval: Intervals | None
    entity_kg_num_interval: Intervals | None
    relation_kg_num_interval: Intervals | None
    kg_reverse_r: bool
    keep_unlinked_items: bool
    alias_of_user_id: list[str] | None
    alias_of_item_id: list[str] | None
    alias_of_entity_id: list[str] | None
    alias_of_relation_id: list[str] | None
    preload_weight: dict[str, str] | None
    normalize_field: list[str] | None
    normalize_all: bool | None
    discretization: dict[str, Any] | None
    benchmark_filename: Annotated[list[str], Field(min_length=2, max_length=3)] | None
    split_seed: Seed | None
    train_fraction: Annotated[float, Number, Field(gt=0, le=1)]
    train_noise: Annotated[float, Number, Field(ge=0, le=10)]
    repeatable: bool
    eval_args: EvalArgs


DISTURBANCES = {"train_fraction": 1, "train_noise": 0}  # each with its value for "off"
READER_KEYS = {
    *("format", "encoding", "field_separator", "header", "sheet", "time_format"),
    *("user_column", "item_column", "rating_column", "time_column"),
    *("weight_column", "event_column", "order_column"),
}
