"""Columns beyond the ids, the rating and the time, in the interactions or in NAME.item."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings, interval_text
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.column_names import Role, key_of, split_type
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import SEPARATORS
from recbole_siurec.io.values import read_field, read_ids, spelt_as_in
from recbole_siurec.wording import pluralise, preview

# What RecBole's own reader of features takes for a missing token.
_MISSING_TOKENS = (
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


@dataclass
class Features:
    frame: pd.DataFrame  # under RecBole's field names
    types: dict[str, str]


def type_of(table: Table, place: int, field: str, settings: DataSettings, report: Report) -> str:
    """A column's type: from its header, or else from the way the settings use it."""
    if declared := split_type(table.names[place])[1]:
        return declared
    wanted = (settings.val_interval or {}).get(field)
    if field in (*(settings.threshold or ()), *settings.numerical_features, settings.LABEL_FIELD):
        return "float"
    if isinstance(wanted, list) and interval_text(wanted):
        report.warnings.append(
            f"val_interval: {wanted} is taken as a closed interval of {field}. To choose these "
            "two values only, put quotes around each."
        )
    return "float" if wanted is not None and interval_text(wanted) else "token"


def _is_loaded(field: str, suffix: str, settings: DataSettings) -> bool:
    listed = (settings.load_col or {suffix: "*"})[suffix]
    return (listed == "*" or field in listed) and field not in (settings.unload_col or {}).get(
        suffix, ()
    )


def read_features(
    source: Source,
    suffix: str,
    known: NDArray[np.object_] | None,
    settings: DataSettings,
    report: Report,
) -> Features | None:
    """NAME.user or NAME.item, for the `known` ids of the interactions, or another side file.

    None if `load_col` asks for none of it.
    """
    listed = (settings.load_col or {suffix: "*"}).get(suffix)
    if not listed:
        return None
    if (path := source.side_file(suffix)) is None:
        missing = f"{source.prefix or 'NAME'}.{suffix} is missing"
        if known is None:
            raise InputError(f"additional_feat_suffix: {missing}.")
        if listed != "*":
            report.warnings.append(f"load_col lists columns of the {suffix}s, but {missing}.")
        return None
    key = {"user": settings.USER_ID_FIELD, "item": settings.ITEM_ID_FIELD}.get(suffix)
    table = _open(path, suffix, key, settings, report)
    columns: dict[str, NDArray[Any]] = {}
    types = {}
    names = list(map(table.name_of, range(len(table.names))))
    listed = names if listed == "*" else listed
    spellings = {key_of(field): field for field in listed if field not in names}
    for place, name in enumerate(names):
        field = spellings.get(key_of(name), name)
        if key and place == table.roles[suffix]:
            columns[key], types[key] = read_ids(table, place, report), "token"
        elif field and field != key and _is_loaded(field, suffix, settings):
            types[field] = type_of(table, place, field, settings, report)
            values = read_field(table, place, types[field], settings.seq_separator)
            columns[field] = _as_recbole_reads(values, types[field], field, settings)
    for field in [field for field in spellings.values() if field not in columns]:
        report.warnings.append(
            f"{table.label} has no column {field}, which load_col lists.{suggestion(field, names)}"
        )
    frame = pd.DataFrame(columns)
    if key and known is not None:
        frame = _one_row_each(table, frame, key, known, report)
    return Features(frame, types) if columns else None


def _open(
    path: Path, suffix: str, key: str | None, settings: DataSettings, report: Report
) -> Table:
    roles = [Role(suffix, key)] if key else []
    # The interactions' separator may not be this file's, unless it is one that is never guessed.
    separator = None if settings.field_separator in SEPARATORS else settings.field_separator
    return read_table(path, roles, Dialect(settings.encoding, separator, header=True), report)


def _as_recbole_reads(
    values: NDArray[Any], kind: str, field: str, settings: DataSettings
) -> NDArray[Any]:
    if kind == "token":
        values[pd.Index(values).isin(_MISSING_TOKENS)] = None
    for row, sequence in enumerate(values) if kind.endswith("_seq") else ():
        missing = len(sequence) == 1 and str(sequence[0]) in _MISSING_TOKENS
        values[row] = sequence[: 0 if missing else (settings.seq_len or {}).get(field)]
    return values


def _one_row_each(
    table: Table, frame: pd.DataFrame, key: str, known: NDArray[np.object_], report: Report
) -> pd.DataFrame:
    frame[key] = ids = spelt_as_in(known, frame[key].to_numpy())
    if not frame[key].isin(known).any():
        raise InputError(
            f"{table.source}: no id in it occurs in the interactions. It has {preview(ids[:3])}; they "
            f"have {preview(known[:3])}."
        )
    blank = ids == ""
    repeated = frame[key].duplicated().to_numpy() & ~blank
    for rows, reason in ((blank, "without an id"), (repeated, "that repeat an id")):
        if rows.any():
            report.warnings.append(
                f"{table.label}: dropped {pluralise(rows.sum(), 'row')} {reason} ({table.at(rows)})."
            )
    return frame[~blank & ~repeated].reset_index(drop=True)
