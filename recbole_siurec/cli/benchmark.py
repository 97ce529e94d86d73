from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say


def benchmark(
    context: typer.Context,
    models: Annotated[
        str | None,
        typer.Option("--models", "-m", help="Such as SIURec,BPR,SIURec:variant=FSI:n_layers=3."),
    ] = None,
    dataset: options.Dataset = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Runs a model (default 1).")] = None,
    study: Annotated[
        Path | None, typer.Option(help="A YAML file of models, data set, seeds and settings.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="The benchmark's folder (default: a new one in saved/).")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="Ray, to run in parallel.")] = None,
    ray_address: options.RayAddress = None,
    cpus_per_trial: options.CpusPerTrial = 1,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
) -> None:
    """Compare models over seeds on one split. Takes all of training's flags."""
    settings = options.settings_from(context)
    from recbole_siurec.jobs.benchmark import benchmark as run_benchmark

    result = run_benchmark(
        models, dataset, seeds=seeds, study=study, tool=tool, ray_address=ray_address,
        cpus_per_trial=cpus_per_trial, recipe=recipe, config_files=config_files, output=output,
        resume=resume, **settings,
    )  # fmt: skip
    from recbole_siurec.reports.tables import baseline_rows, metric_table

    header, *rows = ([cell.text for cell in row] for row in metric_table(result))
    print_table(header, rows + baseline_rows(result)[1])
    say(f"Saved in {result['output']}: see report.html")
