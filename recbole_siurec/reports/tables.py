"""A benchmark's tables: the metrics, the baselines, the significance tests and the sweeps."""

from dataclasses import dataclass
from typing import Any

from recbole_siurec.config.settings import sampled_label
from recbole_siurec.evaluation.list_metrics import metric_sign
from recbole_siurec.reports.baseline_table import label_baseline
from recbole_siurec.reports.benchmark_result import (
    Result,
    as_text,
    datasets_of,
    labels_of,
    metrics_of,
    spell_metric,
)
from recbole_siurec.reports.formats import Cell, Table, as_csv
from recbole_siurec.reports.statistics import SIGNIFICANCE_LEVEL
from recbole_siurec.search.space import are_numbers

Test = dict[str, Any]  # an entry of `paired_tests`. It is empty where no test was made

_IMPROVEMENT = "Improv."
_MARK_OF_P_VALUE = {"p": "*", "p_seeds": "†"}
_DECIMALS = 4


def _significance_marks(test: Test) -> str:
    return "".join(
        mark
        for key, mark in _MARK_OF_P_VALUE.items()
        if test.get(key) is not None and test[key] < SIGNIFICANCE_LEVEL
    )


@dataclass(frozen=True)
class _Column:
    """One metric on one data set.

    Attributes:
        title: The data set's title, which is empty for a lone one.
        result: The data set's result.
        metric: The metric, such as `ndcg@10`.
    """

    title: str
    result: Result
    metric: str

    @property
    def name(self) -> str:
        """The title, the metric and any note on sampled negatives, in one text."""
        return f"{self.title} {self.metric} {sampled_label(self.result, 'test')}".strip()

    @property
    def header(self) -> Cell:
        if not self.title:
            return Cell(self.name)
        group = f"{self.title} {sampled_label(self.result, 'test')}".strip()
        return Cell(spell_metric(self.metric), group=group)

    @property
    def means(self) -> dict[str, float]:
        """The mean over seeds of each model that has no failed run."""
        return {label: float(self._summary(label)["mean"]) for label in self.result["summary"]}

    def cell(self, label: str) -> Cell:
        if label not in self.means:
            return Cell("failed")
        text = f"{self.means[label]:.{_DECIMALS}f}"
        deviation = self._summary(label)["std"]
        if deviation is not None:
            text += f" ± {deviation:.{_DECIMALS}f}"
        return Cell(text, self._rank(label), _significance_marks(self._test_against(label)))

    def numbers(self, label: str) -> dict[str, Any]:
        """Return a model's `mean`, `std`, `rank` and p-values, or nothing if it failed."""
        if label not in self.means:
            return {}
        return self._summary(label) | {"rank": self._rank(label)} | self._test_against(label)

    def improvement(self) -> tuple[float | None, Test]:
        """Return the reference's relative lead over the best other model, and that pair's test."""
        means = self.means
        sign = metric_sign(self.metric)
        reference_mean = means.pop(self.result["reference"], None)
        best_other = max(means, key=lambda label: sign * means[label], default=None)
        if reference_mean is None or best_other is None or not means[best_other]:
            return None, {}
        lead = sign * (reference_mean - means[best_other]) / abs(means[best_other])
        return lead, self._test_against(best_other)

    def _summary(self, label: str) -> dict[str, Any]:
        return self.result["summary"][label][self.metric]

    def _rank(self, label: str) -> int:
        """Count from 1. Models whose means look the same in the table share a rank."""
        shown_means = {other: round(mean, _DECIMALS) for other, mean in self.means.items()}
        best_first = sorted(set(shown_means.values()), reverse=metric_sign(self.metric) > 0)
        return 1 + best_first.index(shown_means[label])

    def _test_against(self, label: str) -> Test:
        """Return the reference's test against this model."""
        if self.result.get("reference"):
            for test in self.result["tests"]:
                if test["against"] == label and test["metric"] == self.metric:
                    return test
        return {}


def _columns(result: Result) -> list[_Column]:
    return [
        _Column(title, dataset_result, metric)
        for title, dataset_result in datasets_of(result).items()
        for metric in metrics_of(dataset_result)
    ]


def _row_labels(result: Result) -> list[str]:
    """Return the labels with the reference last, where it stands above its improvement."""
    return sorted(labels_of(result), key=lambda label: label == result.get("reference"))


