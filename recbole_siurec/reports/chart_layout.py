"""How a benchmark's charts look: sized for a two-column paper, with a legend below."""

import math
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from recbole_siurec.errors import escape_controls

Style = dict[str, Any]  # the keywords with which Matplotlib draws one model

SLANTED: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}

# Lengths are in inches. A panel is as wide as a column of the paper.
_PANEL_WIDTH = 3.4
_PANEL_HEIGHT = 2.2
_LEGEND_ROW_HEIGHT = 0.17
_LEGEND_HANDLE_WIDTH = 0.6
_LEGEND_CHARACTER_WIDTH = 0.075
_PANELS_PER_ROW = 2
_FONT_SIZE = 8  # that of a caption
_MARKERS = "osD^vPX"
_MAX_LEGEND_CHARACTERS = 40
_MAX_TICKS = 12
_MAX_TICK_CHARACTERS = 16
_CHARACTERS_PER_AXIS = 40  # tick labels that need more than this are slanted
_CHARACTERS_BETWEEN_TICKS = 2


def assign_styles(labels: list[str]) -> dict[str, Style]:
    """Return a colour and a marker for each of the models' `labels`."""
    colours = colormaps["tab10"]
    return {
        label: {
            "color": colours(index % colours.N),
            "marker": _MARKERS[index % len(_MARKERS)],
            "markersize": 4,
        }
        for index, label in enumerate(labels)
    }


def make_figure(n_panels: int) -> Figure:
    """Return an empty figure whose `axes` are `n_panels` panels, two in a row."""
    n_columns = min(n_panels, _PANELS_PER_ROW)
    n_rows = math.ceil(n_panels / n_columns)
    size = (_PANEL_WIDTH * n_columns, _PANEL_HEIGHT * n_rows)
    figure = Figure(figsize=size, layout="constrained")
    for number in range(1, n_panels + 1):
        figure.add_subplot(n_rows, n_columns, number)
    return figure


def label_ticks(axes: Axes, labels: list[str]) -> None:
    """Put `labels` at 0, 1, 2 and so on along the x axis of `axes`, as many as can be read."""
    step = math.ceil(len(labels) / _MAX_TICKS)
    texts = [_shorten(escape_controls(label), _MAX_TICK_CHARACTERS) for label in labels[::step]]
    characters_needed = len(texts) * (_CHARACTERS_BETWEEN_TICKS + max(map(len, texts)))
    slant = SLANTED if characters_needed > _CHARACTERS_PER_AXIS else {}
    axes.set_xticks(range(0, len(labels), step), texts, parse_math=False, **slant)


def finish_figure(figure: Figure, styles: dict[str, Style]) -> None:
    """Tidy the axes of `figure`, and add a legend of the models whose `styles` it uses."""
    for axes in figure.axes:
        axes.tick_params(labelsize=_FONT_SIZE - 1)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set(fontsize=_FONT_SIZE, parse_math=False)
        if axes.get_xscale() == "log":
            locator = _log_axis_locator(*axes.get_xlim())
            axes.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter="")
    _add_legend(figure, styles)


def _log_axis_locator(low: float, high: float) -> Locator:
    """Choose ticks that neither overlap nor leave a narrow range without any."""
    if high > 100 * low:
        return LogLocator(subs=(1,), numticks=7)
    if high > 5 * low:
        return LogLocator(subs=(1, 2, 5), numticks=7)
    return MaxNLocator(4)


def _add_legend(figure: Figure, styles: dict[str, Style]) -> None:
    """Put the legend below the panels, and make the figure taller by as much."""
    names = [_shorten(escape_controls(label), _MAX_LEGEND_CHARACTERS) for label in styles]
    width, height = figure.get_size_inches()
    entry_width = _LEGEND_HANDLE_WIDTH + _LEGEND_CHARACTER_WIDTH * max(map(len, names))
    n_columns = max(1, min(len(names), int(width / entry_width)))
    figure.set_figheight(height + _LEGEND_ROW_HEIGHT * math.ceil(len(names) / n_columns))
    legend = figure.legend(
        [Line2D([], [], **style) for style in styles.values()],
        names,
        loc="outside lower center",
        ncols=n_columns,
        frameon=False,
        fontsize=_FONT_SIZE,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # a label may hold dollar signs


def _shorten(text: str, max_length: int) -> str:
    """Cut the middle out of a long text, since variants of a model differ at their ends."""
    if len(text) <= max_length:
        return text
    half = max_length // 2
    return f"{text[:half]}…{text[1 - half :]}"
