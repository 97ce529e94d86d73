"""Fetching data sets by name. A folder appears whole and checked, or not at all."""

import http.client
import logging
import shutil
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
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
_FAULTS = (OSError, ValueError, EOFError, http.client.HTTPException, zipfile.BadZipFile, zlib.error)


@cache
def described() -> dict[str, dict[str, Any]]:
    """The sets whose source, counts and terms are known."""
    return read_yaml(PROPERTIES / "datasets.yaml")


@cache
def recboles_urls() -> dict[str, str]:
    return read_yaml(recbole_root() / "properties" / "dataset" / "url.yaml")


def known_urls() -> dict[str, str]:
    """The first source of every set that can be downloaded."""
    return recboles_urls() | {name: about["url"] for name, about in described().items()}


def download(name: str, folder: Path) -> None:
    about, failures = described().get(name, {}), []
    urls = list(dict.fromkeys(filter(None, [known_urls()[name], recboles_urls().get(name)])))
    terms = about.get("terms", f"{name} is under its makers' terms; see RecBole's list of sets.")
    logger.info(terms)
    for url in urls:
        logger.info("Downloading %s from %s", name, url)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(folder) as temporary:
                temporary.mkdir()
                _fetch_into(temporary, name, url)
                for suffix, counts in about.get("counts", {}).items():
                    _require_counts(temporary / f"{name}.{suffix}", counts)
                if about:
                    (temporary / "README.md").write_text(f"From {url}\n\n{terms}\n", "utf-8")
            return
        except _FAULTS as error:
            failures.append(f"{url}: {error}")
    advice = (
        f"train.txt, valid.txt and test.txt from there into {folder}"
        if urls[0].endswith("/")
        else f"its interactions at {folder / name}.inter (a ratings.dat or CSV file there will do)"
    )
    raise InputError(
        f"Could not download {name}. {'; '.join(failures)}. Fetch it yourself, or on another "
        f"machine, and put {advice}. Or point --data_path at the folder that holds {name}/."
    )


def _fetch_into(folder: Path, name: str, url: str) -> None:
    if url.endswith("/"):
        for part in ("train", "valid", "test"):
            with _fetched(f"{url}{part}.txt") as lines:
                write_pairs(lines, folder / f"{name}.{part}.inter")
    else:
        with _fetched(url) as archive, zipfile.ZipFile(archive) as content:
            unpack(content, name, folder)


@contextmanager
def _fetched(url: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            size = int(response.headers.get("Content-Length", 0))
            hidden = not (size and sys.stderr.isatty())
            with wrap_file(response, size or 1, console=Console(stderr=True), disable=hidden) as x:
                shutil.copyfileobj(x, file)
        if file.tell() < size:
            raise OSError(f"it broke off after {file.tell():,} of {size:,} bytes")
        file.seek(0)
        yield file


def _require_counts(file: Path, expected: list[int]) -> None:
    pairs = pd.read_csv(file, sep="\t", usecols=[0, 1])
    if (found := [len(pairs), *pairs.nunique()]) != expected:
        told = "{:,} rows, {:,} users and {:,} items".format
        raise ValueError(f"{file.name} has {told(*found)}, and should have {told(*expected)}")
