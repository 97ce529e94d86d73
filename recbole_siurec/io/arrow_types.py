"""Arrow's many column types, brought down to the few that it computes with, or to text."""

import uuid
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

# The usual ways of writing that a cell has no value, in lower case.
NO_VALUE = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"),
    *("undefined", "(null)", "(none)", "(not set)"),
)
_SIMPLER_TYPES = {"halffloat": pa.float32(), "string_view": pa.string()}
_UUID_BYTES = 16


def simplify_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column in a type that Arrow computes with. Bytes and decimals become text."""
    dtype = column.type
    if isinstance(dtype, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], dtype.storage_type)
        if "uuid" in dtype.extension_name:
            return _spell_bytes(storage, _as_uuid)
        return simplify_type(storage)
    if pa.types.is_dictionary(dtype):
        return simplify_type(column.cast(dtype.value_type))
    if pa.types.is_decimal(dtype):
        # This is a database's NUMERIC, in which 123.000000000 is the id 123.
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"^0E[-+]\d+$", "0")
        return pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if "binary" in str(dtype) and not pa.types.is_nested(dtype):
        try:
            return column.cast(pa.large_binary()).cast(pa.string())
        except pa.ArrowInvalid:  # The bytes are not UTF-8.
            return _spell_bytes(column, _as_uuid_or_hex)
    simpler = _SIMPLER_TYPES.get(str(dtype))
    return column.cast(simpler) if simpler else column


def _as_uuid(raw: bytes) -> str:
    return str(uuid.UUID(bytes=raw))


def _as_uuid_or_hex(raw: bytes) -> str:
    return _as_uuid(raw) if len(raw) == _UUID_BYTES else raw.hex()


def _spell_bytes(column: pa.ChunkedArray, spell: Callable[[bytes], str]) -> pa.ChunkedArray:
    """Return a column of bytes as text, calling `spell` once for each distinct value."""
    encoded = column.cast(pa.large_binary()).dictionary_encode().combine_chunks()
    texts = pa.array(map(spell, encoded.dictionary.to_pylist()), pa.string())
    return pa.chunked_array([texts.take(encoded.indices)])


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column as text, in which a missing value is the empty text.

    Floats that are all whole are written without `.0`, because pandas turns a column of whole
    numbers into floats as soon as one value is missing.
    """
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.is_finite(column))
        if pc.all(is_whole).as_py():
            encoded = column.dictionary_encode().combine_chunks()
            digits = pa.array(str(int(number)) for number in encoded.dictionary.to_pylist())
            column = pa.chunked_array([digits.take(encoded.indices)])
    return column.cast(pa.string()).fill_null("")


def as_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column as stripped text, with null wherever a cell says that it has no value."""
    texts = pc.utf8_trim_whitespace(as_text(column))
    has_no_value = pc.is_in(pc.ascii_lower(texts), pa.array(NO_VALUE))
    return pc.if_else(has_no_value, None, texts)
