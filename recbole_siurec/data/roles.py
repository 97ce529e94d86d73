"""Which column holds what."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from recbole_siurec.errors import InputError, suggestion

FIELD_TYPES = ("token", "token_seq", "float", "float_seq")
_BASKET_NAMES = "session basket order invoice transaction cart playlist"
# Each role's usual names, in tiers: a name of an earlier tier wins.
_NAMES = {
    "user": (
        "user uid u customer client member visitor reviewer account person buyer shopper reader "
        "listener viewer player student cust usr",
        _BASKET_NAMES,
    ),
    "basket": (_BASKET_NAMES,),
    "item": (
        "item iid i product movie film book isbn asin sku stockcode article song track artist "
        "video game business anime recipe course place poi venue location content news app prod",
        "title",
    ),
    "rating": ("rating score stars overall",),
    "time": ("timestamp time datetime unixreviewtime eventtime createdat ts", "date"),
    "head": ("head h subject source headentity",),
    "relation": ("relation r rel predicate",),
    "tail": ("tail t object target tailentity",),
    "entity": ("entity",),
}


@dataclass(frozen=True)
class Role:
    name: str
    field: str | None = None  # RecBole's name for the column
    column: str | int | None = None  # the user's choice: a name, a number from 1, or "none"
    required: bool = True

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


def split_type(cell: str) -> tuple[str, str | None]:
    """A header cell's name and, as in RecBole's `name:token`, its type."""
    name, _, kind = cell.rpartition(":")
    return (
        (name.strip(), kind.strip().lower())
        if kind.strip().lower() in FIELD_TYPES
        else (cell, None)
    )


def key_of(name: str) -> str:
    """A name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", split_type(name)[0].lower())


def rank_of(role: Role, name: str) -> tuple[int, int] | None:
    """How well a column's name fits the role: lower is better, None is not at all."""
    key = key_of(name)
    chosen = role.column if isinstance(role.column, str) else role.field
    if chosen and key == key_of(chosen):
        return (-1, split_type(name)[0] != chosen)
    if role.column is not None:
        return None
    for tier, words in enumerate(_NAMES[role.name]):
        for word in words.split():
            forms = [word + "id", "id" + word, word, word + "s"]
            forms += [
                word + ending for ending in ("no", "number", "code", "key", "idx", "name", "title")
            ]
            if key in forms:
                return (tier, forms.index(key))
    if role.name == "time" and re.search(
        r"(?i:(^|[\W_])(date|time|timestamp)$)|[a-z](Date|Time)$|_at$", name
    ):
        return (2, 0)
    return None


def is_name_of(roles: Sequence[Role], cell: str) -> bool:
    return any(rank_of(role, cell) is not None for role in roles)


def names_all(roles: Sequence[Role], cells: Iterable[str]) -> bool:
    """Whether every required role has a name among the cells."""
    cells = list(cells)
    return all(any(rank_of(role, cell) for cell in cells) for role in roles if role.required)


def assign(source: str, names: Sequence[str], roles: Sequence[Role]) -> dict[str, int]:
    """The column of each role that the names or the user settle."""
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
                for place, name in enumerate(names)
                if (rank := rank_of(role, name)) and (role.column or place not in places.values())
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