def metric_table(result: Result) -> Table:
    """Return the main table of `result`: a row for each model, and a column for each metric.

    With a reference, a last row holds its lead over the best other model.
    """
    columns = _columns(result)
    corner = Cell("Model" if "datasets" in result else "model")
    table = [[corner, *(column.header for column in columns)]]
    for label in _row_labels(result):
        table.append([Cell(label), *(column.cell(label) for column in columns)])
    if result.get("reference"):
        row = [Cell(_IMPROVEMENT, rule_above=True)]
        for column in columns:
            lead, test = column.improvement()
            text = "" if lead is None else f"{lead:+.2%}"
            row.append(Cell(text, marks=_significance_marks(test)))
        table.append(row)
    return table


def metrics_as_csv(result: Result) -> str:
    """Return the main table of `result` as CSV, with ranks and p-values in place of marks."""
    columns = _columns(result)
    fields = ["mean", "std", "rank"]
    if result.get("reference"):
        fields += _MARK_OF_P_VALUE

    rows: list[list[Any]] = []
    rows.append(["model", *(f"{column.name} {field}" for column in columns for field in fields)])

    def add_row(label: str, cells: list[dict[str, Any]]) -> None:
        rows.append([label, *(numbers.get(field) for numbers in cells for field in fields)])

    for label in _row_labels(result):
        add_row(label, [column.numbers(label) for column in columns])
    if result.get("reference"):
        improvements = [column.improvement() for column in columns]
        add_row(_IMPROVEMENT, [test | {"mean": lead} for lead, test in improvements])
    return as_csv(rows)


def legend(result: Result) -> str:
    """Return the sentences that explain the marks and the last row, if `result` has a reference."""
    reference = result["reference"]
    return (
        f"* and †: differs from {reference} over users, and over seeds (p < {SIGNIFICANCE_LEVEL}, "
        f"after Holm's correction). {_IMPROVEMENT}: {reference} against the best other model."
    )


def baseline_rows(result: Result) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row for each baseline of `result`, in the main table's columns."""
    columns = _columns(result)
    names = [name for column in columns for name in column.result.get("baselines", {})]
    rows = []
    for name in dict.fromkeys(names):
        row = [label_baseline(result, name)]
        for column in columns:
            metrics = column.result.get("baselines", {}).get(name)
            row.append("" if metrics is None else f"{metrics[column.metric]:.{_DECIMALS}f}")
        rows.append(row)
    return ["baseline", *(column.name for column in columns)], rows


def significance_table(result: Result) -> Table:
    """Return a table with a row for each significance test of `result`."""
    rows = [["model", "against", "metric", "difference", "95% interval", "p", "p over seeds"]]
    for title, dataset_result in datasets_of(result).items():
        for test in dataset_result["tests"]:
            metric = _Column(title, dataset_result, test["metric"]).name
            difference = f"{test['difference']:+.4f}"
            interval = "{:+.4f} to {:+.4f}".format(*test["interval"]) if test["interval"] else ""
            p_values = [_format_p_value(test.get(key)) for key in _MARK_OF_P_VALUE]
            rows.append([test["model"], test["against"], metric, difference, interval, *p_values])
    return [[Cell(text) for text in row] for row in rows]


def _format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else f"{p_value:.2g}"


def sweeps_as_csv(result: Result) -> str:
    """Return the sweeps of `result` as CSV, with a row for each value, model and metric."""
    rows: list[list[Any]] = [["dataset", "key", "value", "model", "seeds", "metric", "mean", "std"]]
    for title, dataset_result in datasets_of(result).items():
        dataset = title or dataset_result["dataset"]
        for key, points in dataset_result["sweeps"].items():
            for point in points:
                rows += [[dataset, key, *row] for row in _sweep_point_rows(point, dataset_result)]
    return as_csv(rows)


def _sweep_point_rows(point: dict[str, Any], dataset_result: Result) -> list[list[Any]]:
    value = point["value"] if are_numbers([point["value"]]) else as_text(point["value"])
    n_seeds = len(point["runs"])
    rows = []
    for metric, summary in point["summary"].items():
        name = _Column("", dataset_result, metric).name
        rows.append([value, point["label"], n_seeds, name, summary["mean"], summary["std"]])
    return rows
