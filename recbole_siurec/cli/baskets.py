from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say


def baskets(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="One basket a line, or a table of orders and items.")],
    method: Annotated[
        str, typer.Option(help="LR, DYN, EXP, NCE, PROD, NDPP, popularity or cooccurrence.")
    ] = "NDPP",
    output: options.RunFolder = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
) -> None:
    """Learn to complete baskets. Takes the DPP's settings and the reader's as flags."""
    settings = options.settings_from(context)
    from recbole_siurec.commands.baskets import baskets as run_baskets

    result = run_baskets(
        file, method, config_files=config_files, output=output, resume=resume, **settings
    )
    rows = {result["method"]: result["test"]} | result["baselines"]
    print_table(["test", *result["test"]], ([name, *row.values()] for name, row in rows.items()))
    say(f"Saved in {result['output']}")
