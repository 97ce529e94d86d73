"""One of RecBole's data sets without any data, to be filled from a run folder.

RecBole has no public way to make one. `Dataset.__init__` always reads files, filters them and
numbers the ids, while a stored run must get back exactly the rows and numbers that it was trained
on, also where those files have changed or are gone. RecBole's own answer is a pickle, which a run
folder never holds. So the constructor is skipped here, and only those of its private steps are run
that depend on nothing but the settings and the fields.
"""

import logging
from collections.abc import Callable
from typing import TypeVar

from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset

DatasetT = TypeVar("DatasetT", bound=Dataset)


def create_empty_dataset(
    dataset_cls: type[DatasetT], config: Config, declare_fields: Callable[[DatasetT], None]
) -> DatasetT:
    """Return a data set that has its fields, and no tables yet.

    Args:
        dataset_cls: RecBole's `Dataset`, or a subclass.
        config: RecBole's configuration of the run.
        declare_fields: Calls `set_field_property` on the data set for each of its fields.
    """
    dataset = object.__new__(dataset_cls)
    dataset.config = config
    dataset.dataset_name = config["dataset"]
    dataset.logger = logging.getLogger()
    dataset._get_preset()
    dataset._get_field_from_config()
    declare_fields(dataset)
    dataset._init_alias()
    dataset.user_feat = None
    dataset.item_feat = None
    if isinstance(dataset, SequentialDataset):
        _name_sequence_fields(dataset, config)
    return dataset


def _name_sequence_fields(dataset: SequentialDataset, config: Config) -> None:
    """Set what `SequentialDataset` sets in its constructor, and when it makes the sequences."""
    dataset.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
    dataset.item_list_length_field = config["ITEM_LIST_LENGTH_FIELD"]
    for field in dataset.field2type:
        list_field = field + config["LIST_SUFFIX"]
        if list_field in dataset.field2type:
            setattr(dataset, f"{field}_list_field", list_field)
