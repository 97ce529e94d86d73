"""Workarounds for RecBole 1.2 on today's stack. Importing this module changes nothing."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.evaluator import Collector
from recbole.sampler import Sampler
from recbole.utils import ModelType

from recbole_siurec.config.settings import Settings
from recbole_siurec.devices import training_device
from recbole_siurec.errors import InputError

_NUMPY_ALIASES = {
    "int": np.int_,
    "float": np.float64,
    "complex": np.complex128,
    "object": np.object_,
    "str": np.str_,
    "unicode": np.str_,
}


@cache
def repair_stack() -> None:
    """What RecBole needs to run at all with NumPy 2 and SciPy 1.13 or later."""
    # Config sets these aliases from names that NumPy 2 removed, and the metrics use them.
    for name, kind in _NUMPY_ALIASES.items():
        vars(np).setdefault(name, kind)
    Config.compatibility_settings = lambda self: repair_stack()
    # LightGCN, NGCF and others fill their adjacency through this private method.
    if not hasattr(sp.dok_matrix, "_update"):
        sp.dok_matrix._update = lambda self, entries: self._dict.update(entries)
    Collector.get_data_struct = _collected
    # Notices about RecBole's own use of pandas and torch, on which a user cannot act.
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"recbole\.")
    warnings.filterwarnings("ignore", ".*(deprecated|Sparse invariant)", module=r"recbole\.")


def import_quietly(name: str) -> ModuleType:
    """Importing any sequential model imports SINE, which turns on torch's slow anomaly checks."""
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):  # restores it on leaving
        return import_module(name)


def _collected(self: Collector) -> Any:
    """RecBole 1.2.1 calls `.cpu()` on counts too, which breaks ItemCoverage and its like."""
    collected, values = copy.copy(self.data_struct), self.data_struct._data_dict
    collected._data_dict = {
        key: value.cpu() if isinstance(value, torch.Tensor) else value
        for key, value in values.items()
    }
    for key in [key for key in values if key.startswith("rec.") or key == "data.label"]:
        del values[key]  # these belong to one evaluation
    return collected


class PluginConfig(Config):
    """A RecBole `Config` that holds exactly the given settings.

    The stock class also reads `sys.argv`, passes texts to `eval`, lets a stock model's YAML leak
    into ours of the same name, overwrites CUDA_VISIBLE_DEVICES and ignores `use_gpu`.
    """

    def __init__(self, settings: Settings, model_class: type) -> None:
        repair_stack()
        try:
            super().__init__(
                model_class, settings.dataset, config_dict=copy.deepcopy(settings.values)
            )
        except (ValueError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"settings: {error}") from None

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return config_dict

    def _load_internal_config_dict(self, model: str, model_class: Any, dataset: str) -> None:
        self.internal_config_dict: dict[str, ModelType] = {"MODEL_TYPE": model_class.type}

    def _init_device(self) -> None:
        number = self["gpu_id"].split(",")[0]
        device = training_device(self["use_gpu"], int(number) if number else None)
        self.final_config_dict.update(single_spec=True, local_rank=0, device=device)


@contextmanager
def without_litter() -> Iterator[None]:
    """A trainer built inside leaves no TensorBoard and checkpoint folders in the working folder."""
    with patch.multiple(
        "recbole.trainer.trainer", get_tensorboard=lambda _: MagicMock(), ensure_dir=lambda _: None
    ):
        yield


class TolerantSampler(Sampler):
    """RecBole's sampler refuses the whole data set if one user has every item."""

    def get_used_ids(self) -> dict[str, Any]:
        n_items = self.item_num
        with patch.object(self, "item_num", 0):  # switches off the refusal, and nothing else
            used = super().get_used_ids()
        for per_user in used.values():
            for user, items in enumerate(per_user):
                if len(items) + 1 == n_items:
                    per_user[user] = set()  # any item is as good a negative as another
        return used
