"""FastSASRec's network in torch. It computes on the items of its sequences, and on no padding."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_siurec.models.sequential.encoder import LAYER_NORM_EPSILON, SequenceEncoder
from recbole_siurec.models.sequential.settings import FastSASRecSettings

# The vectors are compared by their cosines, so a small start lets the first steps turn them.
_INITIAL_DEVIATION = 0.01
_SHORTEST_CLASS = 8  # Sequences up to this length share one call of the attention.


@dataclass(frozen=True)
class _Layout:
    """Where the entries of sequences that lie end to end stand in their attention's tables.

    Only the attention needs rectangles. The sequences are sorted into classes whose lengths differ
    by a factor of two at most, and each class is filled up to its longest sequence.

    Attributes:
        positions: Each entry's position in its sequence, shaped (entries,).
        tables: For each class, the indices of its entries, shaped (sequences, longest). What fills
            a row comes after its entries, so the causal mask hides it from them.
        cells: Each entry's index among the cells of all tables, shaped (entries,).
    """

    positions: Tensor
    tables: list[Tensor]
    cells: Tensor

    @classmethod
    def of(cls, lengths: Tensor) -> "_Layout":
        """Return the layout of sequences with these `lengths`, none of which is 0."""
        starts = lengths.cumsum(0) - lengths
        n_entries = int(lengths.sum())
        positions = torch.arange(n_entries, device=lengths.device)
        positions -= starts.repeat_interleave(lengths)
        classes = lengths.clamp_min(_SHORTEST_CLASS).log2().ceil()
        tables = []
        first_cells = torch.empty_like(starts)
        n_cells = 0
        for length_class in classes.unique():
            members = (classes == length_class).nonzero().flatten()
            steps = torch.arange(int(lengths[members].max()), device=lengths.device)
            table = (starts[members, None] + steps).clamp_max(n_entries - 1)
            ranks = torch.arange(len(members), device=lengths.device)
            first_cells[members] = n_cells + len(steps) * ranks
            n_cells += table.numel()
            tables.append(table)
        return cls(positions, tables, first_cells.repeat_interleave(lengths) + positions)


def _drop(values: Tensor, share: float) -> Tensor:
    """Return `values` after dropout of this `share`. On a CPU this is faster than torch's own."""
    if not share:
        return values
    return values * torch.rand_like(values).ge_(share).div_(1 - share)


class _Block(nn.Module):
    """Causal self-attention and a feed-forward layer, each after a layer norm."""

    def __init__(self, settings: FastSASRecSettings) -> None:
        super().__init__()
        width = settings.embedding_size
        self.n_heads = settings.n_heads
        self.attention_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)
        self.attention_in = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)
        self.feed_in = nn.Linear(width, settings.inner_size)
        self.feed_out = nn.Linear(settings.inner_size, width)

    def forward(self, states: Tensor, layout: _Layout, dropout: float) -> Tensor:
        """Return the next layer's states, shaped (entries, width) like `states`."""
        attended = self._attend(self.attention_in(self.attention_norm(states)), layout)
        states = states + _drop(self.attention_out(attended), dropout)
        inner = self.feed_in(self.feed_norm(states)).relu()
        return states + _drop(self.feed_out(inner), dropout)

    def _attend(self, projected: Tensor, layout: _Layout) -> Tensor:
        """Return each entry's mix of values, from its query, key and value side by side."""
        mixes = []
        for table in layout.tables:
            cells = projected.index_select(0, table.flatten())
            by_head = cells.view(*table.shape, 3, self.n_heads, -1).permute(2, 0, 3, 1, 4)
            queries, keys, values = by_head
            mix = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
            mixes.append(mix.transpose(1, 2).reshape(table.numel(), -1))
        return torch.cat(mixes).index_select(0, layout.cells)


