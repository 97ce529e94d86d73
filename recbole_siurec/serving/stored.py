"""A finished run folder, opened."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import init_seed
from torch import Tensor

from recbole_siurec.config.settings import Settings, resolve, trained_parts
from recbole_siurec.data.matrices import history_matrix, pair_matrix
from recbole_siurec.data.parts import Parts
from recbole_siurec.errors import InputError
from recbole_siurec.models.registry import build_config, model_class
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import check_version, read_json
from recbole_siurec.storage.checkpoint import on_device


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device: {name!r} cannot be used: {error}") from None


class StoredRun:
    def __init__(self, folder: Path, device: str) -> None:
        if not (folder / files.MANIFEST).is_file():
            raise InputError(f"{folder} is not a run folder: it has no {files.MANIFEST}.")
        manifest = read_json(folder / files.MANIFEST)
        check_version(folder / files.MANIFEST, manifest.get("format_version"), files.FORMAT_VERSION)
        if not (folder / files.RESULT).is_file():
            raise InputError(
                f"{folder} is not finished. Repeat its training command with --resume."
            )
        self.folder, self.device, self.result = (
            folder,
            _device(device),
            read_json(folder / files.RESULT),
        )
        try:
            defaults, _ = resolve(manifest["model"], manifest["dataset"])
            stored = {
                key: value for key, value in manifest["settings"].items() if defaults[key] != value
            }
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / files.MANIFEST} is damaged: {error!r}.") from None
        self.settings: Settings = defaults.updated(stored, str(folder / files.MANIFEST))
        self._data = archive.load(folder / files.DATA)
        self._weights = archive.load(folder / files.WEIGHTS)
        self._fields = self.settings["USER_ID_FIELD"], self.settings["ITEM_ID_FIELD"]
        tokens = self._data["dataset"]["field2id_token"]
        # Place 0 is RecBole's padding.
        self.user_ids: NDArray[np.object_] = tokens[self._fields[0]].astype(object)
        self.item_ids: NDArray[np.object_] = tokens[self._fields[1]].astype(object)

    def _column(self, parts: tuple[str, ...], field: str) -> Tensor:
        columns = (self._data["rows"][part][field] for part in parts)
        return torch.cat([torch.zeros(0, dtype=torch.long), *columns])

    def pairs(self, parts: tuple[str, ...]) -> sp.csr_array:
        users, items = (self._column(parts, field) for field in self._fields)
        return pair_matrix(users, items, (len(self.user_ids), len(self.item_ids)))

    def histories(self, parts: tuple[str, ...]) -> sp.csr_array:
        """`pairs`, in which each user's items count back from the latest."""
        users, items = (self._column(parts, field) for field in self._fields)
        time = self.settings["TIME_FIELD"]
        times = self._column(parts, time) if time in self._data["rows"]["train"] else None
        return history_matrix(users, items, (len(self.user_ids), len(self.item_ids)), times)

    @cached_property
    def trained_pairs(self) -> sp.csr_array:
        return self.pairs(trained_parts(self.settings))

    @cached_property
    def vectors(self) -> tuple[Tensor, Tensor] | None:
        """The user and item vectors of one of our models, if they give its scores."""
        stored = self._weights["vectors"]
        return (stored[0].to(self.device), stored[1].to(self.device)) if stored else None

    @cached_property
    def dataset(self) -> Dataset:
        """The training data, as the model's constructor saw it."""
        config = build_config(self.settings.updated({"use_gpu": False, "backend": "auto"}, "load"))
        config["device"] = self.device
        return Parts.from_values(config, self._data).merged(trained_parts(self.settings)).train

    @cached_property
    def model(self) -> AbstractRecommender:
        config: Any = self.dataset.config
        init_seed(config["seed"], config["reproducibility"])  # some constructors sample
        model = model_class(self.settings.model)(config, self.dataset).to(self.device)
        model.load_state_dict(self._weights["state_dict"])
        model.load_other_parameter(on_device(self._weights["other_parameter"], self.device))
        return model.eval()
