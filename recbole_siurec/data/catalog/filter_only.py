"""Which of a catalogue's columns only rules and `with` may read, so that no score follows them."""

from collections.abc import Sequence
from itertools import pairwise

from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.vocabulary import name_key, name_words, vocabulary


def choose_filter_only(names: Sequence[str], setting: str, source: str) -> list[str]:
    """Return the columns that the user named and, unless they said `none`, those of stock.

    Args:
        names: The catalogue's columns, without that of the ids.
        setting: The value of `filter_only`: names, `auto` or `none`, with commas between them.
        source: The catalogue, for the message.

    Raises:
        InputError: The setting names a column that the catalogue lacks.
    """
    wanted = {name_key(word): word for word in setting.split(",")}
    if missing_keys := wanted.keys() - {"auto", "none", *map(name_key, names)}:
        key = min(missing_keys)
        raise InputError(
            f"filter_only: {source} has no column of cells named {wanted[key]!r}."
            f"{suggestion(wanted[key], names)} It has {', '.join(names)}."
        )
    finds_stock = "none" not in wanted
    return [name for name in names if name_key(name) in wanted or (finds_stock and _is_stock(name))]


def _is_stock(name: str) -> bool:
    """Return whether a column's name plainly means stock or availability."""
    stock = vocabulary().stock
    words = name_words(name)
    phrases = {*words, *map("".join, pairwise(words))}
    if name_key(name) in stock["names"]:
        return True
    return bool(phrases & stock["words"]) and not phrases & stock["unless"]
