"""A knowledge graph laid out for CompGCN."""

import numpy as np
import torch
from torch import Tensor, nn

from recbole_siurec.kernels.csr import Ids, Sparse, Weights


class EdgeGroups(nn.Module):
    """One direction's edges, grouped by relation and, in each, by the end with fewer entities.

    Composition is linear in the entity, so a group is composed once. `gather` gives each group's
    entity vector. W is applied to the groups, or to their sums at the targets (`merge`) if those
    are fewer, and `spread` adds the result to the entities.
    """

    relations: Tensor

    def __init__(
        self, sources: Ids, relations: Ids, targets: Ids, weights: Weights, n: int
    ) -> None:
        super().__init__()
        n_sources, n_targets = (
            np.bincount(np.unique(relations * n + end) // n) for end in (sources, targets)
        )
        shares_source = (n_sources <= n_targets)[relations]
        keys, group, sizes = np.unique(
            relations * n + np.where(shares_source, sources, targets),
            return_inverse=True,
            return_counts=True,
        )
        self.register_buffer("relations", torch.from_numpy(keys // n), persistent=False)
        # An edge's weight goes to the end that is its own. At the shared end, a group adds up to 1.
        count, share = len(keys), 1 / sizes[group]
        self.gather = Sparse(np.where(shares_source, share, weights), group, sources, (count, n))
        weights = np.where(shares_source, weights, share)
        distinct, place = np.unique(targets, return_inverse=True)
        self.merge: Sparse | None = None
        if len(distinct) < count:
            self.merge = Sparse(weights, place, group, (len(distinct), count))
            count = len(distinct)
            weights, targets, group = np.ones(count), distinct, np.arange(count)
        self.spread = Sparse(weights, targets, group, (n, count))


class RelationGraph(nn.Module):
    """Triples (ids from 0), their reverses under relations R to 2R-1, and self-loops under 2R."""

    triples: Tensor
    degrees: Tensor

    def __init__(
        self, heads: Ids, relations: Ids, tails: Ids, n_entities: int, n_relations: int
    ) -> None:
        super().__init__()
        self.n_relations = n_relations
        degrees = 1.0 + np.bincount(np.concatenate([heads, tails]), minlength=n_entities)
        self.register_buffer(
            "triples", torch.tensor(np.stack([heads, relations, tails])), persistent=False
        )
        self.register_buffer("degrees", torch.tensor(degrees).float(), persistent=False)
        weights, nodes = (degrees[heads] * degrees[tails]) ** -0.5, np.arange(n_entities)
        self.outward = EdgeGroups(heads, relations, tails, weights, n_entities)
        self.inward = EdgeGroups(tails, relations + n_relations, heads, weights, n_entities)
        # An added relation leaves the sum over entities, so those edges group by node alone.
        self.plain_outward = EdgeGroups(heads, 0 * relations, tails, weights, n_entities)
        self.plain_inward = EdgeGroups(tails, 0 * relations, heads, weights, n_entities)
        self.relation_weights = Sparse(
            np.tile(weights, 2),
            np.concatenate([tails, heads]),
            np.concatenate([relations, relations + n_relations]),
            (n_entities, 2 * n_relations),
        )
        self.loops = Sparse(1 / degrees, nodes, nodes, (n_entities, n_entities))
