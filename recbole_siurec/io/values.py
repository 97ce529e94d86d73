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
from recbole_siurec.io.arrow_types import as_text, as_values
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.spellings import WHOLE_NUMBER_WITH_ZEROS, plain_spelling
from recbole_siurec.io.spreadsheets import from_spreadsheet_text
from recbole_siurec.io.table import Table
from recbole_siurec.wording import pluralise, preview

PADDING = "[PAD]"
MAX_ID_LENGTH = 1000
_BLOCK_ROWS = 1 << 16
_MINUS_SIGN = "\u2212"
_SPACE_BETWEEN_THOUSANDS = "(?<=\\d)[ '\u00a0\u202f](?=\\d{3})"


def _read_texts(table: Table, index: int, expected: str) -> pa.ChunkedArray:
    """Return a column as text, or refuse one of lists or records, which are not `expected`."""
    try:
        return as_text(table.column(index))
    except pa.ArrowException:
        name = table.name_of(index)
        dtype = table.column(index).type
        raise InputError(f"{table.source}: column {name} holds {dtype}, not {expected}.") from None


def read_ids(table: Table, index: int, report: ReadReport) -> NDArray[np.object_]:
    """Return what `encode_ids` does for the same arguments, as one text for each row."""
    return np.asarray(encode_ids(table, index, report))


def encode_ids(table: Table, index: int, report: ReadReport) -> pd.Categorical:
    """Return a column's ids as stripped text, each distinct one held once.

    Args:
        table: The table.
        index: The column.
        report: Is warned of ids that had spaces around them.

    Returns:
        An id for each row. A blank cell is the empty text.
    """
    name = table.name_of(index)
    encoded = _read_texts(table, index, "single ids").dictionary_encode().combine_chunks()
    codes = encoded.indices.to_numpy()
    ids = pc.utf8_trim_whitespace(encoded.dictionary)

    def rows_where(id_condition: pa.Array) -> NDArray[np.bool_]:
        return id_condition.to_numpy(zero_copy_only=False)[codes]

    is_reserved = rows_where(pc.equal(ids, PADDING))
    if is_reserved.any():
        raise InputError(
            f"{table.source}, {table.describe_rows(is_reserved)}: the id {PADDING} is reserved by "
            "RecBole."
        )
    is_too_long = rows_where(pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH))
    if is_too_long.any():
        raise InputError(
            f"{table.source}, {table.describe_rows(is_too_long)}: an id in column {name} has more "
            f"than {MAX_ID_LENGTH:,} characters."
        )
    had_spaces = rows_where(pc.not_equal(ids, encoded.dictionary))
    if had_spaces.any():
        report.warnings.append(
            f"{table.label}: stripped the spaces around {pluralise(had_spaces.sum(), 'id')} in "
            f"column {name} ({table.describe_rows(had_spaces)})."
        )
    # Stripping may have made two ids the same.
    merged = ids.dictionary_encode()
    distinct = pd.Index(merged.dictionary.to_numpy(zero_copy_only=False), object)
    return pd.Categorical.from_codes(merged.indices.to_numpy()[codes], distinct)


def _plain_spellings(ids: NDArray[np.object_]) -> NDArray[np.object_]:
    """Apply `plain_spelling` to many ids. Python sees only those that it could change."""
    texts = pa.array(ids, pa.large_string())
    may_differ = pc.match_substring_regex(texts, r"\.0+$|@|[^\x00-\x7f]")
    rows = may_differ.to_numpy(zero_copy_only=False)
    plain = np.array(ids, object)
    plain[rows] = list(map(plain_spelling, plain[rows]))
    return plain


def match_spellings(known: NDArray[np.object_], ids: NDArray[np.object_]) -> NDArray[np.object_]:
    """Return `ids` from another file, each spelt as among the `known` if it is there at all.

    One id may be spelt `101.0` and `101`, in two forms of Unicode, or as an e-mail in two cases.
    It may also have the apostrophe that guards it in our own CSV files.
    """
    ids = np.array(ids, object)
    is_unknown = ~pd.Index(ids).isin(known)
    if is_unknown.any():
        known_by_plain = dict(zip(_plain_spellings(known), known, strict=True))
        unknown = ids[is_unknown]
        unguarded = np.array(list(map(from_spreadsheet_text, unknown)), object)
        pairs = zip(_plain_spellings(unguarded), unknown, strict=True)
        ids[is_unknown] = [known_by_plain.get(plain, text) for plain, text in pairs]
    return ids


def as_whole_numbers(ids: pd.Categorical) -> pd.Categorical:
    """Return ids that are all written like `17850.0` as the whole numbers that they were."""
    texts = pa.array(ids.categories, pa.large_string())
    if not pc.all(pc.match_substring_regex(texts, f"^$|{WHOLE_NUMBER_WITH_ZEROS}")).as_py():
        return ids
    plain = pc.replace_substring_regex(texts, WHOLE_NUMBER_WITH_ZEROS, r"\1")
    codes, distinct = pd.factorize(plain.to_numpy(zero_copy_only=False))
    return pd.Categorical.from_codes(codes[ids.codes], distinct)


