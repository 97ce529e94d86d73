from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_metrics, print_table, say
from recbole_siurec.config.settings import sampled_label


def tune(
    context: typer.Context,
    output: Annotated[
        Path | None, typer.Option(help="The search's folder (default: a new one in saved/).")
    ] = None,
    model: options.Model = None,
    dataset: options.Dataset = None,
    params_file: Annotated[
        Path | None,
        typer.Option("--params_file", help="A hyper.test file (default: the model's space)."),
    ] = None,
    tool: Annotated[str, typer.Option(help="Hyperopt or Ray.")] = "Hyperopt",
    algo: Annotated[
        str | None,
        typer.Option(
            help="exhaustive, random or bayes (default: exhaustive for a grid without --max_evals, "
            "else bayes)."
        ),
    ] = None,
    max_evals: Annotated[
        int | None,
        typer.Option("--max_evals", min=1, help="Trials of random and bayes (default 20)."),
    ] = None,
    ray_address: options.RayAddress = None,
    cpus_per_trial: options.CpusPerTrial = 1,
    prune_after: Annotated[
        int,
        typer.Option(
            "--prune_after", min=0, help="Ray: validations before ASHA may prune; 0 never prunes."
        ),
    ] = 5,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    resume: options.Resume = False,
) -> None:
    """Search settings on validation, then test the winner. Takes all of training's flags."""
    settings = options.settings_from(context)
    from recbole_siurec.commands.tune import tune as run_tune

    result = run_tune(
        model, dataset, params_file=params_file, tool=tool, algo=algo, max_evals=max_evals,
        ray_address=ray_address, cpus_per_trial=cpus_per_trial, prune_after=prune_after,
        recipe=recipe, config_files=config_files, output=output, resume=resume, **settings,
    )  # fmt: skip
    metric, best = result["valid_metric"], result["best"]
    print_table(
        [
            "trial",
            *best["params"],
            f"valid {metric} {sampled_label(result, 'valid')}".strip(),
            "status",
        ],
        (
            [
                trial["number"],
                *map(str, trial["params"].values()),
                (trial["valid"] or {}).get(metric, ""),
                trial["status"],
            ]
            for trial in result["trials"]
        ),
    )
    print()
    say(
        f"Best: trial {best['number']}, "
        + ", ".join(f"{key}={value}" for key, value in best["params"].items())
    )
    print_metrics(best | {key: result.get(key) for key in ("mode", "baselines", "recent_window")})
    say(f"Saved in {result['output']}: best.yaml, and the winner's run in {best['run']}/")
