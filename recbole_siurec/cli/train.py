import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_metrics, print_table, say


def train(
    context: typer.Context,
    model: options.Model = None,
    dataset: options.Dataset = None,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    output: options.RunFolder = None,
    resume: options.Resume = False,
) -> None:
    """Train and test a model. Any setting is a flag: --data_path=DIR, --epochs=20, ..."""
    settings = options.settings_from(context)
    from recbole_siurec.commands.train import run

    result = run(
        model,
        dataset,
        recipe=recipe,
        config_files=config_files,
        output=output,
        resume=resume,
        **settings,
    )
    if not result:
        say("Done. The machine with group_offset 0 has the run.")
        return
    epochs = "best epoch {best_epoch} of {epochs_run}, " if result["epochs_run"] else ""
    line = "{model} on {dataset}: " + epochs + "{seconds[total]:.0f} s, backend {backend}"
    say(line.format(**result))
    print_metrics(result)
    if "chosen" in result:
        print_table(
            ["setting", "chosen"], ((key, _short(x)) for key, x in result["chosen"].items())
        )
    if result.get("parts"):
        print_table(["part", f"valid {result['valid_metric']}"], result["parts"].items())
    refitted = {True: ", refitted on all the data", "valid": ", refitted on train and valid"}
    say(f"Saved in {result['output']}{refitted.get(result['refit'], '')}")


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
