"""A sparse matrix's rows cut into segments, so that no program gets far more edges than another."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

MAX_SEGMENT_EDGES = 64


@dataclass(frozen=True)
class Segments:
    """The segments of a matrix. Each writes one row of a kernel's output, and no two the same.

    A short row has one segment, which writes the row itself. The segments of a long row write spare
    rows below the table, and a second launch adds those up in a fixed order.

    Attributes:
        table: For each segment, longest first: its row, its first edge, its number of edges and
            the output row that it writes. Shaped (segments, 4).
        long_rows: For each long row: the row, its first spare row and its number of spare rows.
            Shaped (long rows, 3).
        n_rows: The number of rows of the matrix.
        n_spare: The number of spare rows that an output needs.
    """

    table: Tensor
    long_rows: Tensor
    n_rows: int
    n_spare: int

    @classmethod
    def from_indptr(cls, indptr: Tensor) -> "Segments":
        """Cut up the rows of a CSR matrix with this `indptr`. The result is on its device."""
        bounds = indptr.cpu().numpy().astype(np.int64)
        n_rows = len(bounds) - 1
        segments_per_row = np.ceil(np.diff(bounds) / MAX_SEGMENT_EDGES).astype(np.int64).clip(1)
        first_segments = np.cumsum(segments_per_row) - segments_per_row

        rows = np.repeat(np.arange(n_rows), segments_per_row)
        index_in_row = np.arange(len(rows)) - first_segments[rows]
        starts = bounds[rows] + MAX_SEGMENT_EDGES * index_in_row
        lengths = np.minimum(MAX_SEGMENT_EDGES, bounds[rows + 1] - starts)
        writes_spare = segments_per_row[rows] > 1
        output_rows = np.where(writes_spare, n_rows + np.cumsum(writes_spare) - 1, rows)
        longest_first = np.argsort(-lengths, kind="stable")
        table = np.stack([rows, starts, lengths, output_rows], 1)[longest_first]

        split_rows = np.flatnonzero(segments_per_row > 1)
        first_spares = output_rows[first_segments[split_rows]]
        long_rows = np.stack([split_rows, first_spares, segments_per_row[split_rows]], 1)
        return cls(
            table=torch.tensor(table, dtype=torch.int32, device=indptr.device),
            long_rows=torch.tensor(long_rows, dtype=torch.int32, device=indptr.device),
            n_rows=n_rows,
            n_spare=int(writes_spare.sum()),
        )
