"""A training batch, as indices into the few graph nodes that it reads."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_siurec.kernels.graph import Rows


@dataclass(frozen=True)
class Batch:
    """The distinct nodes of a batch of training pairs, and each pair's indices among them.

    A model computes its vectors only for `rows`, as `model.output(batch.rows)`. `users`,
    `positives` and `negatives` index that result. They are not RecBole's ids.

    Attributes:
        rows: The nodes that the batch reads. `rows.nodes` holds their rows in the model's table.
        users: For each pair, the index of its user, shaped (pairs,).
        positives: For each pair, the index of its item, shaped (pairs,).
        negatives: For each pair, the index of a sampled item that the user has not taken, shaped
            (pairs,). It is empty for a model that samples no negatives.
        keeps_shapes: Whether no shape may depend on the batch's values, as on a GPU. `rows` then
            holds every node.
    """

    rows: Rows
    users: Tensor
    positives: Tensor
    negatives: Tensor
    keeps_shapes: bool = False

    @property
    def size(self) -> int:
        """B, the number of pairs."""
        return len(self.users)

    @property
    def triples(self) -> tuple[Tensor, Tensor, Tensor]:
        """The users, the positives and the negatives, in the order that `kernels.bpr` takes."""
        return self.users, self.positives, self.negatives

    @property
    def all_ids(self) -> Tensor:
        """The users, the positives and the negatives in one vector, with their repeats."""
        return torch.cat(self.triples)

    def pairs(self, vectors: Tensor, max_pairs: int | None = None) -> tuple[Tensor, Tensor]:
        """Gather the user's and the positive item's vector of each pair.

        Args:
            vectors: A vector for each of `rows`, shaped (rows, width).
            max_pairs: How many of the first pairs to take. `None` takes all.

        Returns:
            The users' vectors and the items' vectors, both shaped (pairs, width).
        """
        users = vectors.index_select(0, self.users[:max_pairs])
        items = vectors.index_select(0, self.positives[:max_pairs])
        return users, items

    def distinct_ids(self, max_pairs: int | None) -> tuple[Tensor, Tensor]:
        """Return the indices of the distinct users, and those of the distinct positive items.

        With `keeps_shapes` a repeat is not removed but set to -1, which
        `nn.losses.gather_distinct` understands.

        Args:
            max_pairs: How many of the first pairs to look at. `None` looks at all.
        """
        users = self._drop_repeats(self.users[:max_pairs])
        items = self._drop_repeats(self.positives[:max_pairs])
        return users, items

    def _drop_repeats(self, ids: Tensor) -> Tensor:
        if not self.keeps_shapes:
            return ids.unique()
        ids = ids.sort().values
        is_first = ids.diff(prepend=ids[:1] - 1) > 0
        return ids.where(is_first, -1)
