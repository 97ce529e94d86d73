"""A column's cells as ids, numbers or times."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import union_categoricals
from pandas.tseries.api import guess_datetime_format

from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.table import Table
from recbole_siurec.errors import InputError

PADDING = "[PAD]"
MAX_ID_LENGTH = 1000
_BLOCK_ROWS = 1 << 16
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
_LARGEST_EXACT_FLOAT = 2**53
_MOST_LIKELY_NUMBER = r"^\s*[-+]?[\d.,' \x{a0}\x{202f}]+([eE][-+]?\d+)?\s*$"


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):  # whole numbers turn float beside a missing value
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.is_finite(column))).as_py():
            column = column.cast(pa.int64(), safe=False)
    return column.cast(pa.string()).fill_null("")


def read_ids(table: Table, place: int, report: Report) -> NDArray[np.object_]:
    """Ids as stripped text; a blank cell is the empty text."""
    return np.asarray(code_ids(table, place, report))


def code_ids(table: Table, place: int, report: Report) -> pd.Categorical:
    """The same ids, each held once."""
    name = table.name_of(place)
    try:
        encoded = as_text(table.column(place)).dictionary_encode().combine_chunks()
    except pa.ArrowException:
        kind = table.column(place).type
        raise InputError(f"{table.source}: column {name} holds {kind}, not single ids.") from None
    codes, ids = encoded.indices.to_numpy(), pc.utf8_trim_whitespace(encoded.dictionary)

    def rows_where(condition: pa.Array) -> NDArray[np.bool_]:
        return condition.to_numpy(zero_copy_only=False)[codes]

    if (rows := rows_where(pc.equal(ids, PADDING))).any():
        raise InputError(
            f"{table.source}, {table.at(rows)}: the id {PADDING} is reserved by RecBole."
        )
    if (rows := rows_where(pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH))).any():
        raise InputError(
            f"{table.source}, {table.at(rows)}: an id in column {name} has more than "
            f"{MAX_ID_LENGTH:,} characters."
        )
    if (rows := rows_where(pc.not_equal(ids, encoded.dictionary))).any():
        report.warnings.append(
            f"{Path(table.source).name}: stripped the spaces around {counted(rows.sum(), 'id')} in "
            f"column {name} ({table.at(rows)})."
        )
    merged = ids.dictionary_encode()
    distinct = pd.Index(merged.dictionary.to_numpy(zero_copy_only=False), object)
    return pd.Categorical.from_codes(merged.indices.to_numpy()[codes], distinct)


def whole_number_twins(ids: NDArray[np.object_]) -> dict[str, str]:
    """Among distinct ids, each `101.0` whose `101` occurs too: a spreadsheet's doing."""
    candidates = [text for text in ids if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text)]
    known = set(ids) if candidates else set()
    return {text: text[:-2] for text in candidates if text[:-2] in known}


def join_twins(columns: list[pd.Categorical], what: str, report: Report) -> pd.Categorical:
    """Columns that share their ids, end to end, with `101.0` joined to `101`."""
    ids = union_categoricals(columns)
    if not (twins := whole_number_twins(ids.categories.to_numpy())):
        return ids
    report.warnings.append(
        f"Joined {counted(len(twins), f'{what} id')} written with .0 to the same without it: "
        f"{some(list(twins))}."
    )
    return pd.Categorical(ids.map(lambda text: twins.get(text, text), na_action=None))


