"""A benchmark's charts. A model keeps its colour and its marker in all of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.reports.benchmark_result import (
    Result,
    as_text,
    datasets_of,
    labels_of,
    metrics_of,
    runs_of,
    spell_metric,
)
from recbole_siurec.reports.chart_layout import (
    SLANTED,
    Style,
    assign_styles,
    finish_figure,
    label_ticks,
    make_figure,
)
from recbole_siurec.search.space import are_numbers

Run = dict[str, Any]  # a run's result, with its `label` and its `analysis`

_MAX_SWEEP_PANELS = 4
_MAX_INTEGER_TICKS = 6


class Chart(NamedTuple):
    """One figure of a benchmark.

    Attributes:
        dataset: The data set's title, which is empty for a lone one.
        name: A short name, for the file.
        title: The heading on the page.
        figure: The figure.
    """

    dataset: str
    name: str
    title: str
    figure: Figure


def draw_charts(result: Result) -> Iterator[Chart]:
    """Yield the charts of each data set in `result`: first its sweeps, then those of its runs."""
    styles = assign_styles(labels_of(result))
    for dataset, dataset_result in datasets_of(result).items():
        for key in dataset_result.get("sweeps", {}):
            figure = _draw_sweep(dataset_result, key, styles)
            yield Chart(dataset, f"sweep-{key}", f"Sweep of {key}", figure)
        for design in _RUN_CHARTS:
            runs_by_label = _runs_with(design.analysis_key, dataset_result)
            if runs_by_label:
                figure = _draw_runs(design, runs_by_label, styles)
                yield Chart(dataset, design.name, design.title, figure)


def _mean_over_seeds(runs: list[Run], analysis_key: str) -> pd.Series:
    return pd.DataFrame([run["analysis"][analysis_key] for run in runs]).mean()


def _recall_label(run: Run) -> str:
    """The analysis ranks all items, which needs saying where the table's figures do not."""
    note = ", all items ranked" if sampled_label(run, "test") else ""
    return f"test Recall@{run['analysis']['cutoff']}{note}"


def _curve_records(run: Run) -> list[dict[str, Any]]:
    """Return a run's epochs. A model that is fitted, or blended after them, is a single point."""
    history = run["history"]
    validations = [record.get("valid") for record in history]
    if not run["valid"] or run["valid"] in validations:
        return history
    seconds = run["seconds"]["total"] - run["seconds"]["load"]
    return [{"epoch": len(history), "seconds": seconds, "valid": run["valid"]}]


def _draw_curves(by_epoch: Axes, by_time: Axes, runs: list[Run], style: Style) -> None:
    metric = runs[0]["valid_metric"]
    for run in runs:
        records = _curve_records(run)
        elapsed = run["seconds"]["load"] + np.cumsum([record["seconds"] for record in records])
        validated = [index for index, record in enumerate(records) if "valid" in record]
        epochs = [records[index]["epoch"] for index in validated]
        scores = [records[index]["valid"][metric] for index in validated]
        last_point = [len(validated) - 1] if validated else None
        by_epoch.plot(epochs, scores, markevery=last_point, linewidth=1, **style)
        by_time.plot(elapsed[validated], scores, markevery=last_point, linewidth=1, **style)
    label = f"validation {spell_metric(metric)}\n{sampled_label(runs[0], 'valid')}".strip()
    by_epoch.set(xlabel="epoch", ylabel=label)
    by_epoch.xaxis.set_major_locator(MaxNLocator(_MAX_INTEGER_TICKS, integer=True))
    by_time.set(xlabel="training time, seconds", xscale="log")


def _draw_cost(by_time: Axes, by_coverage: Axes, runs: list[Run], style: Style) -> None:
    recall = np.mean([run["analysis"]["recall"] for run in runs])
    seconds = np.mean([run["seconds"]["total"] for run in runs])
    by_time.plot(seconds, recall, **style)
    by_time.set(xlabel="seconds a run", ylabel=_recall_label(runs[0]), xscale="log")
    by_coverage.plot(100 * _mean_over_seeds(runs, "coverage"), [recall], **style)
    by_coverage.set(xlabel="catalogue coverage, % of items in some list")


