"""Which column of a catalogue holds the events' items, and those ids as the events spell them.

A user table is read in the same way, with users in the place of items.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import TextIds
from recbole_siurec.data.catalog.cells import filled_cells, text_cells
from recbole_siurec.data.catalog.column_types import CODE_NAME
from recbole_siurec.data.catalog.labels import TITLE_NAMES
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import NameRank, Role, Tier, rank_name
from recbole_siurec.io.nested.line_items import expand_records, holds_records
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import MAX_ID_LENGTH, match_spellings, read_ids
from recbole_siurec.io.vocabulary import name_key, vocabulary
from recbole_siurec.wording import preview

_ID_ENDINGS = ("sku", "asin", "handle", "barcode", "ref")
_ROW_NUMBER_NAME = re.compile(r"(unnamed|level|indexlevel)\d+|index|row(num(ber)?|id)?|")
_SAMPLE_IDS = 1000
_MAX_CHANCE_DIGITS = 4  # counts, prices and the ids of brands meet such short ids by chance
_MIN_COVERED_SHARE = 0.95
_RANK_OF_BARE_ID: NameRank = (Tier.QUALIFIED, -1)  # "id" goes after item_id, and before Variant SKU
_NO_RANK: NameRank = (99, 0)


@dataclass(frozen=True)
class _Candidate:
    """A column that might hold the ids.

    Attributes:
        index: The column's index.
        ids: Its distinct values.
        matched: Those of them that the events have.
        rank: How well its name fits the item. Lower is better.
        has_code_name: Whether it is named like an id of any sort.
        numbers_rows: Whether it is named like a row number, and holds only digits.
    """

    index: int
    ids: TextIds
    matched: frozenset[str]
    rank: NameRank
    has_code_name: bool
    numbers_rows: bool

    @property
    def has_item_name(self) -> bool:
        """Whether it has one of the usual names of an item's id."""
        return self.rank != _NO_RANK

    @property
    def has_id_name(self) -> bool:
        """Whether its name promises ids, of items or of anything else."""
        return self.has_item_name or self.has_code_name


def locate_ids(table: Table, role: Role, known: TextIds, adds: bool) -> tuple[Table, int]:
    """Return the table and the index of its id column, or stop if no column has the events' items.

    If the ids are those of variants that a column lists, the table gets a row for each variant.

    Args:
        table: The catalogue as it is written.
        role: The item's role, with the name that its column is expected to have.
        known: The distinct items of the events.
        adds: Whether it will update a run's catalogue, and so may have only new items.
    """
    id_index = _find_id_column(table, role, known, adds)
    if id_index is not None and not adds:
        return table, id_index
    variant_keys = vocabulary().layouts["variant_lists"]
    for index, name in enumerate(table.names):
        if name_key(name) in variant_keys and holds_records(table.column(index)):
            variants = expand_records(table, index)[0]
            variant_index = _find_id_column(variants, role, known, adds)
            if variant_index is not None and variants.names[variant_index] not in table.names:
                return variants, variant_index
    if id_index is None:
        raise _no_match_error(table, role, known)
    return table, id_index


def read_row_ids(table: Table, index: int, known: TextIds, report: ReadReport) -> TextIds:
    """Return each row's id as the events spell it. Stop if one file has lost its leading zeros.

    Args:
        table: The catalogue.
        index: The id column's index.
        known: The distinct items of the events.
        report: Takes the warnings about repaired ids.
    """
    ids = _spell_like_events(known, read_ids(table, index, report))
    twins = _find_zero_twins(known, ids)
    # Where some ids with a leading zero do match, 7 and 007 are simply different items.
    shared = set(known).intersection(ids)
    if twins and not any(text.startswith("0") and text != "0" for text in shared):
        event_id, catalog_id = twins[0]
        raise InputError(
            f"{table.source}: it has the id {catalog_id} where the events have {event_id}, so "
            "one of the files has lost its leading zeros. Export its ids as text."
        )
    return ids


def _spell_like_events(known: TextIds, ids: TextIds) -> TextIds:
    """Return a catalogue's ids as the events write them, without a spreadsheet's apostrophe."""
    guarded = [text for text in ids if text.startswith("'")]
    if guarded:
        is_known = set(known).__contains__
        bare = {text: _remove_apostrophe(text, is_known) for text in guarded}
        ids = np.array([bare.get(text, text) for text in ids], object)
    return match_spellings(known, ids)


def _remove_apostrophe(text: str, is_known: Callable[[str], bool]) -> str:
    if text[1:].isdigit() and not is_known(text):  # Shopify writes '00123, to keep the zeros
        return text[1:]
    return restore_id(text, is_known, from_csv=False)


