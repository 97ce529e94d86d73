"""The options that several commands share, and the flags that no command declares."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from recbole_siurec.config.flags import parse_flags
from recbole_siurec.errors import InputError


def _show_details(verbose: bool) -> bool:
    if verbose:
        logging.getLogger("recbole_siurec").setLevel(logging.DEBUG)
    return verbose


# Of the commands that train.
Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose",
        callback=_show_details,
        help="Also show how each file is read, each step of the work, and the settings tried.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        help="Train this model: a built-in one, one of RecBole's, or yours as FILE.py:Class. The "
        "default is SIURec.",
    ),
]
Dataset = Annotated[
    str | None,
    typer.Option(
        "--dataset",
        "-d",
        help="Read the data set with this name, or this file, folder or URL. The default is "
        "ml-100k.",
    ),
]
Recipe = Annotated[
    str | None,
    typer.Option(help="Start from a named set of settings: paper, authors, table2 or slides."),
]
ConfigFiles = Annotated[
    str | None,
    typer.Option(
        "--config_files", help="Read settings from these YAML files, separated by spaces."
    ),
]
RunFolder = Annotated[
    str | None,
    typer.Option(help="Save the results in this folder. The default is a new one in saved/."),
]
Catalog = Annotated[
    str | None,
    typer.Option(help="Read the items' text, categories and numbers from this file or URL."),
]
UserTable = Annotated[
    str | None,
    typer.Option(
        "--user_table", help="Read the users' attributes, such as a country, from this file or URL."
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the work in --output.")]
RayAddress = Annotated[
    str | None, typer.Option("--ray_address", help="Join the Ray cluster at this address.")
]
CpusPerTrial = Annotated[
    int, typer.Option("--cpus_per_trial", min=1, help="With Ray, give each training so many cores.")
]

# Of the commands that open a finished run.
Run = Annotated[str, typer.Argument(metavar="RUN", help="Use the finished run in this folder.")]
CustomModel = Annotated[
    str | None,
    typer.Option(help="If the run is of your own model, load its code from this FILE.py:Class."),
]

# Of the commands that make lists. Each fills the field of `Query` that its parameter is named like.
LIST_FILE = typer.Option(
    metavar="PATH|URL",
    help="Write to this .csv, .tsv, .parquet or .jsonl file, with or without .gz, to - for "
    "standard output, or to the database with this URL.",
)
ListTable = Annotated[
    str | None, typer.Option(help="Replace the rows of this table, if --output is a database.")
]
Only = Annotated[str | None, typer.Option(help="List only the items in this file.")]
Block = Annotated[str | None, typer.Option(help="Never list the items in this file.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        help="List only items with this value in the catalogue, as in category=bags or "
        "price=[5,20). It may be repeated."
    ),
]
WhereNot = Annotated[
    list[str] | None,
    typer.Option(
        "--where_not",
        help="Leave out items with this value in the catalogue, as in stock=0. It may be repeated.",
    ),
]
MaxPer = Annotated[
    list[str] | None,
    typer.Option(
        "--max_per",
        help="Limit the items that share a value: brand:2 lists at most two of a brand. It may be "
        "repeated.",
    ),
]
Boost = Annotated[
    list[str] | None,
    typer.Option(
        help="Move items up or down: brand=acme:2 divides the ranks of that brand's items by 2. It "
        "may be repeated."
    ),
]
Pin = Annotated[
    list[str] | None,
    typer.Option(help="Put an item at a rank: tea:1 lists tea first. It may be repeated."),
]
Rules = Annotated[
    str | None, typer.Option(help="Make every list under the rules in this YAML file.")
]
CellStore = Annotated[
    str | None,
    typer.Option(
        help="Let the rules see the stock and prices that were posted to this store. The default "
        "is RECBOLE_SIUREC_STORE, or else RUN.events.sqlite if it exists."
    ),
]
With = Annotated[
    str | None, typer.Option("--with", help="Add these catalogue columns, as in title,price.")
]
Session = Annotated[
    Path | None,
    typer.Option(help="Read from this file of events what visitors are doing now, and serve them."),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        help="Give those who are served this value of the user table, as in country=FR. It may be "
        "repeated. Or name one file of users with their values."
    ),
]
Explain = Annotated[
    bool, typer.Option("--explain", help="Name the user's own item that did most for each pick.")
]
Diversity = Annotated[
    float, typer.Option(min=0, max=1, help="Trade so much score for items that differ in a list.")
]
Candidates = Annotated[
    int, typer.Option(min=1, help="Let --diversity choose from so many of the best items.")
]


def split_off_argument(words: list[str]) -> tuple[list[str], str | None]:
    """Take the positional argument out of a command line's words.

    Args:
        words: Flags and their values, of which the first is a flag.

    Returns:
        The other words, and the first word that is neither a flag nor a flag's value. That is None
        if there is no such word.
    """
    expects_value = False
    for index, word in enumerate(words):
        is_flag = word.startswith("--")
        if not is_flag and not expects_value:
            return words[:index] + words[index + 1 :], word
        expects_value = is_flag and "=" not in word
    return words, None


def parse_setting_flags(context: typer.Context) -> dict[str, Any]:
    """Return the settings in the flags that the context's command does not declare.

    It also applies `--state`, which is RecBole's name for the level of logging.
    """
    settings = parse_flags(context.args)
    # The command's Python function has these as parameters, so they cannot also be settings.
    reserved = {"data", *context.params}
    for key in settings:
        if key in reserved:
            raise InputError(f"{context.info_name} has no --{key}. See its --help.")
    level = logging.getLevelName(str(settings.get("state", "info")).upper())
    if isinstance(level, int):
        logging.getLogger().setLevel(level)
    return settings
