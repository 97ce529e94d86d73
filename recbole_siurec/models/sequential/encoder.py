"""FastSASRec's network in NumPy, which turns a sequence of items into a vector without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.arrays.topk import Floats

LAYER_NORM_EPSILON = 1e-5
_MIN_VECTOR_LENGTH = 1e-12
_ENTRIES_PER_BLOCK = 4096  # So many entries' states and attention stay in the cache.


@dataclass(frozen=True)
class SequenceEncoder:
    """A trained `CausalNetwork`. An item's score is `item_vectors @ encode(items)`, a cosine.

    Attributes:
        item_vectors: The item vectors at unit length, shaped (n_items, width). Row 0 is the
            padding's.
        item_lengths: The length at which each of them enters the network, shaped (n_items,).
        weights: The network's other parameters, under their names in torch.
        n_layers: The number of blocks.
        n_heads: The number of attention heads.
    """

    item_vectors: Floats
    item_lengths: Floats
    weights: Mapping[str, Floats]
    n_layers: int
    n_heads: int

    @property
    def max_length(self) -> int:
        """How many of a sequence's latest items count."""
        return len(self.weights["positions"])

    def encode(self, items: ArrayLike) -> Floats:
        """Return the vector of one sequence of `items`, oldest first, shaped (width,).

        It has unit length, but that of an empty sequence is zero.
        """
        latest = np.asarray(items, np.int64)[-self.max_length :]
        if not len(latest):
            return np.zeros(self.item_vectors.shape[1], np.float32)
        return self._encode_table(latest[None])[0]

    def encode_many(self, sequences: Sequences) -> Floats:
        """Return what `encode` gives for each of the `sequences`, shaped (sequences, width)."""
        latest = sequences.latest(self.max_length)
        starts = latest.ends - latest.lengths
        vectors = np.zeros((len(latest), self.item_vectors.shape[1]), np.float32)
        # Sequences of one length make a table without padding.
        for length in np.unique(latest.lengths[latest.lengths > 0]):
            rows = np.flatnonzero(latest.lengths == length)
            step = max(1, _ENTRIES_PER_BLOCK // length)
            for block in np.split(rows, range(step, len(rows), step)):
                table = latest.items[starts[block, None] + np.arange(length)]
                vectors[block] = self._encode_table(table)
        return vectors

    def _encode_table(self, table: NDArray[np.integer]) -> Floats:
        """Return the vector of each row of a `table` of items, shaped (sequences, length)."""
        inputs = self.item_vectors[table] * self.item_lengths[table][..., None]
        states = self._norm("input_norm", inputs + self.weights["positions"][: table.shape[1]])
        for layer in range(self.n_layers):
            # Of the last block, only the state at the last item is read.
            n_outputs = 1 if layer == self.n_layers - 1 else table.shape[1]
            states = self._block(f"blocks.{layer}", states, n_outputs)
        vectors = self._norm("output_norm", states[:, -1])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_MIN_VECTOR_LENGTH)

    def _block(self, name: str, states: Floats, n_outputs: int) -> Floats:
        """Return a block's last `n_outputs` states, from all (sequences, length, width) states."""
        n_sequences, length, width = states.shape
        head_width = width // self.n_heads
        projected = self._linear(
            f"{name}.attention_in", self._norm(f"{name}.attention_norm", states)
        )
        by_head = projected.reshape(n_sequences, length, 3, self.n_heads, head_width)
        queries, keys, values = by_head.transpose(2, 0, 3, 1, 4)
        logits = queries[:, :, -n_outputs:] @ keys.swapaxes(2, 3) / np.float32(head_width**0.5)
        is_past = np.tri(n_outputs, length, length - n_outputs, dtype=bool)
        logits = np.where(is_past, logits, -np.inf)
        attention = np.exp(logits - logits.max(-1, keepdims=True))
        mixes = attention @ values / attention.sum(-1, keepdims=True)
        attended = mixes.swapaxes(1, 2).reshape(n_sequences, n_outputs, width)
        states = states[:, -n_outputs:] + self._linear(f"{name}.attention_out", attended)
        inner = self._linear(f"{name}.feed_in", self._norm(f"{name}.feed_norm", states))
        return states + self._linear(f"{name}.feed_out", np.maximum(inner, 0))

    def _linear(self, name: str, values: Floats) -> Floats:
        # One product of two matrices is faster than one for each sequence.
        products = values.reshape(-1, values.shape[-1]) @ self.weights[f"{name}.weight"].T
        return products.reshape(*values.shape[:-1], -1) + self.weights[f"{name}.bias"]

    def _norm(self, name: str, values: Floats) -> Floats:
        centred = values - values.mean(-1, keepdims=True)
        variances = np.vecdot(centred, centred)[..., None] / values.shape[-1]
        standardised = centred / np.sqrt(variances + LAYER_NORM_EPSILON)
        return standardised * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "item_vectors": self.item_vectors,
            "item_lengths": self.item_lengths,
            "weights": dict(self.weights),
            "n_layers": self.n_layers,
            "n_heads": self.n_heads,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "SequenceEncoder":
        """Return the encoder whose `to_stored` gave `stored`."""
        return cls(
            item_vectors=stored["item_vectors"],
            item_lengths=stored["item_lengths"],
            weights=stored["weights"],
            n_layers=stored["n_layers"],
            n_heads=stored["n_heads"],
        )