def _find_id_column(table: Table, role: Role, known: TextIds, adds: bool) -> int | None:
    """Return the column that holds most of the known items. Names settle what that leaves open."""
    known_set = frozenset(known)
    candidates = [
        _examine_column(table, index, role, known, known_set) for index in range(len(table.names))
    ]
    candidates.sort(key=_preference)
    candidates = _drop_unlikely(candidates, len(table.lines), len(known), adds)
    if candidates[0].matched:
        return candidates[0].index
    if not adds:
        return None
    # All the items are new, so only the form of their ids is left to go by.
    known_forms = set(map(_form_of, known[:: 1 + len(known) // _SAMPLE_IDS]))
    named = [column for column in candidates if column.has_id_name]
    for column in named:
        if known_forms.intersection(map(_form_of, column.ids[:_SAMPLE_IDS])):
            return column.index
    return named[0].index if named else None


def _examine_column(
    table: Table, index: int, role: Role, known: TextIds, known_set: frozenset[str]
) -> _Candidate:
    name = table.name_of(index)
    key = name_key(name)
    cells = filled_cells(text_cells(table.column(index))).unique()
    ids = np.array([text for text in cells.to_pylist() if len(text) <= MAX_ID_LENGTH], object)
    rank = _rank_name(role, table.names[index])
    if key.endswith(TITLE_NAMES) and rank[0] >= Tier.PLAIN:
        rank = _NO_RANK  # a title may be what the events hold, but rules out no other column
    return _Candidate(
        index,
        ids,
        matched=known_set.intersection(_spell_like_events(known, ids)),
        rank=rank,
        has_code_name=bool(CODE_NAME.search(name)) or key.endswith(_ID_ENDINGS),
        numbers_rows=bool(_ROW_NUMBER_NAME.fullmatch(key)) and all(map(str.isdigit, ids)),
    )


def _rank_name(role: Role, name: str) -> NameRank:
    if name_key(name) == "id":
        return _RANK_OF_BARE_ID
    return rank_name(role, name) or _NO_RANK


def _preference(column: _Candidate) -> tuple[int, NameRank, bool, int]:
    """Return a sort key: most known items first, then the better name, then more values."""
    return -len(column.matched), column.rank, not column.has_code_name, -len(column.ids)


def _drop_unlikely(
    candidates: list[_Candidate], n_rows: int, n_known: int, adds: bool
) -> list[_Candidate]:
    """Return the candidates, still in order, without those that match the events by chance."""
    usual = next((column for column in candidates if column.has_item_name), None)
    if usual is not None:
        candidates = [
            column
            for column in candidates
            if column.has_item_name or _outweighs(column, usual, n_known, adds)
        ]
    else:
        # Row numbers are the ids only if nothing better matches.
        others = [column for column in candidates if not column.numbers_rows]
        keys = [column for column in others if column.has_code_name or len(column.ids) == n_rows]
        if any(column.matched for column in keys):
            candidates = others
    if adds:
        return [column for column in candidates if column.has_id_name] or candidates
    return candidates


def _outweighs(column: _Candidate, usual: _Candidate, n_known: int, adds: bool) -> bool:
    """Return whether a column's contents speak more clearly than another's usual name."""
    if column.numbers_rows:
        return False
    if adds and not column.matched:
        return column.has_code_name
    may_be_chance = all(
        text.isdigit() and len(text) <= _MAX_CHANCE_DIGITS for text in column.matched
    )
    is_code_of_most = column.has_code_name and 2 * len(column.matched) > n_known
    if may_be_chance and not is_code_of_most:
        return False
    covers_usual = len(usual.matched & column.matched) >= _MIN_COVERED_SHARE * len(usual.matched)
    return covers_usual or len(column.matched) > 2 * len(usual.matched)


def _form_of(text: str) -> str:
    """Return an id with 0 for each of its numbers, so that A-17 and A-3 have one form."""
    return re.sub(r"\d+", "0", text)


def _no_match_error(table: Table, role: Role, known: TextIds) -> InputError:
    """Return the error for a catalogue that holds none of the events' items."""
    ranks = [_rank_name(role, name) for name in table.names]
    index = ranks.index(min(ranks))
    ids = filled_cells(text_cells(table.column(index))).to_numpy(zero_copy_only=False)
    hint = " One of the files has lost its leading zeros." if _find_zero_twins(known, ids) else ""
    noun = "user table" if role.name == "user" else "catalogue"
    return InputError(
        f"{table.source}: no id in the {noun} occurs in the events. Its column "
        f"{table.name_of(index)} has {preview(ids[:3])}; the events have "
        f"{preview(known[:3])}.{hint}"
    )


def _find_zero_twins(known: TextIds, ids: TextIds) -> list[tuple[str, str]]:
    """Return the pairs of an event's and a catalogue's id that only leading zeros keep apart."""
    only_in_events = pd.Index(known).difference(pd.Index(ids))
    only_in_catalog = pd.Index(ids).difference(pd.Index(known))
    event_ids = {text.lstrip("0"): text for text in only_in_events if text.isdigit()}
    return [
        (event_ids[text.lstrip("0")], text)
        for text in only_in_catalog
        if text.isdigit() and text.lstrip("0") in event_ids
    ]
