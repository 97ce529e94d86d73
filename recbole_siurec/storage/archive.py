"""A nested value and its arrays in one safetensors file. Reading one runs no code from it.

`packed_values` says how a value is laid out. This module adds the file around it: the format
version, the checksum, and the memory map.
"""

import json
import mmap
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load as deserialise

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import atomic_path, check_version
from recbole_siurec.storage.packed_values import (
    TREE,
    Arrays,
    Builders,
    Describe,
    pack,
    replace_entry,
    unpack,
)

FORMAT_VERSION = 3
Stamp = dict[str, str]  # the metadata that ties a file to its run

# A file of fewer bytes is cheap to hold in memory, where it is safe from any writer.
_MIN_MAPPED_BYTES = 8 << 20
_CHECKSUM_BLOCK_BYTES = 1 << 20
_HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header
_MAX_CAUSE_LENGTH = 300
# NumPy's name for each of safetensors' types, such as `<f4` for `F32`.
_DTYPES = {"BOOL": "?"} | {
    f"{letter}{8 * n_bytes}": f"<{letter.lower()}{n_bytes}"
    for letter in "FIU"
    for n_bytes in (1, 2, 4, 8)
    if (letter, n_bytes) != ("F", 1)
}
_DTYPE_NAMES = {np.dtype(code): name for name, code in _DTYPES.items()}
_WIDEST_TYPE_BYTES = 8
# What code raises when a file's content is not what it expects.
_CONTENT_ERRORS = (
    SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
)


@contextmanager
def corrupt_file_errors(path: Path, fault: str = "is truncated or damaged") -> Iterator[None]:
    """Turn what goes wrong inside the block into an `InputError` that blames a file.

    Args:
        path: The file whose content the block uses.
        fault: What the message says of the file.
    """
    try:
        yield
    except InputError:
        raise
    except _CONTENT_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} {fault}: {cause[:_MAX_CAUSE_LENGTH].rstrip('.')}.") from None


@dataclass(frozen=True)
class MappedFile:
    """A memory-mapped file, which another process could overwrite.

    Attributes:
        content: The map.
        header: The file's header when it was opened. It holds the checksum, and so tells this file
            from any other.
    """

    content: mmap.mmap
    header: bytes

    @property
    def is_overwritten(self) -> bool:
        """Whether the file has changed since it was opened."""
        content = self.content
        # The size is compared first, as reading a page that the file has lost kills the process.
        return content.size() != len(content) or content[: len(self.header)] != self.header


@dataclass(frozen=True)
class Archive:
    """A file that has been read and checked.

    Attributes:
        path: Where it was read from, for messages.
        arrays: Its arrays by name.
        metadata: Its format version, its checksum and its stamp.
        mapped_file: The map, if the arrays are views of the file itself.
    """

    path: Path
    arrays: Arrays
    metadata: dict[str, str]
    mapped_file: MappedFile | None = None

    @property
    def version(self) -> int:
        """The format version that the file was written in."""
        return int(self.metadata["format_version"])

    def require_unchanged(self) -> None:
        """Raise an `InputError` if the file is mapped and has been overwritten."""
        if self.mapped_file and self.mapped_file.is_overwritten:
            raise InputError(f"{self.path} was overwritten while in use. Load the run again.")

    def value(self, builders: Builders | None = None, key: str | None = None) -> Any:
        """Return the stored value, whose arrays are not copied.

        Args:
            builders: Those for further tags. Without them a tensor comes back as an array, and
                RecBole's `Interaction` as a dictionary of arrays.
            key: If it is given, only this entry of the stored dictionary is built. One that is
                absent gives None.
        """
        self.require_unchanged()
        with corrupt_file_errors(self.path):
            tree = json.loads(self.arrays[TREE].tobytes())
            if key is not None:
                tree = dict(tree["dict"]).get(key)
            return unpack(tree, self.arrays, builders or {})


def _describe_nothing(value: object) -> None:
    return None


def to_bytes(
    value: object, stamp: Stamp | None = None, describe: Describe = _describe_nothing
) -> bytes:
    """Return the content of the file that holds a value.

    Args:
        value: Plain values, lists, tuples and mappings, with dense or sparse arrays among them.
        stamp: Further metadata.
        describe: Gives the tag and the content of a value of any other type.
    """
    return b"".join(_file_pieces(*pack(value, describe), stamp))


