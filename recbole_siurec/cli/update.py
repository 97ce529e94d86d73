"""The command `update`: its options, and what it prints."""

from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, say

NewEvents = Annotated[
    str | None, typer.Option(help="Add this file of the events that came after the run's.")
]


def update(
    context: typer.Context,
    run: options.Run,
    events: NewEvents = None,
    catalog: options.Catalog = None,
    user_table: options.UserTable = None,
    output: options.RunFolder = None,
    model: options.CustomModel = None,
    resume: options.Resume = False,
) -> None:
    """Add events and items to a run, with the settings it chose, into a new folder."""
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.update import update as run_update

    result = run_update(
        run,
        events,
        catalog=catalog,
        user_table=user_table,
        model=model,
        output=output,
        resume=resume,
        **settings,
    )
    if result["fitted_again"]:
        print_comparison(result)
    added = "{events:,} events, {users:,} users and {items:,} items".format(**result["added"])
    say(f"Added {added} in {result['seconds']['total']:.0f} s. Saved in {result['output']}")
