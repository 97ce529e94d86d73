"""The check that lists are not written over a request's input, or over the run's training data."""

import gzip
import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recbole_siurec.config.settings import dataset_name
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.io.files import head_digest

_LIST_COLUMNS = (b"item_id", b"rank", b"score")
_MAX_HEADER_BYTES = 4096
_PARQUET_MAGIC = b"PAR1"


def refuse_to_overwrite_inputs(output: Path, query: Query, run: OpenRun) -> None:
    """Raise `InputError` if writing the answer would destroy data.

    Args:
        output: Where the answer is to be written.
        query: The request, whose files of ids and of interactions are protected.
        run: The run, whose training file, catalogue and user table are protected.
    """
    if not output.is_file():
        return
    inputs = [query.users, query.history, query.session, query.attributes, query.only, query.block]
    inputs += [query.rules, run.settings.get("catalog"), run.settings.get("user_table")]
    if any(_is_same_file(output, value) for value in inputs):
        raise InputError(f"output: {output} is also an input, and would be overwritten.")
    if _looks_like_training_data(output.resolve(), run):
        raise InputError(
            f"output: {output} looks like the data that this run was trained on, and would be "
            "overwritten. Choose another name."
        )


def _is_same_file(path: Path, value: object) -> bool:
    """Return whether a field's value, which need not be a path at all, names this file."""
    if not isinstance(value, str | os.PathLike):
        return False
    exists = os.path.exists(value)  # noqa: PTH110 (`Path.exists` raises for a text that is too long)
    return exists and path.samefile(value)


def _looks_like_training_data(path: Path, run: OpenRun) -> bool:
    """Return whether the file starts as the run's data did, or has its name and holds no lists.

    The name also finds a file that has grown since the run was trained.
    """
    digests = run.vocabulary.source_heads
    names = [dataset_name(path)]
    if not digests:  # a run of format 1 has only the name, which may be that of a folder
        names.append(path.parent.name)
    if run.manifest.dataset in names and not _holds_lists(path):
        return True
    return head_digest(path) in digests


def _holds_lists(path: Path) -> bool:
    """Return whether the file has the columns that lists are written with."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with suppress(OSError, EOFError, pa.ArrowException), open_file(path, "rb") as file:
        header = file.readline(_MAX_HEADER_BYTES)
        if header.startswith(_PARQUET_MAGIC):
            header = " ".join(pq.read_schema(file).names).encode()
        return all(name in header for name in _LIST_COLUMNS)
    return False
