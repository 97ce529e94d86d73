"""A search as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.storage.atomic import atomic_path


def _save(figure: Figure, path: Path, title: str) -> None:
    figure.suptitle(title, parse_math=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)


def draw_coefficients(path: Path, title: str, weights: NDArray[np.float32]) -> None:
    """For each layer, the last weights above their course. `weights` is steps x layers x 13."""
    figure = Figure(figsize=(1 + 3.4 * weights.shape[1], 6.4), layout="constrained")
    grid = figure.subplots(2, weights.shape[1], squeeze=False, sharey="row")
    colours = colormaps["tab20"](np.arange(len(AGGREGATORS)))
    for layer, (bars, lines) in enumerate(grid.T):
        bars.barh(list(AGGREGATORS), weights[-1, layer], color=colours)
        chosen = list(AGGREGATORS)[weights[-1, layer].argmax()]
        bars.set(title=f"layer {layer + 1}: {chosen}", xlabel="coefficient")
        lines.set_prop_cycle(color=colours)
        lines.plot(np.arange(1, len(weights) + 1), weights[:, layer])
        lines.set(xlabel="step", ylabel="" if layer else "coefficient")
    _save(figure, path, title)


def draw_trials(path: Path, title: str, trials: list[dict[str, Any]]) -> None:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(trials) + 1), [trial["valid_accuracy"] for trial in trials], "o")
    axes.set(xlabel="trial", ylabel="validation accuracy, %")
    _save(figure, path, title)
