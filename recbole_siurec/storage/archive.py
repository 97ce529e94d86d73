"""Nested values and their arrays in one safetensors file. Reading one runs no code from it.

An array is named by its path in the value, such as `vectors/users`. The array `tree` holds the rest
as JSON, in which every object is a tagged value: {tag: content}.
"""

import json
import mmap
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load as deserialise
from safetensors.numpy import save as serialise

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import atomic_path, check_version

FORMAT_VERSION = 3
Arrays = dict[str, NDArray[Any]]
Stamp = dict[str, str]  # ties a file to its run
Describe = Callable[[Any], tuple[str, Any] | None]  # the tag and content of a further kind of value
Builders = Mapping[str, Callable[[Any], Any]]  # from a tag's content to its value
_PIECE = 1 << 20
_SHARED_FROM = 8 << 20  # bytes. A smaller file is cheap to hold, and then safe from any writer
_TYPES = {
    "BOOL": "?",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)},
}


class Shared(dict[str, Any]):
    """A file's last values, whose arrays are not stored again where it already has them."""


class _Stored(dict[str, NDArray[Any]]):
    def __init__(self) -> None:
        self.names: dict[tuple[Any, ...], str] = {}  # by the memory that an array is a view of
        self.shares = False

    def add(self, path: str, array: NDArray[Any]) -> str:
        array = np.asarray(array, order="C")
        memory = array.ctypes.data, array.shape, array.dtype
        if not (self.shares and memory in self.names):
            name = path[1:] if path[1:] not in self and path != "/tree" else f"{path}/{len(self)}"
            self[name], self.names[memory] = array, name
        return self.names[memory]


def _pack(value: Any, path: str, arrays: _Stored, describe: Describe) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_pack(part, f"{path}/{n}", arrays, describe) for n, part in enumerate(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"matrix" if isinstance(value, np.matrix) else "array": arrays.add(path, value)}
    if isinstance(value, Mapping) and not sp.issparse(value):
        arrays.shares |= isinstance(value, Shared)
        pairs = [(key, f"{path}/{key}", part) for key, part in value.items()]
        return {
            "dict": [
                [_pack(x, at, arrays, describe) for x in (key, part)] for key, at, part in pairs
            ]
        }
    if not (described := _describe(value) or describe(value)):
        raise InputError(
            f"{path[1:]}: a {type(value).__name__} cannot be saved without pickling it."
        )
    return {described[0]: _pack(described[1], path, arrays, describe)}


def _describe(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, tuple):
        return "tuple", list(value)
    if sp.issparse(value):
        csr = value.tocsr()
        kind = [value.format, sp.isspmatrix(value)]
        return "sparse", [*kind, list(csr.shape), csr.data, csr.indices, csr.indptr]
    import pyarrow as pa  # here and below: serving does without it

    is_arrow = isinstance(value, pa.LargeStringArray)  # for texts of very unlike lengths
    if is_arrow or (isinstance(value, np.ndarray) and value.dtype.kind == "U"):
        encoded = [text.encode() for text in value.tolist()]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        content = {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "offsets": offsets}
        return "cells" if is_arrow else "utf8", content
    return None


def _sparse(content: list[Any]) -> Any:
    layout, is_matrix, shape, *parts = content
    matrix = (sp.csr_matrix if is_matrix else sp.csr_array)(tuple(parts), shape=shape)
    matrix.check_format()
    return matrix.asformat(layout if layout in ("csc", "coo", "lil", "dok") else "csr")


def _cells(content: Arrays) -> Any:
    import pyarrow as pa

    buffers = (pa.py_buffer(content[name]) for name in ("offsets", "bytes"))
    texts = pa.LargeStringArray.from_buffers(len(content["offsets"]) - 1, *buffers)
    texts.validate(full=True)
    return texts


_BUILDERS: Builders = {
    "tuple": tuple,
    "dict": dict,
    "sparse": _sparse,
    "cells": _cells,
    "utf8": lambda content: _cells(content).to_numpy(zero_copy_only=False).astype(str),
    "texts": lambda content: np.array(content, dtype=str),  # format 1
    "enum": lambda content: content[1].lower(),
    **dict.fromkeys(("tensor", "sparse_tensor", "interaction", "device"), lambda content: content),
}