class CausalNetwork(nn.Module):
    """A causal transformer whose state at an item points to the item that comes next.

    Sequences are given as RecBole has them: a table with a row for each, filled up with zeros at
    the end, and their lengths, which are at least 1.

    Attributes:
        settings: The sizes, and the settings of the loss.
        items: The item vectors, for the input and the output alike. Row 0 is the padding's.
        positions: A vector for each position in a sequence.
    """

    def __init__(self, n_items: int, max_length: int, settings: FastSASRecSettings) -> None:
        """Draw the weights from torch's generator.

        Args:
            n_items: The number of items, the padding included.
            max_length: The most items in a sequence.
            settings: The sizes, and the settings of the loss.
        """
        super().__init__()
        width = settings.embedding_size
        self.settings = settings
        self.items = nn.Parameter(_INITIAL_DEVIATION * torch.randn(n_items, width))
        self.positions = nn.Parameter(_INITIAL_DEVIATION * torch.randn(max_length, width))
        self.input_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.n_layers))
        self.output_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)

    def _states(self, item_vectors: Tensor, lengths: Tensor) -> Tensor:
        """Return a state of unit length for each entry, given the entries' vectors end to end."""
        dropout = self.settings.dropout if self.training else 0.0
        layout = _Layout.of(lengths)
        inputs = item_vectors + self.positions.index_select(0, layout.positions)
        states = _drop(self.input_norm(inputs), dropout)
        for block in self.blocks:
            states = block(states, layout, dropout)
        return functional.normalize(self.output_norm(states))

    def encode(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        """Return the last state of each of the `sequences` with these `lengths`.

        Returns:
            Vectors of unit length, shaped (sequences, width).
        """
        entries = sequences[_is_entry(sequences, lengths)]
        states = self._states(self.items.index_select(0, entries), lengths)
        return states[lengths.cumsum(0) - 1]

    def unit_items(self) -> Tensor:
        """Return the item vectors at unit length, shaped (n_items, width)."""
        return functional.normalize(self.items)

    def loss(self, sequences: Tensor, lengths: Tensor, next_items: Tensor) -> Tensor:
        """Return the sampled softmax loss, as a mean over the steps that have a next item.

        Args:
            sequences: The items, shaped (sequences, longest).
            lengths: The number of items in each sequence.
            next_items: For each cell of `sequences`, the item to foretell there, or 0 for none.
        """
        is_entry = _is_entry(sequences, lengths)
        entries = sequences[is_entry]
        targets = next_items[is_entry]
        steps = targets.nonzero().flatten()
        n_negatives = self.settings.sampled_negatives
        negatives = torch.randint(1, len(self.items), (n_negatives,), device=entries.device)
        # Each look-up has a gradient as large as the table, so there is only one.
        vectors = self.items.index_select(0, torch.cat([entries, targets[steps], negatives]))
        inputs, outputs = vectors.split([len(entries), len(steps) + n_negatives])
        positive_keys, negative_keys = functional.normalize(outputs).split(
            [len(steps), n_negatives]
        )
        queries = self._states(inputs, lengths).index_select(0, steps) / self.settings.temperature
        positive_logits = (queries * positive_keys).sum(1)
        negative_logits = queries @ negative_keys.T
        # This is the rows' log-sum-exp. The fused log-softmax finds it in fewer passes.
        log_partition = negative_logits[:, 0] - negative_logits.log_softmax(1)[:, 0]
        return functional.softplus(log_partition - positive_logits).mean()

    @torch.no_grad()
    def to_encoder(self) -> SequenceEncoder:
        """Return a copy of the network in NumPy."""
        weights = {
            name: values.float().numpy(force=True).copy()
            for name, values in self.state_dict().items()
        }
        item_vectors = self.unit_items().float().numpy(force=True)
        del weights["items"]
        item_lengths = self.items.norm(dim=1).float().numpy(force=True)
        settings = self.settings
        return SequenceEncoder(
            item_vectors, item_lengths, weights, settings.n_layers, settings.n_heads
        )


def _is_entry(sequences: Tensor, lengths: Tensor) -> Tensor:
    """Return which cells of `sequences` lie within the `lengths` of their rows."""
    return torch.arange(sequences.shape[1], device=lengths.device) < lengths[:, None]
