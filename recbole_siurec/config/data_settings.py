"""The settings that decide which rows are read, and how they are split."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict

from recbole_siurec.config.database_settings import DatabaseSettings
from recbole_siurec.config.fields import Count, Number, Section, Seed, to_lower_case
from recbole_siurec.config.log_settings import Column, LogSettings
from recbole_siurec.config.text import INTERVALS, RoundList

# The settings that spoil the training data on purpose, each with the value that switches it off.
PERTURBATIONS = {"train_fraction": 1, "train_noise": 0}
# The settings that say how one file is read, which a command may take for a later file.
READER_KEYS = {
    "format",
    "encoding",
    "field_separator",
    "header",
    "sheet",
    "time_format",
    "user_column",
    "item_column",
    "rating_column",
    "time_column",
    "weight_column",
    "event_column",
    "order_column",
    "session_column",
}
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_EVALUATION_MODE = re.compile(r"full|labeled|(uni|pop)[1-9]\d*")


def interval_text(value: object) -> str | None:
    """Return `value` as RecBole's text of intervals, such as `[5,inf)`, or `None` if it is none.

    The intervals `[3, 5]` and `(3, 5)` may also come as a list, since YAML and Python read them so.
    """
    if isinstance(value, list | tuple):
        if not all(isinstance(end, int | float) or end in ("inf", "-inf") for end in value):
            return None
        ends = ",".join(map(str, value))
        value = f"({ends})" if isinstance(value, RoundList | tuple) else f"[{ends}]"
    if isinstance(value, str) and re.fullmatch(INTERVALS, value.strip()):
        return value
    return None


def _check_intervals(value: object) -> str:
    text = interval_text(value)
    if text is None:
        raise ValueError('expected an interval such as "[5,inf)"')
    for interval in text.split(";"):
        low, high = map(float, interval.strip()[1:-1].split(","))
        if low > high:
            raise ValueError("an interval's lower end comes first")
    return text


def _check_value_filter(value: object) -> str | list[Any]:
    """Return intervals, or a list: the tokens to keep, or the ends of a closed interval."""
    is_open_interval = isinstance(value, RoundList | tuple) and interval_text(value)
    if isinstance(value, list | tuple) and not is_open_interval:
        return list(value)
    return _check_intervals(value)


def _check_split(split: dict[str, Any]) -> dict[str, Any]:
    match list(split.items()):
        case [("LS", "valid_and_test" | "valid_only" | "test_only")]:
            return split
        case [("RS" | "TS", [train, valid, test])]:
            are_numbers = all(isinstance(share, int | float) for share in (train, valid, test))
            if are_numbers and train > 0 and valid >= 0 and test >= 0:
                return split
    raise ValueError("expected {RS: [train, valid, test]} or {LS: valid_and_test}")


def _check_mode(mode: object) -> object:
    by_phase = mode if isinstance(mode, dict) else {"valid": mode}
    has_known_phases = by_phase and set(by_phase) <= {"valid", "test"}
    has_known_modes = all(_EVALUATION_MODE.fullmatch(str(name)) for name in by_phase.values())
    if not (has_known_phases and has_known_modes):
        raise ValueError("expected full, labeled, uniN or popN, alone or under valid and test")
    return mode


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("no encoding has this name") from None
    return name


def _parse_separator(text: str) -> str:
    return _SEPARATOR_NAMES.get(text, text)


Format = Literal["auto", "table", "adjacency", "baskets", "item_blocks", "user_blocks"]
Separator = Annotated[str, Field(min_length=1), AfterValidator(_parse_separator)]
Intervals = Annotated[str, BeforeValidator(_check_intervals)]
ValueFilter = Annotated[str | list[Any], BeforeValidator(_check_value_filter)]
ColumnsByFile = dict[str, list[str] | Literal["*"]]


class EvalArgs(TypedDict, total=False):
    """RecBole's `eval_args`: how the rows are split, and against which items a model is scored."""

    split: Annotated[dict[str, Any], AfterValidator(_check_split)]
    group_by: Annotated[Literal["user", "none"], BeforeValidator(to_lower_case)] | None
    order: Literal["RO", "TO"]
    mode: Annotated[Any, AfterValidator(_check_mode)]


