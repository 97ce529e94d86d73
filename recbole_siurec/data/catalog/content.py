"""A catalogue as sparse rows of tokens: words, categories and ranges of numbers; and as vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import (
    AnyRows,
    SparseRows,
    coordinates,
    product,
    unit_rows,
    with_data,
)
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.projection import join_vectors, scale_to_unit

if TYPE_CHECKING:
    from recbole_siurec.data.catalog.table import Catalog

_MOST_NUMBER_COLUMNS = 4
_NUMBERS_SHARE = 0.25  # a similar price says less than a shared word
_MOST_GROUPS = 6  # Auto's ranker weighs so many columns apart; the last group takes all the rest


@dataclass(frozen=True)
class Content:
    """What the catalogue says of each item. A group is the tokens of one of its columns.

    Attributes:
        tokens: Shaped (n_items, n_tokens). Each group's entries in a row have length 1.
        groups: The group of each token.
        shares: How much each group counts in a similarity.
        numbers: The numeric columns as quantiles around 0, shaped (n_items, columns).
        listed: Whether the catalogue has each item.
        vectors: The catalogue's vectors as rows of length 1, shaped (n_items, width), with zeros
            for an item that has none. It is None without a column of vectors.
    """

    tokens: sp.csr_array
    groups: NDArray[np.int64]
    shares: NDArray[np.float32]
    numbers: NDArray[np.float32]
    listed: NDArray[np.bool_]
    vectors: NDArray[np.float32] | None = None

    @classmethod
    def from_catalog(cls, catalog: "Catalog", item_ids: NDArray[Any]) -> "Content":
        """Return the content of `catalog` with a row for each of `item_ids`.

        The groups follow from the types of the columns alone, and not from their cells.
        """
        # It imports scikit-learn, which serving does without.
        from recbole_siurec.data.catalog.tokens import column_tokens, quantiles

        numbers_last = sorted(catalog.used_columns, key=lambda name: name in catalog.numbers)
        blocks = [column_tokens(catalog, name)[0] for name in numbers_last]
        if len(blocks) > _MOST_GROUPS:
            last = _MOST_GROUPS - 1
            blocks[last:] = [unit_rows(sp.hstack(blocks[last:], format="csr"))]
        widths = np.array([block.shape[1] for block in blocks], np.int64)
        shares = [
            _NUMBERS_SHARE if name in catalog.numbers else 1 for name in numbers_last[:_MOST_GROUPS]
        ]

        # Both tables end in an empty row, since an item that the catalogue lacks has the row -1.
        n_rows = len(catalog.ids)
        tokens = sp.hstack([sp.csr_array((n_rows, 0), dtype=np.float32), *blocks], format="csr")
        tokens.resize((n_rows + 1, tokens.shape[1]))
        number_names = [name for name in numbers_last if name in catalog.numbers]
        number_columns = [catalog.numbers[name] for name in number_names[:_MOST_NUMBER_COLUMNS]]
        numbers = np.zeros((n_rows + 1, len(number_columns)), np.float32)
        for column, values in enumerate(number_columns):
            numbers[:-1, column] = np.nan_to_num(quantiles(values) - 0.5)

        rows = catalog.find_rows(item_ids)
        vectors = None
        if catalog.vectors:
            vectors = np.pad(join_vectors(list(catalog.vectors.values())), ((0, 1), (0, 0)))[rows]
        return cls(
            tokens=tokens[rows],
            groups=np.repeat(np.arange(len(blocks)), widths),
            shares=np.array(shares, np.float32),
            numbers=numbers[rows],
            listed=rows >= 0,
            vectors=vectors,
        )

    @cached
    def item_rows(self) -> sp.csr_array:
        """A row of tokens for each item, such that inner products are the items' cosines."""
        return unit_rows(self._weigh_groups(self.tokens)).tocsr()

    @cached
    def has_token(self) -> sp.csr_array:
        """`tokens` with every entry 1."""
        return with_data(self.tokens, np.ones(self.tokens.nnz)).tocsr()

    @property
    def is_described(self) -> NDArray[np.bool_]:
        """Whether each item has a token or a vector, by which it can be like others."""
        has_tokens = np.diff(self.tokens.indptr) > 0
        return has_tokens if self.vectors is None else has_tokens | self.vectors.any(1)

    @cached
    def _token_weights(self) -> NDArray[np.float32]:
        return np.sqrt(self.shares)[self.groups]

    @cached
    def group_bounds(self) -> NDArray[np.integer]:
        """Where each item's entries of each group start and end, shaped (n_items, groups + 1).

        A row of `tokens` holds its groups one after another, as the columns were joined.
        """
        items, tokens = coordinates(self.tokens)
        shape = (self.tokens.shape[0], len(self.shares) + 1)
        cells = items * shape[1] + self.groups[tokens] + 1
        counts = np.bincount(cells, minlength=shape[0] * shape[1])
        return counts.cumsum(dtype=self.tokens.indptr.dtype).reshape(shape)

    def _weigh_groups(self, token_rows: AnyRows) -> SparseRows:
        data = token_rows.data * self._token_weights.take(token_rows.indices)
        return with_data(token_rows, data)

    def similarity(self, items: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return the cosines of these `items` with every item, shaped (items, n_items)."""
        by_tokens = (self.item_rows @ self.item_rows[items].toarray().T).T
        if self.vectors is None:
            return by_tokens
        return _mix_cosines(by_tokens, self.vectors[items] @ self.vectors.T)

    def history_rows(self, histories: AnyRows) -> SparseRows:
        """Return for each of the weighted `histories` a row as in `item_rows`, of any length."""
        return self._weigh_groups(product(histories, self.tokens))

    def history_cosines(self, histories: AnyRows) -> NDArray[np.float32]:
        """Return the cosines of the `histories` with every item, shaped (users, n_items)."""
        by_tokens = (self.item_rows @ unit_rows(self.history_rows(histories)).toarray().T).T
        if self.vectors is None:
            return by_tokens
        return _mix_cosines(by_tokens, scale_to_unit(histories @ self.vectors) @ self.vectors.T)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "tokens": self.tokens,
            "groups": self.groups,
            "shares": self.shares,
            "numbers": self.numbers,
            "listed": self.listed,
            "vectors": self.vectors,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Content":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            tokens=stored["tokens"],
            groups=stored["groups"],
            shares=stored["shares"],
            numbers=stored["numbers"],
            listed=stored["listed"],
            vectors=stored.get("vectors"),
        )


def _mix_cosines(
    by_tokens: NDArray[np.float32], by_vectors: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return for each row the mean of the two, or the one that says anything, from 0 to 1."""
    by_vectors = by_vectors.clip(0, 1)
    has_both = by_tokens.any(1, keepdims=True) & by_vectors.any(1, keepdims=True)
    return np.where(has_both, (by_tokens + by_vectors) / 2, by_tokens + by_vectors)
