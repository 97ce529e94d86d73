"""A request's `attributes` that is a file or a DataFrame, read as the run's user table was."""

import os

import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.amounts import read_added_amounts
from recbole_siurec.data.loading import resolve_table
from recbole_siurec.data.users.table import open_user_rows
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.ids import Warn
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.report import ReadReport


def read_attribute_table(
    given: object, vocabulary: RunVocabulary, warn: Warn
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the ids of a table's users, and their cells by the columns' names.

    Args:
        given: A file, a folder of shards, a DataFrame, or a database's table.
        vocabulary: The run's ids and user table, and the settings under which its data was read.
        warn: Receives the reader's warnings.
    """
    if not isinstance(given, str | os.PathLike | pd.DataFrame | DatabaseTable):
        raise InputError(
            'attributes: expected a mapping such as {"anna": {"country": "FR"}}, a file or a '
            f"DataFrame, not {type(given).__name__}."
        )
    assert vocabulary.user_index is not None
    labels = vocabulary.user_index.labels
    source = resolve_table(given, "attributes")
    assert source is not None
    settings = DataSettings.from_values(vocabulary.history_settings)
    report = ReadReport()
    known = vocabulary.users.all_texts[1:]
    rows = open_user_rows(source, known, settings, report, labels.id_column)
    for warning in report.warnings:
        warn(warning)

    number_names = {
        column.name.casefold() for column in labels.columns if column.bounds is not None
    }
    columns = {}
    for name, index in rows.columns.items():
        if name.casefold() in number_names:
            cells = rows.number_cells(read_added_amounts(rows.table, index, "user table"))
        elif name in labels.unused_names:  # the same export has them, so no warning is due
            continue
        else:
            cells = rows.label_cells(index)
        columns[name] = cells.to_pylist()
    return rows.ids[rows.is_first].tolist(), columns
