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
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available
from recbole_siurec.wording import preview

MAX_LINE_BYTES = 1 << 24
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".lz4")
_MEMORY_PER_BYTE = 8
_HEAD_BYTES = 1 << 16
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    rb"\x04\x22\x4d\x18": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "lz4")),
}
# How each kind of file starts. Any other is text.
_KINDS = {
    "Parquet": rb"PAR1",
    "Feather": rb"ARROW1|FEA1",
    "an Arrow stream": rb"\xff\xff\xff\xff",
    "a workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{\]]|\{\s*["}]|\[[^\]\n]*,.*\]\s*\n\s*\[)',
    "a pickle, which is never opened": rb"\x80[\x02-\x05][\x95c\]}(]",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a database": rb"SQLite format 3",
    "a NumPy array": rb"\x93NUMPY",
    "a MatrixMarket file": rb"%%MatrixMarket",
    "a web page or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)",
}
_DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
    *(RuntimeError, pa.ArrowException),  # a zip file with a password raises the first
)


class EmptyFileError(InputError):
    """A file without rows, which is no fault in a shard, a list of blocked items or a quiet day."""


def kind_of(start: bytes) -> str:
    return next((kind for kind, mark in _KINDS.items() if re.match(mark, start[:4096])), "text")


def plain_name(path: Path) -> str:
    """The file's name without the ending of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


def head_digest(path: Path) -> str:
    """Knows a file again under any name, by how it starts. Empty for what is no plain file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.sha256(file.read(_HEAD_BYTES)).hexdigest()[:16]


def check_size(path: Path, size: int) -> None:
    if size > (limit := available() // _MEMORY_PER_BYTE):
        raise InputError(
            f"{path}: more than {limit:,} bytes when unpacked, which is all that this machine's "
            "free memory can hold as a table."
        )


def archive_of(path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent.is_file()), None)


def _entries(file: Any, stack: ExitStack) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The name of each file in an archive, and how to open it."""
    start = file.peek(512)
    if start.startswith(b"PK\x03\x04"):
        packed = stack.enter_context(zipfile.ZipFile(file))
        if not {"[Content_Types].xml", "content.xml"} & set(packed.namelist()):  # workbooks' parts
            for info in packed.infolist():
                if not info.is_dir():
                    yield info.filename, partial(packed.open, info)
    elif re.match(rb"ustar[\0 ]", start[257:263]) and b"\0" in start[:257]:
        tape = stack.enter_context(tarfile.open(fileobj=file, mode="r|"))  # noqa: SIM115
        for entry in tape:
            if entry.isfile():
                yield entry.name, partial(tape.extractfile, entry)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with ExitStack() as stack:
            if archive := archive_of(path):
                entries = _entries(stack.enter_context(_opened(archive)), stack)
                found = (how for name, how in entries if archive / name.lstrip("/") == path)
                if (opener := next(found, None)) is None:
                    raise InputError(f"{archive} holds no {path.relative_to(archive)}.")
                file = opener()
            else:
                file = stack.enter_context(path.open("rb"))
            for mark, unpacker in _UNPACKERS.items():
                if re.match(mark, file.peek(16)):
                    file = stack.enter_context(unpacker(file))
            yield file
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{path}: {cause}.") from None


@lru_cache(maxsize=4)
def _names_in(path: Path, _version: tuple[int, int, int]) -> list[str]:
    with _opened(path) as file, ExitStack() as stack:
        return [name.lstrip("/") for name, _ in _entries(file, stack)]


def members(path: Path) -> list[Path]:
    """The files in an archive, without a desktop's hidden ones. Any other path has none."""
    if not path.is_file():
        return []
    state = path.stat()
    names = _names_in(path, (state.st_ino, state.st_size, state.st_mtime_ns))
    return sorted(path / name for name in names if not re.search(r"(^|/)(\.[^/]|__MACOSX)", name))


def is_file(path: Path) -> bool:
    archive = archive_of(path)
    return path in members(archive) if archive else path.is_file()


def start_of(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read(4096)


def read_bytes(path: Path) -> bytes:
    """Read in pieces, so that an endless line or an oversized archive is refused early."""
    if len(inside := members(path)) > 1:
        raise InputError(
            f"{path} holds several files ({preview([file.name for file in inside])}). Name one, as "
            f"in {inside[0]}."
        )
    content, line_length, is_text = io.BytesIO(), 0, None
    with _opened(inside[0] if inside else path) as file:
        while piece := file.read(1 << 20):
            content.write(piece)
            is_text = kind_of(piece) == "text" if is_text is None else is_text
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
            line_length = line_length + len(piece) if end < 0 else len(piece) - end
            if is_text and line_length > MAX_LINE_BYTES:
                line = content.getvalue().count(b"\n") + 1
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes.")
            check_size(path, content.tell())
    return content.getvalue()
