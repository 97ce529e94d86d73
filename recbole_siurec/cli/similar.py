from pathlib import Path
from typing import Annotated

import typer

from recbole_siurec.cli import options
from recbole_siurec.cli.printing import print_table, say_written
from recbole_siurec.errors import InputError


def similar(
    run: options.Run,
    item: Annotated[str | None, typer.Argument(help="An item's id, as in the data.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many items.")] = 10,
    every: Annotated[bool, typer.Option("--all", help="For each item, into --output.")] = False,
    output: Annotated[Path | None, options.LIST_FILE] = None,
    only: options.Only = None,
    block: options.Block = None,
    where: options.Where = None,
    max_per: options.MaxPer = None,
    with_: options.With = None,
    diversity: options.Diversity = 0.0,
    candidates: options.Candidates = 100,
    model: options.OwnModel = None,
) -> None:
    """Print the items most like one item, or write those of all."""
    if every == (item is not None) or (every and not output):
        raise InputError("similar takes one item, or --all with --output.")
    rules = {"only": only, "block": block, "where": where, "max_per": max_per, "with_": with_}
    options_ = rules | {"diversity": diversity, "candidates": candidates}
    from recbole_siurec.inference.recommender import load

    loaded = load(run, model=model)
    if output:
        say_written(loaded.write_similar(output, item, top, **options_), "similar items", output)
    else:
        found = loaded.similar(item, top, all=False, **options_)
        print_table(list(found.columns), found.itertuples(index=False))
