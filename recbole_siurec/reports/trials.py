"""A search's trials as a table and as a picture."""

import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recbole_siurec.reports.formats import as_csv
from recbole_siurec.search.space import Dimension
from recbole_siurec.search.state import Search, Trial
from recbole_siurec.storage.atomic import atomic_path
from recbole_siurec.storage.pictures import write_png

_MAX_COLUMNS = 3
_PANEL_WIDTH = 3.4  # in inches, as are the next two
_PANEL_HEIGHT = 3
_LEGEND_WIDTH = 1.2
_MARKERS: dict[str, dict[str, Any]] = {
    "finished": {"marker": "o"},
    "pruned": {"marker": "x", "color": "grey"},
    "best": {"marker": "*", "color": "crimson", "s": 160},
}


def write_trials_table(path: Path, search: Search) -> None:
    """Write a CSV file to `path`, with the settings and the outcome of each trial of `search`."""
    keys = [dimension.key for dimension in search.space]
    rows: list[list[Any]] = [["trial", *keys, search.metric_label, "status", "error"]]
    for trial in search.trials:
        values = [trial["params"][key] for key in keys]
        score = (trial["valid"] or {}).get(search.metric, "")
        rows.append([trial["number"], *values, score, trial["status"], trial.get("error", "")])
    with atomic_path(path) as temporary:
        temporary.write_text(as_csv(rows), encoding="utf-8", newline="")


def draw_trials(path: Path, search: Search, best_trial: Trial) -> None:
    """Draw the validation metric against each searched setting.

    Args:
        path: The PNG file to write.
        search: The search. Its failed trials are left out.
        best_trial: The trial that is marked with a star.
    """
    n_columns = min(_MAX_COLUMNS, len(search.space))
    n_rows = math.ceil(len(search.space) / n_columns)
    size = (_LEGEND_WIDTH + _PANEL_WIDTH * n_columns, _PANEL_HEIGHT * n_rows)
    figure = Figure(figsize=size, layout="constrained")
    groups = {
        "finished": [trial for trial in search.trials if trial["status"] == "finished"],
        "pruned": [trial for trial in search.trials if trial["status"] == "pruned"],
        "best": [best_trial],
    }
    for number, dimension in enumerate(search.space, 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        _draw_dimension(axes, dimension, groups, search.metric)
    figure.supylabel(search.metric_label, fontsize="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    write_png(path, figure)


def _draw_dimension(
    axes: Axes, dimension: Dimension, groups: dict[str, list[Trial]], metric: str
) -> None:
    for label, trials in groups.items():
        if trials:
            positions = [dimension.encode(trial["params"][dimension.key]) for trial in trials]
            scores = [trial["valid"][metric] for trial in trials]
            axes.scatter(positions, scores, label=label, **_MARKERS[label])
    if dimension.is_choice:
        tick_labels = [str(choice) for choice in dimension.arguments]
        axes.set_xticks(range(len(tick_labels)), tick_labels, parse_math=False)
    elif dimension.distribution == "loguniform":
        axes.set_xscale("log")
    axes.set_xlabel(dimension.key, parse_math=False)
