"""What a model needs and what it can do. Shared code asks for these, never for a model's name."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Abilities:
    """What a model declares as its class attribute `abilities`.

    Attributes:
        has_vectors: `vectors()` returns a table of users and a table of items.
        scores_histories: `score_histories()` scores any list of items, also a new user's.
        reads_events: It learns from repeats, weights and the catalogue, and not only from pairs.
        has_ranker: It orders candidates with a ranker, which `update` carries over.
        needs_order: It scores a sequence of items, and not a user.
        learns_every_step: It learns from all steps of a sequence in one pass, so its batches hold
            whole sequences, and not a row for every prefix.
        needs_features: It scores a row of features, as a click-through model does.
        needs_knowledge_graph: It also learns from triples.
    """

    has_vectors: bool = False
    scores_histories: bool = False
    reads_events: bool = False
    has_ranker: bool = False
    needs_order: bool = False
    learns_every_step: bool = False
    needs_features: bool = False
    needs_knowledge_graph: bool = False

    @property
    def learns_from_pairs(self) -> bool:
        """Whether it learns from user-item pairs, with no need of their order or of features."""
        return not (self.needs_order or self.needs_features)

    def with_family(self, family: str) -> "Abilities":
        """Return these abilities, with what a RecBole base class says through its `type`.

        Args:
            family: RecBole's kind of model: general, knowledge, sequential or context.
        """
        return replace(
            self,
            needs_order=self.needs_order or family == "sequential",
            needs_features=self.needs_features or family == "context",
            needs_knowledge_graph=self.needs_knowledge_graph or family == "knowledge",
        )
