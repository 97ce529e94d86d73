"""A catalogue as a knowledge graph: each column is a relation, and each token an entity."""

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.catalog.tokens import column_tokens
from recbole_siurec.data.knowledge import CATALOG_PREFIX, Knowledge
from recbole_siurec.errors import InputError


def with_catalog(graph: Knowledge | None, catalog: Catalog, settings: DataSettings) -> Knowledge:
    links = {item: f"{CATALOG_PREFIX}item:{item}" for item in catalog.id_list} | (
        graph.links if graph else {}
    )
    heads = np.array([links[item] for item in catalog.id_list], object)
    frames = [graph.triples] if graph else []
    for name in catalog.used:
        tokens, names = column_tokens(catalog, name)
        rows, columns = tokens.nonzero()
        triples = {
            settings.HEAD_ENTITY_ID_FIELD: heads[rows],
            settings.RELATION_ID_FIELD: CATALOG_PREFIX + name,
            settings.TAIL_ENTITY_ID_FIELD: (f"{CATALOG_PREFIX}{name}=" + names)[columns],
        }
        frames += [pd.DataFrame(triples)] if len(rows) else []
    if not frames:
        raise InputError("catalog: no two items share a word or a value, so it gives no graph.")
    return Knowledge(pd.concat(frames, ignore_index=True), links)
