"""Orders and sessions: the rows that belong together, and the guests that they tell apart."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array

from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.roles.placeholders import blanked, placeholders_among
from recbole_siurec.data.splits.timeline import DAY
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, Tier, ranks_in
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.spellings import ROUNDED_ID
from recbole_siurec.io.values import as_whole_numbers, code_ids

_MOST_LONG_ORDERS = 0.05
_EXACT_BITS = 52  # of a hash that passes through RecBole's floats


def group_ids(table: Table, index: int) -> pd.Categorical | None:
    """Return a column's ids of orders or sessions, or None if it cannot tell them apart."""
    try:
        ids = code_ids(table, index, Report())
    except InputError:  # nobody asked for this column
        return None
    texts = pa.array(ids.categories, pa.large_string())
    is_rounded = pc.match_substring_regex(texts, ROUNDED_ID).to_numpy(zero_copy_only=False)
    ids = as_whole_numbers(blanked(ids, placeholders_among(ids, "order") | is_rounded))
    return ids if (ids != "").any() else None


def order_columns(table: Table) -> list[int]:
    """Return the indices of the columns that are named like an order or a session, best first."""
    ranks = ranks_in(table.names, Role("basket")) if table.named else {}
    free = [index for index in ranks if index not in table.roles.values()]
    return sorted(free, key=ranks.__getitem__)


def visit_columns(table: Table) -> list[int]:
    """Return the indices of the columns that may tell guests apart, the most lasting first."""
    ranks = ranks_in(table.names, Role("user")) if table.named else {}
    people = [index for index, rank in ranks.items() if rank[0] in (Tier.QUALIFIED, Tier.EMAIL)]
    exported = [index for index, rank in ranks.items() if rank[0] == Tier.EXPORT]
    found = dict.fromkeys(
        [*sorted(exported + people, key=ranks.__getitem__), *order_columns(table)]
    )
    return [index for index in found if index not in table.roles.values()]


def order_numbers(orders: pd.Categorical) -> NDArray[np.int64]:
    """Return a number for each row's order that is the same in every file, or -1 without one."""
    texts = orders.categories.to_numpy(object)
    numbers = (hash_array(texts, categorize=False) >> np.uint64(64 - _EXACT_BITS)).astype(np.int64)
    return np.where(texts == "", -1, numbers)[orders.codes]


def first_in_order(is_blank: NDArray[np.bool_], orders: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return for each row the row to take a cell from: itself, unless its own cell is blank.

    Some exports write what holds for a whole order on its first line only.
    """
    rows = np.arange(len(is_blank))
    needy = np.flatnonzero(is_blank & (orders >= 0))
    givers = np.flatnonzero(~is_blank & (orders >= 0)) if len(needy) else needy
    if len(givers):
        numbers, firsts = np.unique(orders[givers], return_index=True)
        places = np.searchsorted(numbers, orders[needy]).clip(max=len(numbers) - 1)
        is_found = numbers[places] == orders[needy]
        rows[needy[is_found]] = givers[firsts[places[is_found]]]
    return rows


def with_guests(users: pd.Categorical, visits: pd.Categorical) -> pd.Categorical:
    """Return the users, with an anonymous visit in each blank row that has a visit's id."""
    is_guest = np.asarray(users == "") & np.asarray(visits != "")
    used, codes = np.unique(visits.codes[is_guest], return_inverse=True)
    names = GUEST_PREFIX + visits.categories[used]
    merged, texts = pd.factorize(users.categories.append(names))
    numbers = users.codes.astype(np.int64)
    numbers[is_guest] = len(users.categories) + codes
    return pd.Categorical.from_codes(merged[numbers], texts)


def order_starts(
    users: Any, orders: NDArray[Any], times: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return for each row the time at which its order began, so that no cut falls inside one."""
    starts = pd.Series(times).groupby([pd.factorize(users)[0], orders]).transform("min")
    return np.where(orders >= 0, starts, times)


def last_for_days(times: NDArray[np.float64], starts: NDArray[np.float64], calendar: bool) -> bool:
    """Return whether the orders are too long to be orders, as playlists or saved carts are."""
    longest = DAY if calendar else np.ptp(times) / 100
    return bool(((times - starts) > longest).mean() > _MOST_LONG_ORDERS)
