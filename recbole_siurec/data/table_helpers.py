"""Small steps that the readers of logs, catalogues and side files share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers, Mask
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.text.separators import SEPARATORS
from recbole_siurec.wording import pluralise


def warn_of_rows(
    report: ReadReport,
    table: Table,
    rows: Mask | Integers,
    action: str,
    reason: str,
    noun: str = "row",
) -> None:
    """Add a warning such as `log.csv: dropped 2 rows without an id (lines 3, 8)`.

    Args:
        report: Takes the warning.
        table: The table that has the rows.
        rows: A mask or indices. Without any row, there is no warning.
        action: What was done to the rows, such as "dropped".
        reason: The words that follow their number.
        noun: What one row is called.
    """
    n_rows = int(rows.sum()) if rows.dtype == bool else len(rows)
    if n_rows:
        report.warnings.append(
            f"{table.label}: {action} {pluralise(n_rows, noun)} {reason} "
            f"({table.describe_rows(rows)})."
        )


def match_texts(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    """Return which of the `texts` contain the regular expression `pattern`. A null does not."""
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def side_file_dialect(settings: DataSettings) -> Dialect:
    """Return what the `settings` say about a catalogue or a file of features.

    The separator of the interactions need not be this file's. It is passed on only if it is one
    that the reader would never guess.
    """
    separator = None if settings.field_separator in SEPARATORS else settings.field_separator
    return Dialect(settings.encoding, separator, header=True)
