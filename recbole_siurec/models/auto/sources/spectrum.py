"""The source `spectrum`: ChebyCF's ideal low-pass filter, at several ranks."""

import numpy as np
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch
from recbole_siurec.models.auto.sources.vectors import BuiltinVectorSource

_RANK = 256
_LOWER_RANKS = {"first_16": 16, "first_64": 64}  # these give features, and no lists
_SOLVER_ROUNDS = 3
_POPULARITY_POWER = 0.4


class SpectrumSource(BuiltinVectorSource):
    """Projects a history onto the leading singular vectors of the normalised pairs."""

    name = "spectrum"
    description = "the broad patterns of who takes what"

    @override
    def is_default(self, log: LogTraits) -> bool:
        return not log.is_split_by_date

    @override
    def fit_tables(self, past: Past) -> dict[str, FoldIn]:
        from recbole_siurec.nn.spectrum import leading_vectors

        model = past.model
        _, vectors = leading_vectors(
            model.kernels, normalised(past.pairs), _RANK, model.place.device, _SOLVER_ROUNDS
        )
        degrees = past.pairs.sum(0).astype(np.float32)[:, None]
        basis = vectors.numpy(force=True) * (degrees > 0)
        scale = degrees.clip(1) ** _POPULARITY_POWER
        ranks = {f"{self.name}.{band}": rank for band, rank in _LOWER_RANKS.items()}
        ranks[self.name] = _RANK
        return {
            key: FoldIn(basis[:, :rank] * scale, basis[:, :rank] / scale, None)
            for key, rank in ranks.items()
        }

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        columns = {}
        for band in _LOWER_RANKS:
            embedding = batch.state.embeddings[f"{self.name}.{band}"]
            for name, column in embedding.history_features(batch.profiles.owned, items).items():
                columns[f"{band}.{name}"] = column
        return columns | super().features(batch, items)
