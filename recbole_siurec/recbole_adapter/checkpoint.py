"""Torch's and RecBole's values in archives, and RecBole's checkpoint files without pickles.

`storage` imports neither library, so `encode_torch_value` and `TORCH_BUILDERS` teach an archive
their types.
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
HOW_TO_TRUST = (
    "call recbole_siurec.register(trust_checkpoints=True), or pass --trust_checkpoints to exec"
)
_ZIP_SIGNATURE = b"PK\x03\x04"  # with which the files of `torch.save` start
_ENUMS = {
    enum_cls.__name__: enum_cls
    for enum_cls in (EvaluatorType, FeatureSource, FeatureType, InputType, ModelType)
}


def _build_sparse_tensor(content: list[Any]) -> torch.Tensor:
    indices, values, shape = content
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True)


def _build_enum(content: list[str]) -> Enum:
    class_name, member_name = content
    return _ENUMS[class_name][member_name]


# For each tag of `encode_torch_value`, the function that builds the value again from its content.
TORCH_BUILDERS: Builders = {
    "tensor": torch.from_numpy,
    "sparse_tensor": _build_sparse_tensor,
    "interaction": Interaction,
    "device": torch.device,
    "enum": _build_enum,
}


def encode_torch_value(value: object) -> tuple[str, Any] | None:
    """Return the tag and content under which an archive stores `value`, if it is of these types."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            sparse = value.to_sparse_coo().coalesce()
            return "sparse_tensor", [sparse.indices(), sparse.values(), list(sparse.shape)]
        if value.dtype == torch.bfloat16:  # NumPy has no such type
            value = value.float()
        return "tensor", value.numpy(force=True)
    if isinstance(value, Interaction):
        return "interaction", value.interaction
    if isinstance(value, torch.device):
        return "device", str(value)
    if isinstance(value, Enum) and type(value) in _ENUMS.values():
        return "enum", [type(value).__name__, value.name]
    return None


def move_to_device(values: Any, device: torch.device | str) -> Any:
    """Return `values` with the tensors in it, or in its dictionaries, moved to `device`."""
    if isinstance(values, dict):
        return {key: move_to_device(value, device) for key, value in values.items()}
    return values.to(device) if isinstance(values, torch.Tensor) else values


def without_layers(other_parameter: dict[str, Any]) -> dict[str, Any]:
    """Return a model's `other_parameter` without the layers that some of RecBole's list there.

    A layer cannot be stored without a pickle, and the state dict holds its weights anyway.
    """
    return {
        name: value
        for name, value in other_parameter.items()
        if not isinstance(value, torch.nn.Module)
    }


def save_checkpoint(state: dict[str, Any], file: str | os.PathLike[str], **_: object) -> None:
    """Write a trainer's `state` to `file`, atomically and with no pickle.

    It stands in for `torch.save`, whose further options it ignores.
    """
    if isinstance(state.get("config"), Config):
        state = state | {"config": state["config"].final_config_dict}
    if state.get("other_parameter"):
        state = state | {"other_parameter": without_layers(state["other_parameter"])}
    archive.save(Path(file), state, describe=encode_torch_value)


def load_checkpoint(
    file: str | os.PathLike[str], map_location: torch.device | str = "cpu", **_: object
) -> dict[str, Any]:
    """Return the trainer's state in a checkpoint. It stands in for `torch.load`.

    Args:
        file: A file of `save_checkpoint`, or of `torch.save`.
        map_location: The device for the model's weights.

    Raises:
        InputError: The file holds pickled objects, and the user has not trusted pickles.
    """
    path = Path(file)
    with path.open("rb") as stream:
        signature = stream.read(len(_ZIP_SIGNATURE))
    if signature == _ZIP_SIGNATURE:
        return _load_torch_file(path, map_location)
    state = archive.read(path).value(TORCH_BUILDERS)
    if "config" in state:
        state["config"] = _restore_config(state["config"])
    for key in ("state_dict", "other_parameter"):
        if key in state:
            state[key] = move_to_device(state[key], map_location)
    return state


def _load_torch_file(path: Path, device: torch.device | str) -> dict[str, Any]:
    try:
        return torch.load(path, map_location=device, weights_only=not trust_pickles)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is a pickle, and opening one can run any code. If you trust it, "
            f"{HOW_TO_TRUST}."
        ) from None


def _restore_config(values: dict[str, Any]) -> Config:
    """Return a `Config` with these final values. Its constructor would read the command line."""
    config = Config.__new__(Config)
    config.final_config_dict = values
    config._init_parameters_category()
    config.yaml_loader = config._build_yaml_loader()
    if not torch.cuda.is_available():
        config["device"] = torch.device("cpu")
    return config
