"""The labels in a catalogue's cell. The models' features and the rules both read them here.

A cell holds *entries*, as in `new, sale`. An entry may be a *path* of labels, as in `men > tops`.
"""

import html
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, pairwise
from statistics import fmean

TITLE_NAMES = ("title", "name", "description", "label")  # endings of a column's name, best first
TRUTH_VALUES = {"true": "1", "false": "0"}  # in a column of numbers
_PROSE_NAME = re.compile(r"(description|summary|overview|synopsis|body|html|text|notes?|comment)$")
_LABEL_NAME = re.compile(
    r"categor|genre|brand|tags?$|type$|department|group|author|artist|colou?r|vendor|manufacturer"
    r"|collections?$|keywords?$|labels$"
)
_SAMPLE_CELLS = 5000
_MAX_LABEL_LENGTH = 40  # characters, on average
_MAX_LABEL_WORDS = 3  # on average, in a list that only commas mark as one
_MIN_TITLE_REPEATS = 10  # so many items to a cell make labels even of a column named like a title
_MIN_LIST_SHARE = 0.2  # of the cells, in a column of lists

# A comma is part of the label in `Acme, Inc.`, and where a backslash escapes it.
_COMPANY = r"(?:inc|ltd|llc|llp|co|corp|gmbh|plc|jr|sr)\.?\s*(?:$|[|;,>])"
_BETWEEN_ENTRIES = re.compile(rf"[|;]|(?<!\\),(?!\s*{_COMPANY})")
_BETWEEN_LEVELS = re.compile(r"(?<=.)[>›»]")
_HTML_ENTITY = re.compile(r"&#?\w+;")
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(['\"].*\)", re.DOTALL)
_TAGGED_TITLE = re.compile(r"\[[^\[\]{'\"]*\].")  # such as [New] Tea [1 kg], which is no list
# A quoted or bare value in a list or a record, and the colon after it if it is a key.
_ELEMENT = re.compile(
    r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^\s,:\[\]{}()'"][^,\[\]{}]*+)(\s*:)?""", re.DOTALL
)
_NULL_ELEMENTS = ("null", "None", "nan", "NULL")
_LABEL_KEYS = ("value", "name", "label", "title")  # of a record, best first


def parse_labels(cell: str) -> list[str]:
    """Return a `cell`'s distinct labels in lower case. Each level of a path is one."""
    return list(dict.fromkeys(chain.from_iterable(parse_paths(cell))))


def parse_paths(cell: str, is_text: bool = False) -> list[list[str]]:
    """Return the entries of a cell, each as its levels: `a > b, c` gives [[a, b], [c]].

    Args:
        cell: The cell as it is written. The labels come back in lower case.
        is_text: Whether it is free text. That is cut only where it is plainly a list: at `|`, or
            between brackets.
    """
    text = "|".join(_list_elements(cell.strip()))
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFC", text.casefold())
    if is_text:
        entries = [[entry] for entry in text.split("|")]
    else:
        entries = [_BETWEEN_LEVELS.split(entry.strip()) for entry in _BETWEEN_ENTRIES.split(text)]
    paths = (list(filter(None, map(_tidy_label, levels))) for levels in entries)
    return [path for path in paths if path]


def list_path_steps(paths: list[list[str]]) -> list[str]:
    """Return each level of the `paths` with its parent: `men > tops` is not `women > tops`."""
    return [f"{parent} > {child}" for path in paths for parent, child in pairwise(path)]


def join_cells(cells: Sequence[str]) -> str:
    """Return one cell that has the labels of all the `cells`."""
    if len(cells) == 1:
        return cells[0]
    return "|".join(chain.from_iterable(map(_list_elements, cells)))


def _tidy_label(label: str) -> str:
    """Return a label without escapes, quotes and spare spaces."""
    return " ".join(label.replace("\\,", ",").split()).strip(" '\"")


def _list_elements(cell: str) -> list[str]:
    """Return the values of a list as JSON, Python or PostgreSQL writes it, or else the cell."""
    if not _BRACKETED.fullmatch(cell) or _TAGGED_TITLE.match(cell):
        return [cell]
    keyed_values: list[tuple[str, str]] = []
    key = ""
    for element, colon in _ELEMENT.findall(cell):
        if colon:
            key = _unquote(element)
        elif element.strip() not in _NULL_ELEMENTS:
            keyed_values.append((key, _unquote(element)))
    # A record such as {"id": 16, "name": "Animation"} stands for its name.
    keys = {key for key, _ in keyed_values}
    for label_key in _LABEL_KEYS:
        if label_key in keys:
            return [value for key, value in keyed_values if key == label_key]
    return [value for _, value in keyed_values]


def _unquote(element: str) -> str:
    if element[0] not in "'\"":
        return element
    if "\\" in element:
        with suppress(ValueError):
            # JSON can escape half of a surrogate pair, which no file could store.
            return json.loads(element).encode(errors="replace").decode()
    return re.sub(r"\\(['\"\\])", r"\1", element[1:-1])


def is_label_name(name: str) -> bool:
    """Return whether a column's `name`, such as `genre` or `Tags`, promises labels."""
    letters = _letters_of(name)
    return bool(_LABEL_NAME.search(letters)) and not _PROSE_NAME.search(letters)


def _letters_of(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def holds_labels(name: str, cells: Sequence[str]) -> bool:
    """Return whether the column `name`, with these filled `cells`, holds labels, not prose."""
    if is_label_name(name) or not cells:
        return True
    items_per_cell = len(cells) / len(set(cells))
    letters = _letters_of(name)
    is_named_like_text = letters.endswith(TITLE_NAMES) or _PROSE_NAME.search(letters)
    if is_named_like_text and items_per_cell < _MIN_TITLE_REPEATS:
        return False

    sample = sorted(cells)[:: 1 + len(cells) // _SAMPLE_CELLS]
    label_lists = [parse_labels(cell) for cell in sample]
    labels = list(chain.from_iterable(label_lists))
    are_sentences = fmean(" " in cell and cell.endswith((".", "!", "?")) for cell in sample) > 0.5
    if not labels or are_sentences or fmean(map(len, labels)) > _MAX_LABEL_LENGTH:
        return False
    if is_named_like_text:  # as labels, its commas would cut it to pieces
        return not any("," in cell or ";" in cell for cell in sample)
    plain_list_share = fmean("|" in cell or cell[0] + cell[-1] == "[]" for cell in sample)
    if items_per_cell >= 2 or plain_list_share > _MIN_LIST_SHARE:
        return True

    # Only commas may mark these as lists, so their pieces must be short and must recur.
    are_lists = fmean(len(label_list) > 1 for label_list in label_lists) > _MIN_LIST_SHARE
    are_short = fmean(len(label.split()) for label in labels) <= _MAX_LABEL_WORDS
    return are_lists and are_short and 2 * len(set(labels)) <= len(labels)