def _texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Stripped text, with null for the usual ways of writing that there is no value."""
    texts = pc.utf8_trim_whitespace(as_text(column))
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(_NO_VALUE)), None, texts)


def _in_blocks(
    column: pa.ChunkedArray, convert: Callable[[pa.ChunkedArray], NDArray[Any]]
) -> NDArray[np.float64]:
    """A column as numbers, converted a block at a time so that no step copies all of it."""
    numbers = np.empty(len(column))
    for start in range(0, len(column), _BLOCK_ROWS):
        numbers[start : start + _BLOCK_ROWS] = convert(column[start : start + _BLOCK_ROWS])
    return numbers


def _plain_digits(table: Table, place: int, texts: pd.Series) -> pd.Series:
    """Numbers without thousands separators and with a decimal point."""
    texts = texts.str.replace("\u2212", "-").str.replace(
        "(?<=\\d)[ '\u00a0\u202f](?=\\d{3})", "", regex=True
    )
    filled = texts.dropna()
    readings = [
        texts.str.replace(group, "").str.replace(point, ".")
        for group, point in ((",", "."), (".", ","))
        if filled.str.fullmatch(
            rf"[-+]?(\d*|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{point}\d*)?([eE][-+]?\d+)?"
        ).all()
    ]
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        row = int((readings[0].ne(readings[1]) & texts.notna()).argmax())
        raise InputError(
            f"{table.source}, {table.at([row])}: {texts[row]!r} in column {table.name_of(place)} "
            "could hold a decimal or a thousands separator. Write it with a decimal point only."
        )
    return readings[0] if readings else texts


def read_numbers(table: Table, place: int, flag: str | None = None) -> NDArray[np.float64]:
    """Numbers, with NaN for a blank cell."""
    column = table.column(place)
    try:
        numbers = _in_blocks(column, lambda block: block.cast(pa.float64(), safe=False).to_numpy())
        bad = np.isinf(numbers)
    except pa.ArrowException:
        texts = _texts(column).to_pandas()
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        if (np.isnan(numbers) & texts.notna()).any():
            numbers = pd.to_numeric(_plain_digits(table, place, texts), errors="coerce").to_numpy(
                float
            )
        bad = ~np.isfinite(numbers) & texts.notna().to_numpy()
    if bad.any():
        row = int(bad.argmax())
        advice = f" To ignore the column, pass {flag}=none." if flag else ""
        raise InputError(
            f"{table.source}, {table.at([row])}: column {table.name_of(place)} is not a number: "
            f"{str(column[row].as_py())[:40]!r}.{advice}"
        )
    return numbers


def read_times(table: Table, place: int, time_format: str | None) -> NDArray[Any]:
    """Times as numbers (dates as seconds since 1970), with NaN for a blank cell.

    Whole numbers too large for a float, such as nanoseconds, stay integers.
    """
    column = table.column(place)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _seconds(column.to_numpy())
    sample = _texts(column.drop_null()[:_BLOCK_ROWS]).drop_null()[:100]
    sample = sample if len(sample) else _texts(column).drop_null()[:100]
    numeric = pc.match_substring_regex(sample, _MOST_LIKELY_NUMBER).to_numpy()
    dotted = pc.match_substring_regex(sample, r"^\d+\.\d\d?\.\d+").to_numpy()
    if len(sample) and (time_format or (numeric & ~dotted).mean() < 0.5):
        return _dates(table, place, sample[0].as_py(), time_format)
    numbers = read_numbers(table, place, "--time_column")
    if (numbers > _LARGEST_EXACT_FLOAT).any():
        try:
            whole = _texts(column).cast(pa.int64())
        except pa.ArrowException:
            return numbers
        return whole.fill_null(pc.min(whole)).to_numpy()
    return numbers


def _seconds(dates: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _year_first(texts: pa.ChunkedArray, order: str) -> pa.ChunkedArray:
    """Dates such as 14/12/23 as 2023-12-14, with the month and the day in this order."""
    for year, century in ((r"\d{4}", ""), (r"69|[7-9]\d", "19"), (r"\d\d", "20")):
        pattern = rf"^(\d\d?)[-/.](\d\d?)[-/.]({year})\b,?"
        texts = pc.replace_substring_regex(texts, pattern, rf"{century}\3-{order}")
    return texts


def _parsed(block: pa.ChunkedArray, layouts: list[str], order: str | None) -> NDArray[np.float64]:
    """Each text in the first layout that fits it."""
    texts = (_year_first(_texts(block), order) if order else _texts(block)).to_numpy()
    times = np.full(len(texts), np.nan)
    for layout in layouts:
        left = np.isnan(times)
        dates = pd.to_datetime(texts[left], format=layout, utc=True, errors="coerce")
        times[left] = _seconds(dates.values)
    return times


def _dates(table: Table, place: int, example: str, time_format: str | None) -> NDArray[np.float64]:
    column = table.column(place)
    filled = _in_blocks(column, lambda block: _texts(block).is_valid().to_numpy()) > 0
    layouts = ["ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p"]
    orders: list[str | None] = [None]
    with warnings.catch_warnings(action="ignore"):
        if time_format:
            layouts = [time_format]
        elif re.match(r"\d\d?[-/.]\d", example):
            orders = [r"\1-\2", r"\2-\1"]
        else:  # the year comes first or the month has a name
            layouts += [guess_datetime_format(example) or "ISO8601", "mixed"]
        try:
            readings = [
                _in_blocks(column, partial(_parsed, layouts=layouts, order=o)) for o in orders
            ]
        except (ValueError, re.error) as error:
            raise InputError(f"time_format: {error}.") from None
    complete = [times for times in readings if not np.isnan(times[filled]).any()]
    if not complete:
        unread = min((np.isnan(times) & filled for times in readings), key=np.sum)
        row, problem = int(unread.argmax()), "is not a time"
    elif (unlike := (complete[0] != complete[-1]) & filled).any():
        row, problem = int(unlike.argmax()), "could have the day or the month first"
    else:
        return complete[0]
    raise InputError(
        f"{table.source}, {table.at([row])}: {str(column[row])[:40]!r} in column "
        f"{table.name_of(place)} {problem}. Give its layout, such as "
        "--time_format='%d/%m/%Y %H:%M', or pass --time_column=none."
    )