def merge_spellings(columns: list[pd.Categorical], what: str, report: ReadReport) -> pd.Categorical:
    """Put columns of ids end to end, and give an id that has several spellings its plain one.

    Args:
        columns: Columns that share their ids, such as the users of three splits.
        what: What the ids are of, such as `user`, for the warning.
        report: Is warned of the ids that were joined.
    """
    ids = union_categoricals(columns)
    texts = ids.categories.to_numpy()
    plain = _plain_spellings(texts)
    is_changed = plain != texts
    if is_changed.any():
        # An id with only one spelling keeps it.
        is_changed &= pd.Index(plain).duplicated(keep=False)
    if not is_changed.any():
        return ids
    report.warnings.append(
        f"Joined {pluralise(is_changed.sum(), f'{what} id')} to the same in another spelling: "
        f"{preview([ascii(text[:40]) for text in texts[is_changed]])}."
    )
    codes, merged = pd.factorize(np.where(is_changed, plain, texts))
    return pd.Categorical.from_codes(codes[ids.codes], merged)


def convert_in_blocks(
    column: pa.ChunkedArray, convert: Callable[[pa.ChunkedArray], NDArray[Any]]
) -> NDArray[np.float64]:
    """Turn a column into numbers with `convert`, a block at a time, so that none copies it all."""
    numbers = np.empty(len(column))
    for start in range(0, len(column), _BLOCK_ROWS):
        numbers[start : start + _BLOCK_ROWS] = convert(column[start : start + _BLOCK_ROWS])
    return numbers


def _number_pattern(thousands: str, point: str) -> str:
    return rf"[-+]?(\d*|[1-9]\d{{0,2}}(\{thousands}\d{{3}})+)(\{point}\d*)?([eE][-+]?\d+)?"


def _normalise_digits(
    table: Table, index: int, texts: pd.Series, codes: NDArray[np.integer]
) -> pd.Series:
    """Rewrite a column's distinct `texts` without thousands separators and with a decimal point.

    `codes` gives each row's text, so that an ambiguous number can be pointed at.
    """
    texts = texts.str.replace(_MINUS_SIGN, "-")
    texts = texts.str.replace(_SPACE_BETWEEN_THOUSANDS, "", regex=True)
    filled = texts.dropna()
    readings = [
        texts.str.replace(thousands, "").str.replace(point, ".")
        for thousands, point in ((",", "."), (".", ","))
        if filled.str.fullmatch(_number_pattern(thousands, point)).all()
    ]
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        code = int((readings[0].ne(readings[1]) & texts.notna()).argmax())
        row = int((codes == code).argmax())
        raise InputError(
            f"{table.source}, {table.describe_rows([row])}: {texts[code]!r} in column "
            f"{table.name_of(index)} could hold a decimal or a thousands separator. Write it with "
            "a decimal point only."
        )
    return readings[0] if readings else texts


def _cast_to_floats(block: pa.ChunkedArray) -> NDArray[np.float64]:
    try:
        return block.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:  # Some cells are blank, or have spaces around them.
        return as_values(block).cast(pa.float64()).to_numpy()


def _parse_local_numbers(table: Table, index: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Parse numbers such as `1.234,5`. Return them, and which filled cells are no number."""
    encoded = _read_texts(table, index, "numbers").dictionary_encode().combine_chunks()
    codes = encoded.indices.to_numpy()
    texts = as_values(encoded.dictionary).to_pandas()
    plain = _normalise_digits(table, index, texts, codes)
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    is_bad = ~np.isfinite(numbers) & texts.notna().to_numpy()
    return numbers[codes], is_bad[codes]


def read_numbers(table: Table, index: int, flag: str | None = None) -> NDArray[np.float64]:
    """Return a column as numbers, with NaN for a blank cell.

    Args:
        table: The table.
        index: The column.
        flag: The flag with which the user can ignore the column, for the error.

    Raises:
        InputError: A filled cell is not a finite number.
    """
    column = table.column(index)
    try:
        numbers = convert_in_blocks(column, _cast_to_floats)
        is_bad = np.isinf(numbers)
    except pa.ArrowException:
        numbers, is_bad = _parse_local_numbers(table, index)
    if is_bad.any():
        row = int(is_bad.argmax())
        advice = f" To ignore the column, pass {flag}=none." if flag else ""
        raise InputError(
            f"{table.source}, {table.describe_rows([row])}: column {table.name_of(index)} is not "
            f"a number: {str(column[row].as_py())[:40]!r}.{advice}"
        )
    return numbers


def read_field(table: Table, index: int, field_type: str, separator: str) -> NDArray[Any]:
    """Return a column as one of RecBole's types.

    Args:
        table: The table.
        index: The column.
        field_type: `token`, `float`, `token_seq` or `float_seq`.
        separator: What stands between the elements of a sequence.

    Returns:
        A value for each row. A blank token is None, and a sequence is an array.
    """
    if field_type == "float":
        return read_numbers(table, index)
    texts = _read_texts(table, index, "single values").to_numpy()
    if field_type == "token":
        texts[texts == ""] = None
        return texts
    element_type = str if field_type == "token_seq" else float
    sequences = np.empty(len(texts), object)
    for row, text in enumerate(texts):
        try:
            elements = list(filter(None, text.split(separator)))
            sequences[row] = np.array(elements, element_type)
        except ValueError:
            raise InputError(
                f"{table.source}, {table.describe_rows([row])}: column {table.name_of(index)} is "
                f"not a list of numbers: {text[:40]!r}."
            ) from None
    return sequences
