"""From a query's rules, which name ids and columns, to `Rules` on a run's item indices."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.inference.requests.ids import (
    Warn,
    is_known_id,
    look_up_items,
    names_file,
    read_distinct_ids,
)
from recbole_siurec.inference.requests.query import Ids, Query
from recbole_siurec.inference.rules import Cap, Rules
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary

_MAX_HINTS = 2  # for one column's unmatched values, since a hint searches all its labels
_MAX_IDS_CHECKED = 200  # for damage, since one unknown id takes some twenty look-ups


def resolve_rules(query: Query, vocabulary: RunVocabulary, warn: Warn) -> Rules:
    """Return the rules under which a query's lists are picked.

    Args:
        query: The request.
        vocabulary: The run's ids and catalogue.
        warn: Is told of ids and values that match no item.

    Raises:
        InputError: The catalogue lacks a column, a file cannot be read, or an id is damaged.
    """
    n_items = len(vocabulary.items) - 1  # without the padding
    caps = []
    for name, max_items in (query.max_per or {}).items():
        caps.append(Cap(vocabulary.catalog_index.column(name, "max_per"), max_items))
    return Rules(
        top=min(query.top, n_items),
        blocked=_find_blocked_items(query, vocabulary, warn),
        caps=tuple(caps),
        diversity=query.diversity,
        candidates=min(query.candidates, n_items),
    )


def resolve_added_columns(query: Query, vocabulary: RunVocabulary) -> list[CatalogColumn]:
    """Return the distinct columns of the vocabulary's catalogue that the query's `with_` names."""
    if not query.with_:
        return []
    return list(
        dict.fromkeys(vocabulary.catalog_index.column(name, "with") for name in query.with_)
    )


def _find_blocked_items(
    query: Query, vocabulary: RunVocabulary, warn: Warn
) -> NDArray[np.bool_] | None:
    """Return for each item whether `only`, `block` or `where` rules it out. None without those."""
    if query.only is None and query.block is None and not query.where:
        return None
    blocked = np.full(len(vocabulary.items), query.only is not None)
    if query.only is not None:
        blocked[_find_named_items(query.only, "only", vocabulary, warn)] = False
    if query.block is not None:
        blocked[_find_named_items(query.block, "block", vocabulary, warn)] = True
    for column, values in _values_by_column(query.where or {}, vocabulary).items():
        blocked |= ~_find_items_with_any(column, values, warn)
    return blocked


def _find_named_items(
    ids: Ids, field: str, vocabulary: RunVocabulary, warn: Warn
) -> NDArray[np.int64]:
    """Return the indices of the items in `only` or `block`, with 0 for each unknown one."""
    id_map = vocabulary.items
    if isinstance(ids, str) and not names_file(ids, id_map) and not is_known_id(ids, id_map):
        raise InputError(f"{field}: {ids[:80]!r} is neither a file nor an item of the run.")
    item_ids = read_distinct_ids(ids, "item", vocabulary)
    indices = look_up_items(item_ids, id_map, field, warn)
    unknown = [item_ids[row] for row in np.flatnonzero(indices == 0)[:_MAX_IDS_CHECKED]]
    check_not_damaged(field, unknown, "item", id_map.index_of)
    return indices


def _values_by_column(
    where: Mapping[str, Sequence[object]], vocabulary: RunVocabulary
) -> dict[CatalogColumn, list[object]]:
    """Return the allowed values of each column. `Brand` and `brand` name the same column."""
    allowed: dict[CatalogColumn, list[object]] = {}
    for name, values in where.items():
        allowed.setdefault(vocabulary.catalog_index.column(name, "where"), []).extend(values)
    return allowed


def _find_items_with_any(
    column: CatalogColumn, values: Iterable[object], warn: Warn
) -> NDArray[np.bool_]:
    """Return for each item whether it has any of the values. Warn of a value that none has."""
    has_value = np.zeros(len(column.cells), bool)
    n_unmatched = 0
    for value in dict.fromkeys(map(str, values)):
        items = column.items_with(value)
        has_value[items] = True
        if not items.any():  # index 0 is the padding, and no match
            hint = column.suggest_labels(value) if n_unmatched < _MAX_HINTS else ""
            warn(f"where: no item has {column.name} = {value[:80]}.{hint}")
            n_unmatched += 1
    return has_value
