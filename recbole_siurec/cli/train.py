from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_metrics


def train(
    context: typer.Context,
    model: options.Model = None,
    dataset: options.Dataset = None,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    output: Annotated[
        str | None, typer.Option(help="The run folder (default: a new one in saved/).")
    ] = None,
    resume: options.Resume = False,
) -> None:
    """Train and test a model. Any setting is a flag: --data_path=DIR, --epochs=20, ..."""
    settings = options.settings_from(context)
    from recbole_siurec.quick_start import run

    result = run(
        model,
        dataset,
        recipe=recipe,
        config_files=config_files,
        output=output,
        resume=resume,
        **settings,
    )
    print(
        f"{result['model']} on {result['dataset']}: best epoch {result['best_epoch']} of "
        f"{result['epochs_run']}, {result['seconds']['total']:.0f} s, backend {result['backend']}"
    )
    print_metrics(result)
    print(
        f"Saved in {result['output']}" + (", refitted on all the data" if result["refit"] else "")
    )
