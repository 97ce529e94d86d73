import sys
from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.config.data_settings import READER_KEYS
from recbole_siurec.errors import InputError, suggestion, visible


def recommend(
    context: typer.Context,
    run: options.Run,
    output: Annotated[
        Path,
        typer.Option(
            readable=False, help="A .csv, .tsv, .parquet or .jsonl file, with or without .gz; or -."
        ),
    ],
    top: Annotated[int, typer.Option(min=1, help="Items per user.")] = 10,
    users: Annotated[
        Path | None, typer.Option(help="A file with one user id a line (default: all).")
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
    diversity: Annotated[
        float, typer.Option(min=0, max=1, help="Trade score for variety within a list.")
    ] = 0.0,
    candidates: Annotated[
        int, typer.Option(min=1, help="How many of the best items --diversity chooses from.")
    ] = 100,
    model: options.OwnModel = None,
) -> None:
    """Write each user's top items. The reader's flags (--format, ...) apply to --history."""
    reader = options.settings_from(context)
    for key in reader.keys() - READER_KEYS:
        raise InputError(
            f"recommend has no --{key}.{suggestion(key, [*READER_KEYS, *context.params])}"
        )
    from recbole_siurec.serving.recommender import load
    from recbole_siurec.serving.writers import is_stream

    count = load(run, model=model).write_recommendations(
        output, users, top, history, exclude, diversity=diversity, candidates=candidates, **reader
    )
    told = sys.stderr if is_stream(output) else sys.stdout
    print(visible(f"Wrote {count:,} recommendations to {output}"), file=told)
