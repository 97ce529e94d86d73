"""Which column of a catalogue holds the events' items."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.catalog.column_types import CODE_NAME, filled_cells, text_cells
from recbole_siurec.data.catalog.labels import TITLE_NAMES
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, key_of, rank_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.io.values import spelt_as_in
from recbole_siurec.wording import preview

Ids = NDArray[np.object_]
_ID_ENDINGS = ("sku", "asin", "handle", "barcode", "ref")
_ROW_NUMBERS = re.compile(r"(unnamed|level|indexlevel)\d+|index|row(num(ber)?|id)?|")
_LONGEST_ID = 1000
_SAMPLE_IDS = 1000
_NO_RANK = (99, 0)


@dataclass(frozen=True)
class _Candidate:
    place: int
    ids: Ids  # distinct
    matched: frozenset[str]  # those that the events have
    rank: tuple[int, int]  # how well its name fits the item; lower is better
    is_code: bool  # whether it is named like an id of any kind

    @property
    def is_usual(self) -> bool:
        return self.rank != _NO_RANK


def spell_like_events(known: Ids, ids: Ids) -> Ids:
    """Return a catalogue's ids as the events write them, without a spreadsheet's apostrophe."""
    marked = [text for text in ids if text.startswith("'")]
    if marked:
        is_known = set(known).__contains__
        bare = {text: _without_apostrophe(text, is_known) for text in marked}
        ids = np.array([bare.get(text, text) for text in ids], object)
    return spelt_as_in(known, ids)


def _without_apostrophe(text: str, is_known: Callable[[str], bool]) -> str:
    if text[1:].isdigit() and not is_known(text):  # Shopify writes '00123, to keep the zeros
        return text[1:]
    return restore_id(text, is_known, from_csv=False)


def find_id_column(table: Table, role: Role, known: Ids, adds: bool) -> int | None:
    """Return the column that holds most of the `known` items; names settle what that leaves open.

    A catalogue that `adds` items may hold none of them. For any other, None is then returned.
    """
    known_set = frozenset(known)
    every = [_candidate(table, place, role, known, known_set) for place in range(len(table.names))]
    every.sort(key=lambda x: (-len(x.matched), x.rank, not x.is_code, -len(x.ids)))
    usual = next((each for each in every if each.is_usual), None)
    if usual is not None:
        every = [x for x in every if x.is_usual or _outweighs(table, x, usual, len(known), adds)]
    elif any(
        x.matched and not _numbers_rows(table, x)
        for x in every
        if x.is_code or len(x.ids) == len(table.lines)
    ):
        every = [each for each in every if not _numbers_rows(table, each)]
    if adds and (named := [each for each in every if each.is_usual or each.is_code]):
        every = named
    if every[0].matched:
        return every[0].place
    if not adds:
        return None
    # All the items are new, so only the form of their ids is left to go by.
    forms = set(map(_form_of, known[:: 1 + len(known) // _SAMPLE_IDS]))
    alike = [x for x in every if forms.intersection(map(_form_of, x.ids[:_SAMPLE_IDS]))]
    return next((x.place for x in (*alike, *every) if x.is_usual or x.is_code), None)


def _candidate(
    table: Table, place: int, role: Role, known: Ids, known_set: frozenset[str]
) -> _Candidate:
    name = table.name_of(place)
    key = key_of(name)
    cells = filled_cells(text_cells(table.column(place))).unique()
    ids = np.array([text for text in cells.to_pylist() if len(text) <= _LONGEST_ID], object)
    rank = (1, -1) if key == "id" else rank_of(role, table.names[place])
    if rank is None or (key.endswith(TITLE_NAMES) and rank[0] >= 0):
        rank = _NO_RANK  # a title may be what the events hold, but rules out no other column
    is_code = bool(CODE_NAME.search(name)) or key.endswith(_ID_ENDINGS)
    matched = known_set.intersection(spell_like_events(known, ids))
    return _Candidate(place, ids, matched, rank, is_code)


def _numbers_rows(table: Table, column: _Candidate) -> bool:
    is_named_so = _ROW_NUMBERS.fullmatch(key_of(table.names[column.place]))
    return bool(is_named_so) and all(map(str.isdigit, column.ids))


def _outweighs(
    table: Table, other: _Candidate, usual: _Candidate, n_known: int, adds: bool
) -> bool:
    """Say whether a column's contents speak more clearly than another's usual name."""
    if _numbers_rows(table, other):
        return False
    if adds and not other.matched:
        return other.is_code
    # Counts, prices and the ids of brands meet short ids by chance.
    by_chance = all(text.isdigit() and len(text) < 5 for text in other.matched)
    if by_chance and not (other.is_code and 2 * len(other.matched) > n_known):
        return False
    covers_usual = len(usual.matched & other.matched) >= 0.95 * len(usual.matched)
    return covers_usual or len(other.matched) > 2 * len(usual.matched)


def _form_of(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def no_match_error(table: Table, role: Role, known: Ids) -> InputError:
    """Return the error for a catalogue that holds none of the events' items."""
    ranks = [(1, -1) if key_of(x) == "id" else rank_of(role, x) or _NO_RANK for x in table.names]
    place = ranks.index(min(ranks))
    ids = filled_cells(text_cells(table.column(place))).to_numpy(zero_copy_only=False)
    zeros = " One of the files has lost its leading zeros." if _zero_twins(known, ids) else ""
    return InputError(
        f"{table.source}: no id in the catalogue occurs in the events. Its column "
        f"{table.name_of(place)} has {preview(ids[:3])}; the events have {preview(known[:3])}.{zeros}"
    )


def check_leading_zeros(table: Table, known: Ids, ids: Ids) -> None:
    """Refuse a catalogue whose ids meet the events' only where they have no leading zero."""
    shared = set(known).intersection(ids)
    twins = _zero_twins(known, ids)
    if twins and not any(text.startswith("0") and text != "0" for text in shared):
        raise InputError(
            f"{table.source}: it has the id {twins[0][1]} where the events have {twins[0][0]}, so "
            "one of the files has lost its leading zeros. Export its ids as text."
        )


def _zero_twins(known: Ids, ids: NDArray[Any]) -> list[tuple[str, str]]:
    """Return the pairs of an event's and a catalogue's id that only leading zeros keep apart."""
    lacking = {x.lstrip("0"): x for x in pd.Index(known).difference(pd.Index(ids)) if x.isdigit()}
    unsold = pd.Index(ids).difference(pd.Index(known))
    return [(lacking[x.lstrip("0")], x) for x in unsold if x.isdigit() and x.lstrip("0") in lacking]
