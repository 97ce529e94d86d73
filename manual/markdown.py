"""Plain texts and Google-style docstrings as Markdown that GitHub and MkDocs show alike."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Sequence

import griffe

from recbole_siurec.config.descriptions import SettingDescription

_CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|([*<\\]|(?<!\w)_)")
_ENTRY_TITLES = {"parameters": "Argument", "attributes": "Attribute", "raises": "Raises"}


def escape(text: str) -> str:
    """Return the text with all that Markdown would take for markup escaped, outside backticks."""

    def replace(match: re.Match[str]) -> str:
        return match[1] or ("&lt;" if match[2] == "<" else "\\" + match[2])

    return _CODE_OR_MARKUP.sub(replace, text)


def code(text: str) -> str:
    """Return the text in backticks, or nothing if it is empty."""
    return f"`{text}`" if text else ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, in whose cells only backticks are markup."""
    lines = [header, ["---"] * len(header)]
    for row in rows:
        lines.append([escape(" ".join(cell.split())).replace("|", "&#124;") for cell in row])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def settings_table(settings: Iterable[SettingDescription]) -> str:
    """Return a table of the settings, each with its default."""
    rows = [(code(setting.key), code(setting.default), setting.description) for setting in settings]
    return table(("Setting", "Default", "Meaning"), rows)


def prose(text: str) -> list[str]:
    """Return the paragraphs of a text. An indented one, such as an equation, is fenced."""
    blocks = []
    for block in filter(None, text.strip("\n").split("\n\n")):
        if block.startswith("    "):
            blocks.append(f"```text\n{textwrap.dedent(block)}\n```")
        else:
            blocks.append(escape(block))
    return blocks


def docstring(documented: object, *, only_prose: bool = False) -> list[str]:
    """Return the blocks of an object's docstring, with a table for each list of entries.

    Examples are left out, since the guides have ones that the tests run.
    """
    blocks = []
    text = inspect.getdoc(documented) or ""
    for section in griffe.Docstring(text).parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    ):
        kind = section.kind.value
        if kind == "text":
            blocks += prose(section.value)
        elif only_prose or getattr(section, "title", None) == "Example":
            continue
        elif kind == "returns":
            blocks += prose(f"Returns: {section.value[0].description}")
        else:
            rows = [
                (code(getattr(entry, "name", None) or str(entry.annotation)), entry.description)
                for entry in section.value
            ]
            blocks.append(table((_ENTRY_TITLES[kind], "Meaning"), rows))
    return blocks
