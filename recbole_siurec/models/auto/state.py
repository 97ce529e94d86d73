"""All that the sources know at one moment. It is made from earlier events alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto.context import LogContext
from recbole_siurec.models.auto.embedding import Embedding, read_stored_vectors, vectors_to_stored
from recbole_siurec.models.auto.sources import FIXED_SOURCES, serving_source
from recbole_siurec.models.auto.sources.base import CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past


@dataclass(frozen=True)
class SourceState:
    """The `SourceArrays` of all sources together. A source finds its own by their keys.

    Attributes:
        context: What holds at every moment.
        now: The time of the last event that the sources have seen.
        item_feature_names: The full name, `source.feature`, of each column of `item_features`.
        item_features: The features that are the same for every user, shaped (n_items, features).
        item_orders: The items on offer, best first, by each of the sources' `item_scores`.
        links: Sparse matrices from items, or from the catalogue's tokens, to items.
        content: The catalogue's tokens, if a source reads them.
        vectors: Tables of item vectors.
        tables: Any other dense arrays.
    """

    context: LogContext
    now: float
    item_feature_names: list[str]
    item_features: NDArray[np.float32]
    item_orders: dict[str, NDArray[np.int32]]
    links: dict[str, sp.csr_array]
    content: Content | None
    vectors: dict[str, FoldIn]
    tables: dict[str, NDArray[np.float32]]

    @classmethod
    def fit(cls, sources: Sequence[CandidateSource], past: Past) -> "SourceState":
        """Fit the sources, and those that every `Auto` has, one after another.

        Args:
            sources: Those that `past.context` names.
            past: The events to fit them to.
        """
        joined = SourceArrays()
        for source in (*FIXED_SOURCES, *sources):
            arrays = source.fit(past)
            for name, column in arrays.item_features.items():
                joined.item_features[f"{source.name}.{name}"] = column
            joined.item_scores |= arrays.item_scores
            joined.links |= arrays.links
            joined.vectors |= arrays.vectors
            joined.tables |= arrays.tables
            joined.content = arrays.content or joined.content
            if source.forecasts_sales:
                past.expected_sales = arrays.item_scores[source.name]

        # Any other item is known only from later events, and listing it would leak them.
        is_on_offer = past.sales > 0
        if joined.content:
            is_on_offer |= joined.content.listed
        orders = {name: best_first(scores) for name, scores in joined.item_scores.items()}
        return cls(
            context=past.context,
            now=past.now,
            item_feature_names=list(joined.item_features),
            item_features=np.column_stack(list(joined.item_features.values())).astype(np.float32),
            item_orders={name: order[is_on_offer[order]] for name, order in orders.items()},
            links=joined.links,
            content=joined.content,
            vectors=joined.vectors,
            tables=joined.tables,
        )

    @cached
    def sources(self) -> list[CandidateSource]:
        """The sources that read this state, the fixed ones first. None of them is a user's code."""
        chosen = [serving_source(name, name in self.vectors) for name in self.context.sources]
        return [*FIXED_SOURCES, *chosen]

    @cached
    def embeddings(self) -> dict[str, Embedding]:
        """Each of the `vectors`, with the tables that are derived from it once."""
        return {name: Embedding(fold_in) for name, fold_in in self.vectors.items()}

    def item_feature(self, name: str) -> NDArray[np.float32]:
        """Return each item's value of the feature with this full `name`."""
        return self.item_features[:, self.item_feature_names.index(name)]

    def with_trends(
        self, item_features: NDArray[np.float32], item_orders: dict[str, NDArray[np.int32]]
    ) -> "SourceState":
        """Return this state with other `item_features` and `item_orders`."""
        state = replace(self, item_features=item_features, item_orders=item_orders)
        vars(state)["embeddings"] = self.embeddings  # which take long to derive
        return state

    def with_sources(self, names: Collection[str]) -> "SourceState":
        """Return this state without the arrays of any chosen source that is not among `names`."""
        dropped = [
            source for source in self.sources[len(FIXED_SOURCES) :] if source.name not in names
        ]

        def is_kept(key: str) -> bool:
            return not any(source.owns(key) for source in dropped)

        columns = [n for n, name in enumerate(self.item_feature_names) if is_kept(name)]
        kept_names = tuple(name for name in self.context.sources if name in names)
        return replace(
            self,
            context=replace(self.context, sources=kept_names),
            item_feature_names=[self.item_feature_names[column] for column in columns],
            item_features=self.item_features.take(columns, axis=1),
            item_orders={key: order for key, order in self.item_orders.items() if is_kept(key)},
            links={key: matrix for key, matrix in self.links.items() if is_kept(key)},
            vectors={key: fold_in for key, fold_in in self.vectors.items() if is_kept(key)},
            tables={key: table for key, table in self.tables.items() if is_kept(key)},
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "setup": self.context.to_stored(),
            "now": self.now,
            "item_names": self.item_feature_names,
            "item_features": self.item_features,
            "sellers": self.item_orders,
            "links": self.links,
            "content": self.content.to_stored() if self.content else None,
            "vectors": vectors_to_stored(self.vectors),
            "tables": self.tables,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "SourceState":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            context=LogContext.from_stored(stored["setup"]),
            now=stored["now"],
            item_feature_names=stored["item_names"],
            item_features=stored["item_features"],
            item_orders=stored["sellers"],
            links=stored["links"],
            content=Content.from_stored(stored["content"]) if stored["content"] else None,
            vectors=read_stored_vectors(stored),
            tables=stored.get("tables", {}),
        )
