"""Texts and ids as flat arrays, which can be memory-mapped and need no dictionary to be built."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.cached import cached
from recbole_siurec.io.spellings import other_spellings

Indices = NDArray[np.int64]
Strings = NDArray[np.object_]

_MAX_CACHED_BYTES = 8 << 20  # up to this size, all texts may be decoded once and kept
_MAX_REMEMBERED_IDS = 20_000  # about 2 MB


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class PackedStrings:
    """A list of texts in two arrays.

    Attributes:
        content: The texts in UTF-8, end to end.
        offsets: Where each text starts in `content`, followed by where the last one ends.
    """

    content: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> "PackedStrings":
        """Return `texts` packed, in their order."""
        encoded = list(map(_encode, texts))
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return PackedStrings(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached
    def _text_views(self) -> tuple[memoryview, memoryview]:
        """`content` and `offsets` as views, which give single elements several times faster."""
        return self.content.data, self.offsets.data

    def take_list(self, indices: Iterable[int]) -> list[str]:
        """Return the texts at `indices` as a list."""
        content, offsets = self._text_views
        return [
            str(content[offsets[index] : offsets[index + 1]], "utf-8", "surrogatepass")
            for index in indices
        ]

    def take(self, indices: NDArray[np.integer]) -> Strings:
        """Return the texts at `indices` as an array."""
        if len(indices) > len(self) and len(self.content) <= _MAX_CACHED_BYTES:
            return self.all_texts[indices]
        return np.array(self.take_list(indices.tolist()), object)

    @cached
    def all_texts(self) -> Strings:
        """All the texts, which are decoded once and then kept."""
        return np.array(self.take_list(range(len(self))), object)

    def byte_lengths(self, indices: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return the length in bytes of the texts at `indices`."""
        return self.offsets[1:][indices] - self.offsets[indices]

    def start_with(self, prefix: str) -> NDArray[np.bool_]:
        """Return for each text whether it starts with `prefix`."""
        prefix_bytes = _encode(prefix)
        starts = self.offsets[:-1]
        matches = np.diff(self.offsets) >= len(prefix_bytes)
        for position, byte in enumerate(prefix_bytes):
            matches[matches] = self.content[starts[matches] + position] == byte
        return matches

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {"content": self.content, "offsets": self.offsets}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "PackedStrings":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(content=stored["content"], offsets=stored["offsets"])


@dataclass(frozen=True)
class IdMap(PackedStrings):
    """Ids and their indices, in both directions.

    Index 0 is the padding, and stands for any id that is not in the map.

    Attributes:
        hashes: The CRC-32 of every id, sorted, so that an id is found by bisection.
        order: For each entry of `hashes`, the index of the id that has it.
    """

    hashes: NDArray[np.uint32]
    order: Indices

    @classmethod
    @override
    def from_texts(cls, texts: Iterable[str]) -> "IdMap":
        texts = list(texts)
        hashes = np.array([crc32(_encode(text)) for text in texts], np.uint32)
        order = np.argsort(hashes, kind="stable")
        packed = PackedStrings.from_texts(texts)
        return cls(packed.content, packed.offsets, hashes[order], order)

    @cached
    def _hash_views(self) -> tuple[memoryview, memoryview]:
        return self.hashes.data, self.order.data

    @cached
    def _found(self) -> dict[str, int]:
        """The indices of ids that have been looked up, which a dictionary gives far sooner."""
        return {}

    def _find_exactly(self, text: str) -> int:
        content, offsets = self._text_views
        hashes, order = self._hash_views
        encoded = _encode(text)
        text_hash = crc32(encoded)
        position = bisect_left(hashes, text_hash)
        while position < len(hashes) and hashes[position] == text_hash:  # hashes can collide
            index = order[position]
            if content[offsets[index] : offsets[index + 1]] == encoded:
                return index
            position += 1
        return 0

    def index_of(self, text: str) -> int:
        """Return the index of the id `text`, or 0 if it is unknown.

        `101.0` finds `101`, and an id is found in either Unicode spelling of its accents.
        """
        if index := self._found.get(text):
            return index
        if index := self._find_exactly(text):
            if len(self._found) < _MAX_REMEMBERED_IDS:
                self._found[text] = index
            return index
        for spelling in other_spellings(text):
            if index := self._find_exactly(spelling):
                return index
        return 0

    def indices_of(self, texts: Sequence[str] | Strings) -> Indices:
        """Return the index of each id in `texts`, with 0 for an unknown one."""
        return np.array([self.index_of(text) for text in texts], np.int64)

    @override
    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"hashes": self.hashes, "order": self.order}

    @classmethod
    @override
    def from_stored(cls, stored: Mapping[str, Any]) -> "IdMap":
        return cls(stored["content"], stored["offsets"], stored["hashes"], stored["order"])
