"""The labels of a request's users, from the user table's rows and from `attributes`."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import coordinates
from recbole_siurec.data.users.labels import AttributeColumn, AttributeLabels, Attributes
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.ids import Warn, as_id_texts
from recbole_siurec.inference.requests.query import UserValues, as_list
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary, ServingArrays
from recbole_siurec.wording import preview

_MAX_QUOTED_LENGTH = 80  # of a user's text in a message


class GivenCells(NamedTuple):
    """A request's `attributes` as the cells of a table.

    Attributes:
        people: The id of each row's user, or None if the only row is for everyone who is served.
        columns: The cells by the columns' names as they were given. None stands for a cell that
            was not given, and the empty text for a blank one.
    """

    people: list[str] | None
    columns: Mapping[str, Sequence[str | None]]


def read_given_cells(given: UserValues, vocabulary: RunVocabulary, warn: Warn) -> GivenCells:
    """Return a request's `attributes` as cells.

    Args:
        given: A mapping from each person to their values, one mapping of values for everyone, or
            a file or DataFrame that is like the user table.
        vocabulary: The run's ids and user table.
        warn: Receives the warnings of a table's reader.

    Raises:
        InputError: The run has no user table, or the mapping mixes its two forms.
    """
    if not vocabulary.user_index:
        raise InputError("attributes: this run has no user table. Fit it with --user_table.")
    if not isinstance(given, Mapping):
        # Imported late, so that a request without tables needs no pandas.
        from recbole_siurec.inference.requests.attribute_table import read_attribute_table

        return GivenCells(*read_attribute_table(given, vocabulary, warn))
    rows = [values for values in given.values() if isinstance(values, Mapping)]
    people: list[str] | None = as_id_texts(given, vocabulary.users)
    if not rows:
        rows = [given]
        people = None
    elif len(rows) < len(given):
        raise InputError('attributes: expected a mapping such as {"anna": {"country": "FR"}}.')
    columns: dict[str, list[str | None]] = {}
    for row, values in enumerate(rows):
        for name, value in values.items():
            if str(name) not in columns:
                _find_column(str(name), vocabulary.user_index.labels)  # before any room is made
                columns[str(name)] = [None] * len(rows)
            columns[str(name)][row] = "|".join(map(_as_cell, as_list(value)))
    return GivenCells(people, columns)


def _as_cell(value: object) -> str:
    """Return a value as a table would have it: 7.0 is 7, and a missing value is blank."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def _find_column(name: str, labels: AttributeLabels) -> int | None:
    """Return the index of the column with this name, in any case of letters, or None if unused."""
    names = [column.name for column in labels.columns]
    if name in names:
        return names.index(name)
    folded = name.strip().casefold()
    for index, known_name in enumerate(names):
        if known_name.casefold() == folded:
            return index
    if folded in map(str.casefold, [labels.id_column, *labels.unused_names]):
        return None
    quoted = name[:_MAX_QUOTED_LENGTH]
    raise InputError(
        f"attributes: the user table has no column {quoted!r}.{suggestion(quoted, names)} It has "
        f"{', '.join(names)}."
    )


def find_stored_attributes(
    user_ids: list[str], users: NDArray[np.int64], arrays: ServingArrays, vocabulary: RunVocabulary
) -> Attributes:
    """Return the user table's rows for some users, whether or not they have events.

    Args:
        user_ids: The users' ids.
        users: Their indices in the run, with 0 for a user without events.
        arrays: The serving arrays of a run with a user table.
        vocabulary: That run's ids.
    """
    index = vocabulary.user_index
    assert index is not None
    assert arrays.user_attributes is not None
    if users.all():
        return arrays.user_attributes[users]
    newcomers = index.newcomers.indices_of(user_ids)
    return arrays.user_attributes[users] + index.newcomer_attributes[newcomers]


def override_attributes(
    stored: Attributes, user_ids: list[str], given: GivenCells, labels: AttributeLabels, warn: Warn
) -> Attributes:
    """Return the users' attributes, with each given cell in place of the user table's.

    Args:
        stored: What the user table says of the users.
        user_ids: The users' ids.
        given: The request's cells.
        labels: The user table's columns.
        warn: Is told of unknown values, of unused columns, and of people who are not served.

    Raises:
        InputError: The user table has no such column.
    """
    cells_by_column = _cells_by_column(given, labels, warn)
    given_rows = _find_given_rows(user_ids, given, warn)
    is_given = np.zeros((len(user_ids), len(labels.columns)), bool)
    blocks = []
    for index, column in enumerate(labels.columns):
        if index not in cells_by_column:
            blocks.append(sp.csr_array((len(user_ids), len(column.labels)), dtype=np.float32))
            continue
        all_cells = [*cells_by_column[index], None]  # the last is for the row -1
        cells = [all_cells[row] for row in given_rows]
        is_given[:, index] = [cell is not None for cell in cells]
        block, unknown = column.encode([cell or "" for cell in cells])
        blocks.append(block)
        if unknown:
            warn(_describe_unknown_values(column, unknown))

    kept = stored.copy()
    rows, stored_labels = coordinates(kept)
    kept.data[is_given[rows, labels.column_of_label[stored_labels]]] = 0
    return kept + sp.hstack(blocks, format="csr")


def _cells_by_column(
    given: GivenCells, labels: AttributeLabels, warn: Warn
) -> dict[int, Sequence[str | None]]:
    """Return the given cells by the index of their column. `Country` and `country` are one."""
    cells_by_column: dict[int, Sequence[str | None]] = {}
    unused_names = []
    for name, cells in given.columns.items():
        index = _find_column(name, labels)
        if index is None:
            unused_names.append(name)
            continue
        pairs = zip(cells_by_column.get(index, cells), cells, strict=True)
        cells_by_column[index] = [earlier if cell is None else cell for earlier, cell in pairs]
    if unused_names:
        warn(f"attributes: ignored {preview(unused_names)}, which the run does not use.")
    return cells_by_column


def _find_given_rows(user_ids: list[str], given: GivenCells, warn: Warn) -> list[int]:
    """Return each user's row among the given cells, or -1."""
    if given.people is None:
        return [0] * len(user_ids)
    row_of_person = {person: row for row, person in enumerate(given.people)}
    rows = [row_of_person.get(user_id, -1) for user_id in user_ids]
    if rows and max(rows) < 0:
        warn(f"attributes: it names {preview(given.people)}, and none of those who are served.")
    return rows


def _describe_unknown_values(column: AttributeColumn, unknown: list[str]) -> str:
    values = preview([value[:_MAX_QUOTED_LENGTH] for value in unknown])
    if column.bounds is not None:
        return f"attributes: ignored {column.name} = {values}, since that column holds numbers."
    hint = suggestion(unknown[0], column.labels)
    return f"attributes: ignored {column.name} = {values}, which the run does not know.{hint}"
