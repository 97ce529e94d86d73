"""What RecBole's own models and trainers read and write: checkpoints, arrays and a class's name."""

import sys
from collections.abc import Callable, Container
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter import checkpoint

TRAINERS = "recbole.trainer.trainer"
_CHECKPOINT_USERS = (
    TRAINERS,
    *(f"recbole.model.general_recommender.{x}" for x in ("convncf", "nais", "neumf", "ract")),
    "recbole.model.sequential_recommender.s3rec",
    "recbole.model.context_aware_recommender.kd_dagfm",
)
_LDIFFREC = "recbole.model.general_recommender.ldiffrec"
_KD_DAGFM = "recbole.model.context_aware_recommender.kd_dagfm"
GUARDED_MODULES = (*_CHECKPOINT_USERS, _LDIFFREC)


class _ModuleWith:
    """Stands in for a module inside one of RecBole's, so that it stays as it is for others."""

    def __init__(self, module: ModuleType, **functions: Callable[..., Any]) -> None:
        self._module = module
        vars(self).update(functions)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _save_checkpoint(state: dict[str, Any], file: str, **_: Any) -> None:
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    checkpoint.save_checkpoint(state, file)


def _load_array(file: str, **_: Any) -> NDArray[Any]:
    try:
        return np.load(file, allow_pickle=checkpoint.trust_pickles)
    except ValueError as error:
        raise InputError(
            f"{file} must hold a plain array of numbers, as opening a pickle can run any code. "
            f"NumPy says: {error}"
        ) from None


def _find_teacher(name: str) -> type:
    if name not in ("CrossNet", "CIN"):
        raise InputError(f"teacher cannot be {name[:80]!r}: expected CrossNet or CIN.")
    return getattr(sys.modules[_KD_DAGFM], name)


def guard_modules(modules: Container[str]) -> None:
    """Keep these imported modules of RecBole's from running code out of a file.

    RecBole pickles its Config into each checkpoint, which torch's safe loader then refuses.
    LDiffRec unpickles `item_emb.npy`, and KD_DAGFM passes its setting `teacher` to `eval`.
    """
    safe_torch = _ModuleWith(torch, save=_save_checkpoint, load=checkpoint.load_checkpoint)
    stand_ins = [
        *((module, "torch", safe_torch) for module in _CHECKPOINT_USERS),
        (_LDIFFREC, "np", _ModuleWith(np, load=_load_array)),
        (_KD_DAGFM, "eval", _find_teacher),
    ]
    for module, name, stand_in in stand_ins:
        if module in modules:
            setattr(sys.modules[module], name, stand_in)
