"""Hard negatives: a pair's negative is the highest scored of several random items.

From a good start, a random item is almost always ranked far below the user's own, and so teaches
nothing.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from recbole_siurec.base.batch import Batch
from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.kernels.reference import PAIRS_PER_GROUP


def with_all_items(model: GraphRecommender, batch: Batch) -> Batch:
    """Return a `batch` of this `model` with every item among its rows, as any can be a negative."""
    if batch.keeps_shapes:
        return batch
    nodes = batch.rows.nodes
    items = torch.arange(model.n_users, model.graph.n_nodes, device=nodes.device)
    rows = Rows.from_nodes(torch.cat([nodes, items]), model.graph.n_nodes)
    new_indices = rows.indices_of(nodes)
    users, positives, negatives = (new_indices.index_select(0, ids) for ids in batch.triples)
    return Batch(rows, users, positives, negatives)


def with_hardest_negatives(
    model: GraphRecommender, batch: Batch, output: Tensor, n_candidates: int
) -> Batch:
    """Return the batch with harder negatives, none of which its user has taken.

    Args:
        model: The model.
        batch: A result of `with_all_items`.
        output: The final vectors at its rows.
        n_candidates: Of how many items a negative is the hardest. The present one is among them.
    """
    n_rows = len(output)
    first_item = n_rows - model.n_items + 1  # The items are the last rows, the padding first.
    shape = (math.ceil(batch.size / PAIRS_PER_GROUP), n_candidates - 1)
    candidates = torch.randint(first_item, n_rows, shape, device=output.device)
    negatives = model.kernels.hardest_negatives(
        model.graph, output, batch.rows, batch.users, batch.negatives, candidates
    )
    return replace(batch, negatives=negatives)
