"""Messages and tables on standard output. A user's text is never taken for markup or escapes."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.database_urls import hide_password, is_database_url
from recbole_siurec.errors import escape_controls
from recbole_siurec.reports.baseline_table import (
    baseline_table,
    has_next_period,
    label_baseline,
    main_metrics,
    next_item_figures,
)

if TYPE_CHECKING:
    import pandas as pd

_PIPE_WIDTH = 10_000  # characters, so that no row is folded for a program that reads it
_N_COMPARED_METRICS = 2


def say(text: str) -> None:
    """Print the text, with its control characters as escapes."""
    print(escape_controls(text))


def say_written(n_rows: int, noun: str, output: str, table: str | None) -> None:
    """Say how many rows were written, on standard error if they went to a stream.

    Args:
        n_rows: The number of rows.
        noun: What the rows are, in the plural.
        output: Where they went.
        table: Their table, if that is a database.
    """
    from recbole_siurec.inference.writers import is_stream  # it imports pandas

    if output == "-":  # the rows are in plain sight
        return
    if is_database_url(output):
        say(f"Wrote {n_rows:,} {noun} to {hide_password(output)}, table {table}")
        return
    file = sys.stderr if is_stream(Path(output)) else sys.stdout
    print(escape_controls(f"Wrote {n_rows:,} {noun} to {output}"), file=file)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the rows under the header, with floats to four decimals."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(escape_controls(name)), overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    console.print(table)


def _format_cell(cell: object) -> Text:
    return Text(f"{cell:.4f}" if isinstance(cell, float) else escape_controls(str(cell)))


def print_frame(frame: "pd.DataFrame") -> None:
    """Print the frame's columns as a table, without its index."""
    print_table(list(frame.columns), frame.itertuples(index=False))


def print_metrics(result: dict[str, Any]) -> None:
    """Print the validation and test metrics in a run's result, beside those of its baselines."""
    columns = {}
    for split in ("valid", "test"):
        if result.get(split):
            columns[f"{split} {sampled_label(result, split)}".strip()] = result[split]
    for baseline, metrics in result.get("baselines", {}).items():
        columns[f"test, {label_baseline(result, baseline)}"] = metrics
    if not columns:
        return
    metric_names = next(iter(columns.values()))
    rows = [[name, *(metrics[name] for metrics in columns.values())] for name in metric_names]
    print_table(["metric", *columns], rows)


def print_comparison(result: dict[str, Any], metrics: list[str] | None = None) -> None:
    """Print how each kind of list compares with its baselines, for all, known and new users.

    Args:
        result: What `fit`, `update` or `evaluate` returned.
        metrics: The metrics to show. The default is the main two.
    """
    next_period = result if has_next_period(result) and result["test"] else None
    for figures in filter(None, [next_period, next_item_figures(result)]):
        header, *rows = baseline_table(
            figures, metrics or main_metrics(figures)[:_N_COMPARED_METRICS]
        )
        print_table(header, rows)
        say(figures["comparison"]["sentence"])


def print_concentration(result: dict[str, Any]) -> None:
    """Print a line if a run's `result` says that its lists crowd on an item."""
    if warning := result.get("concentration", {}).get("warning"):
        say(warning)
