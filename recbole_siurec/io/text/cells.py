"""Text split into cells: a few rows to look at, or a whole table through `pyarrow.csv`."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.io.files import MAX_LINE_BYTES, EmptyFileError

if TYPE_CHECKING:
    from _csv import Reader

# A text's first rows, by the numbers of their lines.
Head = dict[int, list[str]]

SAMPLE_ROWS = 1000
BLOCK_BYTES = 1 << 20
_MAX_CELLS_PER_BYTE = 8  # Padding short rows to the longest must not fill the memory.


@dataclass(frozen=True)
class Cells:
    """Text whose separator and quoting are settled, but not yet its header.

    Attributes:
        path: The file, for messages.
        text: UTF-8 in which every line ends with a line feed.
        separator: The one character between two cells.
        quoted: Whether quotes enclose cells. Otherwise they are part of the text.
    """

    path: Path
    text: bytes
    separator: str
    quoted: bool

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that is not blank."""
        reader = self._reader(io.TextIOWrapper(io.BytesIO(self.text), "utf-8"))
        line = 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}.") from None

    def head(self) -> Head:
        """Return the first rows, stripped and without their trailing empty cells."""
        rows = {line: list(map(str.strip, row)) for line, row in islice(self.rows(), SAMPLE_ROWS)}
        if not rows:
            raise EmptyFileError(f"{self.path}: the file is empty.")
        for row in rows.values():
            while not row[-1]:
                row.pop()
        return rows

    def grid(self, first_line: int, min_width: int) -> tuple[pa.Table, NDArray[np.uint32]]:
        """Parse the rows that are not blank, all padded to one width.

        Args:
            first_line: The line to start at, counted from 1.
            min_width: The fewest columns that the result may have.

        Returns:
            A table of text, and the line on which each of its rows starts.
        """
        offset = sum(map(len, islice(io.BytesIO(self.text), first_line - 1)))
        row_widths = (len(row) for line, row in self.rows() if line >= first_line)
        width_counts = Counter(islice(row_widths, SAMPLE_ROWS))
        if not width_counts:
            raise EmptyFileError(f"{self.path} has a header but no rows.")
        usual_width, _ = width_counts.most_common(1)[0]
        table, odd_rows = self._parse(offset, usual_width)
        if odd_rows or table.num_columns < min_width:
            table = self._insert_odd_rows(table, odd_rows, min_width)

        lines = np.arange(first_line, first_line + len(table), dtype=np.uint32)
        if len(table) != self.text.count(b"\n", offset):
            # A cell of several lines moves all the rows below it down.
            breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
            lines[1:] += np.cumsum(breaks, dtype=np.uint32)[:-1]
        is_blank = rows_equal_to(table, [""] * table.num_columns)
        return drop_rows(table, is_blank), lines[~is_blank]

    def _reader(self, lines: Iterable[str]) -> "Reader":
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        if self.quoted:
            return csv.reader(lines, delimiter=self.separator)
        return csv.reader(lines, delimiter=self.separator, quoting=csv.QUOTE_NONE)

    def _parse(self, offset: int, width: int) -> tuple[pa.Table, dict[int, str]]:
        """Return the rows of this width, and the text of every other row by its index."""
        odd_rows: dict[int, str] = {}

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            odd_rows[row.number - 1] = row.text
            return "skip"

        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.text)[offset:]),
                pyarrow.csv.ReadOptions(
                    use_threads=False, column_names=names, block_size=self._block_size()
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=self.quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.path}: {error}") from None
        return table, odd_rows

    def _block_size(self) -> int:
        """Return a size for Arrow's blocks, each of which must hold a whole line."""
        step = BLOCK_BYTES // 2
        starts = range(0, len(self.text), step)
        has_long_line = any(self.text.find(b"\n", start, start + step) < 0 for start in starts)
        return MAX_LINE_BYTES + BLOCK_BYTES if has_long_line else BLOCK_BYTES

    def _insert_odd_rows(
        self, table: pa.Table, odd_rows: dict[int, str], min_width: int
    ) -> pa.Table:
        """Put the rows of other widths back where they stood, and pad all rows to the widest."""
        rows = list(self._reader(odd_rows.values()))
        width = max([min_width, table.num_columns, *map(len, rows)])
        n_cells = width * (len(table) + len(odd_rows))
        if n_cells > _MAX_CELLS_PER_BYTE * len(self.text) + BLOCK_BYTES:
            raise InputError(f"{self.path}: its lines are too unlike in length for a table.")
        names = list(map(str, range(width)))
        odd_columns = [
            pa.array([row[index] if index < len(row) else "" for row in rows], pa.string())
            for index in range(width)
        ]
        odd_table = pa.table(odd_columns, names)
        usual_rows_above = np.array(list(odd_rows), np.int64) - np.arange(len(odd_rows))

        # Only the batches that gain a row are copied.
        pieces = []
        batch_start = 0
        n_inserted = 0
        for batch in table.to_batches():
            blanks = [pa.repeat("", len(batch))] * (width - batch.num_columns)
            piece = pa.table([*batch.columns, *blanks], names)
            n_due = int(np.searchsorted(usual_rows_above, batch_start + len(batch)))
            if n_due > n_inserted:
                positions = usual_rows_above[n_inserted:n_due] - batch_start
                appended = len(batch) + np.arange(n_due - n_inserted)
                order = np.insert(np.arange(len(batch)), positions, appended)
                piece = pa.concat_tables([piece, odd_table[n_inserted:n_due]]).take(order)
            pieces.append(piece)
            batch_start += len(batch)
            n_inserted = n_due
        return pa.concat_tables([*pieces, odd_table[n_inserted:]])


def drop_rows(table: pa.Table, is_dropped: NDArray[np.bool_]) -> pa.Table:
    """Return a table without the rows that `is_dropped` marks, copying only their batches."""
    batches = table.to_batches()
    masks = np.split(is_dropped, np.cumsum(list(map(len, batches)), dtype=int))
    kept = [
        batch.filter(~mask) if mask.any() else batch
        for batch, mask in zip(batches, masks, strict=False)
    ]
    return pa.Table.from_batches(kept, table.schema)


def cells_from_rows(path: Path, rows: Iterable[Iterable[object]]) -> Cells:
    """Write the `rows` read from `path` as text, so that a header is found as in any other."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return Cells(path, text.getvalue().encode(errors="backslashreplace"), ",", quoted=True)


def rows_equal_to(table: pa.Table, cells: list[str]) -> NDArray[np.bool_]:
    """Mark the rows of a table that start with these cells, apart from spaces."""
    is_equal = np.ones(len(table), bool)
    for column, cell in zip(table.columns, cells, strict=False):
        if not is_equal.any():
            break
        matches = [pc.equal(pc.utf8_trim_whitespace(chunk), cell) for chunk in column.chunks]
        is_equal &= pa.chunked_array(matches, pa.bool_()).to_numpy()
    return is_equal
