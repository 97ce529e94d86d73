"""The command `publish`: its options, and what it and `update --publish` print."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say
from recbole_siurec.errors import HeldBackError

Link = Annotated[str, typer.Argument(metavar="LINK", help="Point this link at the run.")]
Limits = Annotated[
    str | None,
    typer.Option(
        help="Change the limits of the checks before publishing, as in change:0.8,coverage:0.2. "
        "The checks are change, ids, concentration, flood, coverage and catalog."
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Move the link even if a check fails.")]


def publish(
    run: options.Run,
    link: Link,
    limits: Limits = None,
    force: Force = False,
    model: options.CustomModel = None,
) -> None:
    """Check a run, and let it be served.

    If its lists pass the checks, the link that a server follows is pointed at it.
    """
    from recbole_siurec.commands.publish import publish as run_publish

    with printing_failed_checks():
        result = run_publish(run, link, limits=limits, force=force, model=model)
    print_published(result)


@contextmanager
def printing_failed_checks() -> Iterator[None]:
    """Print the checks of a run that is held back inside the block."""
    try:
        yield
    except HeldBackError as error:
        _print_checks(error.result)
        raise


def print_published(result: dict[str, Any]) -> None:
    """Print the checks in a published run's `result`, and say that it is served."""
    _print_checks(result)
    say(f"{result['publish']['link']} now serves {result['output']}")


def _print_checks(result: dict[str, Any]) -> None:
    rows = [
        [
            check["name"],
            f"{check['value']:z.2f}",
            f"{check['limit']:g}",
            "ok" if check["passed"] else "FAILED",
            check["finding"],
        ]
        for check in result["publish"]["checks"]
    ]
    if rows:
        print_table(["check", "figure", "limit", "", ""], rows)
