"""The columns that say what kind of event a row is, and what their cells mean."""

import re

from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.reading import Meaning
from recbole_siurec.io.cell_types import DATED, NUMERIC, kind_of_values
from recbole_siurec.io.columns import Table
from recbole_siurec.io.vocabulary import key_of, vocabulary, words_of

# Each is matched against a name's letters.
_QUANTITY = re.compile(r".*(quantity|qty).*|units|menge|anzahl|cantidad|quantit[éeà]")
_STOCK = re.compile(r"stock|inventory|available|onhand|fulfillable|total")
_TOTAL = re.compile(
    r"(line|net|gross|sales?|order|item|unit)?(amount|total|revenue|sales|price)|betrag"
)
_EVENT = re.compile(
    r"(user)?(event|action|behaviou?r|interaction|activity|feedback|reaction)(type|name|kind)?"
    r"|(transaction|order|sale)(type|kind)"
)
_STATUS = re.compile(
    r"(order|item|line|lineitem|payment|financial|transaction|return|refund|post|bestell)?status"
)
_SIGNALS = {
    "dislike": Signal.DISLIKE,
    "return": Signal.RETURN,
    "removal": Signal.REMOVAL,
    "nothing": Signal.NOTHING,
    "like": Signal.LIKE,
    "look": Signal.LOOK,
}
_MOST_KINDS = 30
_BUTTON_SHARE = 0.2


def signal_of(cell: str) -> Signal | None:
    """Return what a kind of event or a status says, or None if none of its words is known."""
    table = vocabulary()
    words = set(words_of(cell))
    if words_of(cell)[:1] == ["view"]:  # view_return_policy
        return Signal.LOOK
    for candidates in ({key_of(cell)}, words - table.only_alone):
        for meaning, signal in _SIGNALS.items():
            if candidates & table.meanings[meaning]:
                is_denied = len(candidates) > 1 and words & table.still_standing
                return _denied(signal, words) if is_denied else signal
    return None


def _denied(signal: Signal, words: set[str]) -> Signal:
    """Return the meaning of a cell such as partially_refunded, no_return or not_liked."""
    if signal > Signal.LOOK:
        return Signal.LIKE
    return signal if words & {"partial", "partially"} else Signal.NOTHING


def answer_in(cell: str) -> bool | None:
    """Return whether a cell says yes or no, or None if it says neither."""
    text = cell.strip().lower()
    if text in vocabulary().yes_words or text in vocabulary().no_words:
        return text in vocabulary().yes_words
    signal = signal_of(cell)
    return {Signal.LIKE: True, Signal.DISLIKE: False}.get(signal) if signal is not None else None


def holds_answers(table: Table, index: int) -> bool:
    """Return whether a column holds nothing but yes and no, in any spelling."""
    cells = set(filter(None, table.sample(index)))
    return 0 < len(cells) <= _MOST_KINDS and all(answer_in(cell) is not None for cell in cells)


def meaning_of(table: Table, index: int) -> Meaning | None:
    """Return what a column without a role says about the events, if anything."""
    key = key_of(table.names[index].rpartition(".")[2])
    cells = list(filter(None, table.sample(index)))
    kind = kind_of_values(cells)
    groups = vocabulary().yes_or_no
    if key in groups["undone"] and (kind in (*DATED, "empty") or holds_answers(table, index)):
        return "undone"
    if kind in NUMERIC and _QUANTITY.fullmatch(key) and not _STOCK.search(key):
        return "quantity"
    if kind in NUMERIC and _TOTAL.fullmatch(key):
        return "total"
    if key in groups["verdict"] and holds_answers(table, index):
        # A button that few people press says nothing of those who did not press it.
        answers = list(map(answer_in, cells))
        is_button = "like" in key and sum(map(bool, answers)) < _BUTTON_SHARE * len(answers)
        return None if is_button else "verdict"
    if key in groups["complaint"] and holds_answers(table, index):
        return "complaint"
    if key in groups["response"] and holds_answers(table, index):
        return "response"
    is_state = key in ("state", "orderstate") and Signal.RETURN in map(signal_of, set(cells))
    if is_state or _STATUS.fullmatch(key):
        return "status"
    return "event" if _EVENT.fullmatch(key) or _holds_kinds(cells) else None


def _holds_kinds(cells: list[str]) -> bool:
    """Return whether most cells are the short name of a known kind of event."""
    distinct = set(cells)
    if not 0 < len(distinct) <= _MOST_KINDS:
        return False
    known = {x for x in distinct if len(words_of(x)) <= 3 and signal_of(x) is not None}
    has_positive = any(signal_of(cell) in (Signal.LIKE, Signal.LOOK) for cell in known)
    return has_positive and sum(cell in known for cell in cells) > 0.8 * len(cells)
