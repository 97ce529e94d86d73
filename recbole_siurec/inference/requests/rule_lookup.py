"""From a query's rules, which name ids and columns, to `Rules` on a run's item indices."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.inference.requests.ids import (
    Warn,
    as_id_texts,
    is_known_id,
    look_up_items,
    names_file,
    read_distinct_ids,
)
from recbole_siurec.inference.requests.query import Ids, Query
from recbole_siurec.inference.rules import Boosts, Cap, Pin, Rules
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary

_MAX_HINTS = 2  # for one column's unmatched values, since a hint searches all its labels
_MAX_IDS_CHECKED = 200  # for damage, since one unknown id takes some twenty look-ups
_ID_COLUMN = "item_id"  # by which `boost` names single items


def resolve_rules(
    query: Query, vocabulary: RunVocabulary, warn: Warn, live_ids: Container[str] = ()
) -> Rules:
    """Return the rules that a query itself gives, without those of a rules file.

    Args:
        query: The request.
        vocabulary: The run's ids and catalogue.
        warn: Is told of ids and values that match no item.
        live_ids: Those of the live items, which are not warned of.

    Raises:
        InputError: The catalogue lacks a column, a file cannot be read, or an id is damaged.
    """
    n_items = len(vocabulary.items) - 1  # without the padding
    caps = []
    for name, max_items in (query.max_per or {}).items():
        caps.append(Cap(vocabulary.catalog_index.column(name, "max_per"), max_items))
    rules = Rules(
        top=min(query.top, n_items),
        caps=tuple(caps),
        diversity=query.diversity,
        candidates=min(query.candidates, n_items),
        boosts=_resolve_boosts(query.boost, vocabulary, warn) if query.boost else None,
        pins=_resolve_pins(query.pin, vocabulary, warn) if query.pin else (),
    )
    if query.only is None and query.block is None and not query.where and not query.where_not:
        return rules
    return _add_filters(rules, query, vocabulary, warn, live_ids)


def resolve_added_columns(query: Query, vocabulary: RunVocabulary) -> list[CatalogColumn]:
    """Return the distinct columns of the vocabulary's catalogue that the query's `with_` names."""
    if not query.with_:
        return []
    return list(
        dict.fromkeys(vocabulary.catalog_index.column(name, "with") for name in query.with_)
    )


def _add_filters(
    rules: Rules, query: Query, vocabulary: RunVocabulary, warn: Warn, live_ids: Container[str]
) -> Rules:
    """Return the `rules` with what the query's `only`, `block`, `where` and `where_not` forbid."""
    blocked = np.full(len(vocabulary.items), query.only is not None)
    only_unknown = None
    blocked_unknown: frozenset[str] = frozenset()
    if query.only is not None:
        items, only_unknown = _find_named_items(query.only, "only", vocabulary, warn, live_ids)
        blocked[items] = False
    if query.block is not None:
        items, blocked_unknown = _find_named_items(query.block, "block", vocabulary, warn, live_ids)
        blocked[items] = True
    for has_value in _match_columns(query.where or {}, "where", vocabulary, warn):
        blocked |= ~has_value
        only_unknown = frozenset()  # an unknown item has no cells that could match
    for has_value in _match_columns(query.where_not or {}, "where_not", vocabulary, warn):
        blocked |= has_value
    return replace(
        rules,
        blocked=blocked,
        only_unknown=only_unknown,
        blocked_unknown=blocked_unknown,
        filters_by_cells=bool(query.where or query.where_not),
    )


def _find_named_items(
    ids: Ids, field: str, vocabulary: RunVocabulary, warn: Warn, live_ids: Container[str]
) -> tuple[NDArray[np.int64], frozenset[str]]:
    """Return the indices of the items in `only` or `block`, and the ids that the run lacks."""
    id_map = vocabulary.items
    if isinstance(ids, str) and ids in live_ids:
        ids = [ids]
    if isinstance(ids, str) and not names_file(ids, id_map) and not is_known_id(ids, id_map):
        raise InputError(f"{field}: {ids[:80]!r} is neither a file nor an item of the run.")
    item_ids = read_distinct_ids(ids, "item", vocabulary)
    other_ids = [item_id for item_id in item_ids if item_id not in live_ids]
    items = _look_up_undamaged(other_ids, field, id_map, warn)
    return items, frozenset(item_ids).difference(compress(other_ids, items.tolist()))


def _look_up_undamaged(
    item_ids: list[str], field: str, id_map: IdMap, warn: Warn
) -> NDArray[np.int64]:
    """Return each item's index, with 0 for an unknown one. Refuse an id that is damaged."""
    indices = look_up_items(item_ids, id_map, field, warn)
    unknown = [item_ids[row] for row in np.flatnonzero(indices == 0)[:_MAX_IDS_CHECKED]]
    check_not_damaged(field, unknown, "item", id_map.index_of)
    return indices


def _resolve_pins(
    rank_by_id: Mapping[str, int], vocabulary: RunVocabulary, warn: Warn
) -> tuple[Pin, ...]:
    """Return the pins of the items that the run has, by their ranks."""
    id_map = vocabulary.items
    items = _look_up_undamaged(as_id_texts(rank_by_id, id_map), "pin", id_map, warn).tolist()
    pins = [Pin(item, rank) for item, rank in zip(items, rank_by_id.values(), strict=True) if item]
    return tuple(sorted(pins, key=lambda pin: pin.rank))


def _resolve_boosts(
    boost: Mapping[str, Mapping[str, float]], vocabulary: RunVocabulary, warn: Warn
) -> Boosts:
    """Return for each item the product of the factors of all the values that it has."""
    id_map = vocabulary.items
    factors = np.ones(len(id_map))
    for name, factor_by_value in boost.items():
        matches: Iterable[NDArray[np.integer]]
        if name == _ID_COLUMN and not vocabulary.catalog_index.find_column(name):
            item_ids = as_id_texts(factor_by_value, id_map)
            matches = _look_up_undamaged(item_ids, "boost", id_map, warn)[:, None]
        else:
            column = vocabulary.catalog_index.column(name, "boost")
            matches = _match_values(column, factor_by_value, "boost", warn)
        for items, factor in zip(matches, factor_by_value.values(), strict=True):
            with np.errstate(over="ignore"):  # `Boosts` limits the product
                factors[items] *= factor
    return Boosts(factors)


def _match_columns(
    values_by_name: Mapping[str, Sequence[object]], rule: str, vocabulary: RunVocabulary, warn: Warn
) -> Iterator[NDArray[np.bool_]]:
    """Yield for each column which items have any of its values. `Brand` and `brand` are one."""
    catalog = vocabulary.catalog_index
    values_by_column: dict[str, list[str]] = {}
    for name, values in values_by_name.items():
        values_by_column.setdefault(catalog.column(name, rule).name, []).extend(map(str, values))
    for name, texts in values_by_column.items():
        has_value = np.zeros(len(vocabulary.items), bool)
        for items in _match_values(catalog.column(name, rule), dict.fromkeys(texts), rule, warn):
            has_value[items] = True
        yield has_value


def _match_values(
    column: CatalogColumn, values: Iterable[str], rule: str, warn: Warn
) -> Iterator[NDArray[np.integer]]:
    """Yield the indices of the items that have each value. Warn of a value that none has."""
    n_unmatched = 0
    for value in values:
        items = column.items_with(value, rule)
        if not items.any():  # index 0 is the padding, and no match
            hint = column.suggest_labels(value) if n_unmatched < _MAX_HINTS else ""
            warn(f"{rule}: no item has {column.name} = {value[:80]}.{hint}")
            n_unmatched += 1
        yield items
