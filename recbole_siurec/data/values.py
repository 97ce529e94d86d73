"""A column's cells as ids, numbers or times."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.table import Table
from recbole_siurec.errors import InputError

PADDING = "[PAD]"
MAX_ID_LENGTH = 1000
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
_LARGEST_EXACT_FLOAT = 2**53
_MOST_LIKELY_NUMBER = r"^\s*[-+]?[\d.,' \x{a0}\x{202f}]+([eE][-+]?\d+)?\s*$"


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):  # whole numbers turn float beside a missing value
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.is_finite(column))).as_py():
            column = column.cast(pa.int64(), safe=False)
    return column.cast(pa.large_string()).fill_null("")


def read_ids(table: Table, place: int, report: Report) -> NDArray[np.object_]:
    """Ids as stripped text; a blank cell is the empty text."""
    name = table.name_of(place)
    try:
        encoded = as_text(table.column(place)).dictionary_encode()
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
    return ids.to_numpy(zero_copy_only=False)[codes]


def whole_number_twins(ids: NDArray[np.object_]) -> dict[str, str]:
    """Among distinct ids, each `101.0` whose `101` occurs too: a spreadsheet's doing."""
    candidates = [text for text in ids if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text)]
    known = set(ids) if candidates else set()
    return {text: text[:-2] for text in candidates if text[:-2] in known}


def join_twins(
    columns: list[NDArray[np.object_]], what: str, report: Report
) -> list[NDArray[np.object_]]:
    """Join `101.0` to `101` across columns that share their ids."""
    twins = whole_number_twins(pd.unique(np.concatenate(columns)))
    if not twins:
        return columns
    report.warnings.append(
        f"Joined {counted(len(twins), f'{what} id')} written with .0 to the same without it: "
        f"{some(list(twins))}."
    )
    return [np.array([twins.get(text, text) for text in column], object) for column in columns]


def _texts(column: pa.Array) -> pa.Array:
    """Stripped text, with null for the usual ways of writing that there is no value."""
    texts = pc.utf8_trim_whitespace(as_text(column))
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(_NO_VALUE)), None, texts)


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
        numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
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
        return _seconds(pd.to_datetime(column.to_pandas(), utc=True))
    texts = _texts(column)
    sample = texts.drop_null()[:100]
    numeric = pc.match_substring_regex(sample, _MOST_LIKELY_NUMBER).to_numpy(zero_copy_only=False)
    dotted = pc.match_substring_regex(sample, r"^\d+\.\d\d?\.\d+").to_numpy(zero_copy_only=False)
    if time_format or (len(sample) and (numeric & ~dotted).mean() < 0.5):
        return _seconds(_dates(table, place, texts.to_pandas(), time_format))
    numbers = read_numbers(table, place, "--time_column")
    if (np.abs(numbers) > _LARGEST_EXACT_FLOAT).any():
        try:
            whole = texts.cast(pa.int64())
        except pa.ArrowException:
            return numbers
        return whole.fill_null(pc.min(whole)).to_numpy()
    return numbers


def _seconds(dates: pd.Series) -> NDArray[np.float64]:
    return ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy(float)


def _dates(table: Table, place: int, texts: pd.Series, time_format: str | None) -> pd.Series:
    def parsed(layout: str, **options: Any) -> pd.Series:
        try:
            return pd.to_datetime(texts, format=layout, utc=True, errors="coerce", **options)
        except (ValueError, re.error) as error:
            raise InputError(f"time_format: {error}.") from None

    first = texts.dropna().iloc[0] if texts.notna().any() else ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if time_format:
            readings = [parsed(time_format)]
        elif re.match(r"\d{4}\D", first):
            readings = [parsed("ISO8601")]
        else:
            layouts = {guess_datetime_format(first, dayfirst=day) for day in (False, True)}
            readings = [parsed(layout) for layout in sorted(filter(None, layouts))]
            readings += [parsed(layout) for layout in _short_year_layouts(first)]
        complete = [dates for dates in readings if dates.notna().sum() == texts.notna().sum()]
        if not complete and not time_format and not re.match(r"\d\d?[-/.]\d", first):
            readings = [parsed("mixed")]  # the year comes first or the month has a name
            complete = [dates for dates in readings if dates.notna().sum() == texts.notna().sum()]
    advice = "Give its layout, such as --time_format='%d/%m/%Y %H:%M', or pass --time_column=none."
    if not complete:
        best = max(readings, key=pd.Series.count, default=pd.Series(pd.NaT, texts.index))
        row, problem = int((best.isna() & texts.notna()).argmax()), "is not a time"
    elif any(not dates.equals(complete[0]) for dates in complete):
        row = int((complete[0].ne(complete[-1]) & texts.notna()).argmax())
        problem = "could have the day or the month first"
    else:
        return complete[0]
    raise InputError(
        f"{table.source}, {table.at([row])}: {texts[row][:40]!r} in column {table.name_of(place)} "
        f"{problem}. {advice}"
    )


def _short_year_layouts(example: str) -> list[str]:
    """The layouts of 14/12/23 and of a 12-hour clock, for which pandas offers no guess."""
    match = re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})( \d\d?:\d\d(:\d\d)?( [AP]M)?)?", example)
    if not match:
        return []
    mark, year, clock, seconds, half = match.groups()
    time = (
        f" {'%I' if half else '%H'}:%M{':%S' * bool(seconds)}{' %p' * bool(half)}" if clock else ""
    )
    return [
        mark.join([*order, "%y" if len(year) == 2 else "%Y"]) + time
        for order in (("%m", "%d"), ("%d", "%m"))
    ]
