"""`publish()`, and `update --publish`: the link moves to a run only if its lists pass checks."""

import logging
import os
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from recbole_siurec.commands.publishing.checks import compare_runs
from recbole_siurec.commands.publishing.limits import Limits, LimitsLike, parse_limits
from recbole_siurec.commands.publishing.link import Link
from recbole_siurec.config.registry import Model
from recbole_siurec.errors import HeldBackError, InputError
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.location import default_store
from recbole_siurec.storage.atomic import write_json
from recbole_siurec.storage.folder import read_manifest
from recbole_siurec.storage.run_folder import RESULT, RUN

logger = logging.getLogger(__name__)

Result = dict[str, Any]
RESULT_KEY = "publish"


def publish(
    run: str | os.PathLike[str],
    link: str | os.PathLike[str],
    *,
    limits: LimitsLike = None,
    force: bool = False,
    model: Model | None = None,
) -> Result:
    """Point a link at a finished run, if its lists pass the checks against the served run's.

    Both runs make the top ten of the same 1,000 users, without any rules. If the served run has
    lists of the next item, those are made too, and the worse figure counts. The checks are:

    - `change`, at most 0.7: the share of the picks that the user's list did not hold. Items that
      were first taken in the last tenth of the served log's time, or later, do not count.
    - `ids`, at least 0.5: how strongly the new events follow the past, as a share of what is usual
      in this log. It is the weakest of three patterns: popular items sell, active users come, and
      users repeat their items. It needs times and the events of ten users.
    - `concentration`, at most 0.3: the rise in the ten most listed items' share of the picks.
    - `flood`, at most 0.1: the rise in the share of lists that hold an item which hardly any but
      new accounts took. A newcomer's list is checked too.
    - `coverage`, at least 0.4: the number of different listed items, as a share of that before.
    - `catalog`, at least 0.7: the share of the items that are still there and, for each column that
      half of them filled, that still have their cell.

    A limit of 1 turns an "at most" off, and 0 an "at least". If validation has chosen another kind
    of list, such as the best sellers in place of the ranker's order, there is a warning, and
    `change`, `concentration` and `coverage` do not bind those lists.

    The limits were chosen on a few public logs, so your shop may need others. The checks can miss a
    fault in only a few rows, and a shuffled column of items where users do not repeat items, as
    with films and news. `flood` notices nothing in a shop without returning users.

    While a run is held back, the served one lacks all that it added, and still has the people whom
    it forgot. A store gives its events again to the next update; a file's rows must be given again.
    Old runs are never deleted.

    Example:
        >>> publish("runs/tuesday", "current", force=True)

    Args:
        run: The run's folder.
        link: The symbolic link that a server follows. If it does not exist, it is made, and the run
            only has to open.
        limits: Other limits for some of the checks, such as `{"change": 0.8}` or `"change:0.8"`.
        force: Whether the link moves even if a check fails, or if the served run is damaged.
        model: The class of your own model, or its `FILE.py:Class`, if the run needs its code.

    Returns:
        The content of the run's `result.json`, with the folder added as `output`. Its `publish`
        holds the checks.

    Raises:
        InputError: The run cannot be opened, or `link` is a file or a folder or cannot be written.
        HeldBackError: A check failed. The link is as it was.
    """
    parsed_limits = parse_limits(limits)
    served_link = Link(link)
    new = OpenRun(Path(run), model=model)
    with served_link.locked():
        try:
            served = _open_reference(served_link.target, model)
        except InputError:
            if not force:
                raise
            served = None
        reasons = _check_and_record(new, served, served_link, parsed_limits, force)
        if reasons and not force:
            _hold_back(new, served_link, reasons)
        served_link.move_to(new.folder)
    if served and served.vocabulary.latest_time > new.vocabulary.latest_time:
        logger.warning("%s lacks the latest events of %s, which was served.", run, served.folder)
    return new.result | {"output": str(run)}


def update_and_publish(update: Callable[..., Result], arguments: dict[str, Any]) -> Result:
    """Make an update, and publish it. Of two at once, the second waits before it opens its run.

    Args:
        update: The function `update`, which is called without `publish`.
        arguments: All the arguments that it was called with, by name.
    """
    link = arguments.pop("publish")
    parsed_limits = parse_limits(arguments.pop("limits"))
    settings = arguments.pop("settings")
    output = arguments["output"]
    model = arguments["model"]
    served_link = Link(link)
    if output is not None and Path(output).resolve().is_relative_to(served_link.path.resolve()):
        raise InputError(
            f"output: {output} is, or lies in, what {link} serves. If this update was published "
            "already, there is nothing to resume. Otherwise choose a new folder."
        )
    if arguments["store"] is None and default_store(link).exists():
        arguments["store"] = default_store(link)  # it knows whom the link's server has deleted
    first_target = served_link.target
    with served_link.locked():
        source = Path(arguments["run"]).resolve()
        served = _open_reference(served_link.target, model)
        new = OpenRun(Path(update(**arguments, **settings)["output"]), model=model)
        served = served or _open_reference(source, model)
        reasons = _check_and_record(new, served, served_link, parsed_limits, force=False)
        if served_link.target not in (first_target, source):
            reasons = [
                f"{link} was moved to {served_link.target} meanwhile, and this run lacks what that "
                f"one added. Repeat the update from {link}."
            ]
        if reasons:
            _hold_back(new, served_link, reasons)
        served_link.move_to(new.folder)
    return new.result | {"output": str(new.folder)}


def _open_reference(folder: Path | None, model: Model | None) -> OpenRun | None:
    """Open the run to compare with, if there is one. It need not be of the same model."""
    if folder is None:
        return None
    try:
        return OpenRun(folder, model=model if read_manifest(folder, RUN).outside else None)
    except InputError as error:
        raise InputError(
            f"The served run cannot be compared with. {error} `publish --force` replaces it."
        ) from None


def _check_and_record(
    new: OpenRun, served: OpenRun | None, link: Link, limits: Limits, force: bool
) -> list[str]:
    """Write the checks into the new run's result, and return a sentence for each that failed."""
    checks = compare_runs(served, new, limits) if served else []
    failed = [check for check in checks if not check.passed]
    new.result[RESULT_KEY] = {
        "link": str(link.path),
        "compared_with": served and str(served.folder),
        "checks": list(map(asdict, checks)),
        "passed": not failed,
        "forced": force and bool(failed),
    }
    write_json(new.folder / RESULT, new.result)
    return [
        f"The check {check.name} gave {check.value:.2f}, and its limit is {check.limit:g}: "
        f"{check.finding}."
        for check in failed
    ]


def _hold_back(new: OpenRun, link: Link, reasons: list[str]) -> NoReturn:
    command = shlex.join(["recbole-siurec", "publish", str(new.folder), str(link.path), "--force"])
    raise HeldBackError(
        f"{new.folder} is held back, and {link.path} stays as it is. {' '.join(reasons)} To serve "
        f"it all the same: {command}",
        new.result | {"output": str(new.folder)},
    )
