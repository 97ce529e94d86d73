"""A node-classification graph from an .npz file. Nothing in it is unpickled."""

import hashlib
import logging
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)
FOLDS = 10
_SPARSE_FEATURES = ("x_data", "x_indices", "x_indptr", "x_shape")
_MOST_FEATURES = 10_000_000


@dataclass(frozen=True)
class NodeGraph:
    features: sp.csr_array
    adjacency: sp.csr_array  # symmetric, without self-loops
    labels: NDArray[np.int64]  # from 0; -1 is unknown

    def fingerprint(self) -> str:
        matrices = self.features, self.adjacency
        arrays = [
            getattr(each, name) for each in matrices for name in ("data", "indices", "indptr")
        ]
        return hashlib.sha256(np.concatenate([*arrays, self.labels], dtype=float).data).hexdigest()

    def folds(self, seed: int) -> NDArray[np.int64]:
        """Each labelled node's fold, shuffled and stratified by class; -1 for the others."""
        order = np.random.default_rng(seed).permutation(np.flatnonzero(self.labels >= 0))
        folds = np.full(len(self.labels), -1)
        folds[order[self.labels[order].argsort(kind="stable")]] = np.arange(len(order)) % FOLDS
        return folds


class _Arrays:
    def __init__(self, path: Path, content: Any) -> None:
        self.path, self.content = path, content

    def fault(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.path}: the array {name} {cause}.")

    def read(self, name: str, dimensions: int, whole: bool = True) -> NDArray[Any]:
        if name not in self.content:
            raise self.fault(name, f"is missing. The file has {', '.join(self.content) or 'none'}")
        try:
            array = self.content[name]
        except (
            ValueError,
            OSError,
            EOFError,
            MemoryError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise self.fault(
                name, f"is damaged, or holds objects rather than numbers: {error}"
            ) from None
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise self.fault(name, "does not hold numbers")
        if array.ndim != dimensions:
            raise self.fault(
                name, f"has shape {array.shape}, not {pluralise(dimensions, 'dimension')}"
            )
        with np.errstate(all="ignore"):
            converted = array.astype(np.int64 if whole else np.float32)
        if not np.isfinite(converted).all() or (whole and (converted != array).any()):
            raise self.fault(
                name, f"holds a value that is not a {'whole' if whole else 'finite'} number"
            )
        return converted


def _features(arrays: _Arrays) -> sp.csr_array:
    if "x" in arrays.content:
        return sp.csr_array(arrays.read("x", 2, whole=False))
    data, indices, indptr, shape = (
        arrays.read(name, 1, whole=name != "x_data") for name in _SPARSE_FEATURES
    )
    if len(shape) != 2 or shape.min() < 1 or shape[1] > _MOST_FEATURES:
        raise arrays.fault("x_shape", f"must be the numbers of nodes and features, not {shape[:4]}")
    if len(indptr) != shape[0] + 1:
        raise arrays.fault(
            "x_indptr", f"has {len(indptr)} entries, but x_shape asks for {shape[0] + 1}"
        )
    if indptr[0] != 0 or (np.diff(indptr) < 0).any() or indptr[-1] != len(indices):
        raise arrays.fault(
            "x_indptr", f"must rise from 0 to {len(indices)}, the length of x_indices"
        )
    if len(data) != len(indices):
        raise arrays.fault("x_data", f"has {len(data)} entries, and x_indices has {len(indices)}")
    if ((indices < 0) | (indices >= shape[1])).any():
        raise arrays.fault("x_indices", f"has a column outside 0 to {shape[1] - 1}")
    return sp.csr_array((data, indices, indptr), shape=tuple(shape))


def _adjacency(arrays: _Arrays, n_nodes: int) -> sp.csr_array:
    edges = arrays.read("edges", 2)
    if 2 not in edges.shape:
        raise arrays.fault("edges", f"has shape {edges.shape}, where each edge needs two nodes")
    edges = edges if edges.shape[1] == 2 else edges.T
    if len(outside := edges[(edges < 0) | (edges >= n_nodes)]):
        raise arrays.fault(
            "edges", f"names node {outside[0]}, but nodes go from 0 to {n_nodes - 1}"
        )
    if (loops := edges[:, 0] == edges[:, 1]).any():
        logger.warning("%s: dropped %s.", arrays.path.name, pluralise(loops.sum(), "self-loop"))
    ends = np.vstack([edges[~loops], edges[~loops, ::-1]]).T
    return sp.coo_array((np.ones(ends.shape[1], bool), ends), shape=(n_nodes, n_nodes)).tocsr()


def _labels(arrays: _Arrays, n_nodes: int) -> NDArray[np.int64]:
    labels = arrays.read("labels", 1)
    if len(labels) != n_nodes:
        raise arrays.fault("labels", f"has {len(labels)} entries for {pluralise(n_nodes, 'node')}")
    if (labels < -1).any():
        raise arrays.fault(
            "labels", f"holds {labels.min()}; a class is 0 or more, and -1 is unknown"
        )
    classes, labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)
    if len(classes) < 2 or (labels >= 0).sum() < FOLDS:
        raise arrays.fault("labels", f"needs at least 2 classes and {FOLDS} labelled nodes")
    return labels


def read_node_graph(path: Path) -> NodeGraph:
    try:
        content = np.lib.npyio.NpzFile(cast(Any, path), allow_pickle=False)
    except (OSError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "not an .npz file; write one with numpy.savez"
        raise InputError(f"{path}: {cause}.") from None
    with content:
        arrays = _Arrays(path, content)
        for member in content.zip.infolist() if content.zip else ():
            if member.file_size > available() // 4:
                raise arrays.fault(Path(member.filename).stem, "is too large for the free memory")
        features = _features(arrays)
        n_nodes = features.shape[0]
        if not features.shape[1]:
            raise arrays.fault("x", "has no columns")
        return NodeGraph(features, _adjacency(arrays, n_nodes), _labels(arrays, n_nodes))
