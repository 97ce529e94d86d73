"""The command `benchmark`: its options, and what it prints."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say

Models = Annotated[
    str | None,
    typer.Option(
        "--models",
        "-m",
        help="Compare these models and variants, as in SIURec,BPR,SIURec:variant=FSI:n_layers=3.",
    ),
]
Seeds = Annotated[
    int | None, typer.Option(min=1, help="Train each model with this many seeds (default 1).")
]
StudyFile = Annotated[
    Path | None,
    typer.Option(help="Read the models, data sets, tuning and sweeps from this YAML file."),
]
Reference = Annotated[str | None, typer.Option(help="Test each other model against this one.")]
Columns = Annotated[
    str | None, typer.Option(help="Show these metrics in the table, as in recall@20,ndcg@20.")
]
MaxEvals = Annotated[
    int | None,
    typer.Option("--max_evals", min=1, help="Tune each model first, with this many trials."),
]
BenchmarkFolder = Annotated[
    Path | None,
    typer.Option(help="Write the benchmark into this folder (default: a new one in saved/)."),
]
Tool = Annotated[str | None, typer.Option(help="Give Ray to run the trainings in parallel.")]


def benchmark(
    context: typer.Context,
    models: Models = None,
    dataset: options.Dataset = None,
    seeds: Seeds = None,
    study: StudyFile = None,
    reference: Reference = None,
    columns: Columns = None,
    max_evals: MaxEvals = None,
    output: BenchmarkFolder = None,
    tool: Tool = None,
    ray_address: options.RayAddress = None,
    cpus_per_trial: options.CpusPerTrial = 1,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Compare models over seeds, on one or several data sets. Any setting is a flag too."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.studies.benchmark import benchmark as run_benchmark

    result = run_benchmark(
        models,
        dataset,
        seeds=seeds,
        study=study,
        reference=reference,
        columns=columns,
        max_evals=max_evals,
        tool=tool,
        ray_address=ray_address,
        cpus_per_trial=cpus_per_trial,
        recipe=recipe,
        config_files=config_files,
        output=output,
        resume=resume,
        **settings,
    )
    _print_result(result)


def _print_result(result: dict[str, Any]) -> None:
    from recbole_siurec.reports.tables import baseline_rows, legend, metric_table

    header, *model_rows = (
        [cell.full_text + cell.marks for cell in row] for row in metric_table(result)
    )
    _, baselines = baseline_rows(result)
    print_table(header, model_rows + baselines)
    if result["failures"]:
        labels = dict.fromkeys(failure["label"] for failure in result["failures"])
        say(f"Runs of {', '.join(labels)} failed. A mean is given only where every seed finished.")
    if result["reference"]:
        say(legend(result))
    say(f"Saved in {result['output']}: see report.html")
