"""A sparse matrix's rows cut into segments, so that no program gets far more edges than another."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

LONGEST = 64


@dataclass(frozen=True)
class Segments:
    """Each segment owns one row of a kernel's output, so no two programs write the same place.

    A short row's segment writes the row itself. A long row's segments write spare rows below the
    table, and a second launch adds those up in a fixed order.
    """

    table: Tensor  # for each segment, longest first: row, first edge, edges, row written
    long_rows: Tensor  # for each long row: row, first spare row, spare rows
    n_rows: int
    n_spare: int

    @classmethod
    def of(cls, indptr: Tensor) -> "Segments":
        bounds = indptr.cpu().numpy().astype(np.int64)
        n_rows, pieces = len(bounds) - 1, (-(-np.diff(bounds) // LONGEST)).clip(1)
        rows = np.repeat(np.arange(n_rows), pieces)
        firsts = np.cumsum(pieces) - pieces
        starts = bounds[rows] + LONGEST * (np.arange(len(rows)) - firsts[rows])
        lengths = np.minimum(LONGEST, bounds[rows + 1] - starts)
        is_spare = pieces[rows] > 1
        written = np.where(is_spare, n_rows + np.cumsum(is_spare) - 1, rows)
        long = np.flatnonzero(pieces > 1)
        table = np.stack([rows, starts, lengths, written], 1)[np.argsort(-lengths, kind="stable")]
        long_rows = np.stack([long, written[firsts[long]], pieces[long]], 1)
        moved = partial(torch.tensor, dtype=torch.int32, device=indptr.device)
        return cls(moved(table), moved(long_rows), n_rows, int(is_spare.sum()))
