"""Serving's released helpers, with the tensors and the arguments that they had."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.auto import fold_in
from recbole_siurec.config.settings import Settings
from recbole_siurec.data.matrices import history_matrix
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.serving import requests, variety
from recbole_siurec.serving.ids import Ids, Places, Strings
from recbole_siurec.serving.pack import Names
from recbole_siurec.serving.packing import reader_values
from recbole_siurec.serving.records import Records


def similarity_features(vectors: Tensor, signs_matter: bool = True) -> Tensor:
    """Rows whose inner products are (1 + cos) / 2; or cos, where a row's sign means nothing."""
    unit = unit_rows(vectors.float())
    return torch.nn.functional.pad(unit, (0, 1), value=1) / 2**0.5 if signs_matter else unit


def scaled_quality(scores: Tensor) -> Tensor:
    return torch.tensor(variety.scaled_quality(scores.numpy(force=True)), device=scores.device)


def greedy_map(features: Tensor, quality: Tensor, count: int, diversity: float) -> Tensor:
    picks = variety.greedy_map(
        features.numpy(force=True), quality.numpy(force=True), count, diversity
    )
    return torch.tensor(picks, device=features.device)


def diversify(
    scores: Tensor, items: Tensor, features: Tensor, top: int, diversity: float
) -> tuple[Tensor, Tensor]:
    best, places, rows = (each.numpy(force=True) for each in (scores, items, features))
    best, places = variety.diversify(best, places, rows.__getitem__, top, diversity)
    return scores.new_tensor(best), items.new_tensor(places)


class FoldIn:
    def __init__(self, users: Tensor, items: Tensor, trained: sp.csr_array) -> None:
        own, table = (each.float().numpy(force=True) for each in (users, items))
        self._fitted = fold_in.FoldIn.fitted(own, table, trained)

    def __call__(self, histories: sp.csr_array) -> Tensor:
        return torch.from_numpy(self._fitted(histories))


def places_of(ids: Strings, known: Strings) -> Places:
    return Ids(**Ids.arrays(known)).places(ids)


def _names(known: Strings, settings: Settings) -> Names:
    ids, nobody = Ids(**Ids.arrays(known)), Records.of(np.zeros(0), 0, ())
    return Names(ids, ids, ids, nobody, {}, reader_values(settings, {}), "general", 0, None, [])


def read_users(users: Any, known: Strings, settings: Settings) -> Strings:
    return np.array(requests.listed_ids(users, "user", _names(known, settings)), object)


def read_history(
    history: Any,
    item_ids: Strings,
    settings: Settings,
    reader: Mapping[str, Any],
    of_baskets: bool = False,
) -> tuple[Strings, sp.csr_array]:
    names, warn = _names(item_ids, settings), logging.getLogger(__name__).warning
    found = requests.histories_of(
        {} if history is None else history, names, of_baskets, reader, warn
    )
    pairs = found.liked.pairs(1 + np.arange(len(found.people)))
    return np.array(found.people, object), history_matrix(
        *pairs, (len(found.people), len(item_ids))
    )
