"""A text file's bytes as UTF-8 with plain line ends, whatever it was saved as."""

import codecs
import io
import re
from itertools import islice
from pathlib import Path

from recbole_siurec.config.text import encoding_of
from recbole_siurec.errors import InputError
from recbole_siurec.io.files import EmptyFileError, kind_of, read_bytes
from recbole_siurec.io.report import Report

_PIECE_BYTES = 1 << 20
_TELLING_LINES = 1000


def read_utf8(path: Path, encoding: str | None, report: Report) -> bytes:
    raw = read_bytes(path)
    if (kind := kind_of(raw)) != "text":
        raise InputError(f"{path} is {kind}. Save it as plain text or CSV.")
    return as_utf8(path, raw, encoding, report)


def _telling_part(raw: bytes) -> bytes:
    """Of a large file, the lines that tell encodings apart: decoded whole, it may quadruple."""
    if len(raw) <= 16 * _PIECE_BYTES or b"\0" in raw or raw.isascii():
        return raw
    return b"".join(
        islice((line for line in io.BytesIO(raw) if not line.isascii()), _TELLING_LINES)
    )


def _recoded(path: Path, raw: bytes, encoding: str) -> bytes:
    decoder, text = codecs.getincrementaldecoder(encoding)(), io.BytesIO()
    try:
        for end in range(_PIECE_BYTES, len(raw) + _PIECE_BYTES, _PIECE_BYTES):
            text.write(decoder.decode(raw[end - _PIECE_BYTES : end], end >= len(raw)).encode())
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line = text.getvalue().count(b"\n") + before.count(b"\n") + 1
        raise InputError(
            f"{path}, line {line}: not {encoding} text. Name the encoding with --encoding."
        ) from None
    return text.getvalue()


def _refuse_damaged_utf8(path: Path, raw: bytes) -> None:
    """Refuse UTF-8 with a few other lines, since any other encoding would garble all the rest."""
    lines = enumerate(io.BytesIO(raw), 1)
    telling = list(islice(((n, line) for n, line in lines if not line.isascii()), _TELLING_LINES))
    others = [n for n, line in telling if line.decode(errors="ignore").encode() != line]
    if 2 * len(others) < len(telling):
        _recoded(path, raw, "utf-8")  # which names the line


def as_utf8(path: Path, raw: bytes, encoding: str | None, report: Report) -> bytes:
    used = codecs.lookup(encoding or encoding_of(_telling_part(raw))).name
    if not encoding and not used.startswith("utf"):
        _refuse_damaged_utf8(path, raw)
    text = _recoded(path, raw, used)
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
    if text.startswith(b"```"):  # copied with its Markdown fence
        text = re.sub(rb"(?m)^```\w*$", b"", text)
    if not text or text.isspace():
        raise EmptyFileError(f"{path}: the file is empty.")
    return text if text.endswith(b"\n") else text + b"\n"
