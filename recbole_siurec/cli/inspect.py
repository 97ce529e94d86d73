"""The command `inspect`, which shows how data is read without training on it."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say
from recbole_siurec.config.settings import resolve
from recbole_siurec.errors import InputError
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import read_manifest


def inspect(
    context: typer.Context,
    path: Annotated[
        str, typer.Argument(help="A file, a folder or a data set's name; or a run folder.")
    ],
    as_fit: Annotated[
        bool, typer.Option("--fit", help="Read it as fit would, and not as train would.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config_files: options.ConfigFiles = None,
) -> None:
    """Show how a data set is read, or how a run reads later files.

    Takes the reader's flags, such as --format and --user_column, and with --fit those of fit.
    """
    is_run = Path(path, run_folder.MANIFEST).is_file()
    if is_run:
        summary = {"reading": _stored_reading(Path(path))}
    else:
        summary = _summarise_data(path, as_fit, config_files, options.parse_setting_flags(context))

    if as_json:
        print(json.dumps(summary, indent=2))
    elif is_run:
        _print_reading(summary["reading"])
    else:
        _print_summary(summary)


def _stored_reading(run: Path) -> dict[str, Any]:
    """Return a run's `Reading` in its stored form."""
    reading = run_folder.read_data(run, read_manifest(run, run_folder.RUN)).reading
    if not reading:
        raise InputError(f"{run} is of a format that stores no reading. Inspect its data instead.")
    return reading


def _summarise_data(
    path: str, as_fit: bool, config_files: str | None, flags: dict[str, Any]
) -> dict[str, Any]:
    """Return the summary of a data set, under the settings that `train` or `fit` would use."""
    # These import pandas, which `--help` should not wait for.
    from recbole_siurec.commands.fit import DEFAULT_MODEL, settings_for_fit
    from recbole_siurec.commands.train import find_data
    from recbole_siurec.data.summary import summarise

    model = flags.pop("model", DEFAULT_MODEL if as_fit else None)
    settings, _ = resolve(model, path, None, config_files, flags)
    if as_fit:
        settings = settings_for_fit(settings)
    elif settings.data.split_seed is None:  # it follows `seed`, as in training
        settings = settings.with_layer({"split_seed": settings["seed"]}, "inspect")
    return summarise(find_data(settings, path), settings.data)


def _print_summary(summary: dict[str, Any]) -> None:
    say(
        "{users:,} users, {items:,} items, {interactions:,} interactions, "
        "density {density:.4%}".format(**summary)
    )
    say("split: {train:,} train, {valid:,} valid, {test:,} test".format(**summary["split"]))
    if "guests" in summary:
        say("{guests:,} of the users are anonymous visits".format(**summary))
    if catalog := summary.get("catalog"):
        say("catalogue: {items:,} items, {without_events:,} without events".format(**catalog))
    if user_table := summary.get("user_table"):
        say("user table: {users:,} users, {without_events:,} without events".format(**user_table))
    if "triples" in summary:
        say("knowledge graph: {triples:,} triples, {linked_items:,} linked items".format(**summary))
    for decision in summary["decisions"]:
        say(f"read: {decision}")
    for warning in summary["warnings"]:
        say(f"warning: {warning}")


def _print_reading(reading: dict[str, Any]) -> None:
    for role, column in reading["columns"].items():
        say(f"{role} = {column}")
    for column, meaning in reading["signals"]:
        say(f"{meaning} = {column}")
    if reading["ratings"] and reading["ratings"]["lowest_like"] is not None:
        say(f"ratings below {reading['ratings']['lowest_like']:g} are dislikes")
    if reading["day_first"] is not None:
        say(f"dates have the {'day' if reading['day_first'] else 'month'} first")
    if reading["repeats"]:
        say(f"repeats = {reading['repeats']}")
