"""`fit`'s page: one HTML file that loads nothing else."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from numpy.typing import NDArray

from recbole_siurec.data.source import PARTS
from recbole_siurec.errors import visible
from recbole_siurec.reports.baseline_table import (
    baseline_table,
    label_baseline,
    main_metrics,
    shown_baselines,
)
from recbole_siurec.reports.page import STYLE, as_source
from recbole_siurec.serving.lister import Lister
from recbole_siurec.serving.run_files import RunArrays
from recbole_siurec.serving.scorers.base import Scorer

Result = dict[str, Any]
_SAMPLED_USERS = 5
_LENGTH = 8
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


def sample_lists(run: RunArrays, scorer: Scorer, users: NDArray[Any]) -> list[dict[str, Any]]:
    """For a few of these users, from light to heavy, and for someone new."""
    by_size = users[np.argsort(np.diff(run.trained_pairs.indptr)[users], kind="stable")]
    picks = np.unique((np.arange(_SAMPLED_USERS) + 0.5) * len(users) // _SAMPLED_USERS).astype(int)
    places = np.append(by_size[picks], 0)
    lists = Lister(scorer, places).lists(min(_LENGTH, run.shape[1] - 1))

    def named(items: NDArray[Any]) -> list[tuple[str, str]]:
        ids = run.item_ids[items[items > 0]]
        return list(
            zip(ids, run.catalog.titles(ids) if run.catalog else [""] * len(ids), strict=True)
        )

    samples = []
    for place, items in zip(places, lists, strict=True):
        own = run.events(PARTS).of_users([place]).items[::-1]
        latest = own[np.sort(np.unique(own, return_index=True)[1])]
        user = run.user_ids[place] if place else None
        samples.append(
            {
                "user": user,
                "size": len(latest),
                "had": named(latest[:_LENGTH]),
                "gets": named(items),
            }
        )
    return samples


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
