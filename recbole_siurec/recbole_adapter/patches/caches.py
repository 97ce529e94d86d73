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
from recbole_siurec.recbole_adapter.checkpoint import HOW_TO_TRUST
from recbole_siurec.recbole_adapter.patches.functions import replace_function

logger = logging.getLogger(__name__)
FINGERPRINT = "data_fingerprint"  # a key of the Config, and so of each checkpoint


def skip_untrusted_caches() -> None:
    """Hide cached data sets and loaders from RecBole, unless pickles are trusted.

    RecBole unpickles any that it finds, even if it is set to save none.
    """

    def is_usable(file: str) -> bool:
        if not Path(file).exists():
            return False
        if not checkpoint.trust_pickles:
            logger.warning(
                "%s is a pickle, so the data is read from its own files. To use this cache, %s.",
                file,
                HOW_TO_TRUST,
            )
        return checkpoint.trust_pickles

    # The module uses `os` only to look for these two files.
    os_path = SimpleNamespace(join=os.path.join, exists=is_usable)
    vars(utils)["os"] = SimpleNamespace(path=os_path)


def check_created_datasets() -> None:
    """Refuse a pickle that the settings name, and note in the Config which data was read."""
    original = utils.create_dataset

    @wraps(original)
    def create_dataset(config: Config) -> Dataset:
        _refuse_named_pickles(config)
        dataset = original(config)
        config[FINGERPRINT] = _fingerprint(dataset)
        return dataset

    replace_function(original, create_dataset)


def _refuse_named_pickles(config: Config) -> None:
    """Refuse such a file, as it may hold other rows or another split than the data's own files."""
    for key in ("dataset_save_path", "dataloaders_save_path"):
        if config[key] and Path(config[key]).exists() and not checkpoint.trust_pickles:
            raise InputError(
                f"{key}: {config[key]} is a pickle, and opening one can run any code. If you "
                f"trust it, {HOW_TO_TRUST}."
            )


def _fingerprint(dataset: Dataset) -> str:
    """Return a digest of what decides a model's rows and the split: ids, and pairs in order."""
    digest = hashlib.sha256()
    for field in filter(None, (dataset.uid_field, dataset.iid_field)):
        if field in dataset.inter_feat:
            tokens = "\t".join(map(str, dataset.field2id_token[field]))
            column = np.asarray(dataset.inter_feat[field]).astype("<i8")
            digest.update(tokens.encode())
            digest.update(column.tobytes())
    return f"sha256:{digest.hexdigest()}"
