from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table


def rank(
    run: options.Run,
    user: Annotated[str, typer.Argument(help="A user's id, as in the data.")],
    items: Annotated[list[str], typer.Argument(help="The candidates' ids, or one file of them.")],
    top: Annotated[int, typer.Option(min=1, show_default="all")] = 2**31,
    history: Annotated[Path | None, typer.Option(help="More interactions of the user.")] = None,
    only: options.Only = None,
    block: options.Block = None,
    where: options.Where = None,
    max_per: options.MaxPer = None,
    with_: options.With = None,
    explain: options.Explain = False,
    diversity: options.Diversity = 0.0,
    candidates: options.Candidates = 100,
    model: options.OwnModel = None,
) -> None:
    """Print given items in one user's order."""
    from recbole_siurec.inference.recommender import load

    found = load(run, model=model).rank(
        user, items if len(items) > 1 else items[0], history, top=top, only=only, block=block,
        where=where, max_per=max_per, with_=with_, explain=explain, diversity=diversity,
        candidates=candidates,
    )  # fmt: skip
    print_table(list(found.columns), found.itertuples(index=False))
