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
        Path | None, typer.Option(help="A YAML file of models, data sets, tuning and sweeps.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The model that each other one is tested against.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="The table's metrics, such as recall@20,ndcg@20.")
    ] = None,
    max_evals: Annotated[
        int | None, typer.Option("--max_evals", min=1, help="Tune each model by so many trials.")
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
    """Compare models over seeds, on one or several data sets. Takes all of training's flags."""
    settings = options.settings_from(context)
    from recbole_siurec.studies.benchmark import benchmark as run_benchmark

    result = run_benchmark(
        models, dataset, seeds=seeds, study=study, tool=tool, ray_address=ray_address,
        cpus_per_trial=cpus_per_trial, recipe=recipe, config_files=config_files, output=output,
        reference=reference, columns=columns, max_evals=max_evals, resume=resume, **settings,
    )  # fmt: skip
    from recbole_siurec.reports.tables import baseline_rows, legend, metric_table

    header, *rows = ([cell.heading + cell.marks for cell in row] for row in metric_table(result))
    print_table(header, rows + baseline_rows(result)[1])
    if failures := result["failures"]:
        labels = ", ".join(dict.fromkeys(failure["label"] for failure in failures))
        say(f"Runs of {labels} failed. A mean is given only where every seed finished.")
    if result["reference"]:
        say(legend(result))
    say(f"Saved in {result['output']}: see report.html")
