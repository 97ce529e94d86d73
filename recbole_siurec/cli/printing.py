"""Tables on standard output. Cells are plain text, never markup."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.errors import visible
from recbole_siurec.reports.baseline_table import baseline_table, label_baseline, main_metrics


def say(text: str) -> None:
    print(visible(text))


def say_written(count: int, what: str, output: Path) -> None:
    from recbole_siurec.inference.writers import is_stream

    told = sys.stderr if is_stream(output) else sys.stdout
    print(visible(f"Wrote {count:,} {what} to {output}"), file=told)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(visible(name)), overflow="fold")
    for row in rows:
        table.add_row(
            *(
                Text(f"{cell:.4f}" if isinstance(cell, float) else visible(str(cell)))
                for cell in row
            )
        )
    console = Console()
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)


def print_metrics(result: dict[str, Any]) -> None:
    phases = (phase for phase in ("valid", "test") if result.get(phase))
    columns = {f"{phase} {sampled_label(result, phase)}".strip(): result[phase] for phase in phases}
    baselines = result.get("baselines", {})
    columns |= {f"test, {label_baseline(result, key)}": x for key, x in baselines.items()}
    if columns:
        names = next(iter(columns.values()))
        print_table(
            ["metric", *columns], ([name, *(x[name] for x in columns.values())] for name in names)
        )


def print_comparison(result: dict[str, Any], metrics: list[str] | None = None) -> None:
    header, *rows = baseline_table(result, metrics or main_metrics(result)[:2])
    print_table(header, rows)
    say(result["comparison"]["sentence"])
