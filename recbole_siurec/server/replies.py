"""Answers as JSON. A long one is sent piece by piece, so that it is never held whole."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain

from starlette.responses import Response, StreamingResponse

from recbole_siurec.inference.requests.handler import Columns

_JSON = "application/json"
_CELLS_PER_PIECE = 4000
_MOST_BYTES_HELD = 1 << 20
_encode = json.JSONEncoder(separators=(",", ":")).encode


def reply(content: object, status: int = 200) -> Response:
    return Response(_encode(content), status, media_type=_JSON)


def _encode_rows(columns: Columns, rows: slice) -> str:
    """Return the rows as JSON objects with commas between them."""
    cells = {name: column[rows].tolist() for name, column in columns.items()}
    cells["score"] = [score if math.isfinite(score) else None for score in cells["score"]]
    objects = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    return _encode(objects)[1:-1]


def _pieces(blocks: Iterable[Columns], warnings: list[str]) -> Iterator[str]:
    yield '{"items":['
    separator = ""
    for columns in blocks:
        step = _CELLS_PER_PIECE // len(columns)
        for start in range(0, len(columns["rank"]), step):
            yield separator + _encode_rows(columns, slice(start, start + step))
            separator = ","
    yield f'],"warnings":{_encode(warnings)}}}' if warnings else "]}"


def reply_with_lists(blocks: Iterable[Columns], warnings: list[str]) -> Response:
    """`warnings` may grow while `blocks` are made. The first block is made before this returns."""
    pieces = _pieces(blocks, warnings)
    start = ""
    for piece in pieces:
        start += piece
        if len(start) > _MOST_BYTES_HELD:
            return StreamingResponse(chain([start], pieces), media_type=_JSON)
    return Response(start, media_type=_JSON)
