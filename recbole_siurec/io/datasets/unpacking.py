"""What the data sets' makers publish, written as RecBole's atomic files."""

import csv
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import IO

_PAIRS = "user_id:token\titem_id:token"
_RATINGS = f"{_PAIRS}\trating:float\ttimestamp:float"
_USERS = "user_id:token\tage:token\tgender:token\toccupation:token\tzip_code:token"
_FILMS = "item_id:token\tmovie_title:token_seq\trelease_year:token\tgenre:token_seq"


def write_pairs(lines: IO[bytes], target: Path) -> None:
    """Each line has a user and their items."""
    with target.open("xb") as file:
        file.write(f"{_PAIRS}\n".encode())
        for user, *items in filter(None, map(bytes.split, lines)):
            file.writelines(b"%s\t%s\n" % (user, item) for item in items)


def unpack(content: zipfile.ZipFile, name: str, folder: Path) -> None:
    """An archive of GroupLens's, or one of RecBole's."""
    members = {PurePosixPath(member).name: member for member in content.namelist()}
    if not members.keys() & {"ratings.dat", "ratings.csv"}:
        _copy_atomic_files(content, name, folder)
        return
    encoding = "latin-1" if "users.dat" in members else "utf-8"  # only the 1M set has users
    kinds = {"ratings": ("inter", _RATINGS), "users": ("user", _USERS), "movies": ("item", _FILMS)}
    for stem, (suffix, header) in kinds.items():
        if member := members.get(f"{stem}.dat") or members.get(f"{stem}.csv"):
            with (
                io.TextIOWrapper(content.open(member), encoding) as source,
                (folder / f"{name}.{suffix}").open("x", encoding="utf-8", newline="") as file,
            ):
                file.write(f"{header}\n")
                rows = _movielens_rows(source, member.endswith(".csv"), stem)
                file.writelines("\t".join(row) + "\n" for row in rows)


def _movielens_rows(source: IO[str], is_csv: bool, kind: str) -> Iterator[list[str]]:
    rows = (
        islice(csv.reader(source), 1, None) if is_csv else (x.strip().split("::") for x in source)
    )
    for row in (row for row in rows if any(row)):
        if kind == "users":
            user, gender, age, *rest = row
            row = [user, age, gender, *rest]
        elif kind == "movies":
            film, title, genres = (cell.strip() for cell in row)
            dated = re.fullmatch(r"(.*?)\s*\((\d{4})\)", title)
            title, year = dated.groups() if dated else (title, "")
            title = " ".join(title.replace('"', "").split())  # RecBole's reader takes quotes apart
            row = [film, title, year, genres.replace("|", " ")]
        yield row


def _copy_atomic_files(content: zipfile.ZipFile, name: str, folder: Path) -> None:
    """Write each atomic file under the data set's name; the archive's own paths are never used."""
    paths = {member: PurePosixPath(member.filename) for member in content.infolist()}
    for suffix in (".inter", ".user", ".item", ".kg", ".link"):
        found = {
            m: path for m, path in paths.items() if path.suffix == suffix and path.name[0] != "."
        }
        if suffix == ".inter" and not found:
            raise zipfile.BadZipFile("the archive holds no .inter file")
        for member, ending in zip(found, _distinct_endings(list(found.values())), strict=True):
            target = folder / ".".join(filter(None, [name, ending, suffix[1:]]))
            with content.open(member) as source, target.open("xb") as file:
                shutil.copyfileobj(source, file)


def _distinct_endings(paths: list[PurePosixPath]) -> list[str]:
    """What tells files of one kind apart: `train` and `test`, of old.train and old.test."""
    stems = [path.stem for path in paths]
    if len(set(stems)) < len(stems):
        stems = [str(path.with_suffix("")) for path in paths]
    words = [re.findall(r"[^\W_]+", stem) for stem in stems]
    shared = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))))
    return [".".join(own[shared:]) for own in words]
