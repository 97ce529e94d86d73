"""A file's bytes, unpacked. A file in an archive has the path ARCHIVE/NAME."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available_bytes
from recbole_siurec.wording import preview

MAX_LINE_BYTES = 1 << 24
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".lz4")
_MEMORY_PER_BYTE = 8  # What one byte of a file may take once it is a table.
_DIGEST_BYTES = 1 << 16
_START_BYTES = 4096
_PIECE_BYTES = 1 << 20
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
_HIDDEN_MEMBER = re.compile(r"(^|/)(\.[^/]|__MACOSX)")


class FileFormat(StrEnum):
    """What a file is. Each value completes the sentence "The file is ..." in a message."""

    TEXT = "text"
    PARQUET = "Parquet"
    FEATHER = "Feather"
    ARROW_STREAM = "an Arrow stream"
    WORKBOOK = "a workbook"
    JSON = "JSON"
    PICKLE = "a pickle, which is never opened"
    OTHER_ARCHIVE = "a 7z or RAR archive"
    DATABASE = "a database"
    NUMPY = "a NumPy array"
    MATRIX_MARKET = "a MatrixMarket file"
    MARKUP = "a web page or XML"


# How each format starts. Any other file is text.
_SIGNATURES = {
    FileFormat.PARQUET: rb"PAR1",
    FileFormat.FEATHER: rb"ARROW1|FEA1",
    FileFormat.ARROW_STREAM: rb"\xff\xff\xff\xff",
    FileFormat.WORKBOOK: rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    FileFormat.JSON: rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{\]]|\{\s*["}]|\[[^\]\n]*,.*\]\s*\n\s*\[)',
    FileFormat.PICKLE: rb"\x80[\x02-\x05][\x95c\]}(]",
    FileFormat.OTHER_ARCHIVE: rb"7z\xbc\xaf|Rar!\x1a",
    FileFormat.DATABASE: rb"SQLite format 3",
    FileFormat.NUMPY: rb"\x93NUMPY",
    FileFormat.MATRIX_MARKET: rb"%%MatrixMarket",
    FileFormat.MARKUP: rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)",
}
# How each compressed stream starts, and what opens it. The openers' file types have no common base
# that can `peek`.
_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    rb"\x04\x22\x4d\x18": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "lz4")),
}
_DAMAGE_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    RuntimeError,  # A zip file with a password raises this.
    pa.ArrowException,
)


class EmptyFileError(InputError):
    """A file without rows, which is no fault in a shard, a list of blocked items or a quiet day."""


def detect_format(content: bytes) -> FileFormat:
    """Recognise a file by how its unpacked `content` starts."""
    start = content[:_START_BYTES]
    for file_format, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return file_format
    return FileFormat.TEXT


def plain_name(path: Path) -> str:
    """Return the name of the file at `path` without the ending of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


def head_digest(path: Path) -> str:
    """Return a digest of a file's start, by which it is recognised under any name.

    A path that is not a plain file, such as a folder, gives the empty text.
    """
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.sha256(file.read(_DIGEST_BYTES)).hexdigest()[:16]


def check_size(path: Path | str, n_bytes: int) -> None:
    """Refuse the file or database at `path` if a table of `n_bytes` would not fit in memory."""
    limit = available_bytes() // _MEMORY_PER_BYTE
    if n_bytes > limit:
        raise InputError(
            f"{path}: more than {limit:,} bytes when unpacked, which is all that this machine's "
            "free memory can hold as a table."
        )


def enclosing_archive(path: Path) -> Path | None:
    """Return the archive that a path leads into, or None for an ordinary path."""
    return next((parent for parent in path.parents if parent.is_file()), None)


def _archive_entries(
    file: io.BufferedReader, stack: ExitStack
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield the name of each file in a zip or tar archive, and a function that opens it."""
    start = file.peek(512)
    if start.startswith(b"PK\x03\x04"):
        zipped = stack.enter_context(zipfile.ZipFile(file))
        if _WORKBOOK_MEMBERS & set(zipped.namelist()):
            return
        for info in zipped.infolist():
            if not info.is_dir():
                yield info.filename, partial(zipped.open, info)
    elif re.match(rb"ustar[\0 ]", start[257:263]) and b"\0" in start[:257]:
        tar = stack.enter_context(tarfile.open(fileobj=file, mode="r|"))  # noqa: SIM115
        for entry in tar:
            if entry.isfile():
                yield entry.name, partial(tar.extractfile, entry)


def _open_member(archive: Path, path: Path, stack: ExitStack) -> io.BufferedReader:
    """Open a file inside an archive, which stays open for as long as the stack."""
    archive_file = stack.enter_context(_open_unpacked(archive))
    for name, open_entry in _archive_entries(archive_file, stack):
        if archive / name.lstrip("/") == path:
            return open_entry()
    raise InputError(f"{archive} holds no {path.relative_to(archive)}.")


@contextmanager
def _open_unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, in an archive or not, and undo its compression. Damage is an `InputError`."""
    try:
        with ExitStack() as stack:
            if archive := enclosing_archive(path):
                file = _open_member(archive, path, stack)
            else:
                file = stack.enter_context(path.open("rb"))
            for signature, decompress in _DECOMPRESSORS.items():
                if re.match(signature, file.peek(16)):
                    file = stack.enter_context(decompress(file))
            yield file
    except _DAMAGE_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{path}: {cause}.") from None


@lru_cache(maxsize=4)
def _member_names(path: Path, _version: tuple[int, int, int]) -> list[str]:
    """Return the names in an archive. `_version` keeps a changed file from hitting the cache."""
    with _open_unpacked(path) as file, ExitStack() as stack:
        return [name.lstrip("/") for name, _ in _archive_entries(file, stack)]


def archive_members(path: Path) -> list[Path]:
    """Return the files in an archive, without a desktop's hidden ones. Any other path has none."""
    if not path.is_file():
        return []
    stat = path.stat()
    names = _member_names(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return sorted(path / name for name in names if not _HIDDEN_MEMBER.search(name))


def is_file(path: Path) -> bool:
    """Say whether a path names a file, on the disk or in an archive."""
    archive = enclosing_archive(path)
    return path in archive_members(archive) if archive else path.is_file()


def peek_format(path: Path) -> FileFormat:
    """Recognise the file at `path` without reading more than its start."""
    with _open_unpacked(path) as file:
        return detect_format(file.read(_START_BYTES))


def read_bytes(path: Path) -> bytes:
    """Return the unpacked content of the file at `path`, or of an archive's only file.

    It is read in pieces, so that an endless line or an oversized archive is refused early.
    """
    members = archive_members(path)
    if len(members) > 1:
        names = preview([member.name for member in members])
        raise InputError(f"{path} holds several files ({names}). Name one, as in {members[0]}.")
    content = io.BytesIO()
    line_length = 0
    is_text = False
    with _open_unpacked(members[0] if members else path) as file:
        while piece := file.read(_PIECE_BYTES):
            if content.tell() == 0:
                is_text = detect_format(piece) == FileFormat.TEXT
            content.write(piece)
            last_break = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
            line_length = line_length + len(piece) if last_break < 0 else len(piece) - last_break
            if is_text and line_length > MAX_LINE_BYTES:
                line = content.getvalue().count(b"\n") + 1
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes.")
            check_size(path, content.tell())
    return content.getvalue()
