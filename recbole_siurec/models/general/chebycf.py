"""ChebyCF (Kim et al., SIGIR 2025): a polynomial filter on the item graph, and an ideal one."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.models.general.settings import ChebyCFSettings
from recbole_siurec.nn.histories import rows_times
from recbole_siurec.nn.spectrum import GramSeries, leading_vectors


def plateau_terms(order: int, flatness: float) -> list[float]:
    """Half of each c_k. Like the authors, it weights targets from the extrema at the roots."""
    steps = np.arange(order + 1)
    extrema = np.round(-np.cos(np.pi * steps / order), 3)
    targets = np.round((1 - np.sign(extrema) * np.abs(extrema) ** flatness) / 2, 3)
    roots = -np.cos(np.pi * (steps + 0.5) / (order + 1))
    return (targets @ np.polynomial.chebyshev.chebvander(roots, order) / (order + 1)).tolist()


class ChebyCF(HistoryRecommender):
    Settings: TypeAlias = ChebyCFSettings
    settings: ChebyCFSettings
    search_space = """
        flatness choice [1, 1.5, 3, 10]
        popularity_power choice [0, 0.2, 0.4, 0.5]
        ideal_weight choice [0, 0.1, 0.2, 0.4]
        svd_rank choice [32, 128, 512]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        pairs = self.histories.astype(bool)
        self.matrix = normalised(pairs)
        self.series = GramSeries(self.matrix, 1, config["device"])
        self.scale = pairs.sum(0).clip(1).astype(np.float32) ** -self.settings.popularity_power
        self.terms = plateau_terms(self.settings.filter_order, self.settings.flatness)

    @classmethod
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        items = dataset.item_num
        return 100 * len(dataset) + 28 * items * (min(items, config["svd_rank"]) + 128)

    def fit(self) -> dict[str, Any]:
        if not self.settings.ideal_weight:
            return {"basis": self.place.new_zeros(self.n_items, 0)}
        _, basis = leading_vectors(
            self.kernels, self.matrix, self.settings.svd_rank, self.place.device
        )
        return {"basis": basis * self.settings.ideal_weight**0.5}

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        given, basis = (histories.astype(bool) * self.scale).tocsr(), self.fitted["basis"]
        scores = self.series.of_rows(self.kernels, given, self.terms)
        if basis.numel():
            scores.addmm_(rows_times(given, basis), basis.T)
        return scores.div_(torch.from_numpy(self.scale).to(scores))

    def scoring_arrays(self) -> dict[str, Any]:
        return {
            **{"kind": "item_item", "half_life": 0, "own_weight": 0, "terms": self.terms},
            **{"inner": self.matrix, "outer": (-4 * self.matrix.T).tocsr()},
            **{"scale": self.scale, "divisor": self.scale},
            "basis": self.fitted["basis"].numpy(force=True),
        }
