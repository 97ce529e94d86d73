"""`--key=value` flags for any setting."""

from collections.abc import Sequence
from typing import Any

from recbole_siurec.config.database_settings import ALL_TABLE_KEYS
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.text import parse_value
from recbole_siurec.errors import InputError

# A flag for one of these is never read as a number or a list: a folder may be named 2024-10-15.
_TEXT_KEYS = {"encoding", "field_separator", *ALL_TABLE_KEYS} | {
    key
    for key, field in CommonSettings.model_fields.items()
    if field.annotation in (str, str | None)
}
_EMPTY_VALUES = ("None", "~")


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the settings that command-line `arguments` give, by key.

    A flag is `--key=value` or `--key value`, and a lone `--key` is true. Hyphens in a key stand for
    underscores. A key such as `eval_args.order`, which names an inner key, keeps its dot.
    """
    flags: dict[str, Any] = {}
    pending = list(arguments)
    while pending:
        argument = pending.pop(0)
        if not argument.startswith("--") or argument == "--":
            raise InputError(f"Unexpected argument {argument!r}: settings are written --key=value.")
        name, equals_sign, text = argument.removeprefix("--").partition("=")
        if not equals_sign:
            value_follows = pending and not pending[0].startswith("--")
            text = pending.pop(0) if value_follows else "True"
        key = name.replace("-", "_")
        stays_text = key in _TEXT_KEYS and text not in _EMPTY_VALUES
        value = text if stays_text else parse_value(text)
        if key in flags and flags[key] != value:
            raise InputError(f"--{key} is given twice, with different values.")
        flags.setdefault(key, value)
    return flags
