"""Which events are likes, once each user's dislikes, removals and returns have been applied.

- A dislike takes back the user's earlier events with the item.
- A return undoes the latest purchases before it, each only if it covers the whole quantity.
- A removal takes back the views and carts before it, unless the item was bought.

An item of which a user has no like left is never recommended to them.
"""

from enum import IntEnum

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Integers, Mask, Numbers, TextIds
from recbole_siurec.data.events import encode_pairs

_AMOUNT_TOLERANCE = 1e-6  # for the rounding in sums of fractional quantities


class Signal(IntEnum):
    """What a row says of its item. Where several columns speak, the highest counts.

    The order matters: up to `LOOK` a row is positive, and from `REMOVAL` on it takes others back.
    Run folders store these numbers.
    """

    LIKE = 0  # a purchase, a good rating, or any row of a log without types of event
    LOOK = 1  # a view, a cart, or a type of unknown meaning
    NOTHING = 2  # an impression, a failed payment, or a type without weight
    FILTERED = 3  # it fails `val_interval`
    REMOVAL = 4  # taken out of a cart or a list
    UNDONE = 5  # a purchase that is itself marked as refunded or cancelled
    RETURN = 6  # it undoes an earlier purchase
    DISLIKE = 7


def pair_keys(users: TextIds | pd.Categorical, items: TextIds | pd.Categorical) -> Integers:
    """Return a number for each row, equal for rows that agree in both `users` and `items`."""
    user_codes = pd.factorize(users)[0]
    item_codes, item_ids = pd.factorize(items)
    return encode_pairs(user_codes, item_codes, len(item_ids))


def standing_likes(
    pairs: Integers,
    signals: Integers,
    times: Numbers | None = None,
    amounts: Numbers | None = None,
    orders: Integers | None = None,
) -> Mask:
    """Return which rows are likes or looks that nothing has taken back.

    Args:
        pairs: Each row's user and item, as one number.
        signals: Each row's `Signal`.
        times: Each row's time. Within one moment, and in a log without times, the negative rows
            count as the later ones.
        amounts: How many each row bought or sent back. The default is one.
        orders: Each row's order, or -1 for a row without one.
    """
    is_standing = signals <= Signal.LOOK
    is_negative = signals >= Signal.REMOVAL
    if not is_negative.any():
        return is_standing
    is_contested = pd.Index(pairs).isin(pairs[is_negative])
    affected = np.flatnonzero(is_contested & (is_standing | is_negative))
    rows = pd.DataFrame(
        {
            "pair": pairs[affected],
            "signal": signals[affected],
            "time": 0.0 if times is None else np.nan_to_num(times[affected], nan=-np.inf),
            "amount": 1.0 if amounts is None else amounts[affected],
            "order": -1 if orders is None else orders[affected],
        },
        index=affected,
    )
    sort_keys = ["pair", "time", "signal", "amount"]
    rows = rows.sort_values(sort_keys, ascending=[True, False, False, True])
    is_standing[rows.index] = _decide_contested(rows)
    return is_standing


def _decide_contested(rows: pd.DataFrame) -> Mask:
    """Return which rows stand. They are sorted by pair, and within a pair from the latest on."""
    signal = rows["signal"]

    def is_followed_by(later_signal: Signal) -> pd.Series:
        return (signal == later_signal).groupby(rows["pair"]).cummax()

    def pair_has(is_marked: pd.Series) -> pd.Series:
        return is_marked.groupby(rows["pair"]).transform("any")

    may_stand = ~is_followed_by(Signal.DISLIKE) & ~_is_marked_undone(rows)
    is_like = (signal == Signal.LIKE) & may_stand
    is_like &= ~_is_returned(rows, is_like)
    # Looks lead up to a purchase, and fall with it. They also fall when the cart is emptied.
    is_regretted = pair_has(signal >= Signal.UNDONE) | is_followed_by(Signal.REMOVAL)
    is_look = (signal == Signal.LOOK) & may_stand & (pair_has(is_like) | ~is_regretted)
    return (is_like | is_look).to_numpy()


def _is_marked_undone(rows: pd.DataFrame) -> pd.Series:
    """Return which rows share their order, or else their time, with an undone row of their pair.

    An earlier export, or another line of the order, may show the same purchase as paid.
    """
    is_undone = rows["signal"] == Signal.UNDONE
    by_order = is_undone.groupby([rows["pair"], rows["order"]]).transform("any")
    by_time = is_undone.groupby([rows["pair"], rows["time"]]).transform("any")
    return by_order.where(rows["order"] >= 0, by_time & (rows["time"] != 0))


def _is_returned(rows: pd.DataFrame, is_purchase: pd.Series) -> pd.Series:
    """Return which purchases a later return covers in full. A return undoes the latest first.

    Going back in time, what is owed grows with each return, and shrinks with each purchase, though
    never below zero. That is a running sum less its running minimum.
    """
    returned = rows["amount"] * (rows["signal"] == Signal.RETURN)
    bought = rows["amount"] * is_purchase
    balance = (returned - bought).groupby(rows["pair"]).cumsum()
    owed_after = balance - balance.groupby(rows["pair"]).cummin().clip(upper=0)
    owed_before = owed_after.groupby(rows["pair"]).shift(fill_value=0)
    return owed_before >= rows["amount"] - _AMOUNT_TOLERANCE


def rejected_rows(pairs: Integers, is_against: Mask, is_kept: Mask) -> Integers:
    """Return the index of one row of each pair that has a row against it, and none that is kept.

    Args:
        pairs: Each row's user and item, as one number.
        is_against: Marks the rows that speak against recommending their pair.
        is_kept: Marks the rows that a model learns from.
    """
    rows = np.flatnonzero(is_against & ~is_kept)
    if not len(rows):
        return rows
    candidates = pd.Index(pairs[rows])
    return rows[~candidates.duplicated() & ~candidates.isin(pairs[is_kept])]
