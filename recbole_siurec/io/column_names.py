"""The roles that a column can have, and how well a column's name fits each."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.vocabulary import export_names, key_of, split_type, vocabulary, words_of

if TYPE_CHECKING:
    import pandas as pd

Rank = tuple[int, int]  # a tier, and the place within it; lower is better
_MOST_WORDS = 4  # more make a sentence, as in a title
_CODES = ("sku", "asin", "isbn")  # these need no `id` after them
_TIME_ENDING = re.compile(r"(?i:(^|[\W_])(date|time|timestamp)$)|[a-z](Date|Time)$|_at$")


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
    name: str
    field: str | None = None  # RecBole's name for the column
    column: str | int | None = None  # the user's choice: a name, a number from 1, or "none"
    required: bool = True
    # An optional role that the job depends on: it may be missing, but not left in doubt.
    matters: bool = False
    stored: str | int | None = None  # where a run's first file had it: a name, or a number from 1
    # Gives the values that it is expected to hold, such as the catalogue's ids, if they are needed.
    expected: "Callable[[], pd.Index] | None" = None

    @property
    def flag(self) -> str:
        """The setting that settles this role."""
        fields = {
            "head": "HEAD_ENTITY",
            "tail": "TAIL_ENTITY",
            "relation": "RELATION",
            "entity": "ENTITY",
        }
        return f"--{fields[self.name]}_ID_FIELD" if self.name in fields else f"--{self.name}_column"


@cache
def _spellings(nouns: str) -> dict[str, int]:
    """Return each key under which one of these nouns names an id, with its place in the order."""
    endings = vocabulary().id_words[1:]
    places: dict[str, int] = {}
    for noun in vocabulary().nouns[nouns]:
        forms = [noun + "id", "id" + noun, noun, noun + "s", *(noun + end for end in endings)]
        places |= {form: place for place, form in enumerate(forms) if form not in places}
    return places


def _plain(nouns: str, name: str, tier: Tier) -> Rank | None:
    place = _spellings(nouns).get(key_of(name))
    return None if place is None else (tier, place)


def _qualified(nouns: str, name: str, tier: Tier) -> Rank | None:
    """Rank a name that ends in one of the nouns and a word for an id, as in item_product_id."""
    words = words_of(name)
    if not 1 < len(words) <= _MOST_WORDS:
        return None
    known = vocabulary().nouns[nouns]
    if words[-1] in _CODES and words[-1] in known:
        return tier, 1
    if words[-1] not in vocabulary().id_words:
        return None
    owner = words[:-1]
    while len(owner) > 1 and owner[-1] in vocabulary().id_qualifiers and owner[-1] not in known:
        owner.pop()
    # The id of an order's line is not the id of its product.
    return (tier, 0) if owner[-1] in known and owner[-2:] != ["order", "item"] else None


def _label(nouns: str, name: str) -> Rank | None:
    """Rank a name such as product_title: what people call a thing, and not its id."""
    last = key_of(name.rpartition(".")[2])
    for place, ending in enumerate(("name", "title")):
        if last.endswith(ending) and last.removesuffix(ending) in vocabulary().nouns[nouns]:
            return Tier.LABEL, place
    return None


def _email(name: str) -> Rank | None:
    words = [word for word in words_of(name) if word not in vocabulary().id_qualifiers]
    if "@" in name or not words or words[-1] not in vocabulary().nouns["email"]:
        return None
    owners = [word for word in words[:-1] if word != "e"]
    is_a_users = all(word in vocabulary().nouns["user"] for word in owners)
    return (Tier.EMAIL, 0) if is_a_users else None


def _visit(name: str) -> Rank | None:
    for nouns, tier in (("session", Tier.SESSION), ("order", Tier.WEAK)):
        if rank := _plain(nouns, name, tier):
            return rank
        if _qualified(nouns, name, tier) or _label(nouns, name):
            return tier, len(_spellings(nouns))
    return None


@lru_cache(maxsize=4096)
def _rank_by_name(role: str, name: str) -> Rank | None:
    if role == "user":
        return (
            _plain("user", name, Tier.PLAIN)
            or _qualified("user", name, Tier.QUALIFIED)
            or _plain("browser", name, Tier.QUALIFIED)
            or _email(name)
            or _label("user", name)
            or _visit(name)
        )
    if role == "item":
        return (
            _plain("item", name, Tier.PLAIN)
            or _qualified("item", name, Tier.QUALIFIED)
            or _plain("item_code", name, Tier.QUALIFIED)
            or _label("item", name)
            or ((Tier.LABEL, 2) if key_of(name) == "title" else None)
            or _plain("possible_item", name, Tier.WEAK)
        )
    if role == "basket":
        return _visit(name)
    if role == "time":
        return (
            _plain("time", name, Tier.PLAIN)
            or _plain("date", name, Tier.QUALIFIED)
            or ((Tier.LABEL, 0) if _TIME_ENDING.search(name) else None)
        )
    return _plain(role, name, Tier.PLAIN)


def rank_of(role: Role, name: str) -> Rank | None:
    """Return how well a column's name fits the role, or None if it does not fit at all."""
    chosen = role.column if isinstance(role.column, str) else role.field
    if chosen and key_of(name) == key_of(chosen):
        return Tier.EXACT, split_type(name)[0] != chosen
    return None if role.column is not None else _rank_by_name(role.name, name)


def ranks_in(names: Sequence[str], role: Role) -> dict[int, Rank]:
    """Return the rank of each column of a header whose name fits the role, by its index."""
    exported = export_names(names, "order" if role.name == "basket" else role.name)
    ranks = {}
    for index, name in enumerate(names):
        if role.column is None and key_of(name) in exported:
            ranks[index] = int(Tier.EXPORT), exported.index(key_of(name))
        elif rank := rank_of(role, name):
            ranks[index] = rank
    return ranks


def is_name_of(roles: Sequence[Role], cell: str) -> bool:
    """Return whether a cell could be the name of one of the roles' columns."""
    return any(cell == role.stored or rank_of(role, cell) is not None for role in roles)


def names_all(roles: Sequence[Role], cells: Iterable[str]) -> bool:
    """Return whether every required role has a name among the cells."""
    cells = list(cells)
    return all(any(is_name_of([role], cell) for cell in cells) for role in roles if role.required)


def assign(source: str, names: Sequence[str], roles: Sequence[Role]) -> dict[str, int]:
    """Return the index of each role's column that the user or the names alone settle."""
    places: dict[str, int] = {}
    for role in sorted(roles, key=lambda role: role.column is None):
        if str(role.column).lower() == "none" and role.column is not None and not role.required:
            continue
        if isinstance(role.column, int):
            if role.column > len(names):
                raise InputError(
                    f"{source}: {role.flag}={role.column}, but there are {len(names)} columns."
                )
            best = [role.column - 1]
        else:
            ranks = {
                place: rank
                for place, rank in ranks_in(names, role).items()
                if role.column or place not in places.values()
            }
            best = [place for place, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1 and (role.required or role.column):
            raise InputError(
                f"{source}: {' and '.join(repr(names[place]) for place in best)} could each be the "
                f"{role.name} column. Choose with {role.flag}."
            )
        if len(best) == 1 and best[0] in places.values():
            raise InputError(f"{source}: {role.flag} names a column that already has another role.")
        if len(best) == 1:
            places[role.name] = best[0]
        elif isinstance(role.column, str):
            raise InputError(
                f"{source} has no column {role.column!r} for {role.flag}."
                f"{suggestion(role.column, names)} Its columns are: {', '.join(names)}."
            )
    return places
