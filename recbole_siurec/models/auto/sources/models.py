"""Sources that stand on any model with vectors or history scores, the package's or a user's."""

from typing import TYPE_CHECKING

import scipy.sparse as sp
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.neighbours import NeighbourSource
from recbole_siurec.models.auto.sources.vectors import VectorSource

if TYPE_CHECKING:
    from recbole_siurec.config.registry import Model


class ModelVectors(VectorSource):
    """The vectors of a model, trained under its own defaults.

    Attributes:
        model: The model's name or its class.
    """

    def __init__(self, name: str, model: "Model") -> None:
        self.name = name
        self.description = f"{name}'s vectors"
        self.model = model

    @override
    def fit_vectors(self, past: Past) -> tuple[Floats, Floats]:
        from recbole_siurec.models.auto.inner_models import train_with_defaults

        return train_with_defaults(self.model, past).vectors()


class ModelNeighbours(NeighbourSource):
    """A model's scores for each history of a single item, which serve as that item's links.

    For a model that is linear in the history, these are its own weights.

    Attributes:
        model: The model's name or its class.
    """

    is_slow = True

    def __init__(self, name: str, model: "Model") -> None:
        self.name = name
        self.description = f"the items that {name} scores highest after each item"
        self.model = model

    @override
    def fit_links(self, past: Past) -> sp.csr_array:
        from recbole_siurec.models.auto.inner_models import train_with_defaults

        inner_model = train_with_defaults(self.model, past)
        return inner_model.neighbours(past.active_items, past.model.settings.item_neighbours)
