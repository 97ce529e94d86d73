"""A catalogue as sparse rows of words, categories and ranges of numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import (
    dense_product,
    product,
    ranges,
    totals,
    unit_rows,
    with_data,
)
from recbole_siurec.arrays.topk import prune_rows
from recbole_siurec.cached import cached
from recbole_siurec.data.popularity import log_share
from recbole_siurec.data.profiles import Columns

if TYPE_CHECKING:
    from recbole_siurec.data.catalog.table import Catalog

_MOST_NUMBERS = 4
_NUMBERS_SHARE = 0.25  # a like price says less than a like word
_MOST_GROUPS = 6  # the ranker weighs so many columns apart; the rest count as one
_BEST_OF_A_TOKEN = 32
_UNSOLD_OF_A_TOKEN = 128


@dataclass(frozen=True)
class Content:
    tokens: sp.csr_array  # items x tokens; each group's part of a row has unit length
    groups: NDArray[np.int64]  # each token's: the column that it comes from
    shares: NDArray[np.float32]  # each group's part in a similarity
    numbers: NDArray[np.float32]  # items x columns of numbers, as quantiles around 0
    listed: NDArray[np.bool_]  # the items that the catalogue has

    @classmethod
    def of(cls, catalog: "Catalog", item_ids: NDArray[Any]) -> "Content":
        """A row for each of `item_ids`. The groups follow from the columns' kinds alone."""
        from recbole_siurec.data.catalog.tokens import (
            column_tokens,
            quantiles,  # scikit-learn
        )

        used, last = sorted(catalog.used, key=catalog.numbers.__contains__), _MOST_GROUPS - 1
        blocks = [column_tokens(catalog, name)[0] for name in used]
        if len(blocks) > _MOST_GROUPS:
            blocks[last:] = [unit_rows(sp.hstack(blocks[last:], format="csr"))]
        rows, n_rows = catalog.rows_of(item_ids), len(catalog.ids)
        tokens = sp.hstack([sp.csr_array((n_rows, 0), dtype=np.float32), *blocks], format="csr")
        tokens.resize((n_rows + 1, tokens.shape[1]))  # the row -1, of an item that it lacks
        numbers = np.zeros((n_rows + 1, min(len(catalog.numbers), _MOST_NUMBERS)), np.float32)
        for column, values in zip(numbers.T, catalog.numbers.values(), strict=False):
            column[:-1] = np.nan_to_num(quantiles(values) - 0.5)
        groups = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks] or 0)
        shares = [_NUMBERS_SHARE if name in catalog.numbers else 1 for name in used[:_MOST_GROUPS]]
        return cls(tokens[rows], groups, np.array(shares, np.float32), numbers[rows], rows >= 0)

    @cached
    def rows(self) -> sp.csr_array:
        """Whose inner products are the items' cosines."""
        return self._weighted(self.tokens)

    def alike(self, items: NDArray[Any]) -> NDArray[np.float32]:
        """Each one's cosine with every item."""
        return (self.rows @ self.rows[items].toarray().T).T

    def _weighted(self, rows: sp.csr_array) -> sp.csr_array:
        data = rows.data * np.sqrt(self.shares)[self.groups[rows.indices]]
        return unit_rows(with_data(rows, data))

    def profiles(self, histories: sp.csr_array) -> sp.csr_array:
        return self._weighted(product(histories, self.tokens))

    def cosines(self, histories: sp.csr_array) -> NDArray[np.float32]:
        """Of each history with every item."""
        return (self.rows @ self.profiles(histories).toarray().T).T

    def affinities(
        self, views: list[sp.csr_array], items: NDArray[Any]
    ) -> Iterator[NDArray[np.float32]]:
        """For each view, users x their `items` x groups: its share that is like the item."""
        flat, n_groups = items.ravel(), len(self.shares)
        lengths = self.tokens.indptr[flat + 1] - (starts := self.tokens.indptr[flat])
        entries = ranges(starts, lengths)
        pairs, tokens = np.arange(len(flat)).repeat(lengths), self.tokens.indices[entries]
        places = pairs // items.shape[1] * self.tokens.shape[1] + tokens
        cells, values = pairs * n_groups + self.groups[tokens], self.tokens.data[entries]
        for view in views:
            tastes = dense_product(view, self.tokens)
            tastes /= np.maximum(totals(view, view.data), 1e-6)[:, None]
            sums = np.bincount(cells, tastes.take(places) * values, len(flat) * n_groups)
            yield sums.reshape(*items.shape, n_groups).astype(np.float32)

    def index(self, sales: NDArray[Any], unsold: bool) -> sp.csr_array:
        """tokens x items: each token's best sellers, or its items without any event."""
        worth = (sales == 0) if unsold else np.sqrt(sales)
        by_token = (self.rows * worth[:, None].astype(np.float32)).T.tocsr()
        by_token.eliminate_zeros()
        return prune_rows(by_token, _UNSOLD_OF_A_TOKEN if unsold else _BEST_OF_A_TOKEN)

    def of_items(self, sales: dict[str, NDArray[Any]]) -> Columns:
        """Its numbers, and how well the items like it sell."""
        rows, sizes = self.rows, self.rows.sum(0) + 1
        alike = {name: rows @ (rows.T @ counts / sizes) for name, counts in sales.items()}
        return {f"alike_{name}": log_share(counts) for name, counts in alike.items()} | {
            f"number_{place}": column for place, column in enumerate(self.numbers.T)
        }

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "tokens": self.tokens,
            "groups": self.groups,
            "shares": self.shares,
            "numbers": self.numbers,
            "listed": self.listed,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Content":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            tokens=stored["tokens"],
            groups=stored["groups"],
            shares=stored["shares"],
            numbers=stored["numbers"],
            listed=stored["listed"],
        )
