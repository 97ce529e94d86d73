"""A catalogue as a knowledge graph: each column is a relation, and each token an entity."""

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.catalog.tokens import column_tokens
from recbole_siurec.data.knowledge import CATALOG_PREFIX, KnowledgeGraph
from recbole_siurec.errors import InputError


def add_catalog_triples(
    graph: KnowledgeGraph | None, catalog: Catalog, settings: DataSettings
) -> KnowledgeGraph:
    """Return a graph with a triple for each item and each of its tokens.

    Args:
        graph: The graph to add to, if there is one. An item that it links keeps its entity.
        catalog: The items.
        settings: The field names of the head, the relation and the tail.
    """
    links = {item: f"{CATALOG_PREFIX}item:{item}" for item in catalog.id_list}
    frames = []
    if graph:
        links |= graph.links
        frames.append(graph.triples)
    item_entities = np.array([links[item] for item in catalog.id_list], object)
    for name in catalog.used_columns:
        weights, tokens = column_tokens(catalog, name)
        item_rows, token_indices = weights.nonzero()
        if not len(item_rows):
            continue
        token_entities = f"{CATALOG_PREFIX}{name}=" + tokens
        triples = {
            settings.HEAD_ENTITY_ID_FIELD: item_entities[item_rows],
            settings.RELATION_ID_FIELD: CATALOG_PREFIX + name,
            settings.TAIL_ENTITY_ID_FIELD: token_entities[token_indices],
        }
        frames.append(pd.DataFrame(triples))
    if not frames:
        raise InputError("catalog: no two items share a word or a value, so it gives no graph.")
    return KnowledgeGraph(pd.concat(frames, ignore_index=True), links)
