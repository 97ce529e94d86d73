"""The command `exec`, which runs a RecBole script of the user's after `register()`."""

import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.errors import InputError


def execute(
    context: typer.Context,
    script: Annotated[Path, typer.Argument(help="A Python script; what follows it is passed on.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Our models take over RecBole's of the same name.")
    ] = False,
    trust_checkpoints: Annotated[
        bool,
        typer.Option(
            "--trust_checkpoints", help="Open pickled checkpoints and caches, which can run code."
        ),
    ] = False,
    models: Annotated[
        list[str] | None, typer.Option("--register", help="A model of your own: FILE.py:Class.")
    ] = None,
) -> None:
    """Run an unmodified RecBole script with our models registered."""
    if not script.is_file():
        raise InputError(f"No script {script}.")
    from recbole_siurec.plugin.register import register

    register(*(models or []), replace=replace, trust_checkpoints=trust_checkpoints)
    sys.argv = [str(script), *context.args]
    sys.path.insert(0, str(script.resolve().parent))
    runpy.run_path(str(script), run_name="__main__")
