"""A column's cells as ids or numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from recbole_siurec.errors import InputError
from recbole_siurec.io.columns import Table, as_text, as_values
from recbole_siurec.io.report import Report
from recbole_siurec.io.spellings import WHOLE_NUMBER_WITH_ZEROS, plain_spelling
from recbole_siurec.io.spreadsheets import from_spreadsheet_text
from recbole_siurec.wording import pluralise, preview

PADDING = "[PAD]"
MAX_ID_LENGTH = 1000
_BLOCK_ROWS = 1 << 16


def _texts(table: Table, place: int, expected: str) -> pa.ChunkedArray:
    try:
        return as_text(table.column(place))
    except pa.ArrowException:
        name, kind = table.name_of(place), table.column(place).type
        raise InputError(f"{table.source}: column {name} holds {kind}, not {expected}.") from None


def read_ids(table: Table, place: int, report: Report) -> NDArray[np.object_]:
    """Ids as stripped text; a blank cell is the empty text."""
    return np.asarray(code_ids(table, place, report))


def code_ids(table: Table, place: int, report: Report) -> pd.Categorical:
    """The same ids, each held once."""
    name = table.name_of(place)
    encoded = _texts(table, place, "single ids").dictionary_encode().combine_chunks()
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
            f"{table.label}: stripped the spaces around {pluralise(rows.sum(), 'id')} in "
            f"column {name} ({table.at(rows)})."
        )
    merged = ids.dictionary_encode()
    distinct = pd.Index(merged.dictionary.to_numpy(zero_copy_only=False), object)
    return pd.Categorical.from_codes(merged.indices.to_numpy()[codes], distinct)


def _plain_spellings(ids: NDArray[np.object_]) -> NDArray[np.object_]:
    texts = pa.array(ids, pa.large_string())
    may_differ = pc.match_substring_regex(texts, r"\.0+$|@|[^\x00-\x7f]")
    rows = may_differ.to_numpy(zero_copy_only=False)
    plain = np.array(ids, object)
    plain[rows] = list(map(plain_spelling, plain[rows]))
    return plain


def spelt_as_in(known: NDArray[np.object_], ids: NDArray[np.object_]) -> NDArray[np.object_]:
    """Return ids from another file, each spelt as among the `known` if it has a twin there.

    Twins are `101.0` and `101`, two Unicode spellings of one text, and an e-mail in two cases.
    An id may also have the apostrophe that guards it in our own CSV files.
    """
    ids = np.array(ids, object)
    is_unknown = ~pd.Index(ids).isin(known)
    if is_unknown.any():
        spellings = dict(zip(_plain_spellings(known), known, strict=True))
        unknown = ids[is_unknown]
        bare = np.array(list(map(from_spreadsheet_text, unknown)), object)
        pairs = zip(_plain_spellings(bare), unknown, strict=True)
        ids[is_unknown] = [spellings.get(plain, text) for plain, text in pairs]
    return ids


def as_whole_numbers(ids: pd.Categorical) -> pd.Categorical:
    """Return ids that are all written like `17850.0` as the whole numbers that they were."""
    texts = pa.array(ids.categories, pa.large_string())
    if not pc.all(pc.match_substring_regex(texts, f"^$|{WHOLE_NUMBER_WITH_ZEROS}")).as_py():
        return ids
    plain = pc.replace_substring_regex(texts, WHOLE_NUMBER_WITH_ZEROS, r"\1")
    codes, distinct = pd.factorize(plain.to_numpy(zero_copy_only=False))
    return pd.Categorical.from_codes(codes[ids.codes], distinct)


def join_twins(columns: list[pd.Categorical], what: str, report: Report) -> pd.Categorical:
    """Return columns that share their ids end to end, with twins joined in their plain spelling."""
    ids = union_categoricals(columns)
    texts = ids.categories.to_numpy()
    plain = _plain_spellings(texts)
    is_changed = plain != texts
    if is_changed.any():
        is_changed &= pd.Index(plain).duplicated(keep=False)
    if not is_changed.any():
        return ids
    report.warnings.append(
        f"Joined {pluralise(is_changed.sum(), f'{what} id')} to the same in another spelling: "
        f"{preview([ascii(text[:40]) for text in texts[is_changed]])}."
    )
    codes, joined = pd.factorize(np.where(is_changed, plain, texts))
    return pd.Categorical.from_codes(codes[ids.codes], joined)


def in_blocks(
    column: pa.ChunkedArray, convert: Callable[[pa.ChunkedArray], NDArray[Any]]
) -> NDArray[np.float64]:
    """A column as numbers, converted a block at a time so that no step copies all of it."""
    numbers = np.empty(len(column))
    for start in range(0, len(column), _BLOCK_ROWS):
        numbers[start : start + _BLOCK_ROWS] = convert(column[start : start + _BLOCK_ROWS])
    return numbers


def _plain_digits(table: Table, place: int, texts: pd.Series, codes: NDArray[Any]) -> pd.Series:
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
        code = int((readings[0].ne(readings[1]) & texts.notna()).argmax())
        row = int((codes == code).argmax())
        raise InputError(
            f"{table.source}, {table.at([row])}: {texts[code]!r} in column {table.name_of(place)} "
            "could hold a decimal or a thousands separator. Write it with a decimal point only."
        )
    return readings[0] if readings else texts


def _floats(block: pa.ChunkedArray) -> NDArray[np.float64]:
    try:
        return block.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:  # blanks or spaces
        return as_values(block).cast(pa.float64()).to_numpy()


def read_numbers(table: Table, place: int, flag: str | None = None) -> NDArray[np.float64]:
    """Numbers, with NaN for a blank cell."""
    column = table.column(place)
    try:
        numbers = in_blocks(column, _floats)
        bad = np.isinf(numbers)
    except pa.ArrowException:  # written as in some country, or no numbers at all
        coded = _texts(table, place, "numbers").dictionary_encode().combine_chunks()
        codes, texts = coded.indices.to_numpy(), as_values(coded.dictionary).to_pandas()
        plain = _plain_digits(table, place, texts, codes)
        distinct = pd.to_numeric(plain, errors="coerce").to_numpy(float)
        numbers, bad = distinct[codes], (~np.isfinite(distinct) & texts.notna().to_numpy())[codes]
    if bad.any():
        row = int(bad.argmax())
        advice = f" To ignore the column, pass {flag}=none." if flag else ""
        raise InputError(
            f"{table.source}, {table.at([row])}: column {table.name_of(place)} is not a number: "
            f"{str(column[row].as_py())[:40]!r}.{advice}"
        )
    return numbers


def read_field(table: Table, place: int, kind: str, separator: str) -> NDArray[Any]:
    """A column as one of RecBole's types. A blank token is None."""
    if kind == "float":
        return read_numbers(table, place)
    texts = _texts(table, place, "single values").to_numpy()
    if kind == "token":
        texts[texts == ""] = None
        return texts
    sequences = np.empty(len(texts), object)
    for row, text in enumerate(texts):
        try:
            parts = list(filter(None, text.split(separator)))
            sequences[row] = np.array(parts, str if kind == "token_seq" else float)
        except ValueError:
            raise InputError(
                f"{table.source}, {table.at([row])}: column {table.name_of(place)} is not a list "
                f"of numbers: {text[:40]!r}."
            ) from None
    return sequences