class ReaderSettings(Section):
    """Where the data is, and how its files are read. The reader works out what is left empty."""

    data_path: str = Field(description="A data set's name is looked up in this folder.")
    format: Format = Field(
        description="The file's layout is auto, table, adjacency (a user and their items on each "
        "line), baskets (only items on each line), or item_blocks or user_blocks (a line such as "
        "7: and then that id's rows)."
    )
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        description="The text has this encoding, such as cp1250. Empty detects it."
    )
    field_separator: Separator | None = Field(
        description="This text separates the columns; tab and space may be named. Empty detects it."
    )
    header: bool | None = Field(
        description="Whether the first row names the columns. Empty detects it."
    )
    sheet: Count | str | None = Field(
        description="This sheet of a spreadsheet is read, by its name or its number from 1."
    )
    user_column: Column = Field(
        description="This column holds the user, by name or by number from 1. Empty detects it."
    )
    item_column: Column = Field(description="This column holds the item. Empty detects it.")
    rating_column: Column = Field(
        description="This column holds the rating. Empty detects it, and none reads no rating."
    )
    time_column: Column = Field(
        description="This column holds the time. Empty detects it, and none reads no time."
    )
    time_format: str | None = Field(
        description="Dates have this format, such as %d/%m/%Y. Empty detects it."
    )


class FilterSettings(Section):
    """Which rows are kept."""

    rm_dup_inter: Literal["first", "last"] | None = Field(
        description="Of the rows of one user and item, the first or the last in time is kept, and "
        "val_interval then judges that row alone. Empty keeps the earliest that passes "
        "val_interval, so that no pair leaks into the test; under repeatable or split_dates it "
        "keeps all."
    )
    val_interval: dict[str, ValueFilter] | None = Field(
        description="Only rows with these values are kept, as in --val_interval.rating='[4,inf)'. "
        "A square bracket includes its end, and a round one does not. For a column of text, list "
        "the values. As in RecBole, it does not apply to data that came split."
    )
    filter_inter_by_user_or_item: bool = Field(
        description="Whether rows are dropped whose user or item is missing from a loaded .user or "
        ".item file."
    )
    user_inter_num_interval: Intervals | None = Field(
        description="Only users whose number of rows lies in this interval are kept."
    )
    item_inter_num_interval: Intervals | None = Field(
        description="Only items whose number of rows lies in this interval are kept."
    )


class SplitSettings(Section):
    """How the rows are divided into train, valid and test."""

    eval_args: EvalArgs = Field(
        description="Its inner keys set the split (RS by ratio, LS leaving one out, TS by time), "
        "group_by (user or none), the order (RO at random, TO by time), and the mode of scoring "
        "(full, uniN, popN or labeled). TS tests on all that follows one moment, and implies the "
        "order TO."
    )
    split_seed: Seed | None = Field(description="This seed drives the split. Empty takes seed.")
    benchmark_filename: Annotated[list[str], Field(min_length=2, max_length=3)] | None = Field(
        description="The data is already split into files of these names: [train,valid,test] or "
        "[train,test]."
    )
    repeatable: bool = Field(
        description="Whether repeated rows are kept, and a user's earlier items stay candidates, "
        "as in RecBole."
    )
    train_fraction: Annotated[float, Number, Field(gt=0, le=1)] = Field(
        description="Only this share of the training pairs is kept, for experiments. Each user "
        "keeps at least one, and split_seed drives the draw."
    )
    train_noise: Annotated[float, Number, Field(ge=0, le=10)] = Field(
        description="This share of false training pairs is added, for experiments. Each joins the "
        "user of a random pair to a random item that they have in no split, and split_seed drives "
        "the draw."
    )


