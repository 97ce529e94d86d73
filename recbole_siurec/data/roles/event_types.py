"""The columns that say what type of event a row is, and what their cells mean."""

import re
from collections.abc import Mapping

from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.reading import Meaning
from recbole_siurec.io.cell_types import DATED, NUMERIC, infer_cell_type
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, name_words, vocabulary

# These are matched against a name's letters.
_QUANTITY_NAME = re.compile(r".*(quantity|qty).*|units|menge|anzahl|cantidad|quantit[éeà]")
_STOCK_NAME = re.compile(r"stock|inventory|available|onhand|fulfillable|total")
_TOTAL_NAME = re.compile(
    r"(line|net|gross|sales?|order|item|unit)?(amount|total|revenue|sales|price)|betrag"
)
_EVENT_NAME = re.compile(
    r"(user)?(event|action|behaviou?r|interaction|activity|feedback|reaction)(type|name|kind)?"
    r"|(transaction|order|sale)(type|kind)"
)
_STATUS_NAME = re.compile(
    r"(order|item|line|lineitem|payment|financial|transaction|return|refund|post|bestell)?status"
)
# The signal of each of the vocabulary's groups of words. A cell with words of two takes the first.
_SIGNAL_OF_GROUP = {
    "dislike": Signal.DISLIKE,
    "return": Signal.RETURN,
    "removal": Signal.REMOVAL,
    "nothing": Signal.NOTHING,
    "like": Signal.LIKE,
    "look": Signal.LOOK,
}
_MAX_EVENT_TYPES = 30
_MAX_WORDS_OF_TYPE = 3
_MIN_KNOWN_SHARE = 0.8  # of the cells, for a column of event types under an unusual name
_MIN_YES_SHARE = 0.2  # with fewer, a column of likes is a button, and its "no" is no verdict


def parse_signal(cell: str) -> Signal | None:
    """Return what a `cell` with a type of event or a status says, or None if it is unknown."""
    word_list = name_words(cell)
    if word_list[:1] == ["view"]:  # view_return_policy
        return Signal.LOOK
    if (signal := _look_up({name_key(cell)})) is not None:
        return signal

    words = set(word_list)
    telling_words = words - vocabulary().only_alone
    signal = _look_up(telling_words)
    is_negated = len(telling_words) > 1 and words & vocabulary().still_standing
    if signal is None or not is_negated:
        return signal
    if signal > Signal.LOOK:  # partially_refunded, no_return
        return Signal.LIKE
    return signal if words & {"partial", "partially"} else Signal.NOTHING  # not_liked


def parse_event_type(cell: str, event_weights: Mapping[str, float]) -> Signal:
    """Return the usual signal of the type in `cell`, unless `event_weights` has the other sign."""
    signal = parse_signal(cell)
    if signal is None:
        signal = Signal.LOOK
    weight = event_weights.get(cell.casefold(), 0)
    if weight < 0 and signal < Signal.REMOVAL:
        return Signal.DISLIKE
    if weight > 0:
        return min(signal, Signal.LOOK)
    return signal


def _look_up(words: set[str]) -> Signal | None:
    """Return the signal of the first group of the vocabulary that has one of the words."""
    for group, signal in _SIGNAL_OF_GROUP.items():
        if words & vocabulary().meanings[group]:
            return signal
    return None


def parse_answer(cell: str) -> bool | None:
    """Return whether a `cell` says yes or no, or None if it says neither."""
    text = cell.strip().lower()
    if text in vocabulary().yes_words:
        return True
    if text in vocabulary().no_words:
        return False
    signal = parse_signal(cell)
    if signal in (Signal.LIKE, Signal.DISLIKE):
        return signal == Signal.LIKE
    return None


def holds_answers(table: Table, index: int) -> bool:
    """Return whether a `table`'s column `index` holds nothing but yes and no, in any spelling."""
    cells = set(filter(None, table.sample(index)))
    if not 0 < len(cells) <= _MAX_EVENT_TYPES:
        return False
    return all(parse_answer(cell) is not None for cell in cells)


def infer_meaning(table: Table, index: int) -> Meaning | None:
    """Return what a `table`'s column `index`, which has no role, says about the events."""
    key = name_key(table.names[index].rpartition(".")[2])
    cells = list(filter(None, table.sample(index)))
    cell_type = infer_cell_type(cells)
    names = vocabulary().yes_or_no
    if key in names["undone"] and (cell_type in (*DATED, "empty") or holds_answers(table, index)):
        return "undone"
    if cell_type in NUMERIC and _QUANTITY_NAME.fullmatch(key) and not _STOCK_NAME.search(key):
        return "quantity"
    if cell_type in NUMERIC and _TOTAL_NAME.fullmatch(key):
        return "total"
    if key in names["verdict"] and holds_answers(table, index):
        # A button that few people press says nothing of those who did not press it.
        n_yes = list(map(parse_answer, cells)).count(True)
        is_button = "like" in key and n_yes < _MIN_YES_SHARE * len(cells)
        return None if is_button else "verdict"
    if key in names["complaint"] and holds_answers(table, index):
        return "complaint"
    if key in names["response"] and holds_answers(table, index):
        return "response"
    # A column named "state" may as well be part of an address.
    is_state = key in ("state", "orderstate") and Signal.RETURN in map(parse_signal, set(cells))
    if is_state or _STATUS_NAME.fullmatch(key):
        return "status"
    return "event" if _EVENT_NAME.fullmatch(key) or _holds_event_types(cells) else None


def _holds_event_types(cells: list[str]) -> bool:
    """Return whether most cells are the short name of a known type of event."""
    distinct = set(cells)
    if not 0 < len(distinct) <= _MAX_EVENT_TYPES:
        return False
    short_cells = [cell for cell in distinct if len(name_words(cell)) <= _MAX_WORDS_OF_TYPE]
    known = {cell for cell in short_cells if parse_signal(cell) is not None}
    has_positive = any(parse_signal(cell) in (Signal.LIKE, Signal.LOOK) for cell in known)
    return has_positive and sum(cell in known for cell in cells) > _MIN_KNOWN_SHARE * len(cells)
