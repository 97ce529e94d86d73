"""The roles that a column can have, and how well a column's name fits each."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.vocabulary import export_names, name_key, name_words, split_type, vocabulary

if TYPE_CHECKING:
    import pandas as pd

# How well a name fits a role: a tier, and a position within that tier. Lower is better.
NameRank = tuple[int, int]

_MAX_WORDS_IN_NAME = 4  # More words make a sentence, as in a title.
_PRODUCT_CODES = ("sku", "asin", "isbn")  # These need no `id` after them.
_TIME_ENDING = re.compile(r"(?i:(^|[\W_])(date|time|timestamp)$)|[a-z](Date|Time)$|_at$")
_KNOWLEDGE_GRAPH_FLAGS = {
    "head": "--HEAD_ENTITY_ID_FIELD",
    "tail": "--TAIL_ENTITY_ID_FIELD",
    "relation": "--RELATION_ID_FIELD",
    "entity": "--ENTITY_ID_FIELD",
}


class Tier(IntEnum):
    """How much a name says. A name of an earlier tier wins."""

    EXPORT = -2  # as a known export calls it
    EXACT = -1  # as the user or RecBole calls it
    PLAIN = 0  # customer_id, sku, timestamp
    QUALIFIED = 1  # user_pseudo_id, Variant SKU, date
    EMAIL = 2
    LABEL = 3  # customer_name, title, order_date
    SESSION = 4
    WEAK = 5  # an order as the user, a location as the item


@dataclass(frozen=True)
class Role:
    """A column that a job looks for in a table, such as the user or the time.

    Attributes:
        name: What the column is for: `user`, `item`, `time` and so on.
        field: RecBole's name for the column.
        column: The user's choice of column: a name, a number counted from 1, or `none`.
        required: Whether the table must have such a column.
        matters: Whether the job depends on an optional role. Its column may then be missing, but
            must not be left in doubt.
        stored: Where a run's first file had the column: a name, or a number counted from 1.
        expected: Gives the values that the column should hold, such as the catalogue's ids. It is
            called only if they are needed to decide.
        stand_in: The user's choice of a column of sessions, which takes this role if no other does.
    """

    name: str
    field: str | None = None
    column: str | int | None = None
    required: bool = True
    matters: bool = False
    stored: str | int | None = None
    expected: "Callable[[], pd.Index] | None" = None
    stand_in: str | int | None = None

    @property
    def flag(self) -> str:
        """The flag with which the user chooses this role's column."""
        return _KNOWLEDGE_GRAPH_FLAGS.get(self.name, f"--{self.name}_column")


def are_event_roles(roles: Iterable[Role]) -> bool:
    """Say whether the roles are those of a table of events, which has a user and an item."""
    return {"user", "item"} <= {role.name for role in roles}


@cache
def _id_spellings(topic: str) -> dict[str, int]:
    """Return each key under which a topic's nouns name an id, with its position in the order."""
    endings = vocabulary().id_words[1:]
    positions: dict[str, int] = {}
    for noun in vocabulary().nouns[topic]:
        forms = [noun + "id", "id" + noun, noun, noun + "s"]
        forms += [noun + ending for ending in endings]
        positions |= {form: index for index, form in enumerate(forms) if form not in positions}
    return positions


def _rank_plain_name(topic: str, name: str, tier: Tier) -> NameRank | None:
    """Rank a name that is one of a topic's nouns, alone or with a word for an id."""
    position = _id_spellings(topic).get(name_key(name))
    return None if position is None else (tier, position)


def _rank_qualified_name(topic: str, name: str, tier: Tier) -> NameRank | None:
    """Rank a name that ends in a topic's noun and a word for an id, as in item_product_id."""
    words = name_words(name)
    if not 1 < len(words) <= _MAX_WORDS_IN_NAME:
        return None
    *owner, last_word = words
    nouns = vocabulary().nouns[topic]
    if last_word in _PRODUCT_CODES and last_word in nouns:
        return tier, 1
    if last_word not in vocabulary().id_words:
        return None
    while len(owner) > 1 and owner[-1] in vocabulary().id_qualifiers and owner[-1] not in nouns:
        owner.pop()
    # The id of an order's line is not the id of its product.
    if owner[-1] not in nouns or owner[-2:] == ["order", "item"]:
        return None
    return tier, 0


def _rank_label(topic: str, name: str) -> NameRank | None:
    """Rank a name such as product_title: what people call a thing, and not its id."""
    key = name_key(name.rpartition(".")[2])
    for position, ending in enumerate(("name", "title")):
        if key.endswith(ending) and key.removesuffix(ending) in vocabulary().nouns[topic]:
            return Tier.LABEL, position
    return None


def _rank_email(name: str) -> NameRank | None:
    """Rank a name such as customer_email. The e-mail of a seller is not the user's."""
    words = [word for word in name_words(name) if word not in vocabulary().id_qualifiers]
    if "@" in name or not words or words[-1] not in vocabulary().nouns["email"]:
        return None
    owner = [word for word in words[:-1] if word != "e"]
    belongs_to_user = all(word in vocabulary().nouns["user"] for word in owner)
    return (Tier.EMAIL, 0) if belongs_to_user else None


