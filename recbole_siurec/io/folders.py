"""Which files of a folder or an archive hold rows, and what their paths say about them.

A *shard* is one of several files that together hold one table, as Spark or a daily export writes.
"""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from recbole_siurec.errors import InputError
from recbole_siurec.io.files import archive_members, enclosing_archive, plain_name
from recbole_siurec.wording import preview

USUAL_SUFFIXES = (".inter", ".csv", ".tsv", ".txt", ".dat", ".parquet")
OTHER_SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".pq", ".tab", ".data"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".zip", ".tar", ".tgz"),
)
_NOT_TABLES = ("readme", "license", "manifest")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Hive and Spark may write no suffix, and Beam numbers its shards after it.
_SHARD_WITHOUT_SUFFIX = re.compile(r"part-.*|[^.]*\d[^.]*|.*\.(csv|tsv|jsonl?|parquet)[-._]\d.*")
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# What differs between the names of one table's shards: a hash, a month or a number.
_COUNTER = re.compile(rf"(?<![a-z0-9])[0-9a-f]+(?![a-z0-9])|(?<![a-z])({_MONTH})(?![a-z])|\d+")


def plain_stem(path: Path) -> str:
    """Return the stem of a path, ignoring compression: `log` for `log.csv.gz`."""
    return Path(plain_name(path)).stem


def plain_suffix(path: Path) -> str:
    """Return the suffix of a path in lower case, ignoring compression: `.csv` for `log.CSV.gz`."""
    return Path(plain_name(path)).suffix.lower()


def is_hidden(name: str) -> bool:
    """Say whether a name is a program's own: `_SUCCESS`, `.part-0.crc`, or Excel's lock."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def has_table_name(path: Path) -> bool:
    """Say whether a path has a table's suffix, and is not a README or its like."""
    has_known_suffix = plain_suffix(path) in (*USUAL_SUFFIXES, *OTHER_SUFFIXES)
    return has_known_suffix and plain_stem(path).lower() not in _NOT_TABLES


def shard_folder(path: Path) -> Path:
    """Return the folder that the names of the shards under `path` are relative to."""
    return path.parent if _is_pattern(path) else path


def _is_pattern(path: Path) -> bool:
    return path.name.endswith("*") and not path.exists()


def files_under(path: Path) -> list[Path]:
    """Return the visible files at any depth, or none if the path is one table's file.

    Args:
        path: A folder, an archive, a folder in an archive, or `FOLDER/start*` for those entries of
            a folder whose names start so.
    """
    folder = shard_folder(path)
    if folder.is_dir():
        files = _walk(folder)
    else:
        members = archive_members(enclosing_archive(folder) or folder)
        files = [file for file in members if folder in file.parents]
    prefix = path.name[:-1] if _is_pattern(path) else ""
    visible = []
    for file in files:
        names = file.relative_to(folder).parts
        if names[0].startswith(prefix) and not any(map(is_hidden, names)):
            visible.append(file)
    return visible


def _walk(folder: Path) -> list[Path]:
    """Return a folder's files at any depth. Links are followed, but no folder is visited twice."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.")

    files: list[Path] = []
    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in folders if not is_hidden(name)}
        folders[:] = [name for target, name in targets.items() if target not in seen]
        seen.update(targets)
        files += [Path(parent, name) for name in names]
    return files


def find_shards(path: Path) -> list[Path]:
    """Return the files under a path that may hold rows, with `part-2` before `part-10`."""
    folder = shard_folder(path)
    files = files_under(path)
    tables = [file for file in files if has_table_name(file)]
    usual_tables = [file for file in tables if plain_suffix(file) in USUAL_SUFFIXES]
    without_suffix = [
        file
        for file in files
        if _SHARD_WITHOUT_SUFFIX.fullmatch(plain_name(file)) and not has_table_name(file)
    ]
    # Beside CSV or Parquet, a file such as schema.json counts only if it is named like them.
    series = {series_name(file, folder) for file in usual_tables or tables or without_suffix}
    in_series = [file for file in tables + without_suffix if series_name(file, folder) in series]
    return sorted({*usual_tables, *in_series}, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
    return padded, str(path)


def series_name(file: Path, folder: Path) -> str:
    """Return a file's path below a folder without numbers, months and partitions.

    The shards of one series, such as `log-01.csv` and `log-02.csv`, share it.
    """
    names = [name for name in file.relative_to(folder).parent.parts if "=" not in name]
    names.append(plain_name(file).partition(".")[0])
    without_counters = _COUNTER.sub("", "/".join(names).lower())
    return re.sub(r"[\W_]+", "", without_counters)


def partition_values(file: Path, folder: Path) -> dict[str, str | None]:
    """Return the columns that names such as `store=007`, below a folder, give a file's rows."""
    values = {}
    for name in file.relative_to(folder).parent.parts:
        if "=" in name:
            column, text = name.split("=", 1)
            values[unquote(column)] = None if text == _NO_PARTITION else unquote(text)
    return values


def check_no_stale_shards(folder: Path) -> None:
    """Refuse a Delta table that has replaced files, since their rows stay in its folder."""
    log = folder / "_delta_log"
    has_checkpoint = any(log.glob("*.checkpoint*"))
    if has_checkpoint or any(b'"remove":' in commit.read_bytes() for commit in log.glob("*.json")):
        raise InputError(
            f"{folder} is a Delta table, whose folder may also hold rows that were deleted or "
            "replaced. Export its current version as Parquet."
        )


def several_tables_error(folder: Path, files: list[Path], cause: str = "") -> InputError:
    """Return the error for a folder whose files are not the shards of one table.

    Args:
        folder: The folder that the user named.
        files: Its tables. The first is offered as the one to name.
        cause: What shows that they differ, as a clause.
    """
    names = preview([file.relative_to(folder) for file in files])
    because = f": {cause}" if cause else ""
    return InputError(
        f"{folder} holds several tables ({names}){because}. Give the path of the "
        f"one to read, as in {files[0]}, or name the parts of a split train, valid and test."
    )
