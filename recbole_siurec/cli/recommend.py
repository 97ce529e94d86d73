from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import say_written
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.errors import InputError, suggestion


def recommend(
    context: typer.Context,
    run: options.Run,
    output: Annotated[Path, options.LIST_FILE],
    top: Annotated[int, typer.Option(min=1, help="Items per user.")] = 10,
    users: Annotated[
        str | None, typer.Option(help="One user's id, or a file with one a line (default: all).")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(help="Interactions of people to serve from their items alone.")
    ] = None,
    exclude: Annotated[
        str | None,
        typer.Option(
            help="The parts whose items are left out, or none (default: train,valid,test, unless "
            "the run allows repeats)."
        ),
    ] = None,
    only: options.Only = None,
    block: options.Block = None,
    where: options.Where = None,
    max_per: options.MaxPer = None,
    with_: options.With = None,
    explain: options.Explain = False,
    diversity: options.Diversity = 0.0,
    candidates: options.Candidates = 100,
    model: options.OwnModel = None,
) -> None:
    """Write each user's top items. The reader's flags (--format, ...) apply to --history."""
    reader = options.settings_from(context)
    for key in reader.keys() - READER_KEYS:
        raise InputError(
            f"recommend has no --{key}.{suggestion(key, [*READER_KEYS, *context.params])}"
        )
    from recbole_siurec.inference.recommender import load

    count = load(run, model=model).write_recommendations(
        output, users, top, history, exclude, only=only, block=block, where=where, max_per=max_per,
        with_=with_, explain=explain, diversity=diversity, candidates=candidates, **reader,
    )  # fmt: skip
    say_written(count, "recommendations", output)
