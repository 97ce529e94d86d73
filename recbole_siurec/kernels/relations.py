"""A knowledge graph laid out for CompGCN."""

import numpy as np
import torch
from torch import Tensor, nn

from recbole_siurec.kernels.csr import Ids, Sparse, Weights


def _count_by_relation(entities: Ids, relations: Ids, n_entities: int) -> Ids:
    """Return the number of distinct entities that occur with each relation."""
    distinct_pairs = np.unique(relations * n_entities + entities)
    return np.bincount(distinct_pairs // n_entities)


class EdgeGroups(nn.Module):
    """The edges of one direction, in groups that share a relation and one end.

    Composition is linear in the entity, so a group is composed once for all its edges. Each
    relation is grouped by the end at which it has fewer entities.

    Attributes:
        relations: The relation of each group, in ascending order.
        gather: Takes the entities' table to one entity vector for each group.
        merge: Adds up the groups' messages at their distinct targets, so that the layer's matrix
            is applied to fewer rows. It is `None` unless there are fewer targets than groups.
        spread: Adds the resulting rows to the entities.
    """

    relations: Tensor

    def __init__(
        self, sources: Ids, relations: Ids, targets: Ids, weights: Weights, n_entities: int
    ) -> None:
        """Group the edges.

        Args:
            sources: The entity that sends along each edge.
            relations: The relation of each edge.
            targets: The entity that receives along each edge.
            weights: The factor on each edge's message.
            n_entities: The number of entities.
        """
        super().__init__()
        n_sources = _count_by_relation(sources, relations, n_entities)
        n_targets = _count_by_relation(targets, relations, n_entities)
        shares_source = (n_sources <= n_targets)[relations]
        shared_ends = np.where(shares_source, sources, targets)
        keys, groups, sizes = np.unique(
            relations * n_entities + shared_ends, return_inverse=True, return_counts=True
        )
        n_groups = len(keys)
        self.register_buffer("relations", torch.from_numpy(keys // n_entities), persistent=False)

        # An edge's weight goes to its unshared end. At the shared end, a group adds up to 1.
        equal_shares = 1 / sizes[groups]
        source_weights = np.where(shares_source, equal_shares, weights)
        target_weights = np.where(shares_source, weights, equal_shares)
        self.gather = Sparse(source_weights, groups, sources, (n_groups, n_entities))

        distinct_targets, target_idx = np.unique(targets, return_inverse=True)
        n_merged = len(distinct_targets)
        self.merge: Sparse | None = None
        if n_merged < n_groups:
            self.merge = Sparse(target_weights, target_idx, groups, (n_merged, n_groups))
            self.spread = Sparse(
                np.ones(n_merged), distinct_targets, np.arange(n_merged), (n_entities, n_merged)
            )
        else:
            self.spread = Sparse(target_weights, targets, groups, (n_entities, n_groups))


class RelationGraph(nn.Module):
    """The triples, their reverses, and a self-loop at each entity.

    With R relations, the reverses have the relations R to 2R - 1, and the self-loops have 2R.

    Attributes:
        n_relations: R.
        triples: The heads, the relations and the tails, shaped (3, triples).
        degrees: The number of edges at each entity, its self-loop included.
        outward: The edges from heads to tails.
        inward: The edges from tails to heads.
        additive_outward: The outward edges, grouped by entity alone. A relation that is added or
            subtracted can be taken out of the sum over entities.
        additive_inward: The same for the inward edges.
        relation_weights: What is taken out: the total weight with which each relation reaches
            each entity, shaped (entities, 2R).
        loops: The diagonal matrix of the self-loops' weights.
    """

    triples: Tensor
    degrees: Tensor

    def __init__(
        self, heads: Ids, relations: Ids, tails: Ids, n_entities: int, n_relations: int
    ) -> None:
        """Lay out the triples, whose ids count from 0.

        Args:
            heads: The head entity of each triple.
            relations: The relation of each triple.
            tails: The tail entity of each triple.
            n_entities: The number of entities.
            n_relations: The number of relations, without reverses and self-loops.
        """
        super().__init__()
        self.n_relations = n_relations
        triples = np.stack([heads, relations, tails])
        degrees = 1.0 + np.bincount(np.concatenate([heads, tails]), minlength=n_entities)
        self.register_buffer("triples", torch.tensor(triples), persistent=False)
        self.register_buffer("degrees", torch.tensor(degrees).float(), persistent=False)

        weights = (degrees[heads] * degrees[tails]) ** -0.5
        reversed_relations = relations + n_relations
        self.outward = EdgeGroups(heads, relations, tails, weights, n_entities)
        self.inward = EdgeGroups(tails, reversed_relations, heads, weights, n_entities)

        same_relation = np.zeros_like(relations)
        self.additive_outward = EdgeGroups(heads, same_relation, tails, weights, n_entities)
        self.additive_inward = EdgeGroups(tails, same_relation, heads, weights, n_entities)
        self.relation_weights = Sparse(
            values=np.tile(weights, 2),
            rows=np.concatenate([tails, heads]),
            columns=np.concatenate([relations, reversed_relations]),
            shape=(n_entities, 2 * n_relations),
        )

        entities = np.arange(n_entities)
        self.loops = Sparse(1 / degrees, entities, entities, (n_entities, n_entities))