def _draw_groups(by_user: Axes, by_item: Axes, runs: list[Run], style: Style) -> None:
    by_user.plot(_mean_over_seeds(runs, "recall_by_activity"), **style)
    by_user.set(xlabel="the user's training interactions", ylabel=_recall_label(runs[0]))
    by_item.plot(_mean_over_seeds(runs, "recall_by_popularity"), **style)
    by_item.set(xlabel="the item's training interactions", ylabel="share of test pairs found")
    for tick_label in by_user.get_xticklabels() + by_item.get_xticklabels():
        tick_label.set(**SLANTED)


def _draw_layers(left: Axes, right: Axes, runs: list[Run], style: Style) -> None:
    for axes, analysis_key in ((left, "alignment"), (right, "uniformity")):
        axes.plot(_mean_over_seeds(runs, analysis_key), **style)
        axes.set(xlabel="layer", ylabel=f"{analysis_key} (lower is more)")
        axes.xaxis.set_major_locator(MaxNLocator(_MAX_INTEGER_TICKS, integer=True))


class _RunChart(NamedTuple):
    """The design of a chart of two panels, to which each model adds its runs.

    Attributes:
        name: A short name, for the file.
        title: The heading on the page.
        draw_model: Draws one model's runs into the two panels.
        analysis_key: A model is shown only if the analysis of its runs has this key.
    """

    name: str
    title: str
    draw_model: Callable[[Axes, Axes, list[Run], Style], None]
    analysis_key: str | None = None


_RUN_CHARTS = (
    _RunChart("curves", "Learning curves", _draw_curves),
    _RunChart("cost", "Accuracy against time and coverage", _draw_cost),
    _RunChart("groups", "Recall by user activity and item popularity", _draw_groups),
    _RunChart("layers", "Alignment and uniformity by layer", _draw_layers, "alignment"),
)


def _runs_with(analysis_key: str | None, dataset_result: Result) -> dict[str, list[Run]]:
    runs_by_label = {label: runs_of(dataset_result, label) for label in dataset_result["summary"]}
    return {
        label: runs
        for label, runs in runs_by_label.items()
        if analysis_key is None or analysis_key in runs[0]["analysis"]
    }


def _draw_runs(
    design: _RunChart, runs_by_label: dict[str, list[Run]], styles: dict[str, Style]
) -> Figure:
    figure = make_figure(2)
    left, right = figure.axes
    for label, runs in runs_by_label.items():
        design.draw_model(left, right, runs, styles[label])
    finish_figure(figure, {label: styles[label] for label in runs_by_label})
    return figure


def _sweep_ticks(points: list[dict[str, Any]]) -> list[str]:
    """Return the distinct values as texts. Numbers are sorted, and others keep their order."""
    values = {as_text(point["value"]): point["value"] for point in points}
    if are_numbers(list(values.values())):
        return sorted(values, key=values.__getitem__)
    return list(values)


def _draw_sweep(dataset_result: Result, key: str, styles: dict[str, Style]) -> Figure:
    """Draw a panel for each of the table's first metrics. Uneven steps are spaced evenly."""
    points = dataset_result["sweeps"][key]
    ticks = _sweep_ticks(points)
    summaries: dict[str, dict[int, Any]] = {}  # by label, and then by position along the axis
    for point in points:
        position = ticks.index(as_text(point["value"]))
        summaries.setdefault(point["label"], {})[position] = point["summary"]

    metrics = metrics_of(dataset_result)[:_MAX_SWEEP_PANELS]
    protocol_label = sampled_label(dataset_result, "test")
    figure = make_figure(len(metrics))
    for axes, metric in zip(figure.axes, metrics, strict=True):
        for label, summary_at in summaries.items():
            positions = sorted(summary_at)
            means = [summary_at[position][metric]["mean"] or 0 for position in positions]
            deviations = [summary_at[position][metric]["std"] or 0 for position in positions]
            axes.errorbar(positions, means, deviations, capsize=2, linewidth=1, **styles[label])
        label_ticks(axes, ticks)
        axes.set(xlabel=key, ylabel=f"test {spell_metric(metric)}\n{protocol_label}".strip())
    finish_figure(figure, {label: styles[label] for label in summaries})
    return figure
