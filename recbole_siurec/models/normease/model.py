"""NormEASE: a linear item-item model with a closed form, so nothing is trained."""

from collections.abc import Hashable
from dataclasses import asdict, astuple, fields
from typing import Any, TypeAlias

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.plugin import BYTES_PER_INTERACTION
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.models.normease.settings import NormEASESettings
from recbole_siurec.models.normease.solver import (
    EaseSolver,
    ItemSettings,
    solves_densely,
    weight_by_recency,
)
from recbole_siurec.models.normease.sparse_solver import compute_sparse_weights, count_neighbours
from recbole_siurec.nn.spectrum import BLOCK_WIDTH

# Where an empty setting starts. That of item_l2 follows from the data.
_TYPICAL_SETTINGS = {"user_power": 0.5, "item_dropout": 0.3, "item_power": 0.1, "half_life": 0.0}
_BYTES_PER_KEPT_WEIGHT = 24
_BYTES_PER_FLOAT = 4


class NormEASE(HistoryRecommender):
    """EASE (Steck, WWW 2019), with the degree normalisation of DAN (Park et al., SIGIR 2025).

    With R the training pairs, D_U and D_I the degrees, and n_i the degree of item i:

        P = (Rᵀ D_U^−b R + diag(λ + n_i p / (1 − p)))⁻¹
        W = D_I^a (I − P diag(1 / P_jj)) D_I^−a

    A history r scores r W, where an item in r weighs 0.05 + 2^(−age / half_life), and its age
    counts the user's later interactions.

    Empty settings are chosen on validation, one at a time, and `half_life` only for a split by
    time. Without validation data they keep typical values.

    P is held densely for up to 16,384 items if that is the faster way, and solving then takes about
    12 bytes × items². Otherwise it is applied as a Chebyshev polynomial, in memory that is linear
    in the data, and its diagonal is estimated from 512 fixed probe vectors. Trials solve that
    polynomial only roughly. The run stores the inverse or the diagonal, so loading computes neither
    again.

    A list from the polynomial reads all training pairs several times. So by default, for up to
    50,000 items, the model solves once for every item and keeps the 512 largest weights of each.
    That takes 4 kB an item, and time that grows with the items times the pairs. An item to which no
    weight leads from a history then scores 0. `--item_neighbours='~'` keeps the exact model.

    Attributes:
        solver: Computes P and the scores.
        start_settings: The user's settings, with typical values for those left empty. The trainer
            searches from here.
        item_state: The fields of `item_settings` as a buffer, so that checkpoints hold them.
    """

    Settings: TypeAlias = NormEASESettings
    settings: NormEASESettings
    search_space = """
        item_l2 choice [10, 30, 100, 300, 1000]
        user_power choice [0, 0.5]
    """
    trainer = "recbole_siurec.models.normease.trainer:NormEASETrainer"
    item_state: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.solver = EaseSolver(self.histories, self.settings.item_solver)
        names = {field.name for field in fields(ItemSettings)}
        values = _TYPICAL_SETTINGS | self.settings.model_dump(include=names, exclude_none=True)
        values.setdefault("item_l2", self.solver.typical_l2(values["user_power"]))
        self.start_settings = ItemSettings(**values)
        state = torch.tensor(astuple(self.start_settings), dtype=torch.float64)
        self.register_buffer("item_state", state)

    @classmethod
    @override
    def memory(cls, config: Config, dataset: Dataset, batch_size: int) -> int:
        n_items = dataset.item_num
        is_dense = solves_densely(config["item_solver"], dataset.user_num, n_items, len(dataset))
        # A dense solve holds the matrix, its factor and its inverse.
        n_floats = 3 * n_items * n_items if is_dense else 8 * n_items * BLOCK_WIDTH
        n_neighbours = count_neighbours(config["item_neighbours"], is_dense, n_items)
        n_kept_weights = n_items * min(n_items, n_neighbours or 0)
        return (
            BYTES_PER_INTERACTION * len(dataset)
            + _BYTES_PER_KEPT_WEIGHT * n_kept_weights
            + _BYTES_PER_FLOAT * n_floats
        )

    @property
    def item_settings(self) -> ItemSettings:
        """The values in use, whether given, typical or chosen."""
        return ItemSettings(*self.item_state.tolist())

    def use_item_settings(self, settings: ItemSettings) -> None:
        """Score with these settings from here on. The model is fitted again when it is needed."""
        self.item_state.copy_(self.item_state.new_tensor(astuple(settings)))
        self._fitted = None

    @property
    def is_trial(self) -> bool:
        """Whether settings are being compared. W is then solved roughly, and is not cut down."""
        return self.solver.is_rough

    @is_trial.setter
    def is_trial(self, is_trial: bool) -> None:
        self.solver.is_rough = is_trial
        self._fitted = None

    @property
    @override
    def ranking_key(self) -> Hashable:
        if self.is_trial or is_custom(type(self)):
            return None
        return self.item_settings

    @override
    def fit(self) -> dict[str, Any]:
        device = self.place.device
        n_neighbours = count_neighbours(
            self.settings.item_neighbours, self.solver.is_dense, self.n_items
        )
        if not n_neighbours or self.is_trial:
            return self.solver.fit(self.kernels, device, self.item_settings)
        weights = compute_sparse_weights(
            self.solver, self.kernels, device, self.item_settings, n_neighbours
        )
        return {"weights": weights}

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        """Return r W for each row r of `histories`, shaped (histories, n_items)."""
        device = self.place.device
        settings = self.item_settings
        if "weights" not in self.fitted:
            return self.solver.scores(self.kernels, device, settings, histories, self.fitted)
        rows = weight_by_recency(histories, settings.half_life).astype("float32")
        return torch.from_numpy((rows @ self.fitted["weights"]).toarray()).to(device)

    @override
    def scoring_arrays(self) -> dict[str, Any]:
        settings = self.item_settings
        arrays = {"kind": "item_item", "half_life": settings.half_life}
        if "weights" in self.fitted:
            return arrays | {"factors": [self.fitted["weights"]]}
        device = self.place.device
        return arrays | self.solver.scoring_arrays(self.kernels, device, settings, self.fitted)

    @override
    def summary(self) -> dict[str, Any]:
        return {"chosen": asdict(self.item_settings)}
