"""Settings from text: YAML files and single values. Nothing is evaluated."""

import ast
import math
import re
from collections.abc import Hashable
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer import from_bytes

from recbole_siurec.errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 32
MAX_VALUES = 100_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
_END = r" *[-+]?(?:inf|\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+) *"
INTERVALS = rf"[\[(]{_END},{_END}[\])](?: *; *[\[(]{_END},{_END}[\])])*"
# An interval after a key. YAML would cut it at its comma, or miss its closing bracket.
_BARE_INTERVALS = re.compile(
    rf"""(?m)((?:^|[{{,]) *["']?\w[\w .-]{{0,99}}["']?): *({INTERVALS})(?= *(?:[,}}#]|$))"""
)


class RoundList(list[Any]):
    """A list that was written in round brackets: `(3,5)` may also mean an open interval."""


yaml.SafeDumper.add_representer(RoundList, yaml.SafeDumper.represent_list)


class _Loader(yaml.SafeLoader):
    """Safe YAML in which 1e-3 is a number, a date stays text, and a repeated key is an error."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise yaml.MarkedYAMLError(
                problem=f"nested more than {MAX_NESTING} deep", problem_mark=self.get_mark()
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_document(self, node: Any) -> Any:
        pending, count = [node], 0
        while pending:  # aliases can make a few lines stand for a huge or endless value
            part, count = pending.pop(), count + 1
            if count + len(pending) > MAX_VALUES:
                raise yaml.MarkedYAMLError(problem=f"it expands to more than {MAX_VALUES:,} values")
            if isinstance(part, yaml.MappingNode):
                pending.extend(value for _, value in part.value)
            elif isinstance(part, yaml.SequenceNode):
                pending.extend(part.value)
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+0123456789."
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), "N")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def encoding_of(raw: bytes) -> str:
    """The likeliest encoding. Lists of ids are no prose, so none is ruled out for looking odd."""
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf)
    ranks = [(m.encoding != "utf_8", m.chaos, _ENCODINGS.index(m.encoding)) for m in matches]
    return _ENCODINGS[min(ranks)[-1] if ranks else 0]


def read_small_text(path: Path) -> str:
    """A settings or search file."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a settings file may hold at most {MAX_FILE_BYTES:,} bytes.")
    text = raw.decode(encoding_of(raw), errors="replace").strip("\ufeff\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@lru_cache  # every trial of a search reads the same files of defaults
def _parsed(text: str) -> Any:
    def quoted(match: re.Match[str]) -> str:
        is_list = re.fullmatch(r"\[[^;]*\]", match[2])
        return f"{match[1]}: {match[2] if is_list else repr(match[2])}"

    return yaml.load(_BARE_INTERVALS.sub(quoted, text), _Loader)


def _load(text: str) -> Any:
    return deepcopy(_parsed(text))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = _load("\n".join(line.rstrip() for line in read_small_text(path).split("\n")))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabbed = "'\\t'" in str(error.problem)
        cause = "YAML is indented with spaces, not tabs" if tabbed else error.problem
        raise InputError(f"{path}{line}: {cause}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}.") from None
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise InputError(
            f"{path}: expected lines of `key: value`, with a space after each colon, "
            f"but found {str(content)[:60]!r}."
        )
    return {str(key): value for key, value in content.items()}


def parse_value(text: str) -> Any:
    """A flag's value, written as in Python or as in YAML. Anything else stays text."""
    try:
        return _as_lists(ast.literal_eval(text))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        if re.fullmatch(INTERVALS, text.strip()):
            return text
    try:
        return _load(text)
    except (yaml.YAMLError, ValueError):
        return text


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return (RoundList if isinstance(value, tuple) else list)(map(_as_lists, value))
    return value
