"""Lists and vectors on disk."""

import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbole_siurec.errors import InputError, visible
from recbole_siurec.io.spreadsheets import as_spreadsheet_text
from recbole_siurec.storage.atomic import atomic_path, write_json

EXPORT_FORMAT_VERSION = 1
LIST_SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "rank": pa.int64(),
        "score": pa.float64(),
        "source": pa.string(),
    }
)
_NUMBERS = {name: LIST_SCHEMA.field(name).type for name in ("rank", "score")}
Blocks = Iterable[pd.DataFrame]


def _write_table(separator: str, file: BinaryIO, blocks: Blocks) -> None:
    def harmless(text: str) -> str:
        return visible(as_spreadsheet_text(text)) if is_terminal else as_spreadsheet_text(text)

    is_terminal = file.isatty()
    for place, block in enumerate(blocks):
        texts = {name: block[name].map(harmless) for name in block.select_dtypes(object)}
        text = pd.DataFrame(dict(block.items()) | texts).to_csv(
            sep=separator, header=not place and list(map(harmless, block)), index=False,
            lineterminator="\n", float_format="%.7g",
        )  # fmt: skip
        file.write(text.encode())


def _write_json_lines(file: BinaryIO, blocks: Blocks) -> None:
    for block in blocks:
        if len(block):
            file.write(block.to_json(orient="records", lines=True, force_ascii=False).encode())


def _write_parquet(file: BinaryIO, blocks: Blocks) -> None:
    first = next(blocks := iter(blocks))
    schema = pa.schema({name: _NUMBERS.get(name, pa.string()) for name in first})
    with pq.ParquetWriter(file, schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(pa.Table.from_pandas(block, schema, preserve_index=False))


_WRITERS: dict[str, Callable[[Any, Blocks], None]] = {
    ".csv": partial(_write_table, ","),
    ".tsv": partial(_write_table, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}


def is_stream(path: Path) -> bool:
    """Whether it is written to as it is, since nothing can take its place."""
    if re.fullmatch(r"-|/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+", str(path)):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(path):
        with path.open("ab") as file:
            yield file
    else:
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(real) as temporary, temporary.open("wb") as file:
            yield file


def write_lists(path: Path, blocks: Blocks) -> int:
    """Returns the number of rows."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    write = _WRITERS.get(suffix) or (_WRITERS[".csv"] if is_stream(path) else None)
    if write is None or path.is_dir():
        raise InputError(
            f"output: {path} must be a file that ends in .tsv, .csv, .parquet or .jsonl, with or "
            "without .gz, or a pipe, or - for standard output."
        )
    # A mistake in the request shows at the first block, before anything is written.
    first = list(islice(rest := iter(blocks), 1)) or [LIST_SCHEMA.empty_table().to_pandas()]
    lengths: list[int] = []

    def counted(block: pd.DataFrame) -> pd.DataFrame:
        lengths.append(len(block))
        return block

    blocks = map(counted, chain(first, rest))
    with _opened(path) as file:
        if name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as packed:
                write(packed, blocks)
        else:
            write(file, blocks)
    return sum(lengths)


def holds_lists(path: Path) -> bool:
    """Whether a file has the columns that lists are written with."""
    with suppress(OSError, EOFError, pa.ArrowException):
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            start = file.readline(4096)
            if start.startswith(b"PAR1"):
                start = " ".join(pq.read_schema(file).names).encode()
        return all(name.encode() in start for name in ("item_id", "rank", "score"))
    return False


def check_export_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --output.")


def write_export(
    folder: Path, vectors: dict[str, Any], ids: dict[str, list[str]], model: str, exact: bool
) -> dict[str, Any]:
    manifest = {
        "format_version": EXPORT_FORMAT_VERSION,
        "model": model,
        "users": len(ids["user"]),
        "items": len(ids["item"]),
        "width": vectors["item"].shape[1],
        "score": "inner_product",
        "exact": exact,
    }
    (real := Path(os.path.realpath(folder))).parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(real) as temporary:
        temporary.mkdir()
        for side, table in vectors.items():
            np.save(
                temporary / f"{side}_vectors.npy",
                np.ascontiguousarray(table[1:], np.float32),
            )
            write_json(temporary / f"{side}_ids.json", ids[side])
        write_json(temporary / "export.json", manifest)
    return manifest
