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
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.free_memory import available_bytes
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)
FOLDS = 10
UNLABELLED = -1
_MAX_FEATURES = 10_000_000
_MEMORY_PER_BYTE = 4  # An array is copied while it is checked and converted.
_DAMAGE_ERRORS = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class NodeGraph:
    """A graph whose nodes have features, and some of them a class.

    Attributes:
        features: A matrix shaped (nodes, features).
        adjacency: A symmetric matrix without self-loops, shaped (nodes, nodes).
        labels: Each node's class, counted from 0, or `UNLABELLED`.
    """

    features: sp.csr_array
    adjacency: sp.csr_array
    labels: NDArray[np.int64]

    def fingerprint(self) -> str:
        """Return a digest of the graph, by which a resumed job notices a changed file."""
        arrays = []
        for matrix in (self.features, self.adjacency):
            arrays += [matrix.data, matrix.indices, matrix.indptr]
        return hashlib.sha256(np.concatenate([*arrays, self.labels], dtype=float).data).hexdigest()

    def draw_folds(self, seed: int) -> NDArray[np.int64]:
        """Return each labelled node's fold, drawn by class from the seed, and -1 for the others."""
        labelled = np.flatnonzero(self.labels != UNLABELLED)
        shuffled = np.random.default_rng(seed).permutation(labelled)
        by_class = shuffled[self.labels[shuffled].argsort(kind="stable")]
        folds = np.full(len(self.labels), -1)
        folds[by_class] = np.arange(len(by_class)) % FOLDS
        return folds


@dataclass(frozen=True)
class _ArrayFile:
    """An open .npz file, whose errors name the file and the array."""

    path: Path
    arrays: NpzFile

    def error(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.path}: the array {name} {cause}.")

    def read_integers(self, name: str, ndim: int) -> NDArray[np.int64]:
        array = self._read(name, ndim)
        with np.errstate(all="ignore"):
            integers = array.astype(np.int64)
        if (integers != array).any():
            raise self.error(name, "holds a value that is not a whole number")
        return integers

    def read_floats(self, name: str, ndim: int) -> NDArray[np.float32]:
        array = self._read(name, ndim)
        with np.errstate(all="ignore"):
            floats = array.astype(np.float32)
        if not np.isfinite(floats).all():
            raise self.error(name, "holds a value that is not a finite number")
        return floats

    def _read(self, name: str, ndim: int) -> NDArray[Any]:
        if name not in self.arrays:
            raise self.error(name, f"is missing. The file has {', '.join(self.arrays) or 'none'}")
        try:
            array = self.arrays[name]
        except _DAMAGE_ERRORS as error:
            cause = f"is damaged, or holds objects rather than numbers: {error}"
            raise self.error(name, cause) from None
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise self.error(name, "does not hold numbers")
        if array.ndim != ndim:
            raise self.error(name, f"has shape {array.shape}, not {pluralise(ndim, 'dimension')}")
        return array


def read_node_graph(path: Path) -> NodeGraph:
    """Read and check the graph in the .npz file at `path`."""
    try:
        arrays = NpzFile(cast(Any, path), allow_pickle=False)
    except (OSError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "not an .npz file; write one with numpy.savez"
        raise InputError(f"{path}: {cause}.") from None
    with arrays:
        file = _ArrayFile(path, arrays)
        for member in arrays.zip.infolist() if arrays.zip else ():
            if member.file_size > available_bytes() // _MEMORY_PER_BYTE:
                raise file.error(Path(member.filename).stem, "is too large for the free memory")
        features = _read_features(file)
        n_nodes, n_features = features.shape
        if not n_features:
            raise file.error("x", "has no columns")
        return NodeGraph(features, _read_adjacency(file, n_nodes), _read_labels(file, n_nodes))


def _read_features(file: _ArrayFile) -> sp.csr_array:
    if "x" in file.arrays:
        return sp.csr_array(file.read_floats("x", 2))
    data = file.read_floats("x_data", 1)
    indices = file.read_integers("x_indices", 1)
    indptr = file.read_integers("x_indptr", 1)
    shape = file.read_integers("x_shape", 1)
    if len(shape) != 2 or shape.min() < 1 or shape[1] > _MAX_FEATURES:
        raise file.error("x_shape", f"must be the numbers of nodes and features, not {shape[:4]}")
    n_nodes, n_features = shape
    if len(indptr) != n_nodes + 1:
        cause = f"has {len(indptr)} entries, but x_shape asks for {n_nodes + 1}"
        raise file.error("x_indptr", cause)
    if indptr[0] != 0 or (np.diff(indptr) < 0).any() or indptr[-1] != len(indices):
        cause = f"must rise from 0 to {len(indices)}, the length of x_indices"
        raise file.error("x_indptr", cause)
    if len(data) != len(indices):
        raise file.error("x_data", f"has {len(data)} entries, and x_indices has {len(indices)}")
    if ((indices < 0) | (indices >= n_features)).any():
        raise file.error("x_indices", f"has a column outside 0 to {n_features - 1}")
    return sp.csr_array((data, indices, indptr), shape=(n_nodes, n_features))


def _read_adjacency(file: _ArrayFile, n_nodes: int) -> sp.csr_array:
    edges = file.read_integers("edges", 2)
    if 2 not in edges.shape:
        raise file.error("edges", f"has shape {edges.shape}, where each edge needs two nodes")
    if edges.shape[1] != 2:
        edges = edges.T
    unknown_nodes = edges[(edges < 0) | (edges >= n_nodes)]
    if len(unknown_nodes):
        cause = f"names node {unknown_nodes[0]}, but nodes go from 0 to {n_nodes - 1}"
        raise file.error("edges", cause)
    is_loop = edges[:, 0] == edges[:, 1]
    if is_loop.any():
        logger.warning("%s: dropped %s.", file.path.name, pluralise(is_loop.sum(), "self-loop"))
    both_ways = np.vstack([edges[~is_loop], edges[~is_loop, ::-1]])
    entries = np.ones(len(both_ways), bool)
    return sp.coo_array((entries, both_ways.T), shape=(n_nodes, n_nodes)).tocsr()


def _read_labels(file: _ArrayFile, n_nodes: int) -> NDArray[np.int64]:
    """Return the labels, with the classes renumbered from 0."""
    labels = file.read_integers("labels", 1)
    if len(labels) != n_nodes:
        raise file.error("labels", f"has {len(labels)} entries for {pluralise(n_nodes, 'node')}")
    if (labels < UNLABELLED).any():
        cause = f"holds {labels.min()}; a class is 0 or more, and -1 is unknown"
        raise file.error("labels", cause)
    is_labelled = labels != UNLABELLED
    classes, renumbered = np.unique(labels[is_labelled], return_inverse=True)
    if len(classes) < 2 or is_labelled.sum() < FOLDS:
        raise file.error("labels", f"needs at least 2 classes and {FOLDS} labelled nodes")
    labels[is_labelled] = renumbered
    return labels
