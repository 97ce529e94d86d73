"""What RecBole needs to run at all with current versions of NumPy, SciPy and torch."""

import copy
import logging
import warnings
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.evaluator import Collector
from recbole.evaluator.collector import DataStruct
from recbole.trainer import Trainer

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
    """Apply the repairs of this module, once for the process. None changes a model's results."""
    _restore_numpy_aliases()
    _restore_dok_update()
    _collect_counts_too()
    _allow_models_without_parameters()
    _mend_log_call()
    _hide_notices()


def _restore_numpy_aliases() -> None:
    """Set the aliases that RecBole's metrics use. Its Config takes them from what NumPy 2 lacks."""
    for name, dtype in _NUMPY_ALIASES.items():
        vars(np).setdefault(name, dtype)
    Config.compatibility_settings = lambda self: None


def _restore_dok_update() -> None:
    """Put back the private method of SciPy's with which LightGCN and others fill their graph."""
    if not hasattr(sp.dok_matrix, "_update"):
        sp.dok_matrix._update = lambda self, entries: self._dict.update(entries)


def _collect_counts_too() -> None:
    """Mend ItemCoverage and its like, whose counts RecBole 1.2.1 takes for tensors."""

    def get_data_struct(self: Collector) -> DataStruct:
        values = self.data_struct._data_dict
        result = copy.copy(self.data_struct)
        result._data_dict = {
            key: value.cpu() if isinstance(value, torch.Tensor) else value
            for key, value in values.items()
        }
        for key in list(values):
            if key.startswith("rec.") or key == "data.label":  # these belong to one evaluation
                del values[key]
        return result

    Collector.get_data_struct = get_data_struct


def _allow_models_without_parameters() -> None:
    """Give the optimiser of such a model an empty group, since it refuses an empty list."""
    original = Trainer._build_optimizer

    def build_optimizer(self: Trainer, **options: object) -> torch.optim.Optimizer:
        if not list(self.model.parameters()):
            options.setdefault("params", [{"params": []}])
        return original(self, **options)

    Trainer._build_optimizer = build_optimizer


def _mend_log_call() -> None:
    """Add the placeholder without which RaCT's message about its `pre_model_path` raises."""

    def add_placeholder(record: logging.LogRecord) -> bool:
        if record.module == "ract" and record.args and "%" not in record.msg:
            record.msg += " %s"
        return True

    logging.getLogger().addFilter(add_placeholder)


def _hide_notices() -> None:
    """Hide the warnings about RecBole's own use of pandas and torch, on which no user can act."""
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"recbole\.")
    warnings.filterwarnings("ignore", ".*(deprecated|Sparse invariant)", module=r"recbole\.")


def import_quietly(name: str) -> ModuleType:
    """Import and return the module `name`, and leave torch's anomaly checks as they are.

    Importing any sequential model imports SINE, which turns these slow checks on for the process.
    """
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):  # restores it on leaving
        return import_module(name)
