"""RecBole's data sets over this package's reader. Its filters and splits keep their meaning.

RecBole's `Dataset` builds itself in steps, and each module here replaces some of them:

- `loading.py` takes the rows from `recbole_siurec.data`, and numbers the ids.
- `filtering.py` applies `rm_dup_inter`, `val_interval` and the limits on counts.
- `splitting.py` cuts the rows into train, valid and test.
- `sequences.py` gives a sequential model its lists after that split, out of `pasts.py`.

`classes.py` puts the steps together, adds the knowledge graph, and picks the class for a model.
`storing.py` turns the splits into the arrays of a run folder, and back.
"""

from recbole_siurec.recbole_adapter.dataset.classes import (
    ReadDataset,
    ReadKnowledgeDataset,
    dataset_class,
)
from recbole_siurec.recbole_adapter.dataset.splitting import extract_events

__all__ = ["ReadDataset", "ReadKnowledgeDataset", "dataset_class", "extract_events"]
