"""The tokens of some users' candidates, looked up once for all the features that sum over them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.scipy_loops import RowParts
from recbole_siurec.arrays.sparse_rows import SparseRows, dense_product, ranges, row_sums
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.catalog.content import Content

_SMALLEST_WEIGHT = 1e-6


class BlockTokens:
    """The tokens of any number of users' items."""

    def __init__(self, content: Content, items: NDArray[np.integer]) -> None:
        """Look up each user's `items`, shaped (users, count), in the `content`."""
        self._content = content
        self._shape = items.shape
        flat_items = items.ravel()
        starts = content.tokens.indptr[flat_items]
        n_tokens = content.tokens.indptr[flat_items + 1] - starts
        # These have a value for each token of each of the items.
        self._entries = ranges(starts, n_tokens)
        self._tokens = content.tokens.indices[self._entries]
        self._flat_indices = np.arange(len(flat_items)).repeat(n_tokens)
        self._users = self._flat_indices // items.shape[1]

    def affinities(self, weightings: list[SparseRows]) -> Floats:
        """Measure how much of a user's history is like each of their items, group by group.

        Args:
            weightings: The users' histories under several weightings, each shaped (users, n_items).

        Returns:
            The mean cosine of a history's items with the item, shaped
            (weightings, groups, users, count).
        """
        content = self._content
        n_users, count = self._shape
        n_groups = len(content.shares)
        values = content.tokens.data[self._entries]
        taste_cells = self._users * content.tokens.shape[1] + self._tokens
        result_cells = content.groups[self._tokens] * (n_users * count) + self._flat_indices
        affinities = np.empty((len(weightings), n_groups * n_users * count), np.float32)
        for index, histories in enumerate(weightings):
            tastes = dense_product(histories, content.tokens)
            tastes /= np.maximum(row_sums(histories), _SMALLEST_WEIGHT)[:, None]
            terms = tastes.take(taste_cells) * values
            affinities[index] = np.bincount(result_cells, terms, affinities.shape[1])
        return affinities.reshape(len(weightings), n_groups, n_users, count)

    def sum_lifts(self, histories: SparseRows, shares: Floats) -> Floats:
        """Sum up over each item's tokens how much more often a history has them than is usual.

        Args:
            histories: The users' weighted items, shaped (users, n_items).
            shares: For each token, the share of everyone's items that have it.

        Returns:
            The products of `Content.item_rows` with the log lifts, shaped (users, count).
        """
        counts = dense_product(histories, self._content.has_token)[self._users, self._tokens]
        lifts = _log_lifts(counts, row_sums(histories)[self._users] * shares[self._tokens])
        terms = self._content.item_rows.data[self._entries] * lifts
        n_users, count = self._shape
        sums = np.bincount(self._flat_indices, terms, n_users * count)
        return sums.astype(np.float32).reshape(self._shape)


class OneUserTokens:
    """What `BlockTokens` is for one user, with far fewer calls to NumPy."""

    def __init__(self, content: Content, items: NDArray[np.integer]) -> None:
        """Look up the `items`, shaped (1, count), in the `content`."""
        self._content = content
        self._rows = RowParts(content.group_bounds.take(items[0], axis=0))

    def affinities(self, weightings: list[SparseRows]) -> Floats:
        """Return what `BlockTokens.affinities` does."""
        tokens = self._content.tokens
        all_tastes = []
        for histories in weightings:
            tastes = dense_product(histories, tokens)
            tastes /= max(row_sums(histories).item(), _SMALLEST_WEIGHT)
            all_tastes.append(tastes)
        return self._rows.dot(tokens, all_tastes)[:, :, None]

    def sum_lifts(self, histories: SparseRows, shares: Floats) -> Floats:
        """Return what `BlockTokens.sum_lifts` does."""
        counts = dense_product(histories, self._content.has_token)[0]
        lifts = _log_lifts(counts, row_sums(histories).item() * shares)
        return np.add.reduce(self._rows.dot(self._content.item_rows, [lifts]), axis=1)


ItemTokens: TypeAlias = BlockTokens | OneUserTokens


def look_up_tokens(content: Content, items: NDArray[np.integer]) -> ItemTokens:
    """Return the tokens in `content` of each user's `items`, which are shaped (users, count)."""
    return OneUserTokens(content, items) if len(items) == 1 else BlockTokens(content, items)


def _log_lifts(counts: Floats, expected: NDArray[np.floating]) -> Floats:
    return np.log((counts + 1.0) / (expected + 1.0))
