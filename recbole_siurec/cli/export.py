"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say


def export(
    run: options.Run,
    output: Annotated[Path, typer.Option(help="Write into this folder, which is new or empty.")],
    model: options.CustomModel = None,
) -> None:
    """Write the vectors of users and items, with their ids."""
    from recbole_siurec.inference.recommender import Recommender
    from recbole_siurec.inference.runs.open_run import OpenRun

    manifest = Recommender(OpenRun(Path(run), model=model)).export(output)
    say(
        f"Wrote {manifest['users']:,} user and {manifest['items']:,} item vectors of width "
        f"{manifest['width']} to {output}"
    )
