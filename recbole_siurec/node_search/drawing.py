"""A search as a picture."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from recbole_siurec.node_search.aggregators import AGGREGATORS
from recbole_siurec.storage.pictures import write_png


def draw_coefficients(path: Path, title: str, mixtures: NDArray[np.float32]) -> None:
    """Draw each layer's last coefficients as bars, above their course during the search.

    Args:
        path: The PNG file to write.
        title: The picture's title.
        mixtures: The coefficients, shaped (steps, layers, aggregators).
    """
    n_steps, n_layers, _ = mixtures.shape
    names = list(AGGREGATORS)
    colours = colormaps["tab20"](np.arange(len(names)))
    figure = Figure(figsize=(1 + 3.4 * n_layers, 6.4), layout="constrained")
    grid = figure.subplots(2, n_layers, squeeze=False, sharey="row")
    for layer, (bars, lines) in enumerate(grid.T):
        last = mixtures[-1, layer]
        bars.barh(names, last, color=colours)
        bars.set(title=f"layer {layer + 1}: {names[last.argmax()]}", xlabel="coefficient")
        lines.set_prop_cycle(color=colours)
        lines.plot(np.arange(1, n_steps + 1), mixtures[:, layer])
        lines.set(xlabel="step", ylabel="coefficient" if layer == 0 else "")
    _save(figure, path, title)


def draw_trials(path: Path, title: str, accuracies: list[float]) -> None:
    """Draw the trials' validation `accuracies` under a `title`, as the PNG file at `path`."""
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(accuracies) + 1), accuracies, "o")
    axes.set(xlabel="trial", ylabel="validation accuracy, %")
    _save(figure, path, title)


def _save(figure: Figure, path: Path, title: str) -> None:
    figure.suptitle(title, parse_math=False)
    write_png(path, figure)
