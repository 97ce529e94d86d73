"""A run's scores in NumPy, for each kind of model. `scorer_for` picks the way once, at load."""

from collections.abc import Callable

from recbole_siurec.serving.pack import Pack
from recbole_siurec.serving.scorers.base import Scorer
from recbole_siurec.serving.scorers.engine import EngineScorer
from recbole_siurec.serving.scorers.item_item import BlendScorer, ItemScorer
from recbole_siurec.serving.scorers.vectors import VectorScorer

_KINDS: dict[str, Callable[[Pack], Scorer]] = {
    "vectors": VectorScorer,
    "item_item": ItemScorer,
    "blend": BlendScorer,
    "engine": EngineScorer,
}


def scorer_for(pack: Pack, by_model: Callable[[], Scorer]) -> Scorer:
    """`by_model` gives the one that asks torch's model, for a run without such arrays."""
    return _KINDS[pack.model["kind"]](pack) if pack.model else by_model()
