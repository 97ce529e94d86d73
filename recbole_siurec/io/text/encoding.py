"""A text file's bytes as UTF-8 with plain line ends, whatever it was saved as."""

import codecs
import io
import re
from itertools import islice
from pathlib import Path

from recbole_siurec.config.text import detect_encoding
from recbole_siurec.errors import InputError
from recbole_siurec.io.files import EmptyFileError, FileFormat, detect_format, read_bytes
from recbole_siurec.io.report import ReadReport

_PIECE_BYTES = 1 << 20
_MAX_BYTES_TO_INSPECT = 1 << 24
_SAMPLE_LINES = 1000
_END_OF_FILE_MARKS = b"\x1a\0"


def read_utf8(path: Path, encoding: str | None, report: ReadReport) -> bytes:
    """Read the file at `path`, which must be text. `as_utf8` explains the other arguments."""
    raw = read_bytes(path)
    file_format = detect_format(raw)
    if file_format != FileFormat.TEXT:
        raise InputError(f"{path} is {file_format}. Save it as plain text or CSV.")
    return as_utf8(path, raw, encoding, report)


def as_utf8(path: Path, raw: bytes, encoding: str | None, report: ReadReport) -> bytes:
    """Convert a text file's content to UTF-8 in which every line ends with one line feed.

    Args:
        path: The file, for messages.
        raw: Its content.
        encoding: The user's choice. Without one, the encoding is detected.
        report: Is told the encoding, and warned if that was only assumed.

    Raises:
        InputError: The content is empty, or not text in that encoding.
    """
    codec = codecs.lookup(encoding or detect_encoding(_sample_for_detection(raw))).name
    is_assumed = not encoding and not codec.startswith("utf")
    if is_assumed:
        _refuse_damaged_utf8(path, raw)
    text = _recode(path, raw, codec)
    if is_assumed:
        report.warnings.append(
            f"{path.name} is not UTF-8, so the encoding {codec} was assumed. "
            "If ids look wrong, name it with --encoding."
        )
    else:
        report.decisions.append(f"{path.name}: encoding {codec}")

    text = text.replace(codecs.BOM_UTF8, b"").rstrip(_END_OF_FILE_MARKS)
    if b"\0" in text:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(
            f"{path}, line {line}: a zero byte, so this is not a text file, or it is one that "
            "needs --encoding=utf-16-le."
        )
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text.startswith(b"```"):  # It was copied with its Markdown fence.
        text = re.sub(rb"(?m)^```\w*$", b"", text)
    if not text or text.isspace():
        raise EmptyFileError(f"{path}: the file is empty.")
    return text if text.endswith(b"\n") else text + b"\n"


def _sample_for_detection(raw: bytes) -> bytes:
    """Cut a large file down to lines that tell encodings apart. Decoded, it may quadruple."""
    if len(raw) <= _MAX_BYTES_TO_INSPECT or b"\0" in raw or raw.isascii():
        return raw
    not_ascii = (line for line in io.BytesIO(raw) if not line.isascii())
    return b"".join(islice(not_ascii, _SAMPLE_LINES))


def _recode(path: Path, raw: bytes, encoding: str) -> bytes:
    """Convert to UTF-8 a piece at a time. An error names the line that does not decode."""
    decoder = codecs.getincrementaldecoder(encoding)()
    text = io.BytesIO()
    try:
        for start in range(0, len(raw), _PIECE_BYTES):
            stop = start + _PIECE_BYTES
            text.write(decoder.decode(raw[start:stop], stop >= len(raw)).encode())
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line = text.getvalue().count(b"\n") + before.count(b"\n") + 1
        raise InputError(
            f"{path}, line {line}: not {encoding} text. Name the encoding with --encoding."
        ) from None
    return text.getvalue()


def _refuse_damaged_utf8(path: Path, raw: bytes) -> None:
    """Refuse UTF-8 with a few other lines, since any other encoding would garble all the rest."""
    not_ascii = (line for line in io.BytesIO(raw) if not line.isascii())
    sample = list(islice(not_ascii, _SAMPLE_LINES))
    n_not_utf8 = sum(line.decode(errors="ignore").encode() != line for line in sample)
    if n_not_utf8 < len(sample) / 2:
        _recode(path, raw, "utf-8")  # This raises the error that names the line.
