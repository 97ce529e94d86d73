"""A benchmark's pictures. A model keeps its colour and marker in all of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.errors import visible
from recbole_siurec.reports.tables import (
    Result,
    as_text,
    datasets_of,
    labels_of,
    metrics_of,
    spelled,
)

Run = dict[str, Any]
Styles = dict[str, dict[str, Any]]  # by label
_PANEL = 3.4, 2.2  # inches: a column of a two-column paper
_POINTS = 8
_SLANTED: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
Draw = Callable[[Axes, Axes, list[Run], dict[str, Any]], None]


def _mean(runs: list[Run], key: str) -> pd.Series:
    return pd.DataFrame([run["analysis"][key] for run in runs]).mean()


def _curves(by_epoch: Axes, by_time: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    for run in runs:
        history, metric = run["history"], run["valid_metric"]
        if run["valid"] and run["valid"] not in (record.get("valid") for record in history):
            # A model that is fitted, or blended after its epochs, is one point.
            seconds = run["seconds"]["total"] - run["seconds"]["load"]
            history = [{"epoch": len(history), "seconds": seconds, "valid": run["valid"]}]
        seconds = run["seconds"]["load"] + np.cumsum([record["seconds"] for record in history])
        places = [place for place, record in enumerate(history) if "valid" in record]
        scores = [history[place]["valid"][metric] for place in places]
        line: dict[str, Any] = style | {
            "markevery": [len(places) - 1] if places else None,
            "linewidth": 1,
        }
        by_epoch.plot([history[place]["epoch"] for place in places], scores, **line)
        by_time.plot(seconds[places], scores, **line)
    label = f"validation {spelled(metric)}\n{sampled_label(run, 'valid')}".strip()
    by_epoch.set(xlabel="epoch", ylabel=label)
    by_epoch.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    by_time.set(xlabel="training time, seconds", xscale="log")


def _recall_label(run: Run) -> str:
    protocol = ", all items ranked" if sampled_label(run, "test") else ""
    return f"test Recall@{run['analysis']['cutoff']}{protocol}"


def _cost(by_time: Axes, by_coverage: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    name = _recall_label(runs[0])
    recall = np.mean([run["analysis"]["recall"] for run in runs])
    by_time.plot(np.mean([run["seconds"]["total"] for run in runs]), recall, **style)
    by_coverage.plot(100 * _mean(runs, "coverage"), [recall], **style)
    by_time.set(xlabel="seconds a run", ylabel=name, xscale="log")
    by_coverage.set(xlabel="catalogue coverage, % of items in some list")


def _groups(users: Axes, items: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    users.plot(_mean(runs, "recall_by_activity"), **style)
    items.plot(_mean(runs, "recall_by_popularity"), **style)
    name = _recall_label(runs[0])
    users.set(xlabel="the user's training interactions", ylabel=name)
    items.set(xlabel="the item's training interactions", ylabel="share of test pairs found")
    for tick in users.get_xticklabels() + items.get_xticklabels():
        tick.set(**_SLANTED)


def _layers(left: Axes, right: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    for axes, name in ((left, "alignment"), (right, "uniformity")):
        axes.plot(_mean(runs, name), **style)
        axes.set(xlabel="layer", ylabel=f"{name} (lower is more)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


_CHARTS: dict[str, tuple[str, str, Draw]] = {
    "curves": ("Learning curves", "cutoff", _curves),
    "cost": ("Accuracy against time and coverage", "cutoff", _cost),
    "groups": ("Recall by user activity and item popularity", "cutoff", _groups),
    "layers": ("Alignment and uniformity by layer", "alignment", _layers),
}


class Chart(NamedTuple):
    dataset: str  # its title; empty for the only one
    name: str
    title: str
    figure: Figure


def _styles(labels: list[str]) -> Styles:
    return {
        label: {"color": colormaps["tab10"](n % 10), "marker": "osD^vPX"[n % 7], "markersize": 4}
        for n, label in enumerate(labels)
    }


def _blank(panels: int) -> tuple[Figure, list[Axes]]:
    columns = min(panels, 2)
    rows = -(-panels // columns)
    figure = Figure(figsize=(_PANEL[0] * columns, _PANEL[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(panels)]


def _finished(figure: Figure, styles: Styles) -> Figure:
    """With a legend below, type of a caption's size, and few enough ticks."""
    for axes in figure.axes:
        axes.tick_params(labelsize=_POINTS - 1)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set(fontsize=_POINTS, parse_math=False)
        if axes.get_xscale() == "log":
            low, high = axes.get_xlim()
            steps = (1,) if high > 100 * low else (1, 2, 5)
            ticks = LogLocator(subs=steps, numticks=7) if high > 5 * low else MaxNLocator(4)
            axes.xaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_formatter="")
    names = [_shortened(visible(label)) for label in styles]
    width, height = figure.get_size_inches()
    columns = max(1, min(len(names), int(width / (0.6 + 0.075 * max(map(len, names))))))
    figure.set_figheight(height + 0.17 * -(-len(names) // columns))
    lines = [Line2D([], [], **style) for style in styles.values()]
    box = figure.legend(
        lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=_POINTS
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    return figure


def _shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _of_runs(result: Result, styles: Styles) -> Iterator[tuple[str, str, Figure]]:
    for name, (title, needed, draw) in _CHARTS.items():
        (figure, (left, right)), shown = _blank(2), {}
        for label in result["summary"]:
            runs = [run for run in result["runs"] if run["label"] == label]
            if needed in runs[0]["analysis"]:
                draw(left, right, runs, styles[label])
                shown[label] = styles[label]
        if shown:
            yield name, title, _finished(figure, shown)


def _sweep(result: Result, key: str, styles: Styles) -> Figure:
    """A panel for each of the table's first four metrics. Uneven steps are drawn evenly."""
    points, metrics = result["sweeps"][key], metrics_of(result)[:4]
    values = list({as_text(x["value"]): x["value"] for x in points}.values())
    if all(type(value) in (int, float) for value in values):
        values.sort()
    ticks, shown = list(map(as_text, values)), {x["label"]: styles[x["label"]] for x in points}
    figure, panels = _blank(len(metrics))
    for axes, metric in zip(panels, metrics, strict=True):
        for label, style in shown.items():
            own = {
                ticks.index(as_text(x["value"])): x["summary"][metric]
                for x in points
                if x["label"] == label
            }
            places = sorted(own)
            means, spreads = ([own[n][kind] or 0 for n in places] for kind in ("mean", "std"))
            axes.errorbar(places, means, spreads, capsize=2, linewidth=1, **style)
        every = -(-len(ticks) // 12)
        texts = [_shortened(visible(tick), 16) for tick in ticks[::every]]
        slant = _SLANTED if len(texts) * (2 + max(map(len, texts))) > 40 else {}
        axes.set_xticks(range(0, len(ticks), every), texts, parse_math=False, **slant)
        sampled = sampled_label(result, "test")
        axes.set(xlabel=key, ylabel=f"test {spelled(metric)}\n{sampled}".strip())
    return _finished(figure, shown)


def all_charts(result: Result) -> Iterator[Chart]:
    styles = _styles(labels_of(result))
    for dataset, own in datasets_of(result).items():
        for key in own.get("sweeps", {}):
            yield Chart(dataset, f"sweep-{key}", f"Sweep of {key}", _sweep(own, key, styles))
        yield from (Chart(dataset, *each) for each in _of_runs(own, styles))


def charts(result: Result) -> Iterator[tuple[str, Figure]]:
    return ((chart.title, chart.figure) for chart in all_charts(result))
