"""Texts and ids as flat arrays, which can be memory-mapped and need no dictionary to be built."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached

Places = NDArray[np.int64]
Strings = NDArray[np.object_]
_MOST_BYTES_KEPT = 8 << 20  # of texts that are decoded once for all
_WHOLE = re.compile(r"(-?\d+)(\.0)?")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_INVISIBLE = str.maketrans("\xa0\u2007\u202f", "   ", "\u200b\u200e\u200f\u2060\xad")


def _other_spellings(text: str) -> list[str]:
    """Return what programs make of the same id, as the reader of a log would join it."""
    if whole := _WHOLE.fullmatch(text):
        return [whole[1] if whole[2] else text + ".0"]
    spellings = []
    if not text.isascii():
        text = text.translate(_INVISIBLE)
        spellings += [unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    if _EMAIL.fullmatch(text):
        spellings.append(text.lower())
    return spellings


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class Texts:
    content: NDArray[np.uint8]  # UTF-8, end to end
    offsets: NDArray[np.int64]

    @staticmethod
    def arrays(texts: Iterable[str]) -> dict[str, Any]:
        each = list(map(_encoded, texts))
        offsets = np.cumsum([0, *map(len, each)], dtype=np.int64)
        return {"content": np.frombuffer(b"".join(each), np.uint8), "offsets": offsets}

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

    def take(self, places: NDArray[Any]) -> Strings:
        if len(places) > len(self) and len(self.content) <= _MOST_BYTES_KEPT:
            return self.every[places]
        return np.array(self.listed(places.tolist()), object)

    @cached
    def every(self) -> Strings:
        return np.array(self.listed(range(len(self))), object)


@dataclass(frozen=True)
class Ids(Texts):
    """Place 0 is the padding, and stands for any id that is not among them."""

    hashes: NDArray[np.uint32]  # sorted
    order: Places  # the place that has each

    @staticmethod
    def arrays(texts: Iterable[str]) -> dict[str, Any]:
        texts = list(texts)
        hashes = np.array([crc32(_encoded(text)) for text in texts], np.uint32)
        order = np.argsort(hashes, kind="stable")
        return Texts.arrays(texts) | {"hashes": hashes[order], "order": order}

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
        return next(filter(None, map(self.exact_place, _other_spellings(text))), 0)

    def places(self, texts: Sequence[str] | Strings) -> Places:
        return np.array([self.place(text) for text in texts], np.int64)
