"""Turning a nested value into JSON and named arrays, and back, without pickling anything.

An array is named by its path in the value, such as `vectors/users`. Everything else goes into the
tree, which is plain JSON. In the tree every object is a tagged value, `{tag: content}`, and a
builder for that tag makes the value from the content.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Arrays = dict[str, NDArray[Any]]
# Gives the tag and the content for a value of a further type, or None if it does not know the type.
Describe = Callable[[Any], tuple[str, Any] | None]
# For each tag, the function that makes a value from the content.
Builders = Mapping[str, Callable[[Any], Any]]

TREE = "tree"  # the name of the array that holds the JSON
_NUMERIC_DTYPE_KINDS = "biuf"
_OTHER_SPARSE_FORMATS = ("csc", "coo", "lil", "dok")


class Shared(dict[str, Any]):
    """A dictionary whose arrays are not stored again if the file already has them.

    The sharing lasts until the end of the file, so this must be the last of the file's values.
    """


class _Packer:
    """Walks through a value, and collects its arrays under their names."""

    def __init__(self, describe: Describe) -> None:
        self.arrays: Arrays = {}
        self._describe = describe
        self._name_by_memory: dict[tuple[object, ...], str] = {}
        self._shares_arrays = False

    def pack(self, value: object, path: str) -> Any:
        """Return the tree of `value`, which lies at `path`, such as `/vectors/users`."""
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.pack(entry, f"{path}/{index}") for index, entry in enumerate(value)]
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_DTYPE_KINDS:
            tag = "matrix" if isinstance(value, np.matrix) else "array"
            return {tag: self._add_array(value, path)}
        if isinstance(value, Mapping) and not sp.issparse(value):  # a DOK matrix is a mapping
            return {"dict": self._pack_entries(value, path)}
        description = _describe_common_type(value) or self._describe(value)
        if not description:
            raise InputError(
                f"{path[1:]}: a {type(value).__name__} cannot be saved without pickling it."
            )
        tag, content = description
        return {tag: self.pack(content, path)}

    def _pack_entries(self, mapping: Mapping[Any, Any], path: str) -> list[list[Any]]:
        """Return a mapping as pairs of key and value, since JSON allows only text as keys."""
        if isinstance(mapping, Shared):
            self._shares_arrays = True
        pairs = []
        for key, value in mapping.items():
            entry_path = f"{path}/{key}"
            pairs.append([self.pack(key, entry_path), self.pack(value, entry_path)])
        return pairs

    def _add_array(self, array: NDArray[Any], path: str) -> str:
        """Keep an array for storing, and return the name under which it will be found."""
        array = np.asarray(array, order="C")
        memory = (array.ctypes.data, array.shape, array.dtype)
        if self._shares_arrays and memory in self._name_by_memory:
            return self._name_by_memory[memory]
        name = path[1:]
        if name in self.arrays or name == TREE:
            name = f"{path}/{len(self.arrays)}"
        self.arrays[name] = array
        self._name_by_memory[memory] = name
        return name


def pack(value: object, describe: Describe) -> tuple[Any, Arrays]:
    """Split a value into its tree and its arrays.

    Args:
        value: Plain values, lists, tuples and mappings, with dense or sparse arrays among them.
        describe: Gives the tag and the content of a value of any other type.

    Returns:
        The tree, which can be written as JSON, and the arrays by name. None is named `tree`.

    Raises:
        InputError: If the value holds something that only a pickle could store.
    """
    packer = _Packer(describe)
    tree = packer.pack(value, "")
    return tree, packer.arrays


def replace_entry(tree: Any, arrays: Arrays, keys: Sequence[str], value: object) -> Arrays:
    """Put another value into a tree, without building the rest, which may need torch.

    Args:
        tree: The tree of nested dictionaries. It is changed in place.
        arrays: Its arrays by name.
        keys: The keys that lead to the entry, from the outermost.
        value: The entry's new value, of the types that need no `Describe`.

    Returns:
        The arrays of the changed tree.
    """
    pair: list[Any] = [None, tree]  # a key and its value, as a tree holds them
    for key in keys:
        pair = next(inner for inner in pair[1]["dict"] if inner[0] == key)
    pair[1] = None
    packer = _Packer(lambda _: None)
    packer.arrays = {name: arrays[name] for name in _array_names(tree)}
    pair[1] = packer.pack(value, "/" + "/".join(keys))
    return packer.arrays


def _array_names(tree: Any) -> Iterator[str]:
    if isinstance(tree, list):
        for entry in tree:
            yield from _array_names(entry)
    elif isinstance(tree, dict):
        ((tag, content),) = tree.items()
        yield from [content] if tag in ("array", "matrix") else _array_names(content)


def unpack(tree: Any, arrays: Arrays, builders: Builders) -> Any:
    """Return the value that `pack` split.

    Args:
        tree: The value's tree, as parsed JSON.
        arrays: The arrays by name. They are not copied.
        builders: Those for further tags. Without one for it, a tensor comes back as an array, and
            RecBole's `Interaction` as a dictionary of arrays.
    """
    array_builders: Builders = {
        "array": arrays.__getitem__,
        "matrix": lambda name: arrays[name].view(np.matrix),
    }
    return _build(tree, {**_BUILDERS, **array_builders, **builders})


def _build(tree: Any, builders: Builders) -> Any:
    if isinstance(tree, list):
        return [_build(entry, builders) for entry in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    return builders[tag](_build(content, builders))


def _describe_common_type(value: Any) -> tuple[str, Any] | None:
    """Return the tag and the content of a tuple, a sparse matrix or an array of texts."""
    if isinstance(value, tuple):
        return "tuple", list(value)
    if sp.issparse(value):
        csr = value.tocsr()
        is_matrix = sp.isspmatrix(value)
        return "sparse", [
            value.format,
            is_matrix,
            list(csr.shape),
            csr.data,
            csr.indices,
            csr.indptr,
        ]

    import pyarrow as pa  # serving does without it

    if isinstance(value, pa.LargeStringArray):  # it suits texts of very unlike lengths
        return "cells", _encode_texts(value.tolist())
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return "utf8", _encode_texts(value.tolist())
    return None


def _encode_texts(texts: list[str]) -> Arrays:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "offsets": offsets}


def _build_arrow_texts(content: Arrays) -> "pa.LargeStringArray":
    import pyarrow as pa  # serving does without it

    n_texts = len(content["offsets"]) - 1
    offsets = pa.py_buffer(content["offsets"])
    texts = pa.LargeStringArray.from_buffers(n_texts, offsets, pa.py_buffer(content["bytes"]))
    texts.validate(full=True)
    return texts


def _build_numpy_texts(content: Arrays) -> NDArray[np.str_]:
    return _build_arrow_texts(content).to_numpy(zero_copy_only=False).astype(str)


def _build_sparse(content: list[Any]) -> sp.sparray | sp.spmatrix:
    sparse_format, is_matrix, shape, *csr_arrays = content
    csr_cls = sp.csr_matrix if is_matrix else sp.csr_array
    matrix = csr_cls(tuple(csr_arrays), shape=shape)
    matrix.check_format()
    return matrix.asformat(sparse_format if sparse_format in _OTHER_SPARSE_FORMATS else "csr")


def _keep_content(content: Any) -> Any:
    return content


_BUILDERS: Builders = {
    "tuple": tuple,
    "dict": dict,
    "sparse": _build_sparse,
    "cells": _build_arrow_texts,
    "utf8": _build_numpy_texts,
    "texts": lambda content: np.array(content, dtype=str),  # only format 1 has it
    "enum": lambda content: content[1].lower(),  # the member's name
    # The types of torch and RecBole, for a reader that imports neither.
    "tensor": _keep_content,
    "sparse_tensor": _keep_content,
    "interaction": _keep_content,
    "device": _keep_content,
}
