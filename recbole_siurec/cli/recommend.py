"""The `recommend` command."""

from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say_written
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.config.database_settings import ALL_TABLE_KEYS
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.query import (
    DEFAULT_CANDIDATES,
    DEFAULT_TOP,
    select_query_fields,
)


def recommend(
    context: typer.Context,
    run: options.Run,
    output: Annotated[str, options.LIST_FILE],
    table: options.ListTable = None,
    top: Annotated[int, typer.Option(min=1, help="Give each user so many items.")] = DEFAULT_TOP,
    users: Annotated[
        str | None,
        typer.Option(
            help="Serve the user with this id, or the users in this file. The default is everyone."
        ),
    ] = None,
    history: Annotated[
        str | None,
        typer.Option(
            help="Serve the people in this file or database of interactions from their items."
        ),
    ] = None,
    exclude: Annotated[
        str | None,
        typer.Option(
            help="Leave out each user's items in these splits, or in none. The default is "
            "train,valid,test, unless the run allows repeats."
        ),
    ] = None,
    session: Annotated[
        str | None,
        typer.Option(
            help="Serve the visitors in this file or database by what they are doing now."
        ),
    ] = None,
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
    """Write each user's top items. The reader's flags apply to --history and --session."""
    fields = select_query_fields(locals())
    reader = _parse_reader_flags(context)
    from recbole_siurec.live.loading import load

    recommender = load(run, model=model, store=store)
    n_rows = recommender.write_recommendations(output, table=table, **fields, **reader)
    say_written(n_rows, "recommendations", output, table)


def _parse_reader_flags(context: typer.Context) -> dict[str, Any]:
    """Return the flags that the command does not declare, which must all be the reader's."""
    reader = options.parse_setting_flags(context)
    for key in reader:
        if key not in READER_KEYS | ALL_TABLE_KEYS:
            hint = suggestion(key, [*READER_KEYS, *ALL_TABLE_KEYS, *context.params])
            raise InputError(f"recommend has no --{key}.{hint}")
    return reader
