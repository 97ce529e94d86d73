"""Where a data set's files are."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import scipy.sparse as sp

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.databases.urls import DatabaseTable, require_table
from recbole_siurec.io.datasets.download import download, known_urls
from recbole_siurec.io.datasets.split_files import (
    find_named_splits,
    find_sharded_splits,
    find_split_files,
    is_split_word,
    split_in_name,
)
from recbole_siurec.io.files import COMPRESSIONS, archive_members, is_file
from recbole_siurec.io.folders import (
    USUAL_SUFFIXES,
    find_shards,
    has_table_name,
    partition_values,
    plain_stem,
    plain_suffix,
    series_name,
    several_tables_error,
)
from recbole_siurec.paths import recbole_root
from recbole_siurec.wording import preview


@dataclass(frozen=True)
class DataSource:
    """Where a data set's interactions and side files are. Nothing has been read yet.

    Attributes:
        splits: The interactions under the key `all` or, if they are already split, under `train`,
            `valid` and `test`. Each is a file, a folder of shards, a data frame or a table of a
            database.
        prefix: The path of NAME.kg or NAME.item without its suffix, or None if there is no file.
        warnings: Sentences about files beside these that are not read.
        side_tables: The `catalog` and the `user_table`, in place of what the settings name.
    """

    splits: dict[str, Path | pd.DataFrame | DatabaseTable]
    prefix: Path | None
    warnings: tuple[str, ...] = ()
    side_tables: Mapping[str, str | DatabaseTable | None] = field(default_factory=dict)

    @property
    def is_split(self) -> bool:
        """Whether the interactions come already split."""
        return "all" not in self.splits

    def side_file(self, suffix: str) -> Path | None:
        """Return the file with a suffix such as `kg`, compressed or not, if there is one."""
        if not self.prefix:
            return None
        candidates = (Path(f"{self.prefix}.{suffix}{ending}") for ending in ("", *COMPRESSIONS))
        return next(filter(is_file, candidates), None)


def locate(dataset: object, data_path: str, split_names: list[str] | None = None) -> DataSource:
    """Find a data set, and download a known one if need be.

    Args:
        dataset: A name, a path, a data frame, a database's table, or a sparse matrix of users by
            items.
        data_path: The folder that holds data sets by name.
        split_names: The endings of the splits' files, as RecBole's `benchmark_filename` has them.

    Raises:
        InputError: There is no such data set, or its folder holds several tables.
    """
    if sp.issparse(dataset):
        dataset = _matrix_to_frame(dataset)
    require_table(dataset, "events")
    if isinstance(dataset, pd.DataFrame | DatabaseTable):
        return DataSource({"all": dataset}, None)
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(
            "dataset: expected a name, a path, a DataFrame or a sparse matrix, not a "
            f"{type(dataset).__name__}."
        )
    path = _find_path(Path(dataset).expanduser(), Path(data_path).expanduser())
    is_folder = path.is_dir() and path.suffix != ".parquet"
    if is_folder or archive_members(path):
        source = _locate_in_folder(path, split_names)
    else:
        source = DataSource({"all": path}, path.with_name(plain_stem(path)))
    for file in map(str, source.splits.values()):
        readable = file.encode(errors="replace").decode()
        if file != readable:
            raise InputError(
                f"{readable}: the name is not UTF-8, so no run can record it. Rename it."
            )
    return source


def _matrix_to_frame(matrix: sp.sparray) -> pd.DataFrame:
    entries = sp.coo_array(matrix, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    ratings = entries.data.astype(float)
    return pd.DataFrame({"user:token": entries.row, "item:token": entries.col, "rating": ratings})


def _find_path(dataset: Path, data_path: Path) -> Path:
    """Return the file or folder of a data set. A bare name is looked up in `data_path` first."""
    name = str(dataset)
    if dataset.name == name:
        candidates = [data_path / name, dataset]
        if (data_path / f"{name}.inter").is_file():
            candidates.append(data_path / f"{name}.inter")
    else:
        candidates = [dataset, data_path / dataset]
    if name == "ml-100k":
        candidates.append(recbole_root() / "dataset_example" / name)

    for path in candidates:
        if path.exists() or is_file(path):
            # A failed download of RecBole's leaves an empty folder.
            is_leftover = name in known_urls() and path.is_dir() and not any(path.iterdir())
            if not is_leftover:
                return path
    if name in known_urls():
        download(name, data_path / name)
        return data_path / name

    folders = [folder for folder in {dataset.parent, data_path} if folder.is_dir()]
    nearby = [entry.name for folder in folders for entry in folder.iterdir()]
    raise InputError(
        f"No data set {name!r}: there is no such file or folder, here or in {data_path}, and "
        f"none by that name can be downloaded.{suggestion(dataset.name, [*known_urls(), *nearby])}"
    )


def _locate_in_folder(folder: Path, split_names: list[str] | None) -> DataSource:
    """Return the interactions in a folder or an archive: splits, one file, or all as shards."""
    name = folder.resolve().name if folder.is_dir() else plain_stem(folder)
    tables = _list_tables(folder)
    if split_names:
        named = find_named_splits(folder, name, tables, split_names)
        return DataSource(dict(named), named["test"].with_name(name))

    atomic = [path for path in tables if ".inter" in path.suffixes]
    usual = [path for path in tables if plain_suffix(path) in USUAL_SUFFIXES or split_in_name(path)]
    files = atomic or usual or tables
    main_files = _find_main_files(files, name)
    shards = [] if atomic else find_shards(folder)

    # train.csv and NAME.train.inter go before a main NAME.inter; looser names go after it.
    splits = None if main_files else find_split_files(files)
    splits = splits or find_split_files(list(filter(_ends_in_split_word, files)))
    if not splits and len(main_files) != 1:
        splits = find_sharded_splits(folder, shards)
    if splits:
        train = splits["train"]
        stem = re.sub(r"(?i)[._ -]*train(ing)?$", "", plain_stem(train)) or name
        read = {file for path in splits.values() for file in (path, *find_shards(path))}
        unread = [path for path in tables if path not in read]
        return _source_with_warning(folder, splits, train.with_name(stem), unread)

    candidates = main_files or files
    if len(candidates) == 1 and not _is_shard(candidates[0], folder, shards):
        (file,) = candidates
        unread = [path for path in tables if path != file and split_in_name(path)]
        if not main_files:
            unread += _find_deeper_rivals(folder, file, tables, shards)
        return _source_with_warning(folder, {"all": file}, file.with_name(plain_stem(file)), unread)

    if shards and len(set(map(split_in_name, shards))) == 1:
        return DataSource({"all": folder}, folder / name)  # Their columns show if they are one.
    if files or shards:
        raise several_tables_error(folder, files or shards)
    raise InputError(f"{folder} holds no {name}.inter, and no other table such as a CSV file.")


def _list_tables(folder: Path) -> list[Path]:
    """Return the entries that are named like tables. An archive's only file always counts."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else archive_members(folder)
    if len(entries) == 1 and not folder.is_dir():
        return entries
    return [
        path
        for path in entries
        if not path.name.startswith((".", "~$"))  # The second is Excel's lock.
        and (has_table_name(path) or is_split_word(plain_suffix(path)[1:]))
    ]


