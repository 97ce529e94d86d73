"""The options that several commands share."""

import logging
from typing import Annotated, Any

import typer

from recbole_siurec.config.flags import parse_flags
from recbole_siurec.errors import InputError

Model = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", help="One of ours (default SIURec), of RecBole's, or yours: FILE.py:Class."
    ),
]
OwnModel = Annotated[
    str | None, typer.Option(help="The code of a run of your own model: FILE.py:Class.")
]
Dataset = Annotated[
    str | None,
    typer.Option("--dataset", "-d", help="A name (default ml-100k), or a file or folder."),
]
Recipe = Annotated[
    str | None, typer.Option(help="A named set of settings: paper, table2 or slides.")
]
ConfigFiles = Annotated[
    str | None, typer.Option("--config_files", help="YAML files of settings, separated by spaces.")
]
RunFolder = Annotated[
    str | None, typer.Option(help="The run folder (default: a new one in saved/).")
]
Catalog = Annotated[
    str | None, typer.Option(help="A table of items, with their text, categories and numbers.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the work in --output.")]
RayAddress = Annotated[str | None, typer.Option("--ray_address", help="Join this Ray cluster.")]
CpusPerTrial = Annotated[
    int, typer.Option("--cpus_per_trial", min=1, help="Ray: cores for each training.")
]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A finished run folder.")]

LIST_FILE = typer.Option(
    readable=False, help="A .csv, .tsv, .parquet or .jsonl file, with or without .gz; or -."
)
Only = Annotated[str | None, typer.Option(help="A file of the only items that may be listed.")]
Block = Annotated[str | None, typer.Option(help="A file of items that are never listed.")]
Where = Annotated[
    list[str] | None,
    typer.Option(help="By the catalogue: category=bags, or price=[5,20). May be repeated."),
]
MaxPer = Annotated[
    list[str] | None,
    typer.Option("--max_per", help="brand:2 lists at most two of a brand. May be repeated."),
]
With = Annotated[str | None, typer.Option("--with", help="Catalogue columns to add: title,price.")]
Explain = Annotated[
    bool, typer.Option("--explain", help="Name the user's own item that did most for each pick.")
]
Diversity = Annotated[
    float, typer.Option(min=0, max=1, help="Trade score for variety within a list.")
]
Candidates = Annotated[
    int, typer.Option(min=1, help="How many of the best items --diversity chooses from.")
]


def without_argument(arguments: list[str]) -> tuple[list[str], str | None]:
    """The flags, and the first word that is no flag's value."""
    for place, word in enumerate(arguments):
        if not word.startswith("--") and (
            "=" in arguments[place - 1] or not arguments[place - 1].startswith("--")
        ):
            return arguments[:place] + arguments[place + 1 :], word
    return arguments, None


def settings_from(context: typer.Context) -> dict[str, Any]:
    flags = parse_flags(context.args)
    for key in flags.keys() & {"data", *context.params}:  # the Python function's own arguments
        raise InputError(f"{context.info_name} has no --{key}. See its --help.")
    level = logging.getLevelName(str(flags.get("state", "info")).upper())
    if isinstance(level, int):
        logging.getLogger().setLevel(level)
    return flags
