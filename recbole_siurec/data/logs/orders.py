"""Orders and sessions: the rows that belong together, and the guests that they tell apart."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_array

from recbole_siurec.data.array_types import Floats, Integers, Mask, TextIds
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.roles.placeholders import blank_out, find_placeholders
from recbole_siurec.data.table_helpers import match_texts
from recbole_siurec.data.time_units import DAY
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, Tier, rank_columns
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.spellings import ROUNDED_ID
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import as_whole_numbers, encode_ids

_MAX_LATE_SHARE = 0.05  # of the rows, which may come more than a day after their order began
_DAYS_WITHOUT_CALENDAR = 100  # a log whose times are plain numbers is taken to last so many
_HASH_BITS = 52  # so that an order's number passes through RecBole's floats unchanged
_PERSONAL_TIERS = (Tier.EXPORT, Tier.QUALIFIED, Tier.EMAIL)  # such as a browser's id or an e-mail


def read_group_ids(table: Table, index: int) -> pd.Categorical | None:
    """Return the ids of orders or sessions in a `table`'s column `index`.

    Missing and damaged ids are the empty text. The result is None if no row has a usable one.
    """
    try:
        ids = encode_ids(table, index, ReadReport())
    except InputError:  # nobody asked for this column, so its faults stop nothing
        return None
    is_rounded = match_texts(pa.array(ids.categories, pa.large_string()), ROUNDED_ID)
    ids = as_whole_numbers(blank_out(ids, find_placeholders(ids, "order") | is_rounded))
    return ids if (ids != "").any() else None


def order_columns(table: Table) -> list[int]:
    """Return the `table`'s free columns that are named like an order or a session, best first."""
    ranks = rank_columns(table.names, Role("basket")) if table.named else {}
    free = [index for index in ranks if index not in table.roles.values()]
    return sorted(free, key=ranks.__getitem__)


def visit_columns(table: Table) -> list[int]:
    """Return the `table`'s free columns that may tell guests apart, the most lasting id first."""
    ranks = rank_columns(table.names, Role("user")) if table.named else {}
    personal = [index for index, (tier, _) in ranks.items() if tier in _PERSONAL_TIERS]
    personal.sort(key=ranks.__getitem__)
    candidates = dict.fromkeys([*personal, *order_columns(table)])
    return [index for index in candidates if index not in table.roles.values()]


def hash_orders(orders: pd.Categorical) -> Integers:
    """Return a number for each of the `orders` that is the same in every file; -1 for a blank."""
    texts = orders.categories.to_numpy(object)
    hashes = hash_array(texts, categorize=False) >> np.uint64(64 - _HASH_BITS)
    return np.where(texts == "", -1, hashes.astype(np.int64))[orders.codes]


def rows_to_fill_from(is_blank: Mask, orders: Integers) -> Integers:
    """Return for each row the row to take a cell from: itself, or its order's first filled row.

    Some exports write what holds for a whole order on its first line only.

    Args:
        is_blank: Marks the rows whose cell is blank.
        orders: Each row's order, or -1 for a row without one.
    """
    rows = np.arange(len(is_blank))
    blank_rows = np.flatnonzero(is_blank & (orders >= 0))
    if not len(blank_rows):
        return rows
    filled_rows = np.flatnonzero(~is_blank & (orders >= 0))
    if not len(filled_rows):
        return rows
    filled_orders, firsts = np.unique(orders[filled_rows], return_index=True)
    positions = np.searchsorted(filled_orders, orders[blank_rows]).clip(max=len(filled_orders) - 1)
    has_match = filled_orders[positions] == orders[blank_rows]
    rows[blank_rows[has_match]] = filled_rows[firsts[positions[has_match]]]
    return rows


def name_guests(users: pd.Categorical, visits: pd.Categorical) -> pd.Categorical:
    """Return the `users`, with each blank one named after the row's id among `visits`, if any."""
    is_guest = np.asarray(users == "") & np.asarray(visits != "")
    guest_visits, guest_codes = np.unique(visits.codes[is_guest], return_inverse=True)
    guest_names = GUEST_PREFIX + visits.categories[guest_visits]
    codes = users.codes.astype(np.int64)
    codes[is_guest] = len(users.categories) + guest_codes
    # A guest's name may already be among the users.
    merged_codes, names = pd.factorize(users.categories.append(guest_names))
    return pd.Categorical.from_codes(merged_codes[codes], names)


def order_starts(users: Integers | TextIds, orders: Integers, times: Floats) -> Floats:
    """Return for each row the time at which its order began, so that no split cuts an order.

    Args:
        users: Each row's user. Equal order numbers of two users are two orders.
        orders: Each row's order. A row with -1 keeps its time.
        times: Each row's time.
    """
    starts = pd.Series(times).groupby([pd.factorize(users)[0], orders]).transform("min")
    return np.where(orders >= 0, starts, times)


def orders_last_for_days(times: Floats, starts: Floats, calendar: bool) -> bool:
    """Return whether the orders are too long to be orders, as playlists or saved carts are.

    Args:
        times: Each row's time.
        starts: The time at which each row's order began.
        calendar: Whether the times are seconds since 1970.
    """
    day = DAY if calendar else np.ptp(times) / _DAYS_WITHOUT_CALENDAR
    return bool(((times - starts) > day).mean() > _MAX_LATE_SHARE)
