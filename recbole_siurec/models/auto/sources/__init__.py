"""The sources of `Auto`'s candidates and features.

To add one, write a subclass of `base.CandidateSource` in a file of its own, and list it below.
`neighbours.py` and `vectors.py` have base classes for the two usual sorts. Serving imports every
source, so a file may import torch only inside the methods that fit.
"""

from recbole_siurec.models.auto.sources.als import AlsSource
from recbole_siurec.models.auto.sources.attributes import AttributesSource
from recbole_siurec.models.auto.sources.base import CandidateSource
from recbole_siurec.models.auto.sources.catalog import CatalogSource
from recbole_siurec.models.auto.sources.catalog_vectors import CatalogVectorsSource
from recbole_siurec.models.auto.sources.exposure import ExposureSource
from recbole_siurec.models.auto.sources.fixed import BuyAgain, Popularity, UserActivity
from recbole_siurec.models.auto.sources.graph import GraphSource
from recbole_siurec.models.auto.sources.item_item import ItemItemSource
from recbole_siurec.models.auto.sources.neighbours import NeighbourSource
from recbole_siurec.models.auto.sources.repeats import RepeatsSource
from recbole_siurec.models.auto.sources.short_trends import ShortTrendsSource
from recbole_siurec.models.auto.sources.softmax import SoftmaxSource
from recbole_siurec.models.auto.sources.spectrum import SpectrumSource
from recbole_siurec.models.auto.sources.tastes import TastesSource
from recbole_siurec.models.auto.sources.transitions import TransitionsSource
from recbole_siurec.models.auto.sources.trends import TrendsSource
from recbole_siurec.models.auto.sources.vectors import VectorSource

# They are fitted, reported, and asked for similar items and explanations in this order.
_SOURCE_CLASSES: tuple[type[CandidateSource], ...] = (
    ItemItemSource,
    GraphSource,
    SoftmaxSource,
    AlsSource,
    SpectrumSource,
    TrendsSource,
    ShortTrendsSource,
    ExposureSource,
    TransitionsSource,
    RepeatsSource,
    CatalogSource,
    TastesSource,
    CatalogVectorsSource,
    AttributesSource,
)

BUILTIN_SOURCES = {source_cls.name: source_cls() for source_cls in _SOURCE_CLASSES}
FIXED_SOURCES = (Popularity(), UserActivity(), BuyAgain())  # every `Auto` has these


def serving_source(name: str, has_vectors: bool) -> CandidateSource:
    """Return the source that reads the stored arrays of the source with this name.

    A model or a user's source has stored vectors or links, which their base class can read. That is
    why a run is served without their code.

    Args:
        name: The source's name in the run.
        has_vectors: Whether the run holds vectors under that name.
    """
    if name in BUILTIN_SOURCES:
        return BUILTIN_SOURCES[name]
    source = VectorSource() if has_vectors else NeighbourSource()
    source.name = name
    return source
