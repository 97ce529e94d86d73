"""A benchmark's pictures. A model keeps its colour and marker in all of them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.errors import visible

Run = dict[str, Any]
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
    label = f"validation {metric} {sampled_label(run, 'valid')}".strip()
    by_epoch.set(xlabel="epoch", ylabel=label)
    by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_time.set(xlabel="training time, seconds", xscale="log")


def _cost(by_time: Axes, by_coverage: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    name = f"recall@{runs[0]['analysis']['cutoff']}"
    recall = np.mean([run["analysis"]["recall"] for run in runs])
    by_time.plot(np.mean([run["seconds"]["total"] for run in runs]), recall, **style)
    by_coverage.plot(100 * _mean(runs, "coverage"), [recall], **style)
    by_time.set(xlabel="seconds a run", ylabel=f"test {name}", xscale="log")
    by_coverage.set(xlabel="catalogue coverage, % of items in some list")


def _groups(users: Axes, items: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    users.plot(_mean(runs, "recall_by_activity"), **style)
    items.plot(_mean(runs, "recall_by_popularity"), **style)
    name = f"recall@{runs[0]['analysis']['cutoff']}"
    users.set(xlabel="the user's training interactions", ylabel=f"test {name}")
    items.set(xlabel="the item's training interactions", ylabel="share of test pairs found")


def _layers(left: Axes, right: Axes, runs: list[Run], style: dict[str, Any]) -> None:
    for axes, name in ((left, "alignment"), (right, "uniformity")):
        axes.plot(_mean(runs, name), **style)
        axes.set(xlabel="layer", ylabel=f"{name} (lower is more)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


_CHARTS: list[tuple[str, str, Draw]] = [
    ("Learning curves", "cutoff", _curves),
    ("Accuracy against time and coverage", "cutoff", _cost),
    ("Recall by user activity and item popularity", "cutoff", _groups),
    ("Alignment and uniformity by layer", "alignment", _layers),
]


def charts(result: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    for title, needed, draw in _CHARTS:
        figure = Figure(figsize=(11, max(3.8, 0.25 * len(result["summary"]))), layout="constrained")
        (left, right), legend = figure.subplots(1, 2), {}
        for number, label in enumerate(result["summary"]):
            style: dict[str, Any] = {
                "color": colormaps["tab10"](number % 10),
                "marker": "osD^vPX"[number % 7],
            }
            runs = [run for run in result["runs"] if run["label"] == label]
            if needed in runs[0]["analysis"]:
                draw(left, right, runs, style)
                legend[visible(label)] = Line2D([], [], **style)
        if legend:
            box = figure.legend(legend.values(), legend, loc="outside right upper", frameon=False)
            for text in box.get_texts():
                text.set_parse_math(False)
            yield title, figure
