"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def epoch_bar(epochs: int, visible: bool) -> Iterator[Callable[[float], None]]:
    """Show a bar for so many `epochs` if `visible`, and yield a function that takes those done."""
    if not (visible and sys.stderr.isatty()):
        yield lambda _: None
        return
    progress = Progress(
        TextColumn("epoch {task.completed:.1f} of {task.total}"),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("ETA at most"),  # Early stopping may come sooner.
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
    )
    with progress:
        task = progress.add_task("", total=epochs)
        yield lambda epochs_done: progress.update(task, completed=epochs_done)
