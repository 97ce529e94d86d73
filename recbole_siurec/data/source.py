"""Where a data set's files are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.sparse as sp

from recbole_siurec.data.download import download, known_urls
from recbole_siurec.data.report import some
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import recbole_root

PARTS = ("train", "valid", "test")
_PART_NAMES = {
    "train": ("train",),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test",),
}
_SUFFIXES = (".inter", ".csv", ".tsv", ".txt", ".dat", ".parquet")


@dataclass(frozen=True)
class Source:
    """Interactions as {"all": one source} or already split, and where side files would be."""

    parts: dict[str, Path | pd.DataFrame]
    prefix: Path | None  # the path of NAME.kg or NAME.item without its suffix

    @property
    def is_split(self) -> bool:
        return "all" not in self.parts

    def side_file(self, suffix: str) -> Path | None:
        names = [f"{self.prefix}.{suffix}", f"{self.prefix}.{suffix}.gz"] if self.prefix else []
        return next((path for path in map(Path, names) if path.is_file()), None)


def locate(dataset: Any, data_path: str, split_names: list[str] | None = None) -> Source:
    """Find a data set given by name, by path or in memory; download a known one if need be."""
    if sp.issparse(dataset):
        matrix = sp.coo_array(dataset, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        dataset = pd.DataFrame(
            {"user": matrix.row, "item": matrix.col, "rating": matrix.data.astype(float)}
        )
    if isinstance(dataset, pd.DataFrame):
        return Source({"all": dataset}, None)
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(
            "dataset: expected a name, a path, a DataFrame or a sparse matrix, not a "
            f"{type(dataset).__name__}."
        )
    path = _find(Path(dataset).expanduser(), Path(data_path).expanduser())
    if path.is_dir() and path.suffix != ".parquet":
        return in_folder(path, split_names)
    return Source({"all": path}, path.with_name(_stem(path)))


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
        if path.exists() and not (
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
        f"RecBole offers none by that name.{suggestion(dataset.name, [*known_urls(), *nearby])}"
    )


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def in_folder(folder: Path, split_names: list[str] | None = None) -> Source:
    name = folder.resolve().name
    files = [
        p
        for p in sorted(folder.iterdir())
        if p.name.removesuffix(".gz").lower().endswith(_SUFFIXES)
    ]
    files = [
        p
        for p in files
        if not p.name.startswith(".") and _stem(p).lower() not in ("readme", "license")
    ]
    files = [p for p in files if ".inter" in p.suffixes] or files
    if split_names:
        parts: dict[str, Path | pd.DataFrame] = {}
        for part, word in zip(PARTS, split_names, strict=True):
            parts[part] = path = folder / f"{name}.{word}.inter"
            if not path.is_file():
                raise InputError(f"benchmark_filename: {path} is missing.")
        return Source(parts, folder / name)

    found = {
        part: [p for p in files if _stem(p).rpartition(".")[2].lower() in words]
        for part, words in _PART_NAMES.items()
    }
    if (
        len(found["train"]) == 1
        and (found["test"] or found["valid"])
        and all(len(p) <= 1 for p in found.values())
    ):
        prefix = folder / (_stem(found["train"][0]).rpartition(".")[0] or name)
        return Source({part: paths[0] for part, paths in found.items() if paths}, prefix)
    usual = [p for p in files if _stem(p) == name] or [
        p for p in files if _stem(p) in ("ratings", "interactions")
    ]
    if len(usual or files) == 1:
        (path,) = usual or files
        return Source({"all": path}, folder / _stem(path))
    if not files:
        raise InputError(f"{folder} holds no {name}.inter, and no CSV, TSV or Parquet file.")
    raise InputError(
        f"{folder} holds several tables ({some([p.name for p in files])}). Give the path of the "
        "one with the interactions."
    )