def _find_main_files(files: list[Path], name: str) -> list[Path]:
    """Return the files whose names say that they hold all the interactions."""
    named_like_folder = [path for path in files if plain_stem(path) == name]
    if named_like_folder:
        return named_like_folder
    return [path for path in files if plain_stem(path).lower() in ("ratings", "interactions")]


def _ends_in_split_word(path: Path) -> bool:
    return is_split_word(plain_stem(path).rpartition(".")[2].lower())


def _is_shard(file: Path, folder: Path, shards: list[Path]) -> bool:
    """Say whether a file lies in a partition, or belongs to a series that all the shards form."""
    if file not in shards:
        return False
    # Only a numbered name goes on in other folders: old/log.csv is no shard of log.csv.
    is_numbered = any(map(str.isdigit, plain_stem(file)))
    series = {series_name(shard, shard.parent if is_numbered else folder) for shard in shards}
    return bool(partition_values(file, folder)) or (len(shards) > 1 and len(series) == 1)


def _find_deeper_rivals(
    folder: Path, file: Path, tables: list[Path], shards: list[Path]
) -> list[Path]:
    """Return the files in subfolders that have this file's suffix. Partitions there are refused."""
    deeper = [path for path in shards if path not in tables and file not in path.parents]
    if any(partition_values(path, folder) for path in deeper):
        raise several_tables_error(folder, [file, *deeper])
    return [path for path in deeper if plain_suffix(path) == plain_suffix(file)]


def _source_with_warning(
    folder: Path, splits: dict[str, Path], prefix: Path, unread: list[Path]
) -> DataSource:
    """Return a source that warns of the `unread` files, if there are any."""
    if not unread:
        return DataSource(dict(splits), prefix)
    names = ", ".join(path.name for path in splits.values())
    others = preview([path.relative_to(folder) for path in unread])
    return DataSource(dict(splits), prefix, (f"{folder.name}: read {names}, and not {others}.",))
