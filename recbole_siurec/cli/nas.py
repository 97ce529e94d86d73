"""The `nas` command."""

from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say


def nas(
    context: typer.Context,
    graph: Annotated[Path, typer.Option(help="An .npz file of features, edges and labels.")],
    method: Annotated[str, typer.Option(help="LNAC, XNAC, SANE, random, or halving.")] = "LNAC",
    output: options.RunFolder = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Search a graph network for node classification. Its settings are flags: --seed, ..."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.nas import nas as run_nas

    result = run_nas(
        graph, method, config_files=config_files, output=output, resume=resume, **settings
    )
    say(f"{result['method']} on {result['graph']}: {', '.join(result['architecture'])}")
    say("accuracy {test_accuracy:.2f}% on test, {valid_accuracy:.2f}% on valid".format(**result))
    say("search {search:.0f} s, retraining {retrain:.0f} s".format(**result["seconds"]))
    say(f"Saved in {result['output']}")
