"""A text file's bytes as UTF-8 with plain line ends, whatever it was saved as."""

import codecs
import gzip
import zlib
from pathlib import Path

import psutil
from charset_normalizer import from_bytes

from recbole_siurec.data.report import Report
from recbole_siurec.errors import InputError

MAX_LINE_BYTES = 1 << 24
_MEMORY_PER_BYTE = 8
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x80\x04\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
    b'{"': "JSON. Save it as CSV or Parquet",
    b"[{": "JSON. Save it as CSV or Parquet",
}


def _read_bytes(path: Path) -> bytes:
    """Read in pieces, so that an endless line or an oversized archive is refused early."""
    limit = psutil.virtual_memory().available // _MEMORY_PER_BYTE
    pieces, size, line_length = [], 0, 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while piece := file.read(1 << 20):
                pieces.append(piece)
                size += len(piece)
                end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
                line_length = line_length + len(piece) if end < 0 else len(piece) - end
                if line_length > MAX_LINE_BYTES:
                    line = sum(part.count(b"\n") for part in pieces) + 1
                    raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes.")
                if size > limit:
                    raise InputError(
                        f"{path}: more than {limit:,} bytes of text, which is all that this "
                        "machine's free memory can hold as a table."
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    return b"".join(pieces)


def _guess_encoding(raw: bytes) -> tuple[str, bool]:
    """The encoding, and whether it is certain."""
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return encoding, True
    start = raw[:4096]
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be", True
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError as error:
        sample = raw[max(0, raw.rfind(b"\n", 0, error.start)) :][: 1 << 16]
    else:
        return "utf-8", True
    # A detector cannot tell one-byte code pages apart on a few letters. Western text has its
    # accented letters singly; long runs of high bytes are another script.
    if b"\x01" * 4 in sample.translate(bytes(128) + b"\x01" * 128):
        best = from_bytes(sample[: sample.rfind(b"\n") + 1] or sample).best()
        if best is not None:
            return best.encoding, False
    return "latin-1" if any(byte in raw for byte in b"\x81\x8d\x8f\x90\x9d") else "cp1252", False


def read_utf8(path: Path, encoding: str | None, report: Report) -> bytes:
    raw = _read_bytes(path)
    for start, kind in _OTHER_KINDS.items():
        if raw.startswith(start):
            raise InputError(f"{path} is {kind}.")
    encoding, certain = (encoding, True) if encoding else _guess_encoding(raw)
    try:
        text = raw.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not {encoding} text. Name the encoding with --encoding."
        ) from None
    if certain:
        report.decisions.append(f"{path.name}: encoding {encoding}")
    else:
        report.warnings.append(
            f"{path.name} is not UTF-8, so the encoding {encoding} was assumed. "
            "If ids look wrong, name it with --encoding."
        )
    text = text.replace(codecs.BOM_UTF8, b"").rstrip(b"\x1a\0")
    if b"\0" in text:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(f"{path}, line {line}: a zero byte, so this is not a text file.")
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty.")
    return text
