"""The bases of sources that give each item a vector, and score a history by inner products."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.profiles import Columns
from recbole_siurec.errors import InputError
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.inference.scorers.reasons import strongest_reasons
from recbole_siurec.models.auto.sources.base import (
    LAST_POSITION,
    CandidateList,
    CandidateSource,
    Items,
    SourceArrays,
)
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

logger = logging.getLogger(__name__)


class VectorSource(CandidateSource):
    """A source whose knowledge is a vector for each item.

    A subclass supplies `fit_vectors`. Only the items' vectors are stored, with a linear map from a
    history to its user's vector, so the source serves users whom it has never seen.

    It is named and served as a `NeighbourSource` is, and may have the same optional members.

    Attributes:
        list_position: The `CandidateList.position` of its list.
        compares_items: Whether its cosines serve for similar items, diversity and explanations.
    """

    is_slow = True
    needs_many_users = True
    degree_features = ("length",)
    list_position = LAST_POSITION
    compares_items = True

    def fit_vectors(self, past: Past) -> tuple[ArrayLike, ArrayLike]:
        """Learn the vectors. This is called once in a training, with its oldest past.

        Args:
            past: The events to learn from.

        Returns:
            The vectors of users and of items, shaped (n_users, width) and (n_items, width), whose
            inner products are scores. An item with a vector of zeros is never listed.
        """
        raise NotImplementedError

    def fit_tables(self, past: Past) -> dict[str, FoldIn]:
        """Return the tables to store for this `past`, one of them under the source's name."""
        users, items = (np.array(table, np.float32) for table in self.fit_vectors(past))
        n_users, n_items = past.shape
        width = items.shape[-1] if items.ndim else 0
        if not width or users.shape != (n_users, width) or items.shape != (n_items, width):
            raise InputError(
                f"{self.name}.fit_vectors must return tables shaped ({n_users}, width) and "
                f"({n_items}, width), and not {users.shape} and {items.shape}."
            )
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise InputError(f"{self.name}.fit_vectors returned a value that is not finite.")
        items[0] = 0
        return {self.name: FoldIn.fit(users, items, past.pairs)}

    @override
    def fit(self, past: Past) -> SourceArrays:
        # Training anew for each period would take too long. Vectors of the oldest past know
        # nothing of any period that the ranker learns from.
        if self.name not in past.memory.vectors:
            logger.debug("Making the source %s", self.name)
            past.memory.vectors |= self.fit_tables(past)
        tables = {key: table for key, table in past.memory.vectors.items() if self.owns(key)}
        return SourceArrays(vectors=tables)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        embedding = batch.state.embeddings[self.name]
        count = batch.context.n_candidates
        items = embedding.top_items(batch.profiles.owned, batch.excluded, count)
        return [CandidateList(self.name, items, self.list_position)]

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        embedding = batch.state.embeddings[self.name]
        columns = embedding.history_features(batch.profiles.owned, items)
        # Vectors that are periods old must not let the ranker tell single items apart.
        if not batch.context.period:
            columns |= embedding.item_by_item_features(batch.profiles.owned, items)
        return columns

    @override
    def similarity(self, state: "SourceState", items: Items) -> Floats | None:
        if not self.compares_items:
            return None
        unit_vectors = state.embeddings[self.name].unit_vectors
        return (unit_vectors[items] @ unit_vectors.T).clip(0, 1)

    @override
    def item_rows(self, state: "SourceState") -> sp.csr_array | None:
        if not self.compares_items:
            return None
        return sp.csr_array(state.embeddings[self.name].unit_vectors)

    @override
    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        if not self.compares_items:
            return super().explain(batch, picks)
        unit_vectors = batch.state.embeddings[self.name].unit_vectors
        history = batch.profiles.pair_items
        picked = unit_vectors[picks].T

        def attributions(rows: slice) -> Floats:
            return batch.explanation_weights[rows] * (unit_vectors[history[rows]] @ picked)

        return strongest_reasons(history, len(picks), attributions, len(picked))


class BuiltinVectorSource(VectorSource):
    """A built-in source of vectors. It leaves comparing items to the links, which are newer."""

    min_gain: float | None = 0.0
    list_position = 60
    feature_position = 20
    compares_items = False


class BriefModelSource(BuiltinVectorSource):
    """The vectors of one of the package's models, trained briefly and without validation.

    Attributes:
        model_name: The model.
    """

    model_name: str

    def model_settings(self, past: Past) -> dict[str, Any]:
        """Return the settings under which the model is trained on this `past`."""
        raise NotImplementedError

    @override
    def fit_vectors(self, past: Past) -> tuple[Floats, Floats]:
        from recbole_siurec.models.auto.inner_models import InnerModel

        inner_model = InnerModel(self.model_name, self.model_settings(past), past)
        inner_model.fit()
        return inner_model.vectors()
