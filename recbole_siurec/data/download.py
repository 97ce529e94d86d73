"""Fetching the data sets that RecBole offers. A folder appears whole or not at all."""

import http.client
import logging
import re
import shutil
import sys
import tempfile
import urllib.request
import zipfile
import zlib
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

from rich.console import Console
from rich.progress import wrap_file

from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import recbole_root
from recbole_siurec.storage.atomic import replacing

logger = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 30


@cache
def known_urls() -> dict[str, str]:
    return read_yaml(recbole_root() / "properties" / "dataset" / "url.yaml")


def download(name: str, folder: Path) -> None:
    url = known_urls()[name]
    logger.info("Downloading %s from %s", name, url)
    try:
        with tempfile.TemporaryFile() as archive:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                size = int(response.headers.get("Content-Length", 0))
                shown = size > 0 and sys.stderr.isatty()
                with wrap_file(
                    response, size or 1, console=Console(stderr=True), disable=not shown
                ) as source:
                    shutil.copyfileobj(source, archive)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(archive) as content, replacing(folder) as temporary:
                _unpack(content, name, temporary)
    except (OSError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Could not download {name}: {error}. Fetch {url} yourself and put its interactions at "
            f"{folder / name}.inter, or point --data_path at the folder that holds {name}/."
        ) from None


def _unpack(content: zipfile.ZipFile, name: str, folder: Path) -> None:
    """Write each atomic file under the data set's name; the archive's own paths are never used."""
    folder.mkdir()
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
