"""The command `fit`: its options, and what it prints."""

from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, print_concentration, print_table, say
from recbole_siurec.reports.backtest_table import backtest_tables
from recbole_siurec.reports.baseline_table import has_next_period

Events = Annotated[
    str | None, typer.Argument(help="This table has a user, an item and a time in each row.")
]
Horizon = Annotated[
    str | None,
    typer.Option(help="Judge the lists this far ahead, as in 14d (default: chosen by the log)."),
]
Repeats = Annotated[
    str | None,
    typer.Option(
        help="Say whether a list may hold what the user has had: allow, never, or auto (default), "
        "which allows it where a fifth of the events are repeats."
    ),
]
Predict = Annotated[
    str | None,
    typer.Option(
        help="Learn these lists: next_period, next_item, or both with a comma between. By default "
        "both are learned where the log has order within visits."
    ),
]
FilterOnly = Annotated[
    str | None,
    typer.Option(
        "--filter_only",
        help="Keep these catalogue columns for rules, and let no score depend on them, as in "
        "price,margin. Columns of stock always are kept so, unless the list holds none.",
    ),
]
Backtest = Annotated[
    int | None,
    typer.Option(
        help="Also test so many of the last periods, each by a fit of the rows before it."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", help="Fit this model: Auto (default), another name, or FILE.py:Class."
    ),
]


def fit(
    context: typer.Context,
    events: Events = None,
    catalog: options.Catalog = None,
    user_table: options.UserTable = None,
    predict: Predict = None,
    horizon: Horizon = None,
    repeats: Repeats = None,
    filter_only: FilterOnly = None,
    backtest: Backtest = None,
    model: Model = None,
    config_files: options.ConfigFiles = None,
    output: options.RunFolder = None,
    resume: options.Resume = False,
    verbose: options.Verbose = False,
) -> None:
    """Learn lists from a log, and test them.

    It chooses its settings on the log's past, tests on its end, and then trains on all of it.
    --weight_column=C, or --event_column=C --event_weights=view:1,cart:3,purchase:5, give events
    their strength. Any other setting is a flag too.
    """
    if events and events.startswith("--"):
        # A setting's flag came before the file, and the parser took it for the file.
        context.args, events = options.split_off_argument([events, *context.args])
    settings = options.parse_setting_flags(context)
    if predict:
        settings["predict"] = predict
    if horizon:
        settings["horizon"] = horizon
    if repeats:
        settings["repeats"] = repeats
    if filter_only:
        settings["filter_only"] = filter_only
    from recbole_siurec.commands.fit import fit as run_fit

    result = run_fit(
        events,
        catalog=catalog,
        user_table=user_table,
        model=model,
        backtest=backtest,
        config_files=config_files,
        output=output,
        resume=resume,
        **settings,
    )
    _print_result(result)


def _print_result(result: dict[str, Any]) -> None:
    title = f"{result['model']} on {result['dataset']}: {result['seconds']['total']:.0f} s"
    if result["horizon"]:
        test_period = result["periods"][-1]
        title += f", tested from {test_period['from']} to {test_period['to']}"
    elif result.get("by_position"):
        title += ", tested on each user's last event"
    elif has_next_period(result):
        title += ", tested on a random tenth"
    say(title)
    print_comparison(result)
    for backtest in backtest_tables(result):
        say(f"{backtest.title}.")
        print_table(backtest.rows[0], backtest.rows[1:])
        say(backtest.sentence)
    print_concentration(result)
    say(f"Saved in {result['output']}, trained on all the events. See report.html there.")
