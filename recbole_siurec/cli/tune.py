"""The command `tune`: its options, and what it prints."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_metrics, print_table, say
from recbole_siurec.config.settings import sampled_label

SearchFolder = Annotated[
    Path | None,
    typer.Option(help="Write the search into this folder (default: a new one in saved/)."),
]
ParamsFile = Annotated[
    Path | None,
    typer.Option(
        "--params_file",
        help="Search the space in this hyper.test file (default: the model's space).",
    ),
]
Tool = Annotated[
    str, typer.Option(help="Hyperopt runs one trial at a time, and Ray runs them in parallel.")
]
Algorithm = Annotated[
    str | None,
    typer.Option(
        help="Choose the trials by exhaustive, random or bayes. The default is exhaustive for a "
        "grid without --max_evals, and otherwise bayes."
    ),
]
MaxEvals = Annotated[
    int | None,
    typer.Option(
        "--max_evals", min=1, help="Run this many trials of random or bayes (default 20)."
    ),
]
PruneAfter = Annotated[
    int,
    typer.Option(
        "--prune_after",
        min=0,
        help="On Ray, a poor trial may be stopped after this many validations. 0 stops none.",
    ),
]


def tune(
    context: typer.Context,
    output: SearchFolder = None,
    model: options.Model = None,
    dataset: options.Dataset = None,
    params_file: ParamsFile = None,
    tool: Tool = "Hyperopt",
    algo: Algorithm = None,
    max_evals: MaxEvals = None,
    ray_address: options.RayAddress = None,
    cpus_per_trial: options.CpusPerTrial = 1,
    prune_after: PruneAfter = 5,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Search settings on validation, then test the winner. Any setting is a flag too."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.tune import tune as run_tune

    result = run_tune(
        model,
        dataset,
        params_file=params_file,
        tool=tool,
        algo=algo,
        max_evals=max_evals,
        ray_address=ray_address,
        cpus_per_trial=cpus_per_trial,
        prune_after=prune_after,
        recipe=recipe,
        config_files=config_files,
        output=output,
        resume=resume,
        **settings,
    )
    _print_trials(result)
    print()
    _print_winner(result)


def _print_trials(result: dict[str, Any]) -> None:
    metric = result["valid_metric"]
    metric_label = f"valid {metric} {sampled_label(result, 'valid')}".strip()
    rows = []
    for trial in result["trials"]:
        values = [str(value) for value in trial["params"].values()]
        score = (trial["valid"] or {}).get(metric, "")
        rows.append([trial["number"], *values, score, trial["status"]])
    print_table(["trial", *result["best"]["params"], metric_label, "status"], rows)


def _print_winner(result: dict[str, Any]) -> None:
    best = result["best"]
    params = ", ".join(f"{key}={value}" for key, value in best["params"].items())
    say(f"Best: trial {best['number']}, {params}")
    protocol = {key: result.get(key) for key in ("mode", "baselines", "recent_window")}
    print_metrics(best | protocol)
    say(f"Saved in {result['output']}: best.yaml, and the winner's run in {best['run']}/")
