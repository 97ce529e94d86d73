from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, say

Text = str | None


def fit(
    context: typer.Context,
    events: Annotated[Text, typer.Argument(help="A table of users, items and times.")] = None,
    catalog: options.Catalog = None,
    horizon: Annotated[
        Text,
        typer.Option(help="How far ahead lists are judged, such as 14d (default: by the log)."),
    ] = None,
    repeats: Annotated[
        Text,
        typer.Option(
            help="Whether lists may hold what the user has had: allow, never, or auto (default), "
            "which allows it where a fifth of the events are repeats."
        ),
    ] = None,
    model: Annotated[
        Text, typer.Option("--model", "-m", help="Auto (default), another name, or FILE.py:Class.")
    ] = None,
    config_files: options.ConfigFiles = None,
    output: options.RunFolder = None,
    resume: options.Resume = False,
) -> None:
    """From a log to lists: choose on its past, test on its end, train on all of it.

    --weight_column=C, or --event_column=C --event_weights=view:1,cart:3,purchase:5, give events
    their strength. Any other setting is a flag too.
    """
    if events and events.startswith("--"):  # an unknown flag came first, and took its place
        context.args, events = options.without_argument([events, *context.args])
    given = {"horizon": horizon, "repeats": repeats}
    settings = options.settings_from(context) | {key: x for key, x in given.items() if x}
    from recbole_siurec.commands.fit import fit as run_fit

    result = run_fit(
        events, catalog=catalog, model=model, config_files=config_files, output=output,
        resume=resume, **settings,
    )  # fmt: skip
    test = result["periods"][-1]
    tested = f"from {test['from']} to {test['to']}" if result["horizon"] else "on a random tenth"
    seconds = result["seconds"]["total"]
    say(f"{result['model']} on {result['dataset']}: {seconds:.0f} s, tested {tested}")
    print_comparison(result)
    say(f"Saved in {result['output']}, trained on all the events. See report.html there.")
