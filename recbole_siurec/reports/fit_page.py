"""`fit`'s page: one HTML file that loads nothing else."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from recbole_siurec.errors import visible
from recbole_siurec.reports.baseline_table import (
    baseline_table,
    label_baseline,
    main_metrics,
    shown_baselines,
)
from recbole_siurec.reports.page import STYLE, as_source

Result = dict[str, Any]
_SOURCES = {
    "item_item": "items that the same people take",
    "graph": "SIURec's vectors",
    "softmax": "BSL's vectors",
    "als": "iALS's vectors",
    "spectrum": "the broad patterns of who takes what",
    "trends": "what is rising and fading",
    "repeats": "what people take again",
    "transitions": "what comes next, and what goes together now",
    "catalog": "like words, categories and numbers",
}


def _by_period(result: Result) -> Figure:
    figure, periods = Figure(figsize=(10, 3.6), layout="constrained"), result["periods"]
    axes, places = figure.subplots(), range(len(periods))
    own = [period["model"] for period in periods]
    axes.plot(places, own, "o-", linewidth=2.5, label=visible(result["model"]), zorder=3)
    for name, marker in zip(shown_baselines(result), "s^D", strict=False):
        figures = [period["baselines"][name] for period in periods]
        axes.plot(places, figures, f"{marker}--", linewidth=1, label=label_baseline(result, name))
    roles = {"train": "", "valid": "validation", "test": "test"}
    labels = [f"{x['from'] or ''}\n{roles[x['part']]}".strip().replace(" ", "\n") for x in periods]
    step = 1 + len(periods) // 10
    axes.set_xticks(places[::-step], labels[::-step])
    axes.set(ylabel=result["comparison"]["metric"], ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def fit_page(result: Result, samples: list[dict[str, Any]]) -> str:
    environment = Environment(
        loader=PackageLoader("recbole_siurec.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
    )
    return environment.get_template("fit_page.html").render(
        result=result,
        style=STYLE,
        table=baseline_table(result, main_metrics(result)),
        baselines=shown_baselines(result),
        chart=as_source(_by_period(result)),
        meanings=_SOURCES,
        samples=samples,
    )