def _file_pieces(tree: Any, arrays: Arrays, stamp: Stamp | None) -> list[memoryview]:
    """Return the file's header, and then its arrays, which are not copied.

    safetensors' writer to bytes would double a checkpoint's memory. Its writer to a file hides the
    cause of a failure, and makes a file that only its owner can read.
    """
    arrays[TREE] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    metadata = {"format_version": str(FORMAT_VERSION), "crc32": _checksum_arrays(arrays)}
    layout: dict[str, Any] = {"__metadata__": metadata | (stamp or {})}
    pieces = []
    start = 0
    # With the widest types first, every array is aligned.
    for name in sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)):
        array = arrays[name]
        offsets = [start, start + array.nbytes]
        dtype = _DTYPE_NAMES[array.dtype]
        layout[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        pieces.append(_view_bytes(array))
        start += array.nbytes
    header = json.dumps(layout, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _WIDEST_TYPE_BYTES)
    return [memoryview(len(header).to_bytes(_HEADER_LENGTH_BYTES, "little") + header), *pieces]


def _view_bytes(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def from_bytes(content: bytes) -> Archive:
    """Return the archive in `content`, which `to_bytes` gave. It is not checked."""
    return Archive(Path("a message"), deserialise(content), {})


def save(
    path: Path, value: object, stamp: Stamp | None = None, describe: Describe = _describe_nothing
) -> None:
    """Write a value into a file that appears whole or not at all.

    Args:
        path: The file.
        value: Plain values, lists, tuples and mappings, with dense or sparse arrays among them.
        stamp: Further metadata.
        describe: Gives the tag and the content of a value of any other type.
    """
    _write_pieces(path, _file_pieces(*pack(value, describe), stamp))


def save_changed(
    path: Path, source: Archive, keys: Sequence[str], value: object, stamp: Stamp
) -> None:
    """Write a copy of a file in which one entry has another value.

    Args:
        path: The new file, which appears whole or not at all.
        source: The file to copy. Its format version is the present one.
        keys: The keys that lead to the entry, from the outermost dictionary.
        value: The entry's new value.
        stamp: The copy's further metadata.
    """
    source.require_unchanged()
    tree = json.loads(source.arrays[TREE].tobytes())
    arrays = replace_entry(tree, source.arrays, keys, value)
    _write_pieces(path, _file_pieces(tree, arrays, stamp))


def _write_pieces(path: Path, pieces: list[memoryview]) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.writelines(pieces)


def read(path: Path, mapped: bool = False) -> Archive:
    """Open a file, and check its format version and its checksum.

    Args:
        path: The file.
        mapped: Whether a large file is memory-mapped. Its arrays are then read when they are used,
            and processes share them.

    Raises:
        InputError: If the file is missing, is damaged, or has a later format.
    """
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    with corrupt_file_errors(path), safe_open(path, "numpy") as reader, path.open("rb") as file:
        metadata = reader.metadata() or {}
        check_version(path, int(metadata.get("format_version", 0)), FORMAT_VERSION)
        layout = _read_layout(file)
        data_start = file.tell()
        if _checksum_file(file, data_start, layout) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        if not mapped or path.stat().st_size < _MIN_MAPPED_BYTES:
            return Archive(path, {name: reader.get_tensor(name) for name in layout}, metadata)
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        arrays = _view_arrays(content, data_start, layout)
    return Archive(path, arrays, metadata, MappedFile(content, content[:data_start]))


def _read_layout(file: BinaryIO) -> dict[str, Any]:
    """Read the header, and return each array's `dtype`, `shape` and `data_offsets` by name."""
    header_length = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
    layout = json.loads(file.read(header_length))
    del layout["__metadata__"]
    return layout


def _view_arrays(content: mmap.mmap, data_start: int, layout: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}
    for name, entry in layout.items():
        offset = data_start + entry["data_offsets"][0]
        arrays[name] = np.ndarray(entry["shape"], _DTYPES[entry["dtype"]], content, offset)
    return arrays


def _checksum_arrays(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(_view_bytes(arrays[name]), checksum)
    return f"{checksum:08x}"


def _checksum_file(file: BinaryIO, data_start: int, layout: dict[str, Any]) -> str:
    """Return what `_checksum_arrays` would, from the file.

    It reads block by block and not through a map, whose touched pages would stay in the process.
    """
    checksum = 0
    for name in sorted(layout):
        start, stop = layout[name]["data_offsets"]
        file.seek(data_start + start)
        for position in range(start, stop, _CHECKSUM_BLOCK_BYTES):
            block = file.read(min(_CHECKSUM_BLOCK_BYTES, stop - position))
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
