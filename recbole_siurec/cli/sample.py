"""The command `sample`, which writes a small shop to try things on."""

from typing import Annotated

import typer

from recbole_siurec.cli.printing import say


def sample(
    folder: Annotated[str, typer.Argument(help="Write the files into this folder.")] = "shop",
) -> None:
    """Write a small made-up shop to try things on."""
    from recbole_siurec.commands.sample import sample as write_sample

    for path, n_rows in write_sample(folder).items():
        say(f"Wrote {n_rows:,} rows to {path}")
