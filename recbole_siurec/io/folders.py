"""Which files of a folder or an archive hold rows, and what their paths say about them."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from recbole_siurec.errors import InputError
from recbole_siurec.io.files import archive_of, members, plain_name
from recbole_siurec.wording import preview

USUAL_SUFFIXES = (".inter", ".csv", ".tsv", ".txt", ".dat", ".parquet")
OTHER_SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".pq", ".tab", ".data"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".zip", ".tar", ".tgz"),
)
_NOT_TABLES = ("readme", "license", "manifest")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Hive and Spark may write no suffix, and Beam numbers its shards after it.
_BARE_SHARD = re.compile(r"part-.*|[^.]*\d[^.]*|.*\.(csv|tsv|jsonl?|parquet)[-._]\d.*")
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
_COUNTER = re.compile(rf"(?<![a-z0-9])[0-9a-f]+(?![a-z0-9])|(?<![a-z])({_MONTH})(?![a-z])|\d+")


def stem_of(path: Path) -> str:
    return Path(plain_name(path)).stem


def suffix_of(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


def is_hidden(name: str) -> bool:
    """Say whether a name is a program's own: `_SUCCESS`, `.part-0.crc`, or Excel's lock."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def has_table_name(path: Path) -> bool:
    is_known = suffix_of(path) in (*USUAL_SUFFIXES, *OTHER_SUFFIXES)
    return is_known and stem_of(path).lower() not in _NOT_TABLES


def folder_of(path: Path) -> Path:
    """Return the folder that the names of a table's shards are relative to."""
    return path.parent if _is_pattern(path) else path


def _is_pattern(path: Path) -> bool:
    return path.name.endswith("*") and not path.exists()


def files_under(path: Path) -> list[Path]:
    """Return the visible files at any depth, or none if the path is one table's file.

    The path is a folder, an archive, a folder in an archive, or `FOLDER/start*` for those entries
    of a folder whose names start so.
    """
    folder = folder_of(path)
    if folder.is_dir():
        files = _walk(folder)
    else:
        files = [file for file in members(archive_of(folder) or folder) if folder in file.parents]
    start = path.name[:-1] if _is_pattern(path) else ""
    relative = {file: file.relative_to(folder).parts for file in files}
    return [
        file
        for file, names in relative.items()
        if names[0].startswith(start) and not any(map(is_hidden, names))
    ]


def _walk(folder: Path) -> list[Path]:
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


def shards_in(path: Path) -> list[Path]:
    """Return the files under a path that may hold rows, with `part-2` before `part-10`."""
    folder = folder_of(path)
    files = files_under(path)
    bare = {
        file
        for file in files
        if _BARE_SHARD.fullmatch(plain_name(file)) and not has_table_name(file)
    }
    tables = list(filter(has_table_name, files))
    usual = [file for file in tables if suffix_of(file) in USUAL_SUFFIXES]
    # Beside CSV or Parquet, a file such as schema.json counts only if it is named like them.
    series = {series_of(file, folder) for file in usual or tables or bare}
    shards = {*usual, *(file for file in (*tables, *bare) if series_of(file, folder) in series)}
    return sorted(shards, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)


def series_of(file: Path, folder: Path) -> str:
    """Return a file's path without numbers, months and partitions, which its series shares."""
    names = [name for name in file.relative_to(folder).parent.parts if "=" not in name]
    names.append(plain_name(file).partition(".")[0])
    return re.sub(r"[\W_]+", "", _COUNTER.sub("", "/".join(names).lower()))


def partitions_of(file: Path, folder: Path) -> dict[str, str | None]:
    """Return the columns that folders such as `store=007` give a file's rows, as text."""
    pairs = (name.split("=", 1) for name in file.relative_to(folder).parent.parts if "=" in name)
    return {unquote(key): None if text == _NO_PARTITION else unquote(text) for key, text in pairs}


def check_no_stale_shards(folder: Path) -> None:
    """Refuse a Delta table that has replaced files, since their rows stay in its folder."""
    log = folder / "_delta_log"
    commits = log.glob("*.json")
    if any(log.glob("*.checkpoint*")) or any(b'"remove":' in x.read_bytes() for x in commits):
        raise InputError(
            f"{folder} is a Delta table, whose folder may also hold rows that were deleted or "
            "replaced. Export its current version as Parquet."
        )


def several_tables(folder: Path, files: list[Path], cause: str = "") -> InputError:
    """Return the error for a folder whose files are not the shards of one table."""
    names = preview([file.relative_to(folder) for file in files])
    return InputError(
        f"{folder} holds several tables ({names}){cause and f': {cause}'}. Give the path of the "
        f"one to read, as in {files[0]}, or name the parts of a split train, valid and test."
    )
