"""Keeping RecBole's own models and trainers from running code out of a file or a setting."""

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

TRAINER_MODULE = "recbole.trainer.trainer"
_LDIFFREC = "recbole.model.general_recommender.ldiffrec"
_KD_DAGFM = "recbole.model.context_aware_recommender.kd_dagfm"
# The modules that call `torch.save` or `torch.load`.
_CHECKPOINT_USERS = (
    TRAINER_MODULE,
    "recbole.model.general_recommender.convncf",
    "recbole.model.general_recommender.nais",
    "recbole.model.general_recommender.neumf",
    "recbole.model.general_recommender.ract",
    "recbole.model.sequential_recommender.s3rec",
    _KD_DAGFM,
)
GUARDED_MODULES = (*_CHECKPOINT_USERS, _LDIFFREC)


class _ModuleOverlay:
    """A module with some functions replaced, so that the module itself stays as it is."""

    def __init__(self, module: ModuleType, **functions: Callable[..., object]) -> None:
        self._module = module
        vars(self).update(functions)

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


def _save_checkpoint(state: dict[str, Any], file: str, **_: object) -> None:
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    checkpoint.save_checkpoint(state, file)


def _load_array(file: str, **_: object) -> NDArray[np.generic]:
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
    """Replace what can run foreign code, inside some of RecBole's modules.

    RecBole pickles its Config into each checkpoint, which torch's safe loader then refuses.
    LDiffRec unpickles `item_emb.npy`, and KD_DAGFM passes its setting `teacher` to `eval`.

    Args:
        modules: The names of imported modules. Those outside `GUARDED_MODULES` are left alone.
    """
    safe_torch = _ModuleOverlay(torch, save=_save_checkpoint, load=checkpoint.load_checkpoint)
    for name in _CHECKPOINT_USERS:
        if name in modules:
            vars(sys.modules[name])["torch"] = safe_torch
    if _LDIFFREC in modules:
        vars(sys.modules[_LDIFFREC])["np"] = _ModuleOverlay(np, load=_load_array)
    if _KD_DAGFM in modules:
        vars(sys.modules[_KD_DAGFM])["eval"] = _find_teacher
