"""The files that RecBole writes, reads and downloads."""

import secrets
from pathlib import Path
from typing import Any

import torch.distributed as dist
from recbole import data, utils
from recbole.data.dataset import Dataset

from recbole_siurec.errors import InputError
from recbole_siurec.io.datasets.source import locate
from recbole_siurec.recbole_adapter.checkpoint import load_checkpoint, move_to_device
from recbole_siurec.recbole_adapter.config import fall_back_to_cpu
from recbole_siurec.recbole_adapter.model_files import (
    GUARDED_MODULES,
    TRAINER_MODULE,
    guard_modules,
)
from recbole_siurec.recbole_adapter.patches.caches import FINGERPRINT
from recbole_siurec.recbole_adapter.patches.functions import replace_function
from recbole_siurec.recbole_adapter.stack import import_quietly


def store_without_pickles() -> None:
    """Have RecBole write checkpoints that hold no pickle, and open a pickle only if trusted."""
    for name in GUARDED_MODULES:
        import_quietly(name)
    guard_modules(GUARDED_MODULES)
    quick_start = import_quietly("recbole.quick_start")
    replace_function(quick_start.load_data_and_model, load_data_and_model)


def load_data_and_model(model_file: str) -> tuple[Any, ...]:
    """Load the checkpoint `model_file` as RecBole's function of this name does, but safely.

    Returns:
        The `Config`, the model, the data set, and the loaders of train, valid and test.

    Raises:
        InputError: The file is an untrusted pickle, or the data has changed since it was written.
    """
    saved = load_checkpoint(model_file)
    config = saved["config"]
    trained_fingerprint = config[FINGERPRINT]
    fall_back_to_cpu(config.final_config_dict)
    utils.init_seed(config["seed"], config["reproducibility"])
    utils.init_logger(config)
    dataset = data.create_dataset(config)
    if trained_fingerprint and trained_fingerprint != config[FINGERPRINT]:
        raise InputError(
            f"The data in {config['data_path']} has changed since {model_file} was trained, so its "
            "weights would be matched with other ids or another split. Restore the files, with "
            "their rows in the same order, or train again."
        )
    loaders = data.data_preparation(config, dataset)
    utils.init_seed(config["seed"], config["reproducibility"])
    model_cls = utils.get_model(config["model"])
    train_dataset = loaders[0]._dataset
    model = model_cls(config, train_dataset).to(config["device"])
    model.load_state_dict(saved["state_dict"])
    model.load_other_parameter(move_to_device(saved.get("other_parameter"), config["device"]))
    return (config, model, dataset, *loaders)


def name_checkpoints_apart() -> None:
    """Add a random token to the time in a checkpoint's name.

    Otherwise trainers made in one second share a file, and one is tested on the other's weights.
    """

    def time_and_token() -> str:
        if dist.is_available() and dist.is_initialized():  # all ranks read the first one's file
            return utils.get_local_time()
        return f"{utils.get_local_time()}-{secrets.token_hex(3)}"

    vars(import_quietly(TRAINER_MODULE))["get_local_time"] = time_and_token


def share_folders() -> None:
    """Let several ranks make the same folder.

    RecBole looks for a folder and then makes it, which fails if another rank was quicker.
    """

    def ensure_dir(dir_path: str) -> None:
        Path(dir_path).mkdir(parents=True, exist_ok=True)

    replace_function(utils.ensure_dir, ensure_dir)


def download_safely() -> None:
    """Have RecBole download data sets with this package's downloader.

    Its own ends with a distributed barrier, and leaves an empty folder when it fails.
    """

    def download(self: Dataset) -> None:
        locate(self.dataset_name, str(Path(self.dataset_path).parent))

    Dataset._download = download
