"""Columns beyond the ids, the rating and the time, in the interactions or in NAME.item."""

from collections.abc import Container
from dataclasses import dataclass

import pandas as pd

from recbole_siurec.config.data_settings import DataSettings, interval_text
from recbole_siurec.data.array_types import FieldValues, TextIds
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.data.table_helpers import side_file_dialect, warn_of_rows
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import match_spellings, read_field, read_ids
from recbole_siurec.io.vocabulary import name_key, split_type
from recbole_siurec.wording import preview

# What RecBole's own reader of features takes for a missing token.
_MISSING_TOKENS = (
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


@dataclass
class Features:
    """The columns of a side file, such as NAME.user or NAME.item.

    Attributes:
        frame: The rows, under RecBole's field names.
        field_types: RecBole's type of each column, such as `token` or `float_seq`.
    """

    frame: pd.DataFrame
    field_types: dict[str, str]


def find_feature_columns(
    table: Table, needed_fields: Container[str], settings: DataSettings
) -> list[int]:
    """Return the indices of the interactions' columns that are to be loaded under their names.

    Args:
        table: The interactions, with their roles.
        needed_fields: The fields that are loaded in any case, such as a filter's.
        settings: Its `load_col` lists further ones.
    """
    listed = (settings.load_col or {"inter": "*"}).get("inter", [])
    taken = set(table.roles.values())
    if table.named and "rating" in table.guessed:  # it may be wanted under its own name too
        taken.remove(table.roles["rating"])
    indices = []
    for index in range(len(table.names)):
        field = table.name_of(index)
        is_listed = field and index not in taken and (listed == "*" or field in listed)
        if is_listed or field in needed_fields:
            indices.append(index)
    return indices


def infer_field_type(
    table: Table, index: int, field: str, settings: DataSettings, report: ReadReport
) -> str:
    """Return RecBole's type for a column: from its header, or else from how the settings use it.

    Args:
        table: The table that has the column.
        index: The column's index.
        field: What the settings call it.
        settings: A threshold or an interval on the field makes it a `float`.
        report: Is warned of a filter that can be understood in two ways.
    """
    if declared_type := split_type(table.names[index])[1]:
        return declared_type
    if field in (*(settings.threshold or ()), *settings.numerical_features, settings.LABEL_FIELD):
        return "float"
    condition = (settings.val_interval or {}).get(field)
    if condition is None or not interval_text(condition):
        return "token"
    if isinstance(condition, list):
        report.warnings.append(
            f"val_interval: {condition} is taken as a closed interval of {field}. To choose these "
            "two values only, put quotes around each."
        )
    return "float"


def read_features(
    source: DataSource,
    suffix: str,
    known_ids: TextIds | None,
    settings: DataSettings,
    report: ReadReport,
) -> Features | None:
    """Return the columns of a side file that `load_col` asks for, or None if there are none.

    Args:
        source: The data set beside which the file lies.
        suffix: "user", "item", or one of `additional_feat_suffix`.
        known_ids: The distinct users or items of the interactions. None for an additional file.
        settings: Which columns to load, and how to read them.
        report: Takes the warnings.
    """
    listed = (settings.load_col or {suffix: "*"}).get(suffix)
    if not listed:
        return None
    path = source.side_file(suffix)
    if path is None:
        cause = f"{source.prefix or 'NAME'}.{suffix} is missing"
        if known_ids is None:
            raise InputError(f"additional_feat_suffix: {cause}.")
        if listed != "*":
            report.warnings.append(f"load_col lists columns of the {suffix}s, but {cause}.")
        return None

    id_field = {"user": settings.USER_ID_FIELD, "item": settings.ITEM_ID_FIELD}.get(suffix)
    roles = [Role(suffix, id_field)] if id_field else []
    table = read_table(path, roles, side_file_dialect(settings), report)
    features = _read_columns(table, suffix, id_field, listed, settings, report)
    if id_field and known_ids is not None:
        features.frame = _keep_first_of_each_id(table, features.frame, id_field, known_ids, report)
    return features if features.field_types else None


def _read_columns(
    table: Table,
    suffix: str,
    id_field: str | None,
    listed: str | list[str],
    settings: DataSettings,
    report: ReadReport,
) -> Features:
    """Return the ids and the `listed` columns, or all for "*", less those of `unload_col`."""
    names = list(map(table.name_of, range(len(table.names))))
    wanted = names if listed == "*" else listed
    unwanted = (settings.unload_col or {}).get(suffix, ())
    # A listed field that no column is named exactly may be there in other capitals or spacing.
    inexact_fields = {name_key(field): field for field in wanted if field not in names}
    columns: dict[str, FieldValues] = {}
    field_types = {}
    for index, name in enumerate(names):
        field = inexact_fields.get(name_key(name), name)
        if id_field and index == table.roles[suffix]:
            field_types[id_field] = "token"
            columns[id_field] = read_ids(table, index, report)
        elif field and field != id_field and field in wanted and field not in unwanted:
            field_types[field] = infer_field_type(table, index, field, settings, report)
            columns[field] = _read_as_recbole(table, index, field, field_types[field], settings)
    for field in inexact_fields.values():
        if field not in columns:
            report.warnings.append(
                f"{table.label} has no column {field}, which load_col lists."
                f"{suggestion(field, names)}"
            )
    return Features(pd.DataFrame(columns), field_types)


def _read_as_recbole(
    table: Table, index: int, field: str, field_type: str, settings: DataSettings
) -> FieldValues:
    """Return a column without RecBole's missing tokens, and with lists cut to `seq_len`."""
    values = read_field(table, index, field_type, settings.seq_separator)
    if field_type == "token":
        values[pd.Index(values).isin(_MISSING_TOKENS)] = None
    elif field_type.endswith("_seq"):
        max_length = (settings.seq_len or {}).get(field)
        for row, sequence in enumerate(values):
            is_missing = len(sequence) == 1 and str(sequence[0]) in _MISSING_TOKENS
            values[row] = sequence[:0] if is_missing else sequence[:max_length]
    return values


def _keep_first_of_each_id(
    table: Table, frame: pd.DataFrame, id_field: str, known_ids: TextIds, report: ReadReport
) -> pd.DataFrame:
    """Return the first row of each id, with the ids spelt as in the interactions."""
    ids = match_spellings(known_ids, frame[id_field].to_numpy())
    frame[id_field] = ids
    if not frame[id_field].isin(known_ids).any():
        raise InputError(
            f"{table.source}: no id in it occurs in the interactions. It has {preview(ids[:3])}; "
            f"they have {preview(known_ids[:3])}."
        )
    is_blank = ids == ""
    is_repeat = frame[id_field].duplicated().to_numpy() & ~is_blank
    warn_of_rows(report, table, is_blank, "dropped", "without an id")
    warn_of_rows(report, table, is_repeat, "dropped", "that repeat an id")
    return frame[~is_blank & ~is_repeat].reset_index(drop=True)
