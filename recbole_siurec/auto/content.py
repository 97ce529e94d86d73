"""A catalogue as sparse rows of words, categories and ranges of numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.auto.profiles import Columns
from recbole_siurec.auto.trends import log_share
from recbole_siurec.data.catalog import Catalog
from recbole_siurec.data.events import ranges
from recbole_siurec.data.matrices import largest_in_rows, unit_rows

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
    def of(cls, catalog: Catalog, item_ids: NDArray[Any]) -> "Content":
        """A row for each of `item_ids`. The groups follow from the columns' kinds alone."""
        from recbole_siurec.data.catalog_tokens import column_tokens, quantiles  # scikit-learn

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

    @cached_property
    def rows(self) -> sp.csr_array:
        """Whose inner products are the items' cosines."""
        return self._weighted(self.tokens)

    def alike(self, item: int) -> NDArray[np.float32]:
        return self.rows @ self.rows[[item]].toarray()[0]

    def _weighted(self, rows: sp.csr_array) -> sp.csr_array:
        data = rows.data * np.sqrt(self.shares)[self.groups[rows.indices]]
        return unit_rows(sp.csr_array((data, rows.indices, rows.indptr), rows.shape))

    def profiles(self, histories: sp.csr_array) -> sp.csr_array:
        return self._weighted(histories @ self.tokens)

    def cosines(self, histories: sp.csr_array) -> NDArray[np.float32]:
        """Of each history with every item."""
        return (self.rows @ self.profiles(histories).T).T.toarray()

    def affinities(self, histories: sp.csr_array, items: NDArray[Any]) -> NDArray[np.float32]:
        """histories x their `items` x groups: the share of the history that is like the item."""
        tastes = (histories @ self.tokens).toarray() / histories.sum(1).clip(1e-6)[:, None]
        flat, n_groups = items.ravel(), len(self.shares)
        lengths = self.tokens.indptr[flat + 1] - self.tokens.indptr[flat]
        entries = ranges(self.tokens.indptr[flat], lengths)
        pairs, tokens = np.repeat(np.arange(len(flat)), lengths), self.tokens.indices[entries]
        products = tastes[pairs // items.shape[1], tokens] * self.tokens.data[entries]
        sums = np.bincount(pairs * n_groups + self.groups[tokens], products, len(flat) * n_groups)
        return sums.reshape(*items.shape, n_groups).astype(np.float32)

    def index(self, sales: NDArray[Any], unsold: bool) -> sp.csr_array:
        """tokens x items: each token's best sellers, or its items without any event."""
        worth = (sales == 0) if unsold else np.sqrt(sales)
        by_token = (self.rows * worth[:, None].astype(np.float32)).T.tocsr()
        by_token.eliminate_zeros()
        return largest_in_rows(by_token, _UNSOLD_OF_A_TOKEN if unsold else _BEST_OF_A_TOKEN)

    def of_items(self, sales: dict[str, NDArray[Any]]) -> Columns:
        """Its numbers, and how well the items like it sell."""
        rows, sizes = self.rows, self.rows.sum(0) + 1
        alike = {name: rows @ (rows.T @ counts / sizes) for name, counts in sales.items()}
        return {f"alike_{name}": log_share(counts) for name, counts in alike.items()} | {
            f"number_{place}": column for place, column in enumerate(self.numbers.T)
        }
