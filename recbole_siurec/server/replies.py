"""Answers as JSON. A long one is sent piece by piece, so that it is never held whole."""

import json
import math
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from itertools import chain

from starlette.responses import Response, StreamingResponse

from recbole_siurec.inference.requests.columns import Columns

_MEDIA_TYPE = "application/json"
_CELLS_PER_PIECE = 4000
_MAX_BYTES_HELD = 1 << 20
_encode_json = json.JSONEncoder(separators=(",", ":")).encode


def reply(content: object, status: int = HTTPStatus.OK) -> Response:
    """Return a response with this content as JSON, and this status."""
    return Response(_encode_json(content), status, media_type=_MEDIA_TYPE)


def reply_with_lists(blocks: Iterable[Columns], warnings: list[str]) -> Response:
    """Return a response with `items`, and with `warnings` if there are any.

    The first block is made before this returns, so a mistake in the request can still be refused.

    Args:
        blocks: The answer's rows.
        warnings: They are read after the last block, since making a block may add to them.
    """
    pieces = _encode_answer(blocks, warnings)
    content = ""
    for piece in pieces:
        content += piece
        if len(content) > _MAX_BYTES_HELD:
            return StreamingResponse(chain([content], pieces), media_type=_MEDIA_TYPE)
    return Response(content, media_type=_MEDIA_TYPE)


def _encode_answer(blocks: Iterable[Columns], warnings: list[str]) -> Iterator[str]:
    """Yield the pieces of one JSON object."""
    yield '{"items":['
    separator = ""
    for block in blocks:
        rows_per_piece = _CELLS_PER_PIECE // len(block)
        for start in range(0, len(block["rank"]), rows_per_piece):
            yield separator + _encode_rows(block, slice(start, start + rows_per_piece))
            separator = ","
    if warnings:
        yield '],"warnings":' + _encode_json(warnings) + "}"
    else:
        yield "]}"


def _encode_rows(block: Columns, rows: slice) -> str:
    """Return the rows as JSON objects with commas between them, and no brackets around."""
    cells = {name: column[rows].tolist() for name, column in block.items()}
    # JSON has no NaN, which is the score of an unknown item.
    cells["score"] = [score if math.isfinite(score) else None for score in cells["score"]]
    records = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    return _encode_json(records)[1:-1]
