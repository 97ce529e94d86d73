"""An epoch over windows of sequences, in which every step is trained once."""

import math
from collections.abc import Iterator

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.dataset.pasts import Pasts
from recbole_siurec.recbole_adapter.dataset.sequences import NO_STEPS

NEXT_ITEMS = "next_items"  # the field that has, for each item of a list, the one that followed it


class WindowBatches:
    """Batches of windows. Each iteration is one epoch, drawn by torch's generator.

    Attributes:
        windows: The sequences, cut to the network's length. Each has one item more, to foretell.
    """

    def __init__(
        self,
        sequences: Sequences,
        max_length: int,
        batch_size: int,
        min_batches: int | None = None,
        shuffle: bool = True,
    ) -> None:
        """Cut the sequences.

        Args:
            sequences: Each user's or each session's items.
            max_length: The most items that the network reads.
            batch_size: About how many items a batch foretells.
            min_batches: The batches shrink so that an epoch has at least so many.
            shuffle: Whether each epoch takes the windows in a new order.
        """
        self.windows = sequences.windows(max_length)
        n_steps = len(self.windows.items) - len(self.windows)
        self._ends = self.windows.ends
        n_batches = max(math.ceil(n_steps / batch_size), min_batches or 1)
        self._n_batches = min(n_batches, len(self.windows))
        self._shuffle = shuffle

    def __len__(self) -> int:
        return self._n_batches

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the items, the lengths and the next items of each batch."""
        if not self._n_batches:
            return
        arrange = torch.randperm if self._shuffle else torch.arange
        for rows in arrange(len(self.windows)).tensor_split(self._n_batches):
            lengths = self.windows.lengths[rows.numpy()]
            batch = self.windows.slices(self._ends[rows.numpy()], lengths)
            table = torch.from_numpy(batch.padded(lengths.max()))
            next_items = table[:, 1:]
            yield table[:, :-1] * (next_items > 0), torch.from_numpy(lengths - 1), next_items


class SequenceBatches:
    """A training split in windows, for a model with the ability `learns_every_step`.

    A batch has RecBole's fields for the items and their number, and `NEXT_ITEMS`.

    Attributes:
        dataset: The training split.
        size: About how many items a batch foretells, unless `min_batches` makes it fewer.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        """Cut the sequences of the users of `dataset`, under RecBole's `config`.

        Raises:
            InputError: No user has a second event.
        """
        self.dataset = dataset
        self.size = config["train_batch_size"]
        item_lists = dataset.iid_field + config["LIST_SUFFIX"]
        self._fields = (item_lists, config["ITEM_LIST_LENGTH_FIELD"], NEXT_ITEMS)
        self._batches = WindowBatches(
            Pasts([dataset]).items(),
            config["MAX_ITEM_LIST_LENGTH"],
            self.size,
            config["min_batches"],
            config["shuffle"],
        )
        if not self._batches:
            raise InputError(NO_STEPS)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Interaction]:
        for batch in self._batches:
            yield Interaction(dict(zip(self._fields, batch, strict=True)))
