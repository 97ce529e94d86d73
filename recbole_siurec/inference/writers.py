"""Lists as CSV, TSV, JSON Lines, Parquet or a database's table, written block by block."""

import gzip
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbole_siurec.errors import InputError, escape_controls
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.spreadsheets import as_spreadsheet_text
from recbole_siurec.storage.atomic import atomic_path

Blocks = Iterator[pd.DataFrame]
Writer = Callable[[BinaryIO, Blocks], None]

_NUMBER_TYPES = {"rank": pa.int64(), "score": pa.float64()}  # every other column is text
_STREAM_NAME = re.compile(r"-|/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_GZIP_LEVEL = 6
_BATCH_ROWS = 20_000


def _write_separated(separator: str, file: BinaryIO, blocks: Blocks) -> None:
    """Write CSV or TSV in which no text runs as a formula, or steers a terminal."""
    is_terminal = file.isatty()

    def escape(text: str) -> str:
        text = as_spreadsheet_text(text)
        return escape_controls(text) if is_terminal else text

    for number, block in enumerate(blocks):
        columns = dict(block.items())
        for name in block.select_dtypes(object):
            columns[name] = block[name].map(escape)
        lines = pd.DataFrame(columns).to_csv(
            sep=separator,
            header=[escape(name) for name in block] if number == 0 else False,
            index=False,
            lineterminator="\n",
            float_format="%.7g",
        )
        file.write(lines.encode())


def _write_json_lines(file: BinaryIO, blocks: Blocks) -> None:
    for block in blocks:
        if len(block):  # pandas would write an empty line
            file.write(block.to_json(orient="records", lines=True, force_ascii=False).encode())


def _write_parquet(file: BinaryIO, blocks: Blocks) -> None:
    first = next(blocks)
    schema = pa.schema({name: _NUMBER_TYPES.get(name, pa.string()) for name in first})
    with pq.ParquetWriter(file, schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(pa.Table.from_pandas(block, schema, preserve_index=False))


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_separated, ","),
    ".tsv": partial(_write_separated, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}


def is_stream(path: Path) -> bool:
    """Return whether the path is `-`, a pipe or a device, which no finished file can replace."""
    if _STREAM_NAME.fullmatch(str(path)):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def _choose_writer(path: Path) -> Writer:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _WRITERS and not path.is_dir():
        return _WRITERS[suffix]
    if is_stream(path):
        return _WRITERS[".csv"]
    raise InputError(
        f"output: {path} must be a file that ends in .tsv, .csv, .parquet or .jsonl, with or "
        "without .gz, or a pipe, or - for standard output."
    )


@contextmanager
def _open_output(path: Path) -> Iterator[BinaryIO]:
    """Open a stream as it is, and a file so that it appears whole or not at all."""
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(path):
        with path.open("ab") as file:
            yield file
    else:
        target = Path(os.path.realpath(path))  # a link stays, and its target is replaced
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(target) as temporary, temporary.open("wb") as file:
            yield file


def _write_table(destination: DatabaseTable, blocks: Blocks) -> int:
    """Replace a table's rows. They wait in a file, so that no lock is held while they are made."""
    from recbole_siurec.io.databases.writing import check_replaceable, replace_rows  # SQLAlchemy

    first = next(blocks)
    check_replaceable(destination, list(first))
    with tempfile.TemporaryFile() as file:
        _write_parquet(cast(BinaryIO, file), chain([first], blocks))
        rows = pq.ParquetFile(file)
        replace_rows(destination, rows.schema_arrow, rows.iter_batches(_BATCH_ROWS))
        return rows.metadata.num_rows


def write_lists(path: Path | DatabaseTable, blocks: Iterable[pd.DataFrame]) -> int:
    """Write an answer, and return its number of rows.

    Args:
        path: A file, whose ending chooses the format and the compression. A pipe without such an
            ending gets CSV, and so does `-`, which is standard output. Or a database's table.
        blocks: The rows, in at least one table. All tables have the same columns.
    """
    if isinstance(path, DatabaseTable):
        return _write_table(path, iter(blocks))
    write = _choose_writer(path)
    later_blocks = iter(blocks)
    # A mistake in the request shows at the first block, so it is made before anything is written.
    first_block = next(later_blocks)
    n_rows = 0

    def count_rows() -> Blocks:
        nonlocal n_rows
        for block in chain([first_block], later_blocks):
            n_rows += len(block)
            yield block

    with _open_output(path) as file:
        if path.name.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file) as compressed:
                write(cast(BinaryIO, compressed), count_rows())
        else:
            write(file, count_rows())
    return n_rows
