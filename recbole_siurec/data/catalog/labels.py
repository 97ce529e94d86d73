"""The labels in a catalogue's cell. The models' features and the rules both read them here."""

import html
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, pairwise
from statistics import fmean

TITLE_NAMES = ("title", "name", "description", "label")
TRUTH_VALUES = {"true": "1", "false": "0"}  # in a column of numbers
_PROSE_NAME = re.compile(r"(description|summary|overview|synopsis|body|html|text|notes?|comment)$")
_LABEL_NAME = re.compile(
    r"categor|genre|brand|tags?$|type$|department|group|author|artist|colou?r|vendor|manufacturer"
    r"|collections?$|keywords?$|labels$"
)
_SAMPLE_CELLS = 5000
_LONGEST_LABEL = 40  # characters, on average
_MOST_WORDS = 3  # likewise, in a list that only commas mark as one

# A comma is part of the label in `Acme, Inc.`, and where a backslash escapes it.
_COMPANY = r"(?:inc|ltd|llc|llp|co|corp|gmbh|plc|jr|sr)\.?\s*(?:$|[|;,>])"
_BETWEEN_LABELS = re.compile(rf"[|;]|(?<!\\),(?!\s*{_COMPANY})")
_BETWEEN_LEVELS = re.compile(r"(?<=.)[>›»]")
_ENTITY = re.compile(r"&#?\w+;")
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(['\"].*\)", re.DOTALL)
_ELEMENT = re.compile(
    r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^\s,:\[\]{}()'"][^,\[\]{}]*+)(\s*:)?""", re.DOTALL
)
_NO_ELEMENT = ("null", "None", "nan", "NULL")
_RECORD_LABELS = ("value", "name", "label", "title")


def labels_in(cell: str, is_text: bool = False) -> list[str]:
    """Return a cell's distinct labels in lower case. Each level of a path is one.

    Free text is cut only where it is plainly a list: at `|`, or between brackets.
    """
    return list(dict.fromkeys(chain.from_iterable(paths_in(cell, is_text))))


def paths_in(cell: str, is_text: bool = False) -> list[list[str]]:
    """Return the entries of a cell, each as its levels: `a > b, c` gives [[a, b], [c]]."""
    text = "|".join(_elements(cell.strip()))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFC", text.casefold())
    if is_text:
        entries = [[entry] for entry in text.split("|")]
    else:
        entries = [_BETWEEN_LEVELS.split(entry.strip()) for entry in _BETWEEN_LABELS.split(text)]
    paths = ([label for level in entry if (label := _tidy(level))] for entry in entries)
    return [path for path in paths if path]


def steps_in(paths: list[list[str]]) -> list[str]:
    """Return each level with its parent, which tells `men > tops` from `women > tops`."""
    return [f"{parent} > {child}" for path in paths for parent, child in pairwise(path)]


def join_cells(cells: Sequence[str]) -> str:
    """Return one cell that has the labels of all these."""
    return cells[0] if len(cells) == 1 else "|".join(chain.from_iterable(map(_elements, cells)))


def _tidy(label: str) -> str:
    return " ".join(label.replace("\\,", ",").split()).strip(" '\"")


def _elements(cell: str) -> list[str]:
    """Return the values of a list as JSON, Python or PostgreSQL writes it, or else the cell."""
    if not _BRACKETED.fullmatch(cell) or re.match(r"\[[^\[\]{'\"]*\].", cell):  # [New] Tea [1 kg]
        return [cell]
    values: list[tuple[str, str]] = []
    key = ""
    for element, colon in _ELEMENT.findall(cell):
        if colon:
            key = _unquote(element)
        elif element.strip() not in _NO_ELEMENT:
            values.append((key, _unquote(element)))
    # A record such as {"id": 16, "name": "Animation"} stands for its name.
    keys = {key for key, _ in values}
    wanted = next((name for name in _RECORD_LABELS if name in keys), None)
    return [value for key, value in values if wanted in (None, key)]


def _unquote(element: str) -> str:
    if element[0] not in "'\"":
        return element
    if "\\" in element:
        with suppress(ValueError):
            return json.loads(element).encode(errors="replace").decode()
    return re.sub(r"\\(['\"\\])", r"\1", element[1:-1])


def is_label_name(name: str) -> bool:
    """Say whether a column's name, such as `genre` or `Tags`, promises labels."""
    letters = _letters(name)
    return bool(_LABEL_NAME.search(letters)) and not _PROSE_NAME.search(letters)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def holds_labels(name: str, cells: Sequence[str]) -> bool:
    """Say whether a column with these filled cells holds labels rather than free text."""
    if is_label_name(name) or not cells:
        return True
    repeats = len(cells) / len(set(cells))
    is_title = _letters(name).endswith(TITLE_NAMES) or _PROSE_NAME.search(_letters(name))
    if is_title and repeats < 10:
        return False
    sample = sorted(cells)[:: 1 + len(cells) // _SAMPLE_CELLS]
    lists = [labels_in(cell) for cell in sample]
    labels = list(chain.from_iterable(lists))
    in_sentences = fmean(" " in cell and cell.endswith((".", "!", "?")) for cell in sample) > 0.5
    if not labels or in_sentences or fmean(map(len, labels)) > _LONGEST_LABEL:
        return False
    if is_title:
        return not any("," in cell or ";" in cell for cell in sample)
    if repeats >= 2 or fmean("|" in cell or cell[0] + cell[-1] == "[]" for cell in sample) > 0.2:
        return True
    in_lists = fmean(len(own) > 1 for own in lists) > 0.2
    are_short = fmean(len(label.split()) for label in labels) <= _MOST_WORDS
    return in_lists and are_short and 2 * len(set(labels)) <= len(labels)
