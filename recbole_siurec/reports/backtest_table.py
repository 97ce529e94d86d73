"""The periods of a backtest, as rows of text and numbers."""

from typing import Any, NamedTuple

from recbole_siurec.reports.baseline_table import shown_baselines

Result = dict[str, Any]


class BacktestTable(NamedTuple):
    """The backtest of one kind of list.

    Attributes:
        title: What was tested, and by which metric.
        rows: A header, and a row for each period. That of a period without figures is blank.
        sentence: The overall lead, in words.
    """

    title: str
    rows: list[list[Any]]
    sentence: str


def backtest_tables(result: Result) -> list[BacktestTable]:
    """Return a table for each kind of list that the backtest in a run's `result` has scored."""
    backtest = result.get("backtest")
    if not backtest:
        return []
    periods = backtest["periods"]
    next_items = [period.get("next_item", {}) for period in periods]
    tables = []
    for summary, figures, subject, counted in (
        (backtest["comparison"], periods, "the next period", "users"),
        (backtest["next_item"], next_items, "the next item", "next items"),
    ):
        if not summary:
            continue
        scored = [entry for entry in figures if "comparison" in entry]
        baselines = list(dict.fromkeys(name for entry in scored for name in shown_baselines(entry)))
        labels = [name.replace("_", " ") for name in baselines]
        header = ["from", counted, result["model"], *labels, "lead", "its 95% interval"]
        rows = [header]
        for period, entry in zip(periods, figures, strict=True):
            cells = _describe_period(entry, baselines) if "comparison" in entry else ["0"]
            rows.append([period["from"], *cells, *[""] * (len(header) - 1 - len(cells))])
        title = f"Backtest of {subject}: {summary['metric']} in periods of {backtest['horizon']}"
        tables.append(BacktestTable(title, rows, summary["sentence"]))
    return tables


def _describe_period(figures: Result, baselines: list[str]) -> list[Any]:
    comparison = figures["comparison"]
    interval = comparison["interval"]
    return [
        f"{figures['users']:,}",
        comparison["model"],
        *(comparison["baselines"][name] for name in baselines),
        f"{comparison['difference']:+.4f}",
        "{:+.4f} to {:+.4f}".format(*interval) if interval else "",
    ]
