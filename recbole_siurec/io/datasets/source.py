"""Where a data set's files are."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.sparse as sp

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.datasets.download import download, known_urls
from recbole_siurec.io.files import COMPRESSIONS, is_file, members, plain_name
from recbole_siurec.io.folders import (
    USUAL_SUFFIXES,
    has_table_name,
    partitions_of,
    series_of,
    several_tables,
    shards_in,
    stem_of,
    suffix_of,
)
from recbole_siurec.paths import recbole_root
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.wording import preview

_PART_NAMES = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "validate", "validating", "dev"),
    "test": ("test", "testing"),
}
_PART_WORDS = {word for words in _PART_NAMES.values() for word in words}


@dataclass(frozen=True)
class Source:
    """Interactions as {"all": one source} or already split, and where side files would be."""

    parts: dict[str, Path | pd.DataFrame]
    prefix: Path | None  # the path of NAME.kg or NAME.item without its suffix
    warnings: tuple[str, ...] = ()  # of files beside these that are not read

    @property
    def is_split(self) -> bool:
        return "all" not in self.parts

    def side_file(self, suffix: str) -> Path | None:
        endings = ("", *COMPRESSIONS) if self.prefix else ()
        return next(
            filter(is_file, (Path(f"{self.prefix}.{suffix}{end}") for end in endings)), None
        )


def locate(dataset: Any, data_path: str, split_names: list[str] | None = None) -> Source:
    """Find a data set given by name, by path or in memory; download a known one if need be."""
    if sp.issparse(dataset):
        matrix = sp.coo_array(dataset, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        dataset = pd.DataFrame(
            {
                "user:token": matrix.row,
                "item:token": matrix.col,
                "rating": matrix.data.astype(float),
            }
        )
    if isinstance(dataset, pd.DataFrame):
        return Source({"all": dataset}, None)
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(
            "dataset: expected a name, a path, a DataFrame or a sparse matrix, not a "
            f"{type(dataset).__name__}."
        )
    path = _find(Path(dataset).expanduser(), Path(data_path).expanduser())
    is_folder = path.is_dir() and path.suffix != ".parquet"
    if is_folder or members(path):
        source = in_folder(path, split_names)
    else:
        source = Source({"all": path}, path.with_name(stem_of(path)))
    for file in map(str, source.parts.values()):
        if file != (readable := file.encode(errors="replace").decode()):
            raise InputError(
                f"{readable}: the name is not UTF-8, so no run can record it. Rename it."
            )
    return source


def _find(dataset: Path, data_path: Path) -> Path:
    name = str(dataset)
    is_name = dataset.name == name
    candidates = [data_path / dataset, dataset] if is_name else [dataset, data_path / dataset]
    if is_name and (data_path / f"{name}.inter").is_file():
        candidates.append(data_path / f"{name}.inter")
    if name == "ml-100k":
        candidates.append(recbole_root() / "dataset_example" / name)
    for path in candidates:
        # A failed download of RecBole's leaves an empty folder.
        if (path.exists() or is_file(path)) and not (
            name in known_urls() and path.is_dir() and not any(path.iterdir())
        ):
            return path
    if name in known_urls():
        download(name, data_path / name)
        return data_path / name
    nearby = [
        entry.name
        for folder in {dataset.parent, data_path}
        if folder.is_dir()
        for entry in folder.iterdir()
    ]
    raise InputError(
        f"No data set {name!r}: there is no such file or folder, here or in {data_path}, and "
        f"none by that name can be downloaded.{suggestion(dataset.name, [*known_urls(), *nearby])}"
    )


def _part_of(path: Path) -> str | None:
    """The part that a file's name speaks of, as in shop_train.csv, TestSet.csv or shop.valid."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", plain_name(path))]
    words = [re.sub("(set|data)$", "", word) for word in reversed(words)]
    return next((part for word in words for part in SPLITS if word in _PART_NAMES[part]), None)


def _is_table(path: Path) -> bool:
    if path.name.startswith((".", "~$")):  # the second is Excel's lock
        return False
    return has_table_name(path) or suffix_of(path)[1:] in _PART_WORDS


def _as_split(files: list[Path]) -> dict[str, Path] | None:
    found = {part: [path for path in files if _part_of(path) == part] for part in SPLITS}
    if len(found["train"]) == 1 and max(len(found["valid"]), len(found["test"])) == 1:
        return {part: paths[0] for part, paths in found.items() if paths}
    return None


