"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def epoch_bar(epochs: int, shown: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the number of epochs done. Early stopping may beat the ETA."""
    columns = (
        TextColumn("epoch {task.completed:.1f} of {task.total}"),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("ETA at most"),
        TimeRemainingColumn(),
    )
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=2
    ) as bar:
        task = bar.add_task("", total=epochs)
        yield lambda done: bar.update(task, completed=done)
