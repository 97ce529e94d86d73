"""The `similar` command."""

from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_frame, say_written
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.query import (
    DEFAULT_CANDIDATES,
    DEFAULT_TOP,
    select_query_fields,
)


def similar(
    run: options.Run,
    item: Annotated[
        str | None, typer.Argument(help="List the items most like the one with this id.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="List so many similar items.")] = DEFAULT_TOP,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="together|content",
            help="Go by what is bought together, or by the catalogue alone, and not by the model.",
        ),
    ] = None,
    for_all: Annotated[
        bool, typer.Option("--all", help="Make a list for each item, and write them to --output.")
    ] = False,
    output: Annotated[str | None, options.LIST_FILE] = None,
    table: options.ListTable = None,
    only: options.Only = None,
    block: options.Block = None,
    where: options.Where = None,
    where_not: options.WhereNot = None,
    max_per: options.MaxPer = None,
    boost: options.Boost = None,
    pin: options.Pin = None,
    rules: options.Rules = None,
    store: options.CellStore = None,
    with_: options.With = None,
    diversity: options.Diversity = 0.0,
    candidates: options.Candidates = DEFAULT_CANDIDATES,
    model: options.CustomModel = None,
) -> None:
    """Print the items most like one item, or write those of all."""
    fields = select_query_fields(locals())
    has_item = item is not None
    if for_all == has_item or (for_all and not output):
        raise InputError("similar takes one item, or --all with --output.")
    from recbole_siurec.live.loading import load

    recommender = load(run, model=model, store=store)
    if output:
        n_rows = recommender.write_similar(output, table=table, **fields)
        say_written(n_rows, "similar items", output, table)
    else:
        print_frame(recommender.similar(table=table, **fields))