def _sharded_split(folder: Path, shards: list[Path]) -> dict[str, Path] | None:
    """Return the parts of a split in folders such as train/, or in files such as train-01.csv."""
    groups: dict[str | None, list[Path]] = {}
    for file in shards:
        names = map(Path, file.relative_to(folder).parts)
        groups.setdefault(next(filter(None, map(_part_of, names)), None), []).append(file)
    if "train" not in groups or not groups.keys() & {"valid", "test"}:
        return None
    parts = {}
    for part in filter(groups.__contains__, SPLITS):
        files = groups[part]
        common = Path(os.path.commonpath(files))
        names_below = [file.relative_to(common).parts[:1] for file in files]
        start = os.path.commonprefix(list(map("".join, names_below)))  # noqa: RUF071 (names, not paths)
        path = common / f"{start}*" if start and len(files) > 1 else common
        if len(files) > 1 and shards_in(path) != files:
            raise several_tables(folder, shards, f"its {part} files need a folder of their own")
        parts[part] = path
    return parts


def _is_one_of_many(file: Path, folder: Path, shards: list[Path]) -> bool:
    """Say whether a file lies in a partition, or belongs to a series that all the shards form."""
    if file not in shards:
        return False
    # Only a numbered name goes on in other folders: old/log.csv is no shard of log.csv.
    is_numbered = any(map(str.isdigit, stem_of(file)))
    series = {series_of(shard, shard.parent if is_numbered else folder) for shard in shards}
    return bool(partitions_of(file, folder)) or (len(shards) > 1 and len(series) == 1)


def _named_split(folder: Path, name: str, files: list[Path], words: list[str]) -> Source:
    parts: dict[str, Path | pd.DataFrame] = {}
    for part, word in zip(SPLITS if len(words) == 3 else ("train", "test"), words, strict=True):
        found = [path for path in files if plain_name(path) == f"{name}.{word}.inter"]
        found = found or [
            path for path in files if re.search(rf"(^|[._-]){re.escape(word)}$", stem_of(path))
        ]
        if len(found) != 1:
            raise InputError(f"benchmark_filename: {folder / name}.{word}.inter is missing.")
        parts[part] = found[0]
    return Source(parts, found[0].with_name(name))


def in_folder(folder: Path, split_names: list[str] | None = None) -> Source:
    """Return the interactions in a folder or an archive: one file, a split, or all as shards."""
    name = folder.resolve().name if folder.is_dir() else stem_of(folder)
    everything = sorted(folder.iterdir()) if folder.is_dir() else members(folder)
    tables = list(filter(_is_table, everything))
    if not tables and len(everything) == 1 and not folder.is_dir():
        tables = everything
    if split_names:
        return _named_split(folder, name, tables, split_names)
    atomic = [path for path in tables if ".inter" in path.suffixes]
    files = (
        atomic
        or [path for path in tables if suffix_of(path) in USUAL_SUFFIXES or _part_of(path)]
        or tables
    )
    whole = [path for path in files if stem_of(path) == name] or [
        path for path in files if stem_of(path).lower() in ("ratings", "interactions")
    ]
    # train.csv and NAME.train.inter go before a whole NAME.inter; looser names go after it.
    plainly = [p for p in files if stem_of(p).rpartition(".")[2].lower() in _PART_WORDS]
    parts = (None if whole else _as_split(files)) or _as_split(plainly)
    shards = [] if atomic else shards_in(folder)
    if not parts and len(whole) != 1:
        parts = _sharded_split(folder, shards)
    if parts:
        train = parts["train"]
        stem = re.sub(r"(?i)[._ -]*train(ing)?$", "", stem_of(train)) or name
        read = {file for part in parts.values() for file in (part, *shards_in(part))}
        unread = [path for path in tables if path not in read]
    elif len(whole or files) == 1 and not _is_one_of_many((whole or files)[0], folder, shards):
        (train,) = whole or files
        parts = {"all": train}
        stem = stem_of(train)
        unread = [path for path in tables if path != train and _part_of(path)]
        deeper = [path for path in shards if path not in tables and train not in path.parents]
        if not whole and any(partitions_of(path, folder) for path in deeper):
            raise several_tables(folder, [train, *deeper])
        unread += [path for path in deeper if not whole and suffix_of(path) == suffix_of(train)]
    elif shards and len(set(map(_part_of, shards))) == 1:
        return Source({"all": folder}, folder / name)  # their columns show if they are one table
    elif files or shards:
        raise several_tables(folder, files or shards)
    else:
        raise InputError(f"{folder} holds no {name}.inter, and no other table such as a CSV file.")
    names = ", ".join(path.name for path in parts.values())
    others = preview([path.relative_to(folder) for path in unread])
    warning = f"{folder.name}: read {names}, and not {others}."
    return Source(dict(parts), train.with_name(stem), (warning,) if unread else ())
