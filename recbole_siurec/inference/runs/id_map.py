"""Texts and ids as flat arrays, which can be memory-mapped and need no dictionary to be built."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.io.spellings import other_spellings

Places = NDArray[np.int64]
Strings = NDArray[np.object_]
_MOST_BYTES_KEPT = 8 << 20  # of texts that are decoded once for all


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class PackedStrings:
    content: NDArray[np.uint8]  # UTF-8, end to end
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "PackedStrings":
        each = list(map(_encoded, texts))
        offsets = np.cumsum([0, *map(len, each)], dtype=np.int64)
        return PackedStrings(np.frombuffer(b"".join(each), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached
    def _views(self) -> tuple[memoryview, memoryview]:
        """Single elements are read several times faster from these."""
        return self.content.data, self.offsets.data

    def listed(self, places: Iterable[int]) -> list[str]:
        content, offsets = self._views
        return [str(content[offsets[p] : offsets[p + 1]], "utf-8", "surrogatepass") for p in places]

    def sizes(self, places: NDArray[Any]) -> NDArray[np.int64]:
        """Return each text's length in bytes."""
        return self.offsets[1:][places] - self.offsets[places]

    def start_with(self, prefix: str) -> NDArray[np.bool_]:
        """Return for each text whether it starts with the prefix."""
        wanted = _encoded(prefix)
        found = np.diff(self.offsets) >= len(wanted)
        for position, byte in enumerate(wanted):
            found[found] = self.content[self.offsets[:-1][found] + position] == byte
        return found

    def take(self, places: NDArray[Any]) -> Strings:
        if len(places) > len(self) and len(self.content) <= _MOST_BYTES_KEPT:
            return self.every[places]
        return np.array(self.listed(places.tolist()), object)

    @cached
    def every(self) -> Strings:
        return np.array(self.listed(range(len(self))), object)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "content": self.content,
            "offsets": self.offsets,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "PackedStrings":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            content=stored["content"],
            offsets=stored["offsets"],
        )


@dataclass(frozen=True)
class IdMap(PackedStrings):
    """Place 0 is the padding, and stands for any id that is not among them."""

    hashes: NDArray[np.uint32]  # sorted
    order: Places  # the place that has each

    @classmethod
    def of(cls, texts: Iterable[str]) -> "IdMap":
        texts = list(texts)
        hashes = np.array([crc32(_encoded(text)) for text in texts], np.uint32)
        order = np.argsort(hashes, kind="stable")
        packed = PackedStrings.of(texts)
        return cls(packed.content, packed.offsets, hashes[order], order)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return super().to_stored() | {"hashes": self.hashes, "order": self.order}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "IdMap":
        """Return the object whose `to_stored` gave these values."""
        return cls(stored["content"], stored["offsets"], stored["hashes"], stored["order"])

    @cached
    def _index(self) -> tuple[memoryview, memoryview]:
        return self.hashes.data, self.order.data

    def exact_place(self, text: str) -> int:
        (content, offsets), (hashes, order) = self._views, self._index
        at = bisect_left(hashes, wanted := crc32(key := _encoded(text)))
        while at < len(hashes) and hashes[at] == wanted:
            if content[offsets[place := order[at]] : offsets[place + 1]] == key:
                return place
            at += 1
        return 0

    def place(self, text: str) -> int:
        """`101.0` finds `101`, and an id is found in either Unicode spelling of its accents."""
        if place := self.exact_place(text):
            return place
        return next(filter(None, map(self.exact_place, other_spellings(text))), 0)

    def places(self, texts: Sequence[str] | Strings) -> Places:
        return np.array([self.place(text) for text in texts], np.int64)
