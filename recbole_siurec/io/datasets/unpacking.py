"""What the data sets' makers publish, written as RecBole's atomic files."""

import csv
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

_PAIRS_HEADER = "user_id:token\titem_id:token"
# For each of MovieLens's files: the suffix of its atomic file, and that file's header.
_MOVIELENS_FILES = {
    "ratings": ("inter", f"{_PAIRS_HEADER}\trating:float\ttimestamp:float"),
    "users": ("user", "user_id:token\tage:token\tgender:token\toccupation:token\tzip_code:token"),
    "movies": ("item", "item_id:token\tmovie_title:token_seq\trelease_year:token\tgenre:token_seq"),
}


def write_pairs(lines: IO[bytes], target: Path) -> None:
    """Write `lines`, each a user followed by items, as the new atomic file `target`."""
    with target.open("xb") as file:
        file.write(f"{_PAIRS_HEADER}\n".encode())
        for user, *items in filter(None, map(bytes.split, lines)):
            file.writelines(b"%s\t%s\n" % (user, item) for item in items)


def unpack(archive: zipfile.ZipFile, name: str, folder: Path) -> None:
    """Write an archive's content as atomic files.

    Args:
        archive: One of GroupLens's archives, or one of RecBole's.
        name: The data set's name, which the files get.
        folder: Where they are written.
    """
    members = {PurePosixPath(member).name: member for member in archive.namelist()}
    if not members.keys() & {"ratings.dat", "ratings.csv"}:
        _copy_atomic_files(archive, name, folder)
        return
    encoding = "latin-1" if "users.dat" in members else "utf-8"  # Only the 1M set has users.
    for stem, (suffix, header) in _MOVIELENS_FILES.items():
        if member := members.get(f"{stem}.dat") or members.get(f"{stem}.csv"):
            with (
                io.TextIOWrapper(archive.open(member), encoding) as source,
                (folder / f"{name}.{suffix}").open("x", encoding="utf-8", newline="") as file,
            ):
                file.write(f"{header}\n")
                rows = _movielens_rows(source, member.endswith(".csv"), stem)
                file.writelines("\t".join(row) + "\n" for row in rows)


def _movielens_rows(source: IO[str], is_csv: bool, stem: str) -> Iterator[list[str]]:
    """Yield the rows of one of MovieLens's files, with the columns of its atomic file."""
    rows: Iterator[list[str]]
    if is_csv:
        rows = islice(csv.reader(source), 1, None)
    else:
        rows = (line.strip().split("::") for line in source)
    for row in rows:
        if not any(row):
            continue
        if stem == "users":
            user, gender, age, *rest = row
            yield [user, age, gender, *rest]
        elif stem == "movies":
            movie, title, genres = (cell.strip() for cell in row)
            with_year = re.fullmatch(r"(.*?)\s*\((\d{4})\)", title)
            title, year = with_year.groups() if with_year else (title, "")
            # RecBole's reader would take the quotes for those of a quoted cell.
            title = " ".join(title.replace('"', "").split())
            yield [movie, title, year, genres.replace("|", " ")]
        else:
            yield row


def _copy_atomic_files(archive: zipfile.ZipFile, name: str, folder: Path) -> None:
    """Write each atomic file under the data set's name; the archive's own paths are never used."""
    all_paths = {member: PurePosixPath(member.filename) for member in archive.infolist()}
    for suffix in (".inter", ".user", ".item", ".kg", ".link"):
        paths = {
            member: path
            for member, path in all_paths.items()
            if path.suffix == suffix and not path.name.startswith(".")
        }
        if suffix == ".inter" and not paths:
            raise zipfile.BadZipFile("the archive holds no .inter file")
        for member, ending in zip(paths, _distinct_endings(list(paths.values())), strict=True):
            target = folder / (f"{name}.{ending}{suffix}" if ending else f"{name}{suffix}")
            with archive.open(member) as source, target.open("xb") as file:
                shutil.copyfileobj(source, file)


def _distinct_endings(paths: list[PurePosixPath]) -> list[str]:
    """Return what tells files with one suffix apart: `train` and `test`, of a.train and a.test."""
    stems = [path.stem for path in paths]
    if len(set(stems)) < len(stems):
        stems = [str(path.with_suffix("")) for path in paths]
    word_lists = [re.findall(r"[^\W_]+", stem) for stem in stems]
    n_shared = 0
    for words in zip(*word_lists, strict=False):
        if len(set(words)) > 1:
            break
        n_shared += 1
    return [".".join(words[n_shared:]) for words in word_lists]
