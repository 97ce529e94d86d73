"""What columns and cells are called in real files, from the table in `properties/columns.yaml`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES

FIELD_TYPES = ("token", "token_seq", "float", "float_seq")


@dataclass(frozen=True)
class Vocabulary:
    """The sections of `properties/columns.yaml`, whose comments explain each of them."""

    exports: dict[str, dict[str, list[str]]]
    nouns: dict[str, list[str]]
    id_words: list[str]
    id_qualifiers: list[str]
    placeholders: list[str]
    guests: list[str]
    meanings: dict[str, set[str]]
    only_alone: set[str]
    still_standing: set[str]
    yes_or_no: dict[str, set[str]]
    yes_words: list[str]
    no_words: list[str]
    layouts: dict[str, tuple[str, ...]]
    stock: dict[str, set[str]]


@cache
def vocabulary() -> Vocabulary:
    """Return the table, which is read once."""
    table = read_yaml(PROPERTIES / "columns.yaml")
    return Vocabulary(
        exports=table["exports"],
        nouns={role: text.split() for role, text in table["nouns"].items()},
        id_words=table["id_words"].split(),
        id_qualifiers=table["id_qualifiers"].split(),
        placeholders=[text.strip() for text in table["placeholders"].split("|")],
        guests=table["guests"].split("|"),
        meanings={name: set(text.split()) for name, text in table["meanings"].items()},
        only_alone=set(table["only_alone"].split()),
        still_standing=set(table["still_standing"].split()),
        yes_or_no={name: set(text.split()) for name, text in table["yes_or_no"].items()},
        yes_words=table["yes_words"],
        no_words=table["no_words"],
        layouts={name: tuple(text.split()) for name, text in table["layouts"].items()},
        stock={name: set(text.split()) for name, text in table["stock"].items()},
    )


def split_type(cell: str) -> tuple[str, str | None]:
    """Return a header cell's name and, as in RecBole's `name:token`, its type."""
    name, _, ending = cell.rpartition(":")
    field_type = ending.strip().lower()
    if field_type in FIELD_TYPES:
        return name.strip(), field_type
    return cell, None


def name_key(name: str) -> str:
    """Return a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", split_type(name)[0].lower())


def name_words(name: str) -> list[str]:
    """Return a name's words in lower case, be they written `a_b`, `a b` or `aB`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_type(name)[0])
    return re.findall(r"[^\W_]+", spaced.lower())


def export_names(columns: Iterable[str], role: str) -> list[str]:
    """Return the keys under which the export that has these columns holds a role, best first.

    The list is empty if the columns are those of no known export.
    """
    keys = set(map(name_key, columns))
    for export in vocabulary().exports.values():
        if keys.issuperset(map(name_key, export["marks"])):
            return list(map(name_key, export.get(role, [])))
    return []
