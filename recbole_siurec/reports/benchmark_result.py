"""Reading a benchmark's result, for its tables, its charts and its page."""

import json
from typing import Any

from recbole_siurec.config.schema import METRICS

# A benchmark's `result.json`. It is of one data set, or holds one such result for each of several
# under `datasets`.
Result = dict[str, Any]


def datasets_of(result: Result) -> dict[str, Result]:
    """Return each data set's part of `result`, by its title. A lone data set's title is empty."""
    return result.get("datasets") or {"": result}


def labels_of(result: Result) -> list[str]:
    """Return the models' labels in `result`. Those without a summary, which failed, come last."""
    labels: list[str] = []
    for key in ("summary", "models"):
        for dataset_result in datasets_of(result).values():
            labels += dataset_result.get(key, ())
    return list(dict.fromkeys(labels))


def metrics_of(dataset_result: Result) -> list[str]:
    """Return the metrics that the table shows of one data set's result."""
    return dataset_result["columns"]


def runs_of(dataset_result: Result, label: str) -> list[dict[str, Any]]:
    """Return the finished runs of the model `label` in one data set's result."""
    return [run for run in dataset_result["runs"] if run["label"] == label]


def spell_metric(metric: str) -> str:
    """Return `metric` with its usual capitals, so that `ndcg@10` becomes `NDCG@10`."""
    name, at, cutoff = metric.partition("@")
    spellings = {spelling.lower(): spelling for spelling in METRICS}
    return spellings.get(name, name) + at + cutoff


def as_text(value: object) -> str:
    """Return a setting's `value` as it is shown: a text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
