"""The users and items that a request names, as text and as indices."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.requests.query import Ids, as_list
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.wording import pluralise, preview

# Takes a warning for whoever asked. Python logs it, and the server adds it to the answer.
Warn = Callable[[str], None]
_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx", ".gz", ".inter")


def as_id_texts(ids: object, id_map: IdMap) -> list[str]:
    """Return one id or several as text.

    Args:
        ids: One id, or an iterable of them. It is never taken for a path.
        id_map: The run's ids. They show whether a leading apostrophe belongs to an id, or was put
            there when a list was written as CSV.
    """
    return [restore_id(str(id_).strip(), id_map.index_of, from_csv=False) for id_ in as_list(ids)]


def is_known_id(text: str, id_map: IdMap) -> bool:
    """Return whether the text, as a user may type it, is in the id map."""
    (id_text,) = as_id_texts(text, id_map)
    return id_map.index_of(id_text) > 0


def names_file(ids: Ids | None, id_map: IdMap) -> bool:
    """Return whether `ids` is a path. A text is one if it looks so, and is not in the id map."""
    if not isinstance(ids, str):
        return isinstance(ids, os.PathLike)
    if is_known_id(ids, id_map):
        return False
    exists = os.path.exists(ids)  # noqa: PTH110 (`Path.exists` raises for a text that is too long)
    return exists or os.sep in ids or ids.lower().endswith(_FILE_ENDINGS)


def read_distinct_ids(
    ids: Ids | None,
    role: Literal["user", "item"],
    vocabulary: RunVocabulary,
    also_known: Iterable[str] = (),
) -> list[str]:
    """Return the distinct ids that a request names, in their order.

    Args:
        ids: One id, several ids, or a file of ids.
        role: Whether they are users or items.
        vocabulary: The run's ids. They help to tell a file's ids from its header.
        also_known: Ids that count as known although the run lacks them, such as those of the
            people in a history.
    """
    id_map = vocabulary.users if role == "user" else vocabulary.items
    if not names_file(ids, id_map):
        return list(dict.fromkeys(as_id_texts(ids, id_map)))
    # Imported late, so that a request without files needs no pyarrow.
    from recbole_siurec.inference.requests.id_files import read_ids_file

    other_ids = set(also_known)

    def is_known(text: str) -> bool:
        return text in other_ids or id_map.index_of(text) > 0

    column = vocabulary.history_settings[f"{role.upper()}_ID_FIELD"]
    return read_ids_file(Path(str(ids)), role, column, is_known)


def look_up_items(
    item_ids: Sequence[str] | NDArray[np.object_],
    id_map: IdMap,
    field: str,
    warn: Warn,
    live_indices: Mapping[str, int] | None = None,
) -> NDArray[np.int64]:
    """Return each item's index, or 0 for an item that the run lacks.

    Args:
        item_ids: The items to look up.
        id_map: The run's items.
        field: The request's field that names them, with which the warning starts.
        warn: Receives one warning for all unknown items together.
        live_indices: The indices of the live items, which count as known.
    """
    indices = id_map.indices_of(item_ids)
    if live_indices:
        for row in (indices == 0).nonzero()[0].tolist():
            indices[row] = live_indices.get(item_ids[row], 0)
    if np.count_nonzero(indices) < len(indices):
        unknown_rows = np.flatnonzero(indices == 0).tolist()
        unknown = list(dict.fromkeys(item_ids[row] for row in unknown_rows))
        warn(
            f"{field}: ignored {pluralise(len(unknown), 'item')} that the run does not know: "
            f"{preview(unknown)}."
        )
    return indices
