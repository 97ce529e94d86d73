"""Nested values and their arrays in one safetensors file. Reading one runs no code from it."""

import json
import zlib
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.data.interaction import Interaction
from recbole.utils import EvaluatorType, FeatureSource, FeatureType, InputType, ModelType
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load as deserialise
from safetensors.numpy import save as serialise

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import check_version, replacing

FORMAT_VERSION = 1
_ENUMS = {
    kind.__name__: kind
    for kind in (EvaluatorType, FeatureSource, FeatureType, InputType, ModelType)
}
Arrays = dict[str, NDArray[Any]]


def _pack(value: Any, arrays: Arrays) -> Any:
    """`value` as JSON, in which every object is a tagged value: {tag: content}."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_pack(part, arrays) for part in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {"matrix" if isinstance(value, np.matrix) else "array": name}
    tag, content = _describe(value)
    return {tag: _pack(content, arrays)}


def _describe(value: Any) -> tuple[str, Any]:
    if isinstance(value, tuple):
        return "tuple", list(value)
    if sp.issparse(value):
        csr = value.tocsr()
        kind = [value.format, sp.isspmatrix(value)]
        return "sparse", [*kind, list(csr.shape), csr.data, csr.indices, csr.indptr]
    if isinstance(value, Mapping):
        return "dict", [[key, part] for key, part in value.items()]
    if isinstance(value, torch.Tensor) and value.is_sparse:
        value = value.coalesce()
        return "sparse_tensor", [value.indices(), value.values(), list(value.shape)]
    if isinstance(value, torch.Tensor):
        return "tensor", value.numpy(force=True)
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return "texts", value.tolist()
    if isinstance(value, Interaction):
        return "interaction", value.interaction
    if isinstance(value, torch.device):
        return "device", str(value)
    if isinstance(value, tuple(_ENUMS.values())):
        return "enum", [type(value).__name__, cast(Enum, value).name]
    raise TypeError(f"A {type(value).__name__} cannot be saved without pickling it.")


def _unpack(packed: Any, arrays: Arrays) -> Any:
    if isinstance(packed, list):
        return [_unpack(part, arrays) for part in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    content = _unpack(content, arrays)
    match tag:
        case "array":
            return arrays[content]
        case "matrix":
            return arrays[content].view(np.matrix)
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "tensor":
            return torch.from_numpy(content)
        case "sparse_tensor":
            return torch.sparse_coo_tensor(*content, check_invariants=True)
        case "sparse":
            layout, is_matrix, shape, *parts = content
            matrix = (sp.csr_matrix if is_matrix else sp.csr_array)(tuple(parts), shape=shape)
            matrix.check_format()
            return matrix.asformat(layout if layout in ("csc", "coo", "lil", "dok") else "csr")
        case "texts":
            return np.array(content, dtype=str)
        case "interaction":
            return Interaction(content)
        case "device":
            return torch.device(content)
        case "enum":
            return _ENUMS[content[0]][content[1]]
    raise ValueError(f"unknown kind of value {tag!r}")


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def to_bytes(value: Any) -> bytes:
    arrays: Arrays = {}
    tree = json.dumps(_pack(value, arrays))
    arrays["tree"] = np.frombuffer(tree.encode(), np.uint8)
    return serialise(arrays, {"format_version": str(FORMAT_VERSION), "crc32": _checksum(arrays)})


def from_bytes(content: bytes) -> Any:
    arrays = deserialise(content)
    return _unpack(json.loads(arrays["tree"].tobytes()), arrays)


def save(path: Path, value: Any) -> None:
    content = to_bytes(value)
    with replacing(path) as temporary:
        # safetensors' own writer makes a file that only its owner can read.
        temporary.write_bytes(content)


def load(path: Path) -> Any:
    """What `save` wrote, with every tensor on the CPU."""
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            check_version(path, int(metadata.get("format_version", 0)), FORMAT_VERSION)
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        if _checksum(arrays) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        return _unpack(json.loads(arrays["tree"].tobytes()), arrays)
    except InputError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}.") from None
