"""A source for Auto: items that were bought in the same order."""

import numpy as np
import scipy.sparse as sp

from recbole_siurec import NeighbourSource


class SameOrder(NeighbourSource):
    description = "items that were bought in one order"

    def applies(self, log):
        return log.is_ordered  # without times, nothing tells one order from the next

    def fit_links(self, past):
        # A visit is all that one user did at one time. Each event has the number of its visit.
        orders = past.profiles.visits
        items = past.profiles.events.items
        shape = (orders.max() + 1, past.context.n_items)
        baskets = sp.coo_array((np.ones(len(items)), (orders, items)), shape).tocsr()

        # The cosine of two items' columns, so that a best seller is not close to everything.
        lengths = np.sqrt(baskets.power(2).sum(0)).clip(1)
        unit_columns = baskets * (1 / lengths)
        return unit_columns.T @ unit_columns
