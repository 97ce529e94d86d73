"""A text file's bytes as UTF-8 with plain line ends, whatever it was saved as."""

import codecs
import gzip
import io
import zlib
from pathlib import Path

import psutil

from recbole_siurec.config.text import encoding_of
from recbole_siurec.data.report import Report
from recbole_siurec.errors import InputError

MAX_LINE_BYTES = 1 << 24
_MEMORY_PER_BYTE = 8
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
    content, line_length = io.BytesIO(), 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while piece := file.read(1 << 20):
                content.write(piece)
                end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
                line_length = line_length + len(piece) if end < 0 else len(piece) - end
                if line_length > MAX_LINE_BYTES:
                    line = content.getvalue().count(b"\n") + 1
                    raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes.")
                if content.tell() > limit:
                    raise InputError(
                        f"{path}: more than {limit:,} bytes of text, which is all that this "
                        "machine's free memory can hold as a table."
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    return content.getvalue()


def read_utf8(path: Path, encoding: str | None, report: Report) -> bytes:
    raw = _read_bytes(path)
    for start, kind in _OTHER_KINDS.items():
        if raw.startswith(start):
            raise InputError(f"{path} is {kind}.")
    used = codecs.lookup(encoding or encoding_of(raw)).name
    try:
        text = raw if used == "utf-8" and raw.isascii() else raw.decode(used).encode()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not {used} text. Name the encoding with --encoding."
        ) from None
    if encoding or used.startswith("utf"):
        report.decisions.append(f"{path.name}: encoding {used}")
    else:
        report.warnings.append(
            f"{path.name} is not UTF-8, so the encoding {used} was assumed. "
            "If ids look wrong, name it with --encoding."
        )
    text = text.replace(codecs.BOM_UTF8, b"").rstrip(b"\x1a\0")
    if b"\0" in text:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(
            f"{path}, line {line}: a zero byte, so this is not a text file, or it is one that "
            "needs --encoding=utf-16-le."
        )
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty.")
    return text if text.endswith(b"\n") else text + b"\n"
