"""Torch's and RecBole's values in archives, and RecBole's checkpoint files without pickles.

This is the one module of `storage` that imports them.
"""

import os
import pickle
from enum import Enum
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.utils import EvaluatorType, FeatureSource, FeatureType, InputType, ModelType

from recbole_siurec.errors import InputError
from recbole_siurec.storage import archive
from recbole_siurec.storage.packed_values import Builders

# Set by `register(trust_checkpoints=True)`.
trust_pickles = False
_ENUMS = {
    kind.__name__: kind
    for kind in (EvaluatorType, FeatureSource, FeatureType, InputType, ModelType)
}
TENSORS: Builders = {
    "tensor": torch.from_numpy,
    "sparse_tensor": lambda content: torch.sparse_coo_tensor(*content, check_invariants=True),
    "interaction": Interaction,
    "device": torch.device,
    "enum": lambda content: _ENUMS[content[0]][content[1]],
}


def describe(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, torch.Tensor) and value.layout != torch.strided:
        value = value.to_sparse_coo().coalesce()
        return "sparse_tensor", [value.indices(), value.values(), list(value.shape)]
    if isinstance(value, torch.Tensor):
        return "tensor", (value.float() if value.dtype == torch.bfloat16 else value).numpy(
            force=True
        )
    if isinstance(value, Interaction):
        return "interaction", value.interaction
    if isinstance(value, torch.device):
        return "device", str(value)
    if isinstance(value, Enum) and type(value) in _ENUMS.values():
        return "enum", [type(value).__name__, value.name]
    return None


def on_device(values: Any, device: torch.device | str) -> Any:
    """`values` with the tensors in it, or in its dictionaries, moved to `device`."""
    if isinstance(values, dict):
        return {key: on_device(value, device) for key, value in values.items()}
    return values.to(device) if isinstance(values, torch.Tensor) else values


def without_layers(other_parameter: dict[str, Any]) -> dict[str, Any]:
    """Some stock models list a layer there, whose weights the state dict holds anyway."""
    return {key: x for key, x in other_parameter.items() if not isinstance(x, torch.nn.Module)}


def save_checkpoint(state: dict[str, Any], file: str | os.PathLike[str], **_: Any) -> None:
    if isinstance(state.get("config"), Config):
        state = state | {"config": state["config"].final_config_dict}
    if state.get("other_parameter"):
        state = state | {"other_parameter": without_layers(state["other_parameter"])}
    archive.save(Path(file), state, describe=describe)


def load_checkpoint(
    file: str | os.PathLike[str], map_location: torch.device | str = "cpu", **_: Any
) -> dict[str, Any]:
    path = Path(file)
    with path.open("rb") as stream:
        if stream.read(4) == b"PK\x03\x04":  # written by torch.save
            return _load_torch_file(path, map_location)
    state = archive.read(path).value(TENSORS)
    if "config" in state:
        state["config"] = _config_of(state["config"])
    weights = {
        key: on_device(state[key], map_location)
        for key in ("state_dict", "other_parameter")
        if key in state
    }
    return state | weights


def _load_torch_file(path: Path, device: torch.device | str) -> dict[str, Any]:
    try:
        return torch.load(path, map_location=device, weights_only=not trust_pickles)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is a pickle, and opening one can run any code. If you trust it, call "
            "recbole_siurec.register(trust_checkpoints=True), or pass --trust_checkpoints to exec."
        ) from None


def _config_of(values: dict[str, Any]) -> Config:
    """A `Config` with these final values; its constructor would read the command line again."""
    config = Config.__new__(Config)
    config.final_config_dict = values
    config._init_parameters_category()
    config.yaml_loader = config._build_yaml_loader()
    if not torch.cuda.is_available():
        config["device"] = torch.device("cpu")
    return config
