"""RecBole's metrics of lists that are already made."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.evaluator import Evaluator, smaller_metrics
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.evaluator.metrics import NDCG

Metrics = dict[str, float]


def sign_of(metric: str) -> int:
    """1 if more is better."""
    return -1 if metric.partition("@")[0] in smaller_metrics else 1


def hits_of(lists: NDArray[Any], truth: sp.csr_array) -> NDArray[np.bool_]:
    rows = np.repeat(np.arange(len(lists)), lists.shape[1])
    return np.reshape(truth[rows, lists.ravel().copy()], lists.shape).astype(bool)


def by_user(kind: TopkMetric, hits: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.float64]:
    """Users x cut-offs. Only some metrics take the numbers of wanted items."""
    needed = kind.metric_info.__code__.co_argcount - 1
    return kind.metric_info(*(hits, wanted)[:needed]).astype(np.float64)


class ListMetrics:
    """`counts` holds each item's training interactions. A truth has a row for each list."""

    def __init__(self, config: Config, counts: NDArray[Any]) -> None:
        self.config, self.evaluator = config, Evaluator(config)
        self.length, self.n_items = max(config["topk"]), len(counts)
        self.counts = {item: count for item, count in enumerate(counts.tolist()) if count}
        self.sign = 1 if config["valid_metric_bigger"] else -1
        name, _, cutoff = config["valid_metric"].lower().partition("@")
        kind = self.evaluator.metric_class.get(name)
        # A metric such as coverage has no value for one user.
        self._kind = kind if isinstance(kind, TopkMetric) else NDCG(config)
        self._cutoff = int(cutoff or self.length)
        self.metric = f"{type(self._kind).__name__.lower()}@{self._cutoff}"

    def metrics(self, lists: NDArray[Any], truth: sp.csr_array) -> Metrics:
        if not len(lists):
            return {}
        lists, data = lists[:, : self.length].astype(np.int64), DataStruct()
        table = np.column_stack([hits_of(lists, truth), np.diff(truth.indptr)]).astype(np.int64)
        data.set("rec.topk", torch.from_numpy(table))
        data.set("rec.items", torch.from_numpy(lists))
        data.set("data.num_items", self.n_items)
        data.set("data.count_items", self.counts)
        return {name: float(value) for name, value in self.evaluator.evaluate(data).items()}

    def per_user(self, lists: NDArray[Any], truth: sp.csr_array) -> NDArray[np.float64]:
        """Each user's value of `metric`."""
        lists = np.pad(lists, ((0, 0), (0, self._cutoff)))[:, : self._cutoff]
        return by_user(self._kind, hits_of(lists, truth), np.diff(truth.indptr))[:, -1]
