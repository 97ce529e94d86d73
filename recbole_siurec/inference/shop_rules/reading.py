"""From the text of a rules file to its rules, each with its line.

Every id and value stays the text that was typed. YAML's own types would turn the id `00123` into
83, `1e5` into 100000.0, and the country `no` into False.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from recbole_siurec.config.text import compose_yaml
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.query import Query, build_query, check_count, parse_number

_ID_LISTS = ("block", "only")
_CONDITIONS = ("where", "where_not")
_KEYS = (*_ID_LISTS, *_CONDITIONS, "max_per", "boost", "pin", "new_items")
_NEW_ITEMS_KEYS = ("ranks", "days", "where")


class FileRule(NamedTuple):
    """One rule of a file.

    Attributes:
        line: Where it starts, from 1.
        query: A request that has this rule alone.
        bracketed_column: The rule's column, if its values are two numbers in square brackets. In a
            column of numbers those might be meant as an interval.
    """

    line: int
    query: Query
    bracketed_column: str | None = None


class NewItems(NamedTuple):
    """The section `new_items` of a file.

    Attributes:
        line: Where it starts, from 1.
        ranks: The ranks that are kept for new items.
        days: For how long an item is new, if the file says so.
        where: What the catalogue must say of a new item.
    """

    line: int
    ranks: tuple[int, ...]
    days: float | None
    where: list[FileRule]


@dataclass(frozen=True)
class RulesFile:
    """A rules file, checked as far as it can be without a run.

    Attributes:
        path: The file, which messages name.
        text: Its content.
        rules: Its rules but for `new_items`, in their order.
        new_items: That section, if the file has it.
    """

    path: Path
    text: str
    rules: list[FileRule]
    new_items: NewItems | None


class _LineError(InputError):
    """A mistake whose message already names its file and line."""


@contextmanager
def at_line(path: Path, line: int) -> Iterator[None]:
    """Put a file's `path` and a `line` before the message of an `InputError` that lacks them."""
    try:
        yield
    except _LineError:
        raise
    except InputError as error:
        raise _LineError(f"{path}, line {line}: {error}") from None


def parse_rules_file(path: Path, text: str) -> RulesFile:
    """Return the rules in the `text` of the file at `path`.

    Raises:
        InputError: The text is no YAML, holds no rules, or has a mistake.
    """
    root = compose_yaml(text, path)
    if root is None:  # as it is for a moment while it is being saved
        raise InputError(f"{path} is empty. A file without rules holds `{{}}`.")
    return _Parser(path).parse(root, text)


def _line_of(node: Node) -> int:
    return node.start_mark.line + 1


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.value and not node.style


def _looks_like_interval(node: Node) -> bool:
    if not isinstance(node, SequenceNode) or not node.flow_style or len(node.value) != 2:
        return False
    return all(not end.style and not isinstance(parse_number(end.value), str) for end in node.value)


class _Parser:
    """Walks the nodes of one file. A method's `name` is what its messages call the node."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def parse(self, root: Node, text: str) -> RulesFile:
        rules = []
        new_items = None
        for key, line, node in self._entries(root, "rules", _KEYS):
            if key in _ID_LISTS:
                if not isinstance(node, SequenceNode):
                    raise self._error(node, f"{key}: expected a list of ids, as in [tea, jam].")
                rules.append(self._rule(line, key, self._texts(node, key)))
            elif key in _CONDITIONS:
                rules += self._conditions(node, key)
            elif key == "boost":
                rules += self._boosts(node)
            elif key == "new_items":
                new_items = self._new_items(line, node)
            else:
                for name, entry_line, count in self._entries(node, key):
                    rules.append(self._rule(entry_line, key, {name: self._number(count, key)}))
        return RulesFile(self._path, text, rules, new_items)

    def _conditions(self, node: Node, key: str) -> list[FileRule]:
        rules = []
        for column, line, values in self._entries(node, key):
            rule = self._rule(line, key, {column: self._texts(values, f"{key}: {column}")})
            if _looks_like_interval(values):
                rule = rule._replace(bracketed_column=column)
            rules.append(rule)
        return rules

    def _boosts(self, node: Node) -> list[FileRule]:
        rules = []
        for column, line, values in self._entries(node, "boost"):
            factors = {}
            for value, value_line, factor in self._entries(values, f"boost: {column}"):
                factors[value] = self._number(factor, "boost")
                self._rule(value_line, "boost", {column: {value: factors[value]}})  # to check it
            rules.append(self._rule(line, "boost", {column: factors}))
        return rules

    def _new_items(self, line: int, node: Node) -> NewItems:
        ranks: list[int] = []
        days = None
        where = []
        for key, key_line, value in self._entries(node, "new_items", _NEW_ITEMS_KEYS):
            with at_line(self._path, key_line):
                if key == "ranks":
                    numbers = map(parse_number, self._texts(value, key))
                    ranks = [check_count(number, key) for number in numbers]
                elif key == "where":
                    where = self._conditions(value, key)
                else:
                    days = self._number(value, key)
                    if isinstance(days, str) or not 0 <= days < math.inf:
                        raise InputError(f"days: expected a number of days, not {days!r}.")
        if not ranks:
            raise self._error(node, "new_items: name its ranks, as in `ranks: [3, 8]`.")
        assert not isinstance(days, str)
        return NewItems(line, tuple(sorted(set(ranks))), days, where)

    def _rule(self, line: int, field: str, value: object) -> FileRule:
        with at_line(self._path, line):
            return FileRule(line, build_query({field: value}, {}))

    def _entries(
        self, node: Node, name: str, allowed: Collection[str] = ()
    ) -> Iterator[tuple[str, int, Node]]:
        """Yield the key, the line and the value of each entry. Without `allowed`, any key is."""
        if not isinstance(node, MappingNode):
            raise self._error(node, f"{name}: expected `key: value`, with a space after the colon.")
        seen = set()
        for key_node, value in node.value:
            key = self._text(key_node, name)
            if allowed and key not in allowed:
                hint = suggestion(key, allowed) or f" There are {', '.join(allowed)}."
                raise self._error(key_node, f"there is no key {key[:80]!r}.{hint}")
            if key in seen:
                raise self._error(key_node, f"the key {key[:80]} is given twice.")
            if _is_blank(value):
                raise self._error(key_node, f"{key[:80]} has no value. Give it one, or remove it.")
            seen.add(key)
            yield key, _line_of(key_node), value

    def _texts(self, node: Node, name: str) -> list[str]:
        elements = node.value if isinstance(node, SequenceNode) else [node]
        return [self._text(element, name) for element in elements]

    def _text(self, node: Node, name: str) -> str:
        if not isinstance(node, ScalarNode) or _is_blank(node):
            raise self._error(
                node, f"{name}: expected a value. Put quotes around one with #, : or brackets."
            )
        if not node.style and node.end_mark.line > node.start_mark.line:
            # YAML would join `- tea` and an indented `- jam` below it into the id `tea - jam`.
            raise self._error(node, f"{name}: a value runs into the next line. Check its indent.")
        return node.value.strip()

    def _number(self, node: Node, name: str) -> float | str:
        return parse_number(self._text(node, name))

    def _error(self, node: Node, message: str) -> InputError:
        return _LineError(f"{self._path}, line {_line_of(node)}: {message}")
