"""The command `train`, which is also what runs when no command is named."""

from typing import Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_metrics, print_table, say

# What the last line adds, by the setting `refit`.
_REFIT_NOTES = {True: ", refitted on all the data", "valid": ", refitted on train and valid"}


def train(
    context: typer.Context,
    model: options.Model = None,
    dataset: options.Dataset = None,
    recipe: options.Recipe = None,
    config_files: options.ConfigFiles = None,
    output: options.RunFolder = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Train and test a model. Any setting is a flag: --data_path=DIR, --epochs=20, ...

    With --model, this help also lists that model's own settings, and shows its defaults. Without
    it, the defaults are those of the default model.
    """
    settings = options.parse_setting_flags(context)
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
    if result:
        _print_result(result, verbose)
    else:
        say("Done. The machine with group_offset 0 has the run.")


def _print_result(result: dict[str, Any], verbose: bool) -> None:
    facts = [f"{result['seconds']['total']:.0f} s", f"backend {result['backend']}"]
    if result["epochs_run"]:
        facts.insert(0, f"best epoch {result['best_epoch']} of {result['epochs_run']}")
    say(f"{result['model']} on {result['dataset']}: {', '.join(facts)}")
    print_metrics(result)
    if verbose and "chosen" in result:
        rows = [(key, _format_setting(value)) for key, value in result["chosen"].items()]
        print_table(["setting", "chosen"], rows)
    if verbose and result.get("parts"):
        print_table(["part", f"valid {result['valid_metric']}"], result["parts"].items())
    say(f"Saved in {result['output']}{_REFIT_NOTES.get(result['refit'], '')}")


def _format_setting(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
