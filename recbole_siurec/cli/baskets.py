"""The command `baskets`: its options, and what it prints."""

from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say

File = Annotated[
    str,
    typer.Argument(help="This file has one basket a line, or is a table of orders and items."),
]
Method = Annotated[
    str,
    typer.Option(
        help="Learn by this method: LR, DYN, EXP, NCE, PROD, NDPP, popularity or cooccurrence."
    ),
]


def baskets(
    context: typer.Context,
    file: File,
    method: Method = "NDPP",
    output: options.RunFolder = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Learn to complete baskets. The DPP's settings and the reader's are flags too."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.baskets import baskets as run_baskets

    result = run_baskets(
        file, method, config_files=config_files, output=output, resume=resume, **settings
    )
    metrics_by_method = {result["method"]: result["test"]} | result["baselines"]
    rows = [[name, *metrics.values()] for name, metrics in metrics_by_method.items()]
    print_table(["test", *result["test"]], rows)
    say(f"Saved in {result['output']}")
