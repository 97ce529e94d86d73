"""A run's scores in NumPy. Each model's folder has the scorer for the arrays that it stores."""

from collections.abc import Callable
from pkgutil import resolve_name

from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import Scorer

# The scorer for each `kind` of arrays in a run folder. The kinds are part of the stored format.
_SCORERS = {
    "vectors": "recbole_siurec.inference.scorers.vectors:VectorScorer",
    "item_item": "recbole_siurec.models.normease.scorer:ItemScorer",
    "blend": "recbole_siurec.models.siurec.plus_scorer:BlendScorer",
    "engine": "recbole_siurec.models.auto.scorer:EngineScorer",
}


def scorer_for(pack: ServingArrays, by_model: Callable[[], Scorer]) -> Scorer:
    """`by_model` gives the one that asks torch's model, for a run without such arrays."""
    if not pack.model:
        return by_model()
    return resolve_name(_SCORERS[pack.model["kind"]])(pack)
