"""A run's knowledge graph, in the form that a new training reads."""

import pandas as pd

from recbole_siurec.data.knowledge import CATALOG_PREFIX, KnowledgeGraph
from recbole_siurec.inference.runs.run_arrays import RunArrays


def restore_knowledge_graph(run: RunArrays) -> KnowledgeGraph | None:
    """Return the triples of the files of `run`, without the catalogue's or RecBole's."""
    table = run.data.tables.get("kg")
    if table is None:
        return None
    settings = run.settings.data
    relation_field = settings.RELATION_ID_FIELD
    fields = (settings.HEAD_ENTITY_ID_FIELD, relation_field, settings.TAIL_ENTITY_ID_FIELD)
    n_triples = len(table[relation_field])
    if settings.kg_reverse_r:  # RecBole has appended the reverse of each
        n_triples //= 2
    triples = pd.DataFrame(
        {field: run.data.ids[field].astype(object)[table[field][:n_triples]] for field in fields}
    )
    is_from_catalog = triples[relation_field].str.startswith(CATALOG_PREFIX)
    triples = triples[~is_from_catalog].reset_index(drop=True)
    return KnowledgeGraph(triples, dict(run.data.links)) if len(triples) else None
