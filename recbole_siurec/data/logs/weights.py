"""Each row's weight, from `weight_column` and `event_weights`."""

from collections.abc import Mapping

import numpy as np

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.reading import Meaning
from recbole_siurec.data.roles.infer_roles import find_flagged_column
from recbole_siurec.data.table_helpers import warn_of_rows
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import encode_ids, read_numbers
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import preview

_TYPO_SIMILARITY = 0.8  # a weighted type so close to an unweighted one is taken for a typo


def read_weights(
    table: Table,
    settings: DataSettings,
    meanings: Mapping[int, Meaning],
    required: bool,
    report: ReadReport,
) -> Floats | None:
    """Return each row's weight, or None if no setting asks for weights.

    A row whose weight is 0 counts for nothing.

    Args:
        table: The interactions.
        settings: `weight_column` and `event_weights`. With both, the two weights are multiplied.
        meanings: What the table's further columns mean, by their index.
        required: Whether the columns and types of event that the settings name must be there.
        report: Takes the warnings about rows without weight.
    """
    factors = []
    weight_index = find_flagged_column(table, "weight", settings.weight_column, required)
    if weight_index is not None:
        factors.append(_weights_by_amount(table, weight_index, report))
    if settings.event_weights:
        type_index = _find_type_column(table, meanings)
        if type_index is not None:
            weights = settings.event_weights
            factors.append(_weights_by_type(table, type_index, weights, required, report))
        elif required:
            raise InputError(
                f"{table.source}: event_weights needs the column of the events' kinds. Choose "
                f"among {', '.join(table.names)} with --event_column."
            )
    return np.prod(factors, axis=0, dtype=np.float64) if factors else None


def _find_type_column(table: Table, meanings: Mapping[int, Meaning]) -> int | None:
    """Return the index of the column that `event_weights` speaks of, if only one can be meant."""
    indices = [index for index, meaning in meanings.items() if meaning == "event"]
    if not indices:
        keys = map(name_key, table.names)
        indices = [index for index, key in enumerate(keys) if key in ("type", "kind")]
    return indices[0] if len(indices) == 1 else None


def _weights_by_amount(table: Table, index: int, report: ReadReport) -> Floats:
    """Return log2(1 + amount): ten of a thing are a stronger sign than one, but not tenfold."""
    name = table.name_of(index)
    amounts = read_numbers(table, index, "--weight_column")
    is_blank = np.isnan(amounts)
    if is_blank.any():
        report.warnings.append(
            f"{table.label}: no {name} on {table.describe_rows(is_blank)}; 1 stands in."
        )
    reason = f"whose {name} is not above 0, such as returns"
    warn_of_rows(report, table, amounts <= 0, "left out", reason)
    return np.log2(1 + np.where(is_blank, 1, amounts).clip(0))


def _weights_by_type(
    table: Table, index: int, weights: dict[str, float], required: bool, report: ReadReport
) -> Floats:
    """Return the weight of each row's type of event. An unlisted or negative one gives 0."""
    name = table.name_of(index)
    cells = encode_ids(table, index, ReadReport())
    event_types = [cell.casefold() for cell in cells.categories]
    unlisted = sorted(set(event_types) - set(weights))
    if required:
        has_no_listed_type = weights.keys().isdisjoint(event_types)
        for absent_type in weights.keys() - set(event_types):
            hint = suggestion(absent_type, unlisted, _TYPO_SIMILARITY)
            if hint or has_no_listed_type:
                raise InputError(
                    f"event_weights: column {name} of {table.label} has no kind "
                    f"{absent_type!r}.{hint} It has {preview(sorted(set(event_types)))}."
                )
    type_weights = np.array([weights.get(event_type, np.nan) for event_type in event_types])
    row_weights = type_weights[cells.codes]
    reason = f"whose {name} is not in event_weights: {preview(list(map(repr, unlisted)))}"
    warn_of_rows(report, table, np.isnan(row_weights), "left out", reason)
    return np.nan_to_num(row_weights).clip(0)
