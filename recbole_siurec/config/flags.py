"""`--key=value` flags for any setting."""

from collections.abc import Sequence
from typing import Any

from recbole_siurec.config.schema import TEXT_KEYS
from recbole_siurec.config.text import parse_value
from recbole_siurec.errors import InputError


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """`--key=value` and `--key value`; a lone `--key` is true. `a.b` names a nested key."""
    flags: dict[str, Any] = {}
    pending = list(arguments)
    while pending:
        argument = pending.pop(0)
        if not argument.startswith("--") or argument == "--":
            raise InputError(f"Unexpected argument {argument!r}: settings are written --key=value.")
        key, equals, text = argument[2:].partition("=")
        if not equals:
            text = pending.pop(0) if pending and not pending[0].startswith("--") else "True"
        key = key.replace("-", "_")
        value = text if key in TEXT_KEYS and text not in ("None", "~") else parse_value(text)
        if flags.setdefault(key, value) != value:
            raise InputError(f"--{key} is given twice, with different values.")
    return flags
