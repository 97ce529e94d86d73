"""A run's scores in NumPy, behind the interface `base.Scorer`.

A run stores the arrays that give its model's scores, with a `kind` that names their scorer. The
scorer of inner products is here, and any other lies in its model's folder.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from recbole_siurec.inference.scorers.base import Scorer

VECTORS_KIND = "vectors"  # for any model whose scores are the inner products of its vectors
RANKER_KIND = "engine"  # for a model with the ability `has_ranker`
SEQUENCE_KIND = "sequence"
NEXT_ITEM_KIND = "next_item"

# The kinds are a part of the stored format. A run folder can name these classes and no others.
_SCORERS = {
    VECTORS_KIND: "recbole_siurec.inference.scorers.vectors:VectorScorer",
    "item_item": "recbole_siurec.models.normease.scorer:ItemScorer",
    "blend": "recbole_siurec.models.siurec.plus_scorer:BlendScorer",
    SEQUENCE_KIND: "recbole_siurec.models.sequential.scorer:SequenceScorer",
    RANKER_KIND: "recbole_siurec.models.auto.scorer:AutoScorer",
    NEXT_ITEM_KIND: "recbole_siurec.models.auto.next_item.scorer:NextItemScorer",
}


def find_scorer_class(arrays: Mapping[str, Any]) -> type[Scorer]:
    """Import and return the class that scores from `arrays`, which name it under `kind`."""
    return resolve_name(_SCORERS[arrays["kind"]])
