"""The command `update`: its options, and what it prints."""

from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_comparison, print_concentration, say
from recbole_siurec.cli.publish import Limits, print_published, printing_failed_checks
from recbole_siurec.wording import pluralise

NewEvents = Annotated[
    str | None,
    typer.Option(
        help="Add the events that came after the run's, from this file, database or store."
    ),
]
Forget = Annotated[
    str | None,
    typer.Option(
        help="Remove these users from the store, from the new run and from all later ones: an id, "
        "ids with commas, or a file of ids."
    ),
]
Publish = Annotated[
    str | None,
    typer.Option(
        metavar="LINK", help="Point this link at the new run, if its lists pass the checks."
    ),
]
Store = Annotated[
    str | None,
    typer.Option(
        help="Remove the users whom this store of live events has deleted. The default is "
        "RECBOLE_SIUREC_STORE, and RUN.events.sqlite if it exists."
    ),
]


def update(
    context: typer.Context,
    run: options.Run,
    events: NewEvents = None,
    catalog: options.Catalog = None,
    user_table: options.UserTable = None,
    forget: Forget = None,
    store: Store = None,
    output: options.RunFolder = None,
    model: options.CustomModel = None,
    resume: options.Resume = False,
    publish: Publish = None,
    limits: Limits = None,
    verbose: options.Verbose = False,
) -> None:
    """Add new events or items to a run.

    It keeps the settings that the run chose, and writes a new folder.
    """
    settings = options.parse_setting_flags(context)
    from recbole_siurec.commands.update import update as run_update

    with printing_failed_checks():
        result = run_update(
            run,
            events,
            catalog=catalog,
            user_table=user_table,
            forget=forget,
            store=store,
            model=model,
            output=output,
            resume=resume,
            publish=publish,
            limits=limits,
            **settings,
        )
    _print_result(result)
    if publish is not None:
        print_published(result)


def _print_result(result: dict[str, Any]) -> None:
    if result["fitted_again"]:
        print_comparison(result)
        print_concentration(result)
    if n_removed := result.get("removed", {}).get("users"):
        say(
            f"Removed {pluralise(n_removed, 'user')}. Delete the older runs, which still have them."
        )
    if result.get("trained") is False:
        seconds = result["seconds"]["total"]
        say(f"Changed the cells without training in {seconds:.0f} s. Saved in {result['output']}")
        return
    added = "{events:,} events, {users:,} users and {items:,} items".format(**result["added"])
    say(f"Added {added} in {result['seconds']['total']:.0f} s. Saved in {result['output']}")
