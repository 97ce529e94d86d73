"""Settings from text: YAML files and single values. Nothing is evaluated."""

import ast
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer import CharsetMatch, from_bytes
from typing_extensions import override

from recbole_siurec.errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 32
MAX_VALUES = 100_000
# In order of preference.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
_FILE_MARKS = "\ufeff\x1a"  # the byte order mark, and the end-of-file mark of DOS

_INTERVAL_END = r" *[-+]?(?:inf|\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+) *"
_INTERVAL = rf"[\[(]{_INTERVAL_END},{_INTERVAL_END}[\])]"
# One or more of RecBole's intervals, such as `[1,2);(4,inf)`.
INTERVALS = rf"{_INTERVAL}(?: *; *{_INTERVAL})*"
# A key, and intervals without quotes. YAML would cut them at a comma, or miss a closing bracket.
_UNQUOTED_INTERVALS = re.compile(
    rf"""(?m)((?:^|[{{,]) *["']?\w[\w .-]{{0,99}}["']?): *({INTERVALS})(?= *(?:[,}}#]|$))"""
)


class RoundList(list[Any]):
    """A list that was written in round brackets: `(3,5)` may also mean an open interval."""


yaml.SafeDumper.add_representer(RoundList, yaml.SafeDumper.represent_list)


class _SettingsLoader(yaml.SafeLoader):
    """Safe YAML of bounded size, in which a repeated key is an error.

    Besides, `1e-3` is a number, `None` is empty, and a date stays text.
    """

    depth = 0

    @override
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            problem = f"nested more than {MAX_NESTING} deep"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    @override
    def construct_document(self, node: yaml.Node) -> object:
        # Aliases can make a few lines stand for a huge or endless value, so count before building.
        pending = [node]
        n_visited = 0
        while pending:
            current = pending.pop()
            n_visited += 1
            if n_visited + len(pending) > MAX_VALUES:
                raise yaml.MarkedYAMLError(problem=f"it expands to more than {MAX_VALUES:,} values")
            if isinstance(current, yaml.MappingNode):
                pending.extend(value for _, value in current.value)
            elif isinstance(current, yaml.SequenceNode):
                pending.extend(current.value)
        return super().construct_document(node)

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                problem = f"the key {key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_SettingsLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+0123456789."
)
_SettingsLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), "N")
_SettingsLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def detect_encoding(raw: bytes) -> str:
    """Return the likeliest encoding of `raw`, which is UTF-8 whenever that can read it."""

    def rank(match: CharsetMatch) -> tuple[bool, float, int]:
        return match.encoding != "utf_8", match.chaos, _ENCODINGS.index(match.encoding)

    with suppress(UnicodeDecodeError):  # weighing the others takes a thousand times as long
        raw.decode("utf_8")
        return "utf_8"
    # Lists of ids are no prose, so no encoding is ruled out because its text looks odd.
    matches = list(from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf))
    return min(matches, key=rank).encoding if matches else "utf_8"


def read_small_text(path: Path) -> str:
    """Return the text of the settings or search file at `path`, with Unix line ends.

    Raises:
        InputError: The file cannot be read, or is larger than `MAX_FILE_BYTES`.
    """
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a settings file may hold at most {MAX_FILE_BYTES:,} bytes.")
    text = raw.decode(detect_encoding(raw), errors="replace").strip(_FILE_MARKS)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _quote_intervals(match: re.Match[str]) -> str:
    key, intervals = match.groups()
    is_yaml_list = re.fullmatch(r"\[[^;]*\]", intervals)
    return f"{key}: {intervals}" if is_yaml_list else f"{key}: {intervals!r}"


@lru_cache  # every trial of a search reads the same files of defaults
def _parse_yaml_once(text: str) -> object:
    return yaml.load(_UNQUOTED_INTERVALS.sub(_quote_intervals, text), _SettingsLoader)


def _parse_yaml(text: str) -> object:
    return deepcopy(_parse_yaml_once(text))


def _strip_line_ends(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n"))


@contextmanager
def _yaml_errors(path: Path) -> Iterator[None]:
    """Turn what YAML finds wrong inside the block into an `InputError` with the file and line."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        has_tab = "'\\t'" in str(error.problem)
        cause = "YAML is indented with spaces, not tabs" if has_tab else error.problem
        raise InputError(f"{path}{line}: {cause}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}.") from None


def compose_yaml(text: str, path: Path) -> yaml.Node | None:
    """Return the nodes in the `text` of the file at `path`. They keep their lines and spellings.

    Raises:
        InputError: The text is no YAML.
    """
    quoted = _UNQUOTED_INTERVALS.sub(_quote_intervals, _strip_line_ends(text))
    with _yaml_errors(path):
        return yaml.compose(quoted, _SettingsLoader)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the keys and values of the YAML file at `path`. The caller may change them.

    Raises:
        InputError: The file cannot be read, or holds no `key: value` pairs.
    """
    with _yaml_errors(path):
        content = _parse_yaml(_strip_line_ends(read_small_text(path)))
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise InputError(
            f"{path}: expected lines of `key: value`, with a space after each colon, "
            f"but found {str(content)[:60]!r}."
        )
    return {str(key): value for key, value in content.items()}


def parse_value(text: str) -> Any:
    """Return the value that a flag's `text` spells in Python or YAML, or else the text itself."""
    try:
        return _tuples_to_lists(ast.literal_eval(text))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        pass
    if re.fullmatch(INTERVALS, text.strip()):
        return text
    try:
        return _parse_yaml(text)
    except (yaml.YAMLError, ValueError):
        return text


def _tuples_to_lists(value: object) -> object:
    if isinstance(value, dict):
        return {key: _tuples_to_lists(element) for key, element in value.items()}
    if isinstance(value, tuple):
        return RoundList(map(_tuples_to_lists, value))
    if isinstance(value, list):
        return list(map(_tuples_to_lists, value))
    return value
