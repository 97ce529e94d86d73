"""The report of `fit`: one HTML file that loads nothing else."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from recbole_siurec.errors import escape_controls
from recbole_siurec.models.auto.sources import BUILTIN_SOURCES
from recbole_siurec.reports.backtest_table import backtest_tables
from recbole_siurec.reports.baseline_table import (
    baseline_table,
    has_next_period,
    label_baseline,
    main_metrics,
    next_item_figures,
    shown_baselines,
)
from recbole_siurec.reports.page import STYLE, as_data_url

Result = dict[str, Any]  # a run's result.json

_BASELINE_MARKERS = "s^D"
_SPLIT_LABELS = {"train": "", "valid": "validation", "test": "test"}
_MOST_PERIOD_LABELS = 10


def _label_period(period: dict[str, Any]) -> str:
    """Return the period's start and its split, with each word on a line of its own."""
    start = period["from"] or ""
    return f"{start}\n{_SPLIT_LABELS[period['part']]}".strip().replace(" ", "\n")


def _draw_periods(result: Result) -> Figure:
    """Draw the metric of the model and of the baselines, period by period."""
    periods = result["periods"]
    positions = range(len(periods))
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()

    values = [period["model"] for period in periods]
    axes.plot(
        positions, values, "o-", linewidth=2.5, label=escape_controls(result["model"]), zorder=3
    )
    for name, marker in zip(shown_baselines(result), _BASELINE_MARKERS, strict=False):
        values = [period["baselines"][name] for period in periods]
        axes.plot(positions, values, f"{marker}--", linewidth=1, label=label_baseline(result, name))

    # Counted from the end, so that the test always has a label.
    labelled = positions[:: -(1 + len(periods) // _MOST_PERIOD_LABELS)]
    axes.set_xticks(labelled, [_label_period(periods[position]) for position in labelled])
    axes.set(ylabel=result["comparison"]["metric"], ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)  # a name may hold dollar signs
    return figure


def _describe_sources(result: Result) -> dict[str, str]:
    """Return what the page says of each source. The result has that for all but built-in ones."""
    descriptions = {name: source.description for name, source in BUILTIN_SOURCES.items()}
    for name, finding in result.get("sources", {}).items():
        descriptions.setdefault(name, finding.get("description", ""))
    return descriptions


def _escape_control_characters(value: object) -> object:
    # Markup is a subclass of str, and has been escaped already.
    return escape_controls(value) if type(value) is str else value


def fit_page(result: Result, samples: list[dict[str, Any]]) -> str:
    """Render the report.

    Args:
        result: The run's result.
        samples: Some users' histories and lists, from `sample_lists`.

    Returns:
        The HTML of the page.
    """
    environment = Environment(
        loader=PackageLoader("recbole_siurec.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_control_characters,
        trim_blocks=True,
    )
    next_period = {}
    if has_next_period(result):
        next_period = {
            "table": baseline_table(result, main_metrics(result)),
            "baselines": shown_baselines(result),
            "chart": as_data_url(_draw_periods(result)),
            "descriptions": _describe_sources(result),
        }
    next_item = next_item_figures(result)
    return environment.get_template("fit_page.html").render(
        result=result,
        style=STYLE,
        has_next_period=bool(next_period),
        next_item=next_item,
        next_item_table=next_item and baseline_table(next_item, main_metrics(next_item)),
        backtests=backtest_tables(result),
        samples=samples,
        **next_period,
    )
