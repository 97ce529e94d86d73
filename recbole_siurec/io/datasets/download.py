"""Fetching data sets by name. A folder appears whole and checked, or not at all."""

import http.client
import logging
import shutil
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import pandas as pd
from rich.console import Console
from rich.progress import wrap_file

from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.io.datasets.unpacking import unpack, write_pairs
from recbole_siurec.paths import PROPERTIES, recbole_root
from recbole_siurec.storage.atomic import atomic_path

logger = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 30
_DOWNLOAD_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    http.client.HTTPException,
    zipfile.BadZipFile,
    zlib.error,
)


@cache
def dataset_descriptions() -> dict[str, dict[str, Any]]:
    """Return the link, counts and terms of each set that `properties/datasets.yaml` lists."""
    return read_yaml(PROPERTIES / "datasets.yaml")


@cache
def recbole_urls() -> dict[str, str]:
    """Return RecBole's own link for each of its data sets."""
    return read_yaml(recbole_root() / "properties" / "dataset" / "url.yaml")


def known_urls() -> dict[str, str]:
    """Return the first link to try for every set that can be downloaded, by its name."""
    return recbole_urls() | {name: entry["url"] for name, entry in dataset_descriptions().items()}


def download(name: str, folder: Path) -> None:
    """Download a data set as atomic files, from its makers or else from RecBole's copy.

    Args:
        name: One of `known_urls()`.
        folder: The folder to create.

    Raises:
        InputError: No link gave the right files. The message says how to fetch them by hand.
    """
    description = dataset_descriptions().get(name, {})
    urls = [known_urls()[name]]
    if (fallback := recbole_urls().get(name)) and fallback not in urls:
        urls.append(fallback)
    default_terms = f"{name} is under its makers' terms; see RecBole's list of sets."
    terms = description.get("terms", default_terms)
    logger.info(terms)

    failures = []
    for url in urls:
        logger.info("Downloading %s from %s", name, url)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(folder) as temporary:
                temporary.mkdir()
                _download_into(temporary, name, url)
                for suffix, counts in description.get("counts", {}).items():
                    _check_counts(temporary / f"{name}.{suffix}", counts)
                if description:
                    (temporary / "README.md").write_text(f"From {url}\n\n{terms}\n", "utf-8")
            return
        except _DOWNLOAD_ERRORS as error:
            failures.append(f"{url}: {error}")

    if urls[0].endswith("/"):
        advice = f"train.txt, valid.txt and test.txt from there into {folder}"
    else:
        advice = (
            f"its interactions at {folder / name}.inter (a ratings.dat or CSV file there will do)"
        )
    raise InputError(
        f"Could not download {name}. {'; '.join(failures)}. Fetch it yourself, or on another "
        f"machine, and put {advice}. Or point --data_path at the folder that holds {name}/."
    )


def _download_into(folder: Path, name: str, url: str) -> None:
    """Fetch a zip archive or, if the link is a folder's, three files of adjacency lists."""
    if url.endswith("/"):
        for split in ("train", "valid", "test"):
            with _fetch(f"{url}{split}.txt") as lines:
                write_pairs(lines, folder / f"{name}.{split}.inter")
    else:
        with _fetch(url) as file, zipfile.ZipFile(file) as archive:
            unpack(archive, name, folder)


@contextmanager
def _fetch(url: str) -> Iterator[IO[bytes]]:
    """Give a link's content as a temporary file. A terminal shows the progress."""
    with tempfile.TemporaryFile() as file:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            size = int(response.headers.get("Content-Length", 0))
            is_quiet = not (size and sys.stderr.isatty())
            console = Console(stderr=True)
            with wrap_file(response, size or 1, console=console, disable=is_quiet) as stream:
                shutil.copyfileobj(stream, file)
        if file.tell() < size:
            raise OSError(f"it broke off after {file.tell():,} of {size:,} bytes")
        file.seek(0)
        yield file


def _check_counts(file: Path, expected: list[int]) -> None:
    """Raise a `ValueError` unless an atomic file has these numbers of rows, users and items."""
    pairs = pd.read_csv(file, sep="\t", usecols=[0, 1])
    counts = [len(pairs), *pairs.nunique()]
    if counts != expected:
        raise ValueError(
            f"{file.name} has {_describe_counts(counts)}, and should have "
            f"{_describe_counts(expected)}"
        )


def _describe_counts(counts: Sequence[int]) -> str:
    n_rows, n_users, n_items = counts
    return f"{n_rows:,} rows, {n_users:,} users and {n_items:,} items"
