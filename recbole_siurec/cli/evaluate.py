import json
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, print_metrics, say


def evaluate(
    context: typer.Context,
    run: options.Run,
    events: Annotated[
        str | None, typer.Option(help="Later events, against which its lists are scored.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    model: options.OwnModel = None,
) -> None:
    """Score a run on later events, or its test under --topk, --metrics or --eval_args.mode."""
    settings = options.settings_from(context)
    from recbole_siurec.commands.evaluate import evaluate as run_evaluate

    result = run_evaluate(run, events, model=model, **settings)
    if as_json:
        print(json.dumps(result, indent=2))
    elif not result["test"]:
        say("There is nothing to score: nobody takes an item there that the lists could hold.")
    elif "comparison" in result:
        print_comparison(result, list(result["test"]))
    else:
        print_metrics(result)
