"""A search's table and picture."""

import csv
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from recbole_siurec.inference.writers import as_spreadsheet_text
from recbole_siurec.search.study import Study
from recbole_siurec.storage.atomic import atomic_path

_COLUMNS = 3


def write_table(path: Path, study: Study) -> None:
    keys = [dimension.key for dimension in study.space]
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["trial", *keys, study.label, "status", "error"])
        for trial in study.trials:
            score = (trial["valid"] or {}).get(study.metric, "")
            cells = [
                *(trial["params"][key] for key in keys),
                score,
                trial["status"],
                trial.get("error", ""),
            ]
            writer.writerow(
                [
                    trial["number"],
                    *(as_spreadsheet_text(c) if isinstance(c, str) else c for c in cells),
                ]
            )


def draw_settings(path: Path, study: Study, best: dict[str, Any]) -> None:
    """The validation metric against each setting."""
    columns = min(_COLUMNS, len(study.space))
    rows = -(-len(study.space) // columns)
    figure = Figure(figsize=(1.2 + 3.4 * columns, 3 * rows), layout="constrained")
    groups: dict[str, tuple[list[dict[str, Any]], dict[str, Any]]] = {
        "finished": ([t for t in study.trials if t["status"] == "finished"], {"marker": "o"}),
        "pruned": (
            [t for t in study.trials if t["status"] == "pruned"],
            {"marker": "x", "color": "grey"},
        ),
        "best": ([best], {"marker": "*", "color": "crimson", "s": 160}),
    }
    for place, dimension in enumerate(study.space, 1):
        axes = figure.add_subplot(rows, columns, place)
        chosen = dimension.kind == "choice"
        for label, (trials, style) in groups.items():
            if trials:
                spots = [dimension.drawn(trial["params"][dimension.key]) for trial in trials]
                axes.scatter(
                    spots, [trial["valid"][study.metric] for trial in trials], label=label, **style
                )
        if chosen:
            axes.set_xticks(
                range(len(dimension.arguments)),
                list(map(str, dimension.arguments)),
                parse_math=False,
            )
        elif dimension.kind == "loguniform":
            axes.set_xscale("log")
        axes.set_xlabel(dimension.key, parse_math=False)
    figure.supylabel(study.label, fontsize="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)
