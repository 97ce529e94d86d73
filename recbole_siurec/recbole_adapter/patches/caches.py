"""The data of a user's RecBole code: its pickled caches, and whether a checkpoint still fits it."""

import hashlib
import logging
import os
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from recbole.config import Config
from recbole.data import utils
from recbole.data.dataset import Dataset

from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter import checkpoint
from recbole_siurec.recbole_adapter.stack import replace_function

logger = logging.getLogger(__name__)
FINGERPRINT = "data_fingerprint"  # a key of the Config, and so of each checkpoint
HOW_TO_TRUST = (
    "call recbole_siurec.register(trust_checkpoints=True), or pass --trust_checkpoints to exec"
)


def skip_untrusted_caches() -> None:
    """RecBole unpickles any cached data set or loaders that it finds, even if it saves none."""

    def is_usable(file: str) -> bool:
        found = Path(file).exists()
        if found and not checkpoint.trust_pickles:
            logger.warning(
                "%s is a pickle, so the data is read from its own files. To use this cache, %s.",
                file,
                HOW_TO_TRUST,
            )
        return found and checkpoint.trust_pickles

    # The module uses `os` only to look for these two files.
    vars(utils)["os"] = SimpleNamespace(path=SimpleNamespace(join=os.path.join, exists=is_usable))


def check_created_datasets() -> None:
    """Refuse a pickle that the settings name, and note in the Config which data was read."""
    create = utils.create_dataset

    @wraps(create)
    def create_checked(config: Config) -> Dataset:
        _refuse_named_pickles(config)
        dataset = create(config)
        config[FINGERPRINT] = _fingerprint(dataset)
        return dataset

    replace_function(create, create_checked)


def _refuse_named_pickles(config: Config) -> None:
    """Such a file may hold other rows or another split, so nothing can stand in for it."""
    for key in ("dataset_save_path", "dataloaders_save_path"):
        if config[key] and Path(config[key]).exists() and not checkpoint.trust_pickles:
            raise InputError(
                f"{key}: {config[key]} is a pickle, and opening one can run any code. If you "
                f"trust it, {HOW_TO_TRUST}."
            )


def _fingerprint(dataset: Dataset) -> str:
    """A digest of what decides a model's rows and the split: the ids, and the pairs in order."""
    digest = hashlib.sha256()
    for field in filter(None, (dataset.uid_field, dataset.iid_field)):
        if field in dataset.inter_feat:
            digest.update("\t".join(map(str, dataset.field2id_token[field])).encode())
            digest.update(np.asarray(dataset.inter_feat[field]).astype("<i8").tobytes())
    return f"sha256:{digest.hexdigest()}"
