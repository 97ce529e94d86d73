"""From a request's own terms to places: who is served, from which items, under which rules."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import Events
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.catalog_index import Column
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.id_map import IdMap, Places
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.wording import pluralise, preview

Users = str | os.PathLike[str] | Iterable[object] | int | None  # one id, several, or a file
History = Any  # a file, a DataFrame, or a mapping from each person to their items
Warn = Callable[[str], None]
_PARTS = ("train", "valid", "test")
_MOST_HINTS = 2  # each takes a search through the labels
_CHECKED_IDS = 200  # of a list, since each takes some twenty look-ups
_RULE_TEXTS = {
    "where": ("([^=]+)=(.*)", "category=bags"),
    "max_per": (r"(.+)[:=] *(\d{1,9})", "brand:2"),
}
_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx", ".gz", ".inter")


def parse_exclude(exclude: str | Iterable[str]) -> tuple[str, ...]:
    words = exclude.split(",") if isinstance(exclude, str) else exclude
    parts = tuple(word.strip() for word in words if word.strip() not in ("", "none"))
    for part in set(parts) - set(_PARTS):
        raise InputError(
            f"exclude: {part!r} is not train, valid, test or none.{suggestion(part, _PARTS)}"
        )
    return parts


def bits_of(parts: tuple[str, ...]) -> int:
    return sum(1 << place for place, part in enumerate(_PARTS) if part in parts)


def several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def as_ids(given: Any, known: IdMap) -> list[str]:
    """Return one id or several as text, without an apostrophe that our own CSV gave them."""
    return [restore_id(str(each).strip(), known.place, from_csv=False) for each in several(given)]


def is_file(given: Any, known: IdMap) -> bool:
    """Of a text, which may also be one id."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    if known.places(as_ids(given, known)).all():
        return False
    return os.path.exists(given) or os.sep in given or given.lower().endswith(_FILE_ENDINGS)  # noqa: PTH110 (never raises)


def listed_ids(
    given: Users, role: str, names: RunVocabulary, others: Iterable[str] = ()
) -> list[str]:
    """Distinct users or items. `others` are known beside the run's."""
    known = names.users if role == "user" else names.items
    if not is_file(given, known):
        return list(dict.fromkeys(as_ids(given, known)))
    from recbole_siurec.inference.requests.id_files import read_ids_file

    column, also = names.reader[f"{role.upper()}_ID_FIELD"], set(others)
    return read_ids_file(Path(str(given)), role, column, lambda x: x in also or known.place(x) > 0)


def known_places(ids: Any, known: IdMap, key: str, warn: Warn) -> Places:
    """0, and a warning, for an item that the run lacks."""
    places = known.places(ids)
    if not places.all():
        unknown = list(dict.fromkeys(ids[at] for at in np.flatnonzero(places == 0)))
        warn(
            f"{key}: ignored {pluralise(len(unknown), 'item')} that the run does not know: "
            f"{preview(unknown)}."
        )
    return places


class Histories(NamedTuple):
    """The records count people from 1."""

    people: list[str]
    liked: UserHistories
    rejected: UserHistories | None = None  # what the run's filters leave out

    @classmethod
    def of(
        cls, people: list[str], events: Events, names: RunVocabulary, dated: bool
    ) -> "Histories":
        """`events` are by person, oldest first. Unless `dated`, they follow the run's last."""
        times, last = events.times, names.latest_time
        if not dated:
            times = last + np.spacing(last) * np.arange(1, len(times) + 1) * bool(last)
        own = {"times": times, "weights": events.weights}
        return cls(people, UserHistories.of(events.users + 1, len(people) + 1, events.items, **own))