def _unpack(packed: Any, builders: Builders) -> Any:
    if isinstance(packed, list):
        return [_unpack(part, builders) for part in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    return builders[tag](_unpack(content, builders))


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


@contextmanager
def corrupt_file_errors(path: Path, fault: str = "is truncated or damaged") -> Iterator[None]:
    """What goes wrong inside is this file's fault."""
    try:
        yield
    except InputError:
        raise
    except (
        SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} {fault}: {cause[:300].rstrip('.')}.") from None


@dataclass(frozen=True)
class MappedFile:
    content: mmap.mmap
    header: bytes  # it holds the checksum

    @property
    def is_overwritten(self) -> bool:
        """The size comes first, as reading a page that the file has lost kills the process."""
        content = self.content
        return content.size() != len(content) or content[: len(self.header)] != self.header


@dataclass(frozen=True)
class Archive:
    path: Path
    arrays: Arrays
    metadata: dict[str, str]
    mapped_file: MappedFile | None = None  # if the arrays are views of the file itself

    def require_unchanged(self) -> None:
        if self.mapped_file and self.mapped_file.is_overwritten:
            raise InputError(f"{self.path} was overwritten while in use. Load the run again.")

    @property
    def version(self) -> int:
        return int(self.metadata["format_version"])

    def value(self, builders: Builders | None = None, key: str | None = None) -> Any:
        """Without `builders` a tensor is an array, and an `Interaction` a dictionary of them.

        With `key`, only that entry of the stored dictionary, or None.
        """
        arrays: Builders = {
            "array": self.arrays.__getitem__,
            "matrix": lambda name: self.arrays[name].view(np.matrix),
        }
        self.require_unchanged()
        with corrupt_file_errors(self.path):
            tree = json.loads(self.arrays["tree"].tobytes())
            tree = tree if key is None else dict(tree["dict"]).get(key)
            return _unpack(tree, {**_BUILDERS, **arrays, **(builders or {})})


def to_bytes(value: Any, stamp: Stamp | None = None, describe: Describe = lambda _: None) -> bytes:
    arrays = _Stored()
    tree = json.dumps(_pack(value, "", arrays, describe))
    arrays["tree"] = np.frombuffer(tree.encode(), np.uint8)
    metadata = {"format_version": str(FORMAT_VERSION), "crc32": _checksum(arrays)}
    return serialise(dict(arrays), metadata | (stamp or {}))


def from_bytes(content: bytes) -> Archive:
    return Archive(Path("a message"), deserialise(content), {})


def save(
    path: Path, value: Any, stamp: Stamp | None = None, describe: Describe = lambda _: None
) -> None:
    content = to_bytes(value, stamp, describe)
    with atomic_path(path) as temporary:
        # safetensors' own writer makes a file that only its owner can read.
        temporary.write_bytes(content)


def _checksum_in_place(file: BinaryIO, start: int, layout: dict[str, Any]) -> str:
    """Read piece by piece, as pages that are touched through a map stay in the process."""
    checksum = 0
    for name in sorted(layout):
        first, last = layout[name]["data_offsets"]
        file.seek(start + first)
        for at in range(first, last, _PIECE):
            checksum = zlib.crc32(file.read(min(_PIECE, last - at)), checksum)
    return f"{checksum:08x}"


def read(path: Path, mapped: bool = False) -> Archive:
    """`mapped` arrays of a large file are read when they are used, and processes share them."""
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    with corrupt_file_errors(path), safe_open(path, "numpy") as checked, path.open("rb") as file:
        metadata = checked.metadata() or {}
        check_version(path, int(metadata.get("format_version", 0)), FORMAT_VERSION)
        layout = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        del layout["__metadata__"]
        if _checksum_in_place(file, start, layout) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        if not mapped or path.stat().st_size < _SHARED_FROM:
            return Archive(path, {name: checked.get_tensor(name) for name in layout}, metadata)
        content, arrays = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), {}
        for name, entry in layout.items():
            kind, offset = _TYPES[entry["dtype"]], start + entry["data_offsets"][0]
            arrays[name] = np.ndarray(entry["shape"], kind, content, offset)
    return Archive(path, arrays, metadata, MappedFile(content, content[:start]))


def load(path: Path) -> Any:
    return read(path).value()
