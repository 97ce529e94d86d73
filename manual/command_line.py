"""The reference pages of the commands and of their settings."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from manual.markdown import code, docstring, prose, settings_table, table
from recbole_siurec.cli.main import app
from recbole_siurec.cli.settings_help import SETTINGS_OF_COMMANDS
from recbole_siurec.config.descriptions import describe_section, describe_settings
from recbole_siurec.studies import study_file

_STUDY_SECTIONS = {
    "A study file": study_file.StudyFile,
    "A study's model": study_file.ModelSpec,
    "A study's data set": study_file.DatasetSpec,
    "A study's tuning": study_file.Tuning,
    "A study's sweep": study_file.Sweep,
}


def commands_page() -> Iterator[str]:
    """Yield the blocks of the page on the commands."""
    commands = typer.main.get_command(app).commands
    yield "# Commands"
    yield (
        "`recbole-siurec` and `python run_recbole_siurec.py` are the same program. Without a "
        "command it runs `train`, and `--version` prints its version. The exit status is 0 for "
        "success, 2 for a mistake in the input, 3 for a run that is held back, and otherwise 1."
    )
    summaries = [
        (f"[{name}](#{name})", command.get_short_help_str(limit=100))
        for name, command in commands.items()
    ]
    yield table(("Command", "What it does"), summaries)
    for name, command in commands.items():
        arguments = [part for part in command.params if part.param_type_name == "argument"]
        yield f"## {name}"
        yield f"```text\n{' '.join(['recbole-siurec', name, *map(_spell, arguments)])}\n```"
        yield from prose(inspect.cleandoc(command.help))
        if command.params:
            rows = [
                (code(_spell(part)), _default(part), part.help or "") for part in command.params
            ]
            yield table(("Argument", "Default", "Meaning"), rows)
        if name in SETTINGS_OF_COMMANDS:
            yield f"`{name} --help` also lists the [settings](settings.md) that it takes as flags."


def _spell(parameter: Any) -> str:
    """Return an argument's or an option's name, as a command line has it."""
    if parameter.param_type_name == "argument":
        return parameter.name.upper()
    return ", ".join(parameter.opts)


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    is_shown = parameter.default is not None and parameter.default is not False
    return code(str(parameter.default)) if is_shown else ""


def settings_page() -> Iterator[str]:
    """Yield the blocks of the page on the settings that no single model owns."""
    yield "# Settings"
    yield (
        "Each setting is a flag, a key in a file for `--config_files`, and a keyword in Python. "
        "The defaults here are those of `train` with SIURec. Each [model](models.md) has further "
        "settings, and `train --model=NAME --help` shows all of its defaults."
    )
    for group in describe_settings():
        yield f"## {group.title}"
        yield settings_table(group.settings)
    yield "## The command nas"
    for group in SETTINGS_OF_COMMANDS["nas"](None):
        yield settings_table(group.settings)
    for title, section in _STUDY_SECTIONS.items():
        yield f"## {title}"
        yield from docstring(section)
        yield settings_table(describe_section(title, section, {}).settings)
