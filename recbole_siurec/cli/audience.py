"""The `audience` command."""

from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_frame, say_written
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import DEFAULT_AUDIENCE


def audience(
    run: options.Run,
    item: Annotated[str, typer.Argument(help="List the users for the item with this id.")],
    top: Annotated[int, typer.Option(min=1, help="List so many users.")] = DEFAULT_AUDIENCE,
    output: Annotated[str | None, options.LIST_FILE] = None,
    table: options.ListTable = None,
    model: options.CustomModel = None,
) -> None:
    """List the users who are likeliest to take an item."""
    if table and not output:
        raise InputError("table: give its database's URL as --output.")
    from recbole_siurec.inference.recommender import Recommender
    from recbole_siurec.inference.runs.open_run import OpenRun

    recommender = Recommender(OpenRun(Path(run), model=model))
    if output:
        say_written(
            recommender.write_audience(output, item, top, table=table), "users", output, table
        )
    else:
        print_frame(recommender.audience(item, top))