class FeatureSettings(Section):
    """RecBole's names for the columns, and what it does with further ones."""

    USER_ID_FIELD: str = Field(description="RecBole knows the user's column by this name.")
    ITEM_ID_FIELD: str = Field(description="RecBole knows the item's column by this name.")
    RATING_FIELD: str | None = Field(description="RecBole knows the rating's column by this name.")
    TIME_FIELD: str | None = Field(description="RecBole knows the time's column by this name.")
    LABEL_FIELD: str = Field(description="RecBole knows the column of 0/1 labels by this name.")
    NEG_PREFIX: str = Field(description="The fields of a batch's negative items start with this.")
    load_col: ColumnsByFile | None = Field(
        description="These columns are loaded from each atomic file, by the file's suffix."
    )
    unload_col: ColumnsByFile | None = Field(
        description="All columns but these are loaded from each atomic file."
    )
    unused_col: ColumnsByFile | None = Field(
        description="These columns are loaded for filtering, and then dropped."
    )
    additional_feat_suffix: list[str] | str | None = Field(
        description="Further atomic files with these suffixes are loaded."
    )
    threshold: dict[str, float] | None = Field(
        description="A row is labelled 1 from this value on, as in --threshold.rating=4."
    )
    numerical_features: list[str] = Field(
        description="A click-through model embeds these columns of numbers."
    )
    seq_separator: str = Field(description="This text separates the values of a list in one cell.")
    seq_len: dict[str, Count] | None = Field(
        description="The lists in these columns are cut to these lengths."
    )
    normalize_field: list[str] | None = Field(
        description="These columns of numbers are scaled to lie between 0 and 1."
    )
    normalize_all: bool | None = Field(
        description="Whether every column of numbers is scaled to lie between 0 and 1."
    )
    discretization: dict[str, Any] | None = Field(
        description="These columns of numbers are cut into buckets, each by its own method."
    )
    preload_weight: dict[str, str] | None = Field(
        description="For each of these columns of ids, another column holds pretrained vectors."
    )
    alias_of_user_id: list[str] | None = Field(description="These columns also hold users' ids.")
    alias_of_item_id: list[str] | None = Field(description="These columns also hold items' ids.")


class SequenceSettings(Section):
    """How the sequences of a sequential model are built."""

    MAX_ITEM_LIST_LENGTH: Count = Field(description="A sequence holds at most this many items.")
    ITEM_LIST_LENGTH_FIELD: str = Field(description="The field of sequence lengths has this name.")
    LIST_SUFFIX: str = Field(description="The fields of sequences end with this.")
    POSITION_FIELD: str = Field(description="The field of positions in a sequence has this name.")


class KnowledgeGraphSettings(Section):
    """How the triples of a knowledge graph are read."""

    HEAD_ENTITY_ID_FIELD: str = Field(description="The column of a triple's head has this name.")
    TAIL_ENTITY_ID_FIELD: str = Field(description="The column of a triple's tail has this name.")
    RELATION_ID_FIELD: str = Field(description="The column of a triple's relation has this name.")
    ENTITY_ID_FIELD: str = Field(description="The .link file's column of entities has this name.")
    entity_kg_num_interval: Intervals | None = Field(
        description="Only entities whose number of triples lies in this interval are kept."
    )
    relation_kg_num_interval: Intervals | None = Field(
        description="Only relations whose number of triples lies in this interval are kept."
    )
    kg_reverse_r: bool = Field(description="Whether each triple is also added in reverse.")
    keep_unlinked_items: bool = Field(
        description="Whether an item without a link is kept, with an entity of its own. RecBole "
        "drops it."
    )
    alias_of_entity_id: list[str] | None = Field(
        description="These columns also hold entities' ids."
    )
    alias_of_relation_id: list[str] | None = Field(
        description="These columns also hold relations' ids."
    )


class DataSettings(
    KnowledgeGraphSettings,
    SequenceSettings,
    FeatureSettings,
    SplitSettings,
    FilterSettings,
    DatabaseSettings,
    ReaderSettings,
    LogSettings,
):
    """All settings of the data. A search holds these fixed."""
