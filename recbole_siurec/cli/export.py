from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options


def export(
    run: options.Run,
    output: Annotated[Path, typer.Option(help="A new folder.")],
    model: options.OwnModel = None,
) -> None:
    """Write user and item vectors with their ids, for a nearest-neighbour index."""
    from recbole_siurec.inference.recommender import load

    manifest = load(run, model=model).export(output)
    print(
        "Wrote {users:,} user and {items:,} item vectors of width {width}".format(**manifest),
        "to",
        output,
    )
