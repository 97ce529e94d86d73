"""The command `evaluate`: its options, and what it prints."""

import json
from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, print_metrics, print_table, say

LaterEvents = Annotated[
    str | None,
    typer.Option(
        help="Score the run's lists against the later events in this file, database or store."
    ),
]
Within = Annotated[
    str | None,
    typer.Option(
        help="For the live hit rate, count what a person does so soon after a list, as in 90s or "
        "2h. The default is 30m."
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", help="Print every metric, and not only two.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def evaluate(
    context: typer.Context,
    run: options.Run,
    events: LaterEvents = None,
    within: Within = None,
    as_json: AsJson = False,
    model: options.CustomModel = None,
    verbose: Verbose = False,
) -> None:
    """Score a run's lists on later events.

    Without --events, it scores the run's own test under --topk, --metrics or --eval_args.mode.
    """
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.evaluate import evaluate as run_evaluate

    result = run_evaluate(run, events, within=within, model=model, **settings)
    tested = result["test"] or result.get("next_item", {}).get("test")
    if as_json:
        print(json.dumps(result, indent=2))
        return
    if not tested:
        say("There is nothing to score: nobody takes an item there that the lists could hold.")
    elif "comparison" in result or "next_item" in result:
        shows_all = verbose or "topk" in settings or "metrics" in settings
        print_comparison(result, list(tested) if shows_all else None)
    else:
        print_metrics(result)
    if "live" in result:
        _print_hit_rate(result["live"])


def _print_hit_rate(live: dict[str, Any]) -> None:
    groups = {"all": live}
    for source, figures in live["by_source"].items():
        groups["fallback (popular)" if source == "popular" else f"source {source}"] = figures
    groups |= {f"run {run}": figures for run, figures in live["by_run"].items()}
    columns = ("lists", "followed", "hits")
    rows = [
        [name, *(f"{figures[column]:,}" for column in columns), figures["hit_rate"]]
        for name, figures in groups.items()
    ]
    print_table(["served", *columns, "hit rate"], rows)
    say(
        f"After {live['hit_rate']:.1%} of the served lists, the person's next action was on a "
        f"listed item, within {live['within_seconds'] / 60:g} min."
    )
