"""The command `evaluate`: its options, and what it prints."""

import json
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, print_metrics, say

LaterEvents = Annotated[
    str | None, typer.Option(help="Score the run's lists against this file of later events.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def evaluate(
    context: typer.Context,
    run: options.Run,
    events: LaterEvents = None,
    as_json: AsJson = False,
    model: options.CustomModel = None,
) -> None:
    """Score a run on later events, or its test under --topk, --metrics or --eval_args.mode."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.evaluate import evaluate as run_evaluate

    result = run_evaluate(run, events, model=model, **settings)
    tested = result["test"] or result.get("next_item", {}).get("test")
    if as_json:
        print(json.dumps(result, indent=2))
    elif not tested:
        say("There is nothing to score: nobody takes an item there that the lists could hold.")
    elif "comparison" in result or "next_item" in result:
        print_comparison(result, list(tested))
    else:
        print_metrics(result)