def _rank_visit(name: str) -> NameRank | None:
    """Rank a name for a session or an order, either of which can stand in for the user."""
    for topic, tier in (("session", Tier.SESSION), ("order", Tier.WEAK)):
        if rank := _rank_plain_name(topic, name, tier):
            return rank
        if _rank_qualified_name(topic, name, tier) or _rank_label(topic, name):
            return tier, len(_id_spellings(topic))
    return None


@lru_cache(maxsize=4096)
def _rank_by_vocabulary(role_name: str, name: str) -> NameRank | None:
    """Rank a name by the words that real files use for the role."""
    if role_name == "user":
        return (
            _rank_plain_name("user", name, Tier.PLAIN)
            or _rank_qualified_name("user", name, Tier.QUALIFIED)
            or _rank_plain_name("browser", name, Tier.QUALIFIED)
            or _rank_email(name)
            or _rank_label("user", name)
            or _rank_visit(name)
        )
    if role_name == "item":
        return (
            _rank_plain_name("item", name, Tier.PLAIN)
            or _rank_qualified_name("item", name, Tier.QUALIFIED)
            or _rank_plain_name("item_code", name, Tier.QUALIFIED)
            or _rank_label("item", name)
            or ((Tier.LABEL, 2) if name_key(name) == "title" else None)
            or _rank_plain_name("possible_item", name, Tier.WEAK)
        )
    if role_name == "basket":
        return _rank_visit(name)
    if role_name == "time":
        return (
            _rank_plain_name("time", name, Tier.PLAIN)
            or _rank_plain_name("date", name, Tier.QUALIFIED)
            or ((Tier.LABEL, 0) if _TIME_ENDING.search(name) else None)
        )
    return _rank_plain_name(role_name, name, Tier.PLAIN)


def names_session(name: str) -> bool:
    """Say whether a column's name is that of a session or a visit, and not of an order."""
    rank = _rank_visit(name)
    return rank is not None and rank[0] == Tier.SESSION


def rank_name(role: Role, name: str) -> NameRank | None:
    """Return how well a column's name fits the role, or None if it does not fit at all."""
    chosen = role.column if isinstance(role.column, str) else role.field
    if chosen and name_key(name) == name_key(chosen):
        is_spelt_otherwise = split_type(name)[0] != chosen
        return Tier.EXACT, is_spelt_otherwise
    if role.column is not None:
        return None
    return _rank_by_vocabulary(role.name, name)


def rank_columns(names: Sequence[str], role: Role) -> dict[int, NameRank]:
    """Return the rank of each of a header's names that fits the role, by the column's index."""
    exported = export_names(names, "order" if role.name == "basket" else role.name)
    ranks = {}
    for index, name in enumerate(names):
        if role.column is None and name_key(name) in exported:
            ranks[index] = int(Tier.EXPORT), exported.index(name_key(name))
        elif rank := rank_name(role, name):
            ranks[index] = rank
    return ranks


def is_role_name(roles: Sequence[Role], cell: str) -> bool:
    """Say whether a cell could be the name of one of the roles' columns."""
    return any(cell == role.stored or rank_name(role, cell) is not None for role in roles)


def names_all_roles(roles: Sequence[Role], cells: Iterable[str]) -> bool:
    """Say whether each of the required roles has a name among the cells."""
    cells = list(cells)
    required = [role for role in roles if role.required]
    return all(any(is_role_name([role], cell) for cell in cells) for role in required)


def assign_columns(source: str, names: Sequence[str], roles: Sequence[Role]) -> dict[str, int]:
    """Find the columns that the user's choices or the names alone settle.

    Args:
        source: The table's file, for messages.
        names: The table's header.
        roles: The columns to look for.

    Returns:
        The index of each role's column, by the role's name. A role that is not settled is absent.

    Raises:
        InputError: A chosen column is missing or taken, or several names fit equally well.
    """
    columns: dict[str, int] = {}
    chosen_first = sorted(roles, key=lambda role: role.column is None)
    for role in chosen_first:
        is_switched_off = isinstance(role.column, str) and role.column.lower() == "none"
        if is_switched_off and not role.required:
            continue
        best = _best_columns(source, names, role, taken=columns.values())
        if len(best) > 1 and (role.required or role.column):
            rivals = " and ".join(repr(names[index]) for index in best)
            raise InputError(
                f"{source}: {rivals} could each be the {role.name} column. Choose with {role.flag}."
            )
        if len(best) == 1 and best[0] in columns.values():
            raise InputError(f"{source}: {role.flag} names a column that already has another role.")
        if len(best) == 1:
            columns[role.name] = best[0]
        elif isinstance(role.column, str):
            raise InputError(
                f"{source} has no column {role.column!r} for {role.flag}."
                f"{suggestion(role.column, names)} Its columns are: {', '.join(names)}."
            )
    return columns


def _best_columns(
    source: str, names: Sequence[str], role: Role, taken: Collection[int]
) -> list[int]:
    """Return the indices of the columns that fit a role best. There are several in a tie."""
    if isinstance(role.column, int):
        if role.column > len(names):
            raise InputError(
                f"{source}: {role.flag}={role.column}, but there are {len(names)} columns."
            )
        return [role.column - 1]
    ranks = rank_columns(names, role)
    if not role.column:
        ranks = {index: rank for index, rank in ranks.items() if index not in taken}
    best_rank = min(ranks.values(), default=None)
    return [index for index, rank in ranks.items() if rank == best_rank]
