"""The splits of a data set as the plain arrays that a run stores, and back."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import Events
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.data.users.table import UserTable
from recbole_siurec.recbole_adapter.dataset.classes import ReadDataset, dataset_class
from recbole_siurec.recbole_adapter.patches.empty_dataset import create_empty_dataset
from recbole_siurec.storage.run_data import SPLITS, ArrayTable, FieldDescription, RunData


def splits_to_run_data(splits: Mapping[str, ReadDataset]) -> RunData:
    """Return the `splits`, given by name, as arrays. Those share the tensors' memory."""
    dataset = splits["train"]  # all splits have the same ids and side tables
    side_tables = {
        name.removesuffix("_feat"): _to_arrays(getattr(dataset, name))
        for name in dataset.feat_name_list[1:]
    }
    events = {
        name: split.events.to_stored() for name, split in splits.items() if split.events is not None
    }
    return RunData(
        columns={field: _describe_field(dataset, field) for field in dataset.field2type},
        ids=dataset.field2id_token,
        splits={name: _to_arrays(split.inter_feat) for name, split in splits.items()},
        tables=side_tables,
        links=getattr(dataset, "item2entity", {}),
        preloaded=dataset._preloaded_weight,
        rejected=_store_rejected(dataset),
        source_heads=dataset.source_heads,
        events=events,
        timeline=dataset.timeline.to_stored() if dataset.timeline else {},
        catalog=dataset.catalog.to_stored() if dataset.catalog else {},
        user_table=dataset.user_table.to_stored() if dataset.user_table else {},
        reading=dataset.reading.to_stored() if dataset.reading else {},
        log=dataset.log or {},
        forgotten=dataset.forgotten or {},
    )


def splits_from_run_data(config: Config, data: RunData) -> dict[str, ReadDataset]:
    """Return the splits that `data` holds, by name, for RecBole's `config`. Nothing is filtered."""
    dataset = create_empty_dataset(dataset_class(config), config, partial(_declare_fields, data))
    for name, table in data.tables.items():
        setattr(dataset, f"{name}_feat", _to_tensors(table))
    dataset.feat_name_list = [f"{name}_feat" for name in ("inter", *data.tables)]
    dataset._preloaded_weight = data.preloaded
    if "kg" in data.tables:
        dataset.item2entity = data.links
        dataset.entity2item = {entity: item for item, entity in data.links.items()}
    if data.rejected:
        user_rows, items = data.rejected["items"].nonzero()
        dataset.rejected = (data.rejected["users"][user_rows], data.ids[dataset.iid_field][items])
    dataset.source_heads = data.source_heads
    dataset.timeline = Timeline.from_stored(data.timeline) if data.timeline else None
    dataset.catalog = Catalog.from_stored(data.catalog) if data.catalog else None
    dataset.user_table = UserTable.from_stored(data.user_table) if data.user_table else None
    dataset.reading = Reading.from_stored(data.reading)
    dataset.log = data.log
    dataset.forgotten = data.forgotten

    splits = {name: dataset.copy(_to_tensors(data.splits[name])) for name in SPLITS}
    for name, events in data.events.items():
        splits[name].events = Events.from_stored(events)
    return splits


def _to_arrays(table: Interaction) -> ArrayTable:
    return {field: values.numpy() for field, values in table.interaction.items()}


def _to_tensors(table: ArrayTable) -> Interaction:
    return Interaction({field: torch.tensor(values) for field, values in table.items()})


def _describe_field(dataset: ReadDataset, field: str) -> FieldDescription:
    source = dataset.field2source[field]  # an additional file's source is its suffix
    return FieldDescription(
        type=dataset.field2type[field].name.lower(),
        source=source if isinstance(source, str) else source.name.lower(),
        length=dataset.field2seqlen[field],
        buckets=dataset.field2bucketnum.get(field),
    )


def _declare_fields(data: RunData, dataset: ReadDataset) -> None:
    """Give a data set the stored fields, and the numbering of their ids."""
    for field, column in data.columns.items():
        source = FeatureSource.__members__.get(column["source"].upper(), column["source"])
        dataset.set_field_property(field, FeatureType(column["type"]), source, column["length"])
        if column["buckets"] is not None:
            dataset.field2bucketnum[field] = column["buckets"]
    for field, ids in data.ids.items():
        dataset.field2id_token[field] = ids
        dataset.field2token_id[field] = {token: index for index, token in enumerate(ids.tolist())}


def _store_rejected(dataset: ReadDataset) -> dict[str, Any]:
    """Return the rejected pairs of known items: the users' ids, and a sparse row for each.

    The filters may have left nothing of a user, who then has no index.
    """
    users, items = dataset.rejected
    item_indices = pd.Index(dataset.field2id_token[dataset.iid_field]).get_indexer(items)
    is_known = item_indices > 0
    if not is_known.any():
        return {}
    user_rows, user_ids = pd.factorize(users[is_known])
    matrix = pair_matrix(user_rows, item_indices[is_known], (len(user_ids), dataset.item_num))
    return {"users": np.asarray(user_ids, str), "items": matrix}
