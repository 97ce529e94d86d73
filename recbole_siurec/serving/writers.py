"""Lists and vectors on disk."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import replacing, write_json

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
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)[=+\-@\t\r]")
Blocks = Iterable[pd.DataFrame]


def as_spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def _write_csv(path: Path, blocks: Blocks) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(LIST_SCHEMA.names) + "\n")
        for block in blocks:
            ids = {name: block[name].map(as_spreadsheet_text) for name in ("user_id", "item_id")}
            block.assign(**ids).to_csv(
                file, header=False, index=False, lineterminator="\n", float_format="%.7g"
            )


def _write_json_lines(path: Path, blocks: Blocks) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            if len(block):
                file.write(block.to_json(orient="records", lines=True, force_ascii=False))


def _write_parquet(path: Path, blocks: Blocks) -> None:
    with pq.ParquetWriter(path, LIST_SCHEMA) as writer:
        for block in blocks:
            writer.write_table(pa.Table.from_pandas(block, LIST_SCHEMA, preserve_index=False))


_WRITERS: dict[str, Callable[[Path, Blocks], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}


def write_lists(path: Path, blocks: Blocks) -> None:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise InputError(f"output: {path} must be a file that ends in .csv, .parquet or .jsonl.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        _WRITERS[path.suffix.lower()](temporary, blocks)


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
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder.resolve()) as temporary:
        temporary.mkdir()
        for side, table in vectors.items():
            np.save(
                temporary / f"{side}_vectors.npy",
                np.ascontiguousarray(table[1:], np.float32),
            )
            write_json(temporary / f"{side}_ids.json", ids[side])
        write_json(temporary / "export.json", manifest)
    return manifest
