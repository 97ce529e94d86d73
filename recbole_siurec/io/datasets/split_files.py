"""Recognising the files of a data set that is already split, by their names."""

import os
import re
from pathlib import Path

from recbole_siurec.errors import InputError
from recbole_siurec.io.files import plain_name
from recbole_siurec.io.folders import find_shards, plain_stem, several_tables_error
from recbole_siurec.storage.run_data import SPLITS

_SPLIT_BY_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "validate", "validating", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def is_split_word(word: str) -> bool:
    """Say whether a word in lower case, such as `dev`, names a split."""
    return word in _SPLIT_BY_WORD


def split_in_name(path: Path) -> str | None:
    """Return the split that a path's name speaks of: shop_train.csv, TestSet.csv, shop.valid."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", plain_name(path))
    for word in reversed(words):
        if split := _SPLIT_BY_WORD.get(re.sub("(set|data)$", "", word.lower())):
            return split
    return None


def find_split_files(files: list[Path]) -> dict[str, Path] | None:
    """Return each split's file, if one file is for training and one for validation or test."""
    by_split = {split: [path for path in files if split_in_name(path) == split] for split in SPLITS}
    if len(by_split["train"]) == 1 and max(len(by_split["valid"]), len(by_split["test"])) == 1:
        return {split: paths[0] for split, paths in by_split.items() if paths}
    return None


def find_sharded_splits(folder: Path, shards: list[Path]) -> dict[str, Path] | None:
    """Find splits that lie in folders such as train/, or in files such as train-01.csv.

    Args:
        folder: The data set's folder.
        shards: All the files under it that may hold rows.

    Returns:
        A file, a folder or a pattern such as `train-*` for each split, or None if there are none.
    """
    by_split: dict[str | None, list[Path]] = {}
    for file in shards:
        splits = (split_in_name(Path(name)) for name in file.relative_to(folder).parts)
        outermost = next(filter(None, splits), None)
        by_split.setdefault(outermost, []).append(file)
    if "train" not in by_split or not by_split.keys() & {"valid", "test"}:
        return None
    paths = {}
    for split in SPLITS:
        if files := by_split.get(split):
            paths[split] = _common_pattern(files)
            if len(files) > 1 and find_shards(paths[split]) != files:
                cause = f"its {split} files need a folder of their own"
                raise several_tables_error(folder, shards, cause)
    return paths


def _common_pattern(files: list[Path]) -> Path:
    """Return the narrowest path or pattern under which all the files lie."""
    if len(files) == 1:
        return files[0]
    folder = Path(os.path.commonpath(files))
    names = [file.relative_to(folder).parts[0] for file in files]
    prefix = os.path.commonprefix(names)  # noqa: RUF071 (These are names, and not paths.)
    return folder / f"{prefix}*" if prefix else folder


def find_named_splits(
    folder: Path, name: str, files: list[Path], words: list[str]
) -> dict[str, Path]:
    """Return the file of each split that `benchmark_filename` names.

    Args:
        folder: The data set's folder.
        name: The data set's name.
        files: The tables in the folder.
        words: The endings of the files' names: for training, validation and test, or for training
            and test alone.
    """
    splits = SPLITS if len(words) == len(SPLITS) else ("train", "test")
    paths = {}
    for split, word in zip(splits, words, strict=True):
        ending = re.compile(rf"(^|[._-]){re.escape(word)}$")
        atomic = [path for path in files if plain_name(path) == f"{name}.{word}.inter"]
        matches = atomic or [path for path in files if ending.search(plain_stem(path))]
        if len(matches) != 1:
            raise InputError(f"benchmark_filename: {folder / name}.{word}.inter is missing.")
        paths[split] = matches[0]
    return paths
