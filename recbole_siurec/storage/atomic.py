"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError

PARTIAL = ".partial"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A temporary path beside `target`, which takes its place once the block has written it."""
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield temporary
        for path in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.filename is None and error.errno is not None:
            error.filename = str(target)
        raise
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as temporary:
        temporary.write_text(text, "utf-8")


def _plain(value: Any) -> Any:
    """A model's summary may hold arrays and tensors."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, default=_plain) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it holds no JSON object.")
    return content


def check_version(path: Path, found: Any, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade recbole-siurec."
        )
