"""What RecBole needs to run at all with today's NumPy, SciPy and torch."""

import copy
import logging
import sys
import warnings
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.evaluator import Collector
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
    restore_numpy_aliases()
    restore_dok_update()
    collect_counts_too()
    allow_models_without_parameters()
    mend_log_call()
    hide_notices()


def restore_numpy_aliases() -> None:
    """Config sets them from names that NumPy 2 removed, and the metrics use them."""
    for name, kind in _NUMPY_ALIASES.items():
        vars(np).setdefault(name, kind)
    Config.compatibility_settings = lambda self: None


def restore_dok_update() -> None:
    """LightGCN, NGCF and others fill their adjacency through this private method."""
    if not hasattr(sp.dok_matrix, "_update"):
        sp.dok_matrix._update = lambda self, entries: self._dict.update(entries)


def collect_counts_too() -> None:
    """RecBole 1.2.1 calls `.cpu()` on counts too, which breaks ItemCoverage and its like."""

    def collected(self: Collector) -> Any:
        result, values = copy.copy(self.data_struct), self.data_struct._data_dict
        result._data_dict = {
            key: value.cpu() if isinstance(value, torch.Tensor) else value
            for key, value in values.items()
        }
        for key in [key for key in values if key.startswith("rec.") or key == "data.label"]:
            del values[key]  # these belong to one evaluation
        return result

    Collector.get_data_struct = collected


def allow_models_without_parameters() -> None:
    """Every trainer builds an optimiser, which takes an empty group but no empty list."""
    build = Trainer._build_optimizer

    def for_any_model(self: Trainer, **options: Any) -> Any:
        if not list(self.model.parameters()):
            options.setdefault("params", [{"params": []}])
        return build(self, **options)

    Trainer._build_optimizer = for_any_model


def mend_log_call() -> None:
    """RaCT logs its `pre_model_path` with no place for it in the message, which raises."""

    def add_place(record: logging.LogRecord) -> bool:
        if record.module == "ract" and record.args and "%" not in record.msg:
            record.msg += " %s"
        return True

    logging.getLogger().addFilter(add_place)


def hide_notices() -> None:
    """They are about RecBole's own use of pandas and torch, on which a user cannot act."""
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"recbole\.")
    warnings.filterwarnings("ignore", ".*(deprecated|Sparse invariant)", module=r"recbole\.")


def import_quietly(name: str) -> ModuleType:
    """Importing any sequential model imports SINE, which turns on torch's slow anomaly checks."""
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):  # restores it on leaving
        return import_module(name)


def replace_function(old: Any, new: Any) -> None:
    """Also in the modules that have imported it already, such as the user's script."""
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is ModuleType else {}
        names.update({name: new for name, value in list(names.items()) if value is old})
