"""ChebyCF: a polynomial filter on the item graph, and an ideal one. Nothing is trained."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.plugin import BYTES_PER_INTERACTION
from recbole_siurec.models.general.settings import ChebyCFSettings
from recbole_siurec.nn.histories import multiply_sparse_rows
from recbole_siurec.nn.spectrum import BLOCK_WIDTH, GramSeries, leading_vectors

_BYTES_PER_BASIS_ENTRY = 28  # subspace iteration holds about seven copies, in float32


class ChebyCF(HistoryRecommender):
    """ChebyCF (Kim et al., SIGIR 2025).

    R̃ is the matrix of training pairs, divided by the roots of its rows' and columns' degrees. V
    holds its first η right singular vectors, D the items' degrees, and T_k is the k-th Chebyshev
    polynomial. A 0/1 history r scores

        D^β (Σ_{k ≤ K} c_k T_k(I − 2 R̃ᵀR̃) + α V Vᵀ) D^-β r

    The c_k give a filter that falls from 1 to 0, with a plateau at ½ whose width is set by
    `flatness`. V comes from subspace iteration. The model follows the authors' code, and is not
    checked against the paper's full text.

    Nothing is trained. The defaults are the authors', for large sparse sets, and are not scaled to
    the data. On a small set, tune `svd_rank`.

    Attributes:
        matrix: R̃.
        series: Applies the polynomial.
        scale: D^-β, shaped (n_items,).
        terms: The c_k, in the form that `plateau_terms` gives.
    """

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
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        n_items = dataset.item_num
        width = min(n_items, config["svd_rank"]) + 2 * BLOCK_WIDTH
        return BYTES_PER_INTERACTION * len(dataset) + _BYTES_PER_BASIS_ENTRY * n_items * width

    @override
    def fit(self) -> dict[str, Any]:
        """Return √α V as `basis`, shaped (n_items, η). It has no columns if α is 0."""
        settings = self.settings
        if not settings.ideal_weight:
            return {"basis": self.place.new_zeros(self.n_items, 0)}
        _, basis = leading_vectors(self.kernels, self.matrix, settings.svd_rank, self.place.device)
        return {"basis": basis * settings.ideal_weight**0.5}

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        signals = (histories.astype(bool) * self.scale).tocsr()
        basis = self.fitted["basis"]
        scores = self.series.apply_to_rows(self.kernels, signals, self.terms)
        if basis.numel():
            scores.addmm_(multiply_sparse_rows(signals, basis), basis.T)
        return scores.div_(torch.from_numpy(self.scale).to(scores))

    @override
    def scoring_arrays(self) -> dict[str, Any]:
        return {
            "kind": "item_item",
            "half_life": 0,
            "own_weight": 0,
            "terms": self.terms,
            "inner": self.matrix,
            "outer": (-4 * self.matrix.T).tocsr(),
            "scale": self.scale,
            "divisor": self.scale,
            "basis": self.fitted["basis"].numpy(force=True),
        }


def plateau_terms(order: int, flatness: float) -> list[float]:
    """Compute the Chebyshev series of a filter that falls from 1 to 0, with a plateau at ½.

    Like the authors' code, this samples the filter at the polynomials' extrema, rounds to three
    decimals, and then weights those samples at the roots. So it is not the textbook interpolant.

    Args:
        order: K, the degree of the series.
        flatness: φ. The larger it is, the wider is the plateau.

    Returns:
        c_0, and then half of each further c_k, as `GramSeries` takes them.
    """
    steps = np.arange(order + 1)
    extrema = np.round(-np.cos(np.pi * steps / order), 3)
    targets = np.round((1 - np.sign(extrema) * np.abs(extrema) ** flatness) / 2, 3)
    roots = -np.cos(np.pi * (steps + 0.5) / (order + 1))
    return (targets @ np.polynomial.chebyshev.chebvander(roots, order) / (order + 1)).tolist()
