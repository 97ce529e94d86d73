"""The files that RecBole writes, reads and downloads."""

from pathlib import Path
from typing import Any

import torch
from recbole import data, utils
from recbole.data.dataset import Dataset

from recbole_siurec.compat.stack import import_quietly, replace_function
from recbole_siurec.data.source import locate
from recbole_siurec.storage.checkpoint import load_checkpoint, on_device, save_checkpoint

_CHECKPOINT_READERS = (
    "trainer.trainer",
    *(f"model.general_recommender.{name}" for name in ("convncf", "nais", "neumf", "ract")),
    "model.sequential_recommender.s3rec",
    "model.context_aware_recommender.kd_dagfm",
)


class _TorchWithSafeFiles:
    """Stands in for `torch` inside RecBole's modules, so that `torch.load` stays as it is."""

    save, load = staticmethod(save_checkpoint), staticmethod(load_checkpoint)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def store_without_pickles() -> None:
    """RecBole pickles its Config into each checkpoint, and torch's safe loader refuses those."""
    for name in _CHECKPOINT_READERS:
        vars(import_quietly(f"recbole.{name}"))["torch"] = _TorchWithSafeFiles()
    replace_function(import_quietly("recbole.quick_start").load_data_and_model, load_data_and_model)


def load_data_and_model(model_file: str) -> tuple[Any, ...]:
    saved = load_checkpoint(model_file)
    config = saved["config"]
    utils.init_seed(config["seed"], config["reproducibility"])
    utils.init_logger(config)
    dataset = data.create_dataset(config)
    loaders = data.data_preparation(config, dataset)
    utils.init_seed(config["seed"], config["reproducibility"])
    model = utils.get_model(config["model"])(config, loaders[0]._dataset).to(config["device"])
    model.load_state_dict(saved["state_dict"])
    model.load_other_parameter(on_device(saved.get("other_parameter"), config["device"]))
    return (config, model, dataset, *loaders)


def share_folders() -> None:
    """RecBole looks for a folder and then makes it, which fails if another rank was quicker."""

    def ensure_dir(dir_path: str) -> None:
        Path(dir_path).mkdir(parents=True, exist_ok=True)

    replace_function(utils.ensure_dir, ensure_dir)


def download_safely() -> None:
    """RecBole ends a download with a distributed barrier; a failed one leaves an empty folder."""

    def download(self: Dataset) -> None:
        locate(self.dataset_name, str(Path(self.dataset_path).parent))

    Dataset._download = download
