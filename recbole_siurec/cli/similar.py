from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table


def similar(
    run: options.Run,
    item: Annotated[str, typer.Argument(help="An item's id, as in the data.")],
    top: Annotated[int, typer.Option(min=1, help="How many items.")] = 10,
    model: options.OwnModel = None,
) -> None:
    """Print the items most like one item."""
    from recbole_siurec.serving.recommender import load

    found = load(run, model=model).similar(item, top)
    print_table(list(found.columns), found.itertuples(index=False))