def histories_of(
    history: History, names: RunVocabulary, of_baskets: bool, reader: Any, warn: Warn
) -> Histories:
    if not isinstance(history, Mapping):
        from recbole_siurec.inference.requests.history_table import read_history_table

        return read_history_table(history, names, of_baskets, reader, warn)
    lists = [as_ids(items, names.items) for items in history.values()]
    places = known_places([item for own in lists for item in own], names.items, "history", warn)
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    events = Events.of(rows[places > 0], places[places > 0])
    return Histories.of([str(person).strip() for person in history], events, names, dated=False)


def whole_number(value: Any, key: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        advice = " To choose among given items, use only or rank." * (key == "candidates")
        raise InputError(
            f"{key}: expected a whole number of at least 1, not {repr(value)[:80]}.{advice}"
        )
    return int(value)


def by_column(given: Any, key: str) -> list[tuple[Any, Any]]:
    """`where` or `max_per`, from a mapping or from texts as the command line has them."""
    if given is None or isinstance(given, Mapping):
        return list((given or {}).items())
    pattern, example = _RULE_TEXTS[key]
    found = [re.fullmatch(pattern, str(text), re.DOTALL) for text in several(given)]
    if not all(found):
        raise InputError(f"{key}: expected a column and a value, such as {example}.")
    return [(x[1], x[2] if key == "where" else int(x[2])) for x in found if x]


def _barred(names: RunVocabulary, only: Users, block: Users, where: Any, warn: Warn) -> Any:
    if only is None and block is None and not where:
        return None
    barred = np.full(len(names.items), only is not None)
    for key, given in (("only", only), ("block", block)):
        if isinstance(given, str) and not (
            is_file(given, names.items) or names.items.places(as_ids(given, names.items)).all()
        ):
            raise InputError(f"{key}: {given[:80]!r} is neither a file nor an item of the run.")
        if given is not None:
            ids = listed_ids(given, "item", names)
            places = known_places(ids, names.items, key, warn)
            unknown = [ids[at] for at in np.flatnonzero(places == 0)[:_CHECKED_IDS]]
            check_not_damaged(key, unknown, "item", names.items.place)
            barred[places] = key == "block"
    wanted: dict[Column, list[Any]] = {}
    for name, values in by_column(where, "where"):
        wanted.setdefault(names.shelf.column(name, "where"), []).extend(several(values))
    for column, values in wanted.items():
        barred |= ~_items_with_any(column, values, warn)
    return barred


def _items_with_any(column: Column, values: list[Any], warn: Warn) -> NDArray[np.bool_]:
    """Return which items have any of the values, and warn of each value that none has."""
    found = np.zeros(len(column.cells), bool)
    n_unmatched = 0
    for value in dict.fromkeys(map(str, values)):
        items = column.items_with(value)
        found[items] = True
        if not items.any():  # place 0 is the padding
            hint = column.hint(value) if n_unmatched < _MOST_HINTS else ""
            warn(f"where: no item has {column.name} = {value[:80]}.{hint}")
            n_unmatched += 1
    return found


def rules_of(
    names: RunVocabulary,
    warn: Warn,
    top: int = 10,
    only: Users = None,
    block: Users = None,
    where: Any = None,
    max_per: Any = None,
    diversity: float = 0.0,
    candidates: int = 100,
) -> Rules:
    most = len(names.items) - 1
    top, candidates = whole_number(top, "top"), whole_number(candidates, "candidates")
    if not isinstance(diversity, float | Real) or not 0 <= float(diversity) <= 1:
        raise InputError(f"diversity: expected a number from 0 to 1, not {diversity!r}.")
    caps = [
        (names.shelf.column(name, "max_per"), whole_number(count, "max_per"))
        for name, count in by_column(max_per, "max_per")
    ]
    barred = _barred(names, only, block, where, warn)
    return Rules(min(top, most), barred, tuple(caps), float(diversity), min(candidates, most))


def shown_columns(names: RunVocabulary, given: Any) -> list[Column]:
    if given is None:
        return []
    words = given.split(",") if isinstance(given, str) else given
    return list(dict.fromkeys(names.shelf.column(word, "with") for word in words))
