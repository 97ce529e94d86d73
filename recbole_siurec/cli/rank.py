"""The `rank` command."""

from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_frame
from recbole_siurec.inference.requests.query import (
    ALL_ITEMS,
    DEFAULT_CANDIDATES,
    select_query_fields,
)


def rank(
    run: options.Run,
    user: Annotated[str, typer.Argument(help="Rank for the user with this id.")],
    items: Annotated[
        list[str], typer.Argument(help="Rank the items with these ids, or those in one file.")
    ],
    top: Annotated[
        int, typer.Option(min=1, show_default="all", help="Print only so many of the items.")
    ] = ALL_ITEMS,
    history: Annotated[
        Path | None, typer.Option(help="Add the user's interactions in this file to the run's.")
    ] = None,
    session: options.Session = None,
    attributes: options.Attributes = None,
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
    explain: options.Explain = False,
    diversity: options.Diversity = 0.0,
    candidates: options.Candidates = DEFAULT_CANDIDATES,
    model: options.CustomModel = None,
) -> None:
    """Print given items in one user's order."""
    fields = select_query_fields(locals())
    if len(items) == 1:
        fields["items"] = items[0]  # only a text on its own can be a file's name
    from recbole_siurec.live.loading import load

    print_frame(load(run, model=model, store=store).rank(**fields))
