"""A benchmark's tables. A result is of one data set, or holds several under `datasets`."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from recbole_siurec.config.schema import METRICS
from recbole_siurec.config.settings import sampled_label
from recbole_siurec.evaluation.list_metrics import sign_of
from recbole_siurec.inference.writers import as_spreadsheet_text
from recbole_siurec.reports.baseline_table import label_baseline
from recbole_siurec.reports.formats import Cell, Table
from recbole_siurec.reports.statistics import LEVEL

Result = dict[str, Any]
IMPROVEMENT = "Improv."
_MARKS = {"p": "*", "p_seeds": "†"}


def datasets_of(result: Result) -> dict[str, Result]:
    """By their titles, which is empty for the only one."""
    return result.get("datasets") or {"": result}


def labels_of(result: Result) -> list[str]:
    """Return the models' labels. Those with a failed run, which have no summary, come last."""
    sets = datasets_of(result).values()
    labels = (x for key in ("summary", "models") for own in sets for x in own.get(key, ()))
    return list(dict.fromkeys(labels))


def metrics_of(result: Result) -> list[str]:
    return result.get("columns") or list(next(iter(result["summary"].values())))


def spelled(metric: str) -> str:
    name, at, cutoff = metric.partition("@")
    return next((known for known in METRICS if known.lower() == name), name) + at + cutoff


def _marks(test: dict[str, Any]) -> str:
    below = (key for key in _MARKS if test.get(key) is not None and test[key] < LEVEL)
    return "".join(_MARKS[key] for key in below)


@dataclass(frozen=True)
class _Column:
    title: str
    result: Result
    metric: str

    @property
    def name(self) -> str:
        return f"{self.title} {self.metric} {sampled_label(self.result, 'test')}".strip()

    @property
    def header(self) -> Cell:
        group = f"{self.title} {sampled_label(self.result, 'test')}".strip()
        return Cell(spelled(self.metric), group=group) if self.title else Cell(self.name)

    @property
    def means(self) -> dict[str, float]:
        return {label: float(x[self.metric]["mean"]) for label, x in self.result["summary"].items()}

    def test(self, label: str) -> dict[str, Any]:
        """The reference's test against this model, if there is one."""
        tests = self.result["tests"] if self.result.get("reference") else []
        return next((x for x in tests if (x["against"], x["metric"]) == (label, self.metric)), {})

    def cell(self, label: str) -> Cell:
        if label not in self.means:
            return Cell("failed")
        shown = {round(mean, 4) for mean in self.means.values()}
        ranked = sorted(shown, reverse=sign_of(self.metric) > 0)
        mean, std = round(self.means[label], 4), self.result["summary"][label][self.metric]["std"]
        text = f"{mean:.4f}" + ("" if std is None else f" ± {std:.4f}")
        return Cell(text, 1 + ranked.index(mean), _marks(self.test(label)))

    def improvement(self) -> tuple[float | None, dict[str, Any]]:
        """The reference's lead over the best other model, as a share of that, and its test."""
        means, sign = self.means, sign_of(self.metric)
        own = means.pop(self.result["reference"], None)
        rival = max(means, key=lambda label: sign * means[label], default=None)
        if own is None or rival is None or not means[rival]:
            return None, {}
        return sign * (own - means[rival]) / abs(means[rival]), self.test(rival)


def _columns(result: Result) -> list[_Column]:
    sets = datasets_of(result).items()
    return [_Column(title, own, metric) for title, own in sets for metric in metrics_of(own)]


def metric_table(result: Result) -> Table:
    columns, reference = _columns(result), result.get("reference")
    table = [[Cell("Model" if "datasets" in result else "model"), *(x.header for x in columns)]]
    table += [[Cell(label), *(x.cell(label) for x in columns)] for label in _in_order(result)]
    if reference:
        gains = (x.improvement() for x in columns)
        cells = (Cell("" if x is None else f"{x:+.2%}", marks=_marks(test)) for x, test in gains)
        table.append([Cell(IMPROVEMENT, starts_part=True), *cells])
    return table


def _in_order(result: Result) -> list[str]:
    """The reference comes last, above its improvement."""
    return sorted(labels_of(result), key=lambda label: label == result.get("reference"))


def legend(result: Result) -> str:
    return (
        f"* and †: differs from {result['reference']} over users, and over seeds (p < {LEVEL}, "
        f"after Holm's correction). {IMPROVEMENT}: {result['reference']} against the best other "
        "model."
    )


def baseline_rows(result: Result) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each baseline."""
    columns = [(x.result.get("baselines", {}), x) for x in _columns(result)]
    rows = [
        [
            label_baseline(result, key),
            *(f"{own[key][x.metric]:.4f}" if key in own else "" for own, x in columns),
        ]
        for key in dict.fromkeys(key for own, _ in columns for key in own)
    ]
    return ["baseline", *(x.name for _, x in columns)], rows


def significance_table(result: Result) -> Table:
    rows = [["model", "against", "metric", "difference", "95% interval", "p", "p over seeds"]]
    for title, own in datasets_of(result).items():
        for test in own["tests"]:
            interval = "{:+.4f} to {:+.4f}".format(*test["interval"]) if test["interval"] else ""
            p_values = ("" if test.get(key) is None else f"{test[key]:.2g}" for key in _MARKS)
            pair = test["model"], test["against"], _Column(title, own, test["metric"]).name
            rows.append([*pair, f"{test['difference']:+.4f}", interval, *p_values])
    return [list(map(Cell, row)) for row in rows]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _csv(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [as_spreadsheet_text(x) if isinstance(x, str) else x for x in row] for row in rows
    )
    return text.getvalue()


def as_csv(result: Result) -> str:
    """Numbers rather than text: means, deviations, places, and p-values against the reference."""
    columns, reference = _columns(result), result.get("reference")
    kinds = ["mean", "std", "rank", *(_MARKS if reference else ())]

    def row(label: str, figures: Iterable[dict[str, Any]]) -> list[Any]:
        return [label, *(own.get(kind) for own in figures for kind in kinds)]

    def figures(x: _Column, label: str) -> dict[str, Any]:
        if label not in x.means:
            return {}
        return x.result["summary"][label][x.metric] | {"rank": x.cell(label).place} | x.test(label)

    rows = [["model", *(f"{x.name} {kind}" for x in columns for kind in kinds)]]
    rows += [row(label, (figures(x, label) for x in columns)) for label in _in_order(result)]
    if reference:
        gains = (x.improvement() for x in columns)
        rows.append(row(IMPROVEMENT, (test | {"mean": gain} for gain, test in gains)))
    return _csv(rows)


def sweeps_as_csv(result: Result) -> str:
    rows: list[list[Any]] = [["dataset", "key", "value", "model", "seeds", "metric", "mean", "std"]]
    for title, own in datasets_of(result).items():
        for key, point in ((key, x) for key, points in own["sweeps"].items() for x in points):
            value = (
                point["value"] if type(point["value"]) in (int, float) else as_text(point["value"])
            )
            start = [title or own["dataset"], key, value, point["label"], len(point["runs"])]
            rows += [
                [*start, _Column("", own, metric).name, figures["mean"], figures["std"]]
                for metric, figures in point["summary"].items()
            ]
    return _csv(rows)
